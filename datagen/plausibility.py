"""Whether a result could be an answer to a query, on grounds that its own clicks cannot change."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy import sparse

from datagen.scores import Scorer, with_content
from retrieval.encoders.encoder import unit
from retrieval.model.behaviour import WHOLE_TEXT
from retrieval.model.model import Model

_PLAUSIBLE, _OBVIOUS = -0.55, -0.05  # gaps to the best untrained score, where -1 is an ordinary one
_ALIKE = 0.95  # the quantile of any two pictures' likeness from which they look alike
_RELATED = 0.2  # the mean cosine between queries, where that of any two is 0
_BLOCK = 20_000  # pairs


def plausibility(scorer: Scorer, pairs: pl.DataFrame) -> pl.DataFrame:
    """To query, picture and clicks, add `obvious` and `plausible`.

    A plausible result scores well untrained, or looks like the others that people chose for the query.
    """
    if pairs.is_empty():
        return pairs.with_columns(plausible=True, obvious=True)
    about = with_content(scorer.generation.table)[pairs["picture"]]
    scored = scorer.pairs(Model(scorer.backbone), pairs.with_columns(item=about["row"]))
    gaps, has_terms = scored["gap"], scored["text_match"] >= WHOLE_TEXT
    shown, alike = about["content"].is_not_null(), np.zeros(len(pairs), bool)
    if shown.any():
        alike[shown.to_numpy()] = _like_the_others(scorer.pictures, pairs.with_columns(about["content"]).filter(shown))
    return pairs.with_columns(
        plausible=(gaps > _PLAUSIBLE) | has_terms | pl.Series(alike),
        obvious=(gaps > _OBVIOUS) | (has_terms & (scored["named"] <= 3)),
    )


def is_one_subject(scorer: Scorer, groups: Sequence[Sequence[str]], others: Sequence[str]) -> list[bool]:
    """For each group of queries, whether they are far more like each other than like the log's others."""
    centre, found = scorer.texts(others).mean(axis=0, dtype=np.float32) if groups else 0, []
    for queries in groups:
        total, count = unit(scorer.texts(queries) - centre).sum(axis=0), len(queries)
        found.append(bool(total @ total - count > _RELATED * count * (count - 1)))
    return found


def _like_the_others(features: np.ndarray, pairs: pl.DataFrame) -> np.ndarray:
    sample = features[:: len(features) // 500 + 1].astype(np.float32)
    mean = sample.mean(axis=0)
    least = np.quantile(unit(sample - mean) @ unit(sample - mean).T, _ALIKE)
    queries, weights = (
        pairs["query"].rank("dense").to_numpy() - 1,
        np.sqrt(pairs["clicks"].to_numpy(), dtype=np.float32),
    )
    used, pictures = np.unique(pairs["content"].to_numpy(), return_inverse=True)
    vectors = unit(features[used] - mean)
    chosen = sparse.csr_array((weights, (queries, pictures))) @ vectors
    alike = []
    for start in range(0, len(pairs), _BLOCK):
        part = slice(start, start + _BLOCK)
        own = vectors[pictures[part]]
        others = chosen[queries[part]] - weights[part, None] * own
        alike.append(np.einsum("pd,pd->p", others, own) > least * np.linalg.norm(others, axis=1) + 1e-3)
    return np.concatenate(alike)
