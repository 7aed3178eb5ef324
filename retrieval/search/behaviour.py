"""Puts a query's candidates in the order of the model's second stage."""

import numpy as np

from retrieval.model.behaviour import Estimates, query_terms
from retrieval.search.retrieve import Candidates, Retrieval


class SecondStage:
    """`best` is the query's highest first-stage score. A search by picture or for a product code is left alone."""

    def __init__(self, retrieval: Retrieval, cohort: int | None) -> None:
        self._retrieval, self._cohort = retrieval, cohort
        self._last: tuple[Candidates, Estimates | None] | None = None

    def answers(self, found: Candidates, best: float) -> np.ndarray:
        """A mask of the candidates that clicks show to answer the query."""
        estimates = self._estimates(found, best)
        return estimates.answers if estimates else np.zeros(len(found.items), bool)

    def reordered(self, found: Candidates, best: float, is_match: np.ndarray, settled: Candidates | None) -> Candidates:
        """The first stage's scores are dealt out again in the new order, so they keep their scale and their fall."""
        if (estimates := self._estimates(found, best)) is None:
            return found
        scores, order = found.scores, estimates.order(is_match, self._cohort)
        dealt = np.empty(len(order))
        dealt[order] = np.sort(scores)[::-1] - 1e-9 * np.arange(len(order))  # copies have equal scores
        if settled is not None and len(later := dealt[~np.isin(found.items, settled.items)]):
            dealt -= max(later.max() - settled.scores.min(), 0)
        return found.adding("clicks", dealt - scores)

    def _estimates(self, found: Candidates, best: float) -> Estimates | None:
        retrieval, model, text = self._retrieval, self._retrieval.model, self._retrieval.query.text
        if model.behaviour is None or retrieval.feature is None or retrieval.by_picture or len(retrieval.codes[0]):
            return None
        if self._last is None or self._last[0] is not found:
            gaps = (found.scores - best) / max(best - retrieval.ordinary, 1e-3)
            trust = float(model.familiarity(retrieval.feature[None], [text])[0])
            words, items = query_terms(text, model.main_language), retrieval.catalog.rows.identities[found.items]
            self._last = found, model.behaviour.estimate(words, items, gaps, retrieval.own[found.items], trust)
        return self._last[1]
