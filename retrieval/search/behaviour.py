"""Puts a query's candidates in the order of the model's second stage."""

import numpy as np

from retrieval.model.behaviour import Estimates, query_terms
from retrieval.search.retrieve import Candidates, Retrieval


def estimates_of(retrieval: Retrieval, found: Candidates, best: float) -> Estimates | None:
    """`best` is the query's highest first-stage score. A search by picture or for a product code is left alone."""
    model, text = retrieval.model, retrieval.query.text
    if model.behaviour is None or retrieval.feature is None or retrieval.by_picture or len(retrieval.codes[0]):
        return None
    gaps = (found.scores - best) / max(best - retrieval.ordinary, 1e-3)
    words, items = query_terms(text, model.main_language), retrieval.catalog.rows.identities[found.items]
    return model.behaviour.estimate(words, items, gaps, retrieval.own[found.items], retrieval.familiarity)


def reordered(found: Candidates, order: np.ndarray, settled: Candidates | None) -> Candidates:
    """The first stage's scores are dealt out again in the new order, so they keep their scale and their fall."""
    scores, dealt = found.scores, np.empty(len(order))
    dealt[order] = np.sort(scores)[::-1] - 1e-9 * np.arange(len(order))  # copies have equal scores
    if settled is not None and len(later := dealt[~np.isin(found.items, settled.items)]):
        dealt -= max(later.max() - settled.scores.min(), 0)
    return found.adding("clicks", dealt - scores)
