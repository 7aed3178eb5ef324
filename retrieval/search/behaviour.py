"""Puts a query's candidates in the order of the model's second stage."""

import numpy as np

from retrieval.model.behaviour import Behaviour, Estimates, query_terms
from retrieval.search.retrieve import Candidates, Retrieval


def recalled_items(retrieval: Retrieval) -> np.ndarray:
    """The rows of those that the second stage wants among the candidates."""
    if (behaviour := _second_stage(retrieval)) is None:
        return np.zeros(0, np.int32)
    return retrieval.catalog.items_of(behaviour.recall(_terms(retrieval)))[1]


def estimates_of(retrieval: Retrieval, found: Candidates, best: float) -> Estimates | None:
    """`best` is the query's highest first-stage score."""
    if (behaviour := _second_stage(retrieval)) is None:
        return None
    gaps = (found.scores - best) / max(best - retrieval.ordinary, 1e-3)
    items = retrieval.catalog.rows.identities[found.items]
    return behaviour.estimate(_terms(retrieval), items, gaps, retrieval.own[found.items], retrieval.familiarity)


def reordered(found: Candidates, order: np.ndarray, settled: Candidates | None) -> Candidates:
    """The first stage's scores are dealt out again in the new order, so they keep their scale and their fall."""
    scores, dealt = found.scores, np.empty(len(order))
    dealt[order] = np.sort(scores)[::-1] - 1e-9 * np.arange(len(order))  # copies have equal scores
    if settled is not None and len(later := dealt[~np.isin(found.items, settled.items)]):
        dealt -= max(later.max() - settled.scores.min(), 0)
    return found.adding("clicks", dealt - scores)


def _second_stage(retrieval: Retrieval) -> Behaviour | None:
    """A search by picture or for a product code is left alone."""
    is_by_words = retrieval.feature is not None and not retrieval.by_picture and not len(retrieval.codes[0])
    return retrieval.model.behaviour if is_by_words else None


def _terms(retrieval: Retrieval) -> tuple[str, ...]:
    return query_terms(retrieval.query.text, retrieval.model.main_language)
