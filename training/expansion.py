"""Learns from clicks which title terms answer which query terms: that "tee" wants "tshirt", and "ladies" "women"."""

import numpy as np
from scipy import sparse, special

from datagen.batches import Batches
from datagen.matrices import rows_matrix
from datagen.negatives import DEFAULT_RULE, Negatives
from datagen.sets import Pairs
from retrieval.model.model import known_ids

_PER_TERM = 10  # title terms that one query term may link to
_STEPS, _BATCH, _RATE, _SHRINK = (50, 200), 512, 0.5, 2e-4


def fit_links(
    queries: Pairs, titles: sparse.csr_array, title_ids: np.ndarray, negatives: Negatives, seed: int
) -> dict[str, np.ndarray]:
    """`titles` is [pictures, title_ids]. The weights are logits of a softmax over each batch's pictures."""
    rows = [dict.fromkeys(known_ids(*text), 1.0) for text in zip(queries.terms, queries.languages, strict=True)]
    query_ids = np.unique([term for row in rows for term in row]).astype(np.int64)
    words = rows_matrix(rows, query_ids)
    sources, targets = _candidates(words, queries.positives, titles)
    weights, spent = np.zeros(len(sources), np.float32), np.full(len(sources), 1e-6, np.float32)
    if len(sources):
        batches, random = Batches(queries, negatives, DEFAULT_RULE), np.random.default_rng(seed)
        titled = np.diff(titles.indptr) > 0
        for _ in range(int(np.clip(4 * queries.positives.nnz / _BATCH, *_STEPS))):
            batch = batches.draw(_BATCH, random)
            asked, offered, own = (
                words[batch.texts],
                titles[batch.pictures],
                (np.arange(len(batch.texts)), batch.positives),
            )
            links = sparse.csr_array((weights, (sources, targets)), (len(query_ids), len(title_ids)))
            counted = batch.allowed & titled[batch.pictures]
            counted[own] = True
            errors = special.softmax(np.where(counted, (asked @ links @ offered.T).toarray(), -np.inf), axis=1)
            errors[own] -= 1
            errors *= titled[batch.pictures][batch.positives, None] / len(errors)
            live = np.flatnonzero(np.isin(sources, asked.indices))
            terms, places = np.unique(sources[live], return_inverse=True)
            by_picture = asked[:, terms].T @ errors  # [query terms, pictures]
            slope = offered.T.tocsr()[targets[live]].multiply(by_picture[places]).sum(axis=1) + _SHRINK * weights[live]
            spent[live] += slope**2  # AdaGrad, so that rare terms learn as fast as common ones
            weights[live] = (weights[live] - _RATE * slope / np.sqrt(spent[live])).clip(0)
    kept = weights > 0.1
    return {
        "links.query": query_ids[sources[kept]].astype(np.uint32),
        "links.title": title_ids[targets[kept]].astype(np.uint32),
        "links.weight": weights[kept],
    }


def _candidates(
    words: sparse.csr_array, positives: sparse.csr_array, titles: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """For each query term, the title terms that its clicks favour most, beyond chance. Sorted by query term."""
    answers = positives @ (titles > 0).astype(np.float32)  # [queries, title terms]
    together = (words.T @ answers).tocoo()
    expected = (
        (words.T @ positives.sum(axis=1))[together.row] * answers.sum(axis=0)[together.col] / max(positives.sum(), 1)
    )
    surprise = together.data * np.log(together.data / expected)
    order = np.lexsort((-surprise, together.row))
    order = order[(together.data[order] >= 1.5) & (surprise[order] > 1)]
    sources = together.row[order]
    order = order[np.arange(len(order)) - sources.searchsorted(sources) < _PER_TERM]
    return together.row[order], together.col[order]
