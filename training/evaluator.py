"""Scores models on held-out texts, by exact search with the vectors that would be served."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from datagen.sets import QUERY, Pairs
from retrieval.catalog.catalog import Catalog
from retrieval.catalog.matching import match_terms, match_text
from retrieval.evaluation.metrics import DEPTH, ndcg
from retrieval.model.model import Model
from retrieval.model.score import fill_text, text_score

_MOST_TEXTS, _MOST_PICTURES = 2000, 10_000  # to an evaluator, so that tuning takes the same time at any scale
LEAST_AGREEMENT = 0.8  # with the untrained ranking, on the probe texts
_PROBE_TOP = 3


@dataclass(frozen=True)
class Catalogue:
    """The distinct pictures of the index."""

    features: np.ndarray
    titles: sparse.csr_array  # [pictures, title terms]
    term_ids: np.ndarray
    catalog: Catalog
    items: np.ndarray  # the row there of each picture's item


class Evaluator:
    """Held-out texts of one task, and the pictures that they are ranked against."""

    def __init__(self, pairs: Pairs, features: np.ndarray, catalogue: Catalogue, pool: np.ndarray) -> None:
        self.pairs, self._features, self._catalogue = pairs, features, catalogue
        order = np.random.default_rng(0).permutation(pool)
        answers_first = np.argsort(~np.isin(order, pairs.positives.indices), stable=True)
        self._pool = np.sort(order[answers_first][:_MOST_PICTURES])
        self._items = catalogue.items[self._pool]
        self._own: np.ndarray | None = None
        self._expanded: tuple[object, np.ndarray] | None = None
        self._gains = torch.from_numpy(pairs.positives[:, self._pool].toarray())
        self._best = _top(self._gains).values.numpy()
        shown = torch.from_numpy(pairs.examinations[:, self._pool].toarray() > 0)
        self._shown = shown if (pairs.examinations > pairs.clicked).nnz else None
        self._pictures: tuple[object, np.ndarray] | None = None

    @staticmethod
    def sample(pairs: Pairs) -> Pairs:
        return pairs.keep(np.random.default_rng(0).permutation(len(pairs)) < _MOST_TEXTS)

    def quality(self, model: Model, titles: bool = True) -> np.ndarray:
        """nDCG@10 for each text.

        Clicks fall only on what the old engine showed, which flatters a model that copies it. So where the log says
        what was shown, this is the mean of two: among all pictures, and among those shown. A title is never
        matched against titles, since it would find itself.
        """
        scores = self._scores(model, self.pairs.texts, self._features, titles and self.pairs.task == QUERY)
        views = [scores] if self._shown is None else [scores, scores + 100 * self._shown]
        return np.mean([ndcg(self._gains.gather(1, _top(view).indices).numpy(), self._best) for view in views], axis=0)

    def spread(self, model: Model) -> float:
        """How far pictures' scores for a text lie apart."""
        return float(self._scores(model, self.pairs.texts, self._features, titles=False).std(dim=1).mean())

    def first(self, model: Model, texts: Sequence[str], features: np.ndarray) -> torch.Tensor:
        """The first ten pictures for any texts, by looks alone."""
        return _top(self._scores(model, texts, features, titles=False)).indices

    def _scores(self, model: Model, texts: Sequence[str], features: np.ndarray, titles: bool) -> torch.Tensor:
        vectors, trust = model.queries(features, texts)
        scores = torch.from_numpy(vectors) @ torch.from_numpy(self._vectors(model)).T
        catalog = self._catalogue.catalog
        if not (titles and catalog.rows.with_text):
            return scores
        if self._own is None:  # only the pairs' own texts are ever matched
            self._own = np.array([match_text(catalog, text).scores[self._items] for text in texts])
        if model.mix.links and (self._expanded is None or self._expanded[0] is not model.tensors["links.weight"]):
            matches = [match_terms(catalog, model.linked(text))[self._items] for text in texts]
            self._expanded = model.tensors["links.weight"], np.array(matches)
        expanded = self._expanded[1] if model.mix.links and self._expanded else 0
        text = text_score(self._own, expanded, trust[:, None].astype(np.float32), model.mix)
        if not (has_text := catalog.rows.has_text[self._items]).all():
            text = np.array([fill_text(*both, has_text) for both in zip(scores.numpy(), text, strict=True)])
        return scores + torch.from_numpy(text)

    def _vectors(self, model: Model) -> np.ndarray:
        """They depend on the weights and not on the mix, so they are kept while mixes are tried."""
        if not model.has_heads:
            return model.pictures(self._catalogue.features[self._pool])
        weights, known = model.tensors["picture.skip"], self._pictures
        if known is None or known[0] is not weights or known[1].shape[1] != model.width:
            self._pictures = known = weights, model.pictures(self._catalogue.features[self._pool])
        return known[1]


def agreement(before: torch.Tensor, after: torch.Tensor) -> float:
    """The share of each text's first three pictures that are still among its first ten."""
    return float((before[:, :_PROBE_TOP, None] == after[:, None]).any(dim=2).float().mean())


def _top(scores: torch.Tensor, count: int = DEPTH) -> torch.return_types.topk:
    return scores.topk(min(count, scores.shape[1]), dim=1)
