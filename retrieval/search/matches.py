"""Where the answers to a query end. It is decided before any filter, so a filter cannot make a match of a near miss."""

from dataclasses import dataclass

import numpy as np

from retrieval.catalog.text import STATED
from retrieval.search.confidence import CALIBRATION, chance_of
from retrieval.search.retrieve import Candidates, Retrieval

_TOP = 3  # hits whose pictures are looked at
_WHOLE = 0.8  # of a query's terms, by rarity: such a text answers it, whatever the picture shows
_SURE = 0.9
_CUT = 0.6


@dataclass(frozen=True)
class Cutoff:
    by_text: np.ndarray  # a mask of the items that match wherever they rank
    least: float  # the score from which any other does
    spread: float  # from an ordinary score to the best
    confidence: float | None

    def admits(self, candidates: Candidates) -> np.ndarray:
        return self.by_text[candidates.items] | (candidates.scores >= self.least)


def find_cutoff(retrieval: Retrieval, candidates: Candidates) -> Cutoff:
    """From the first candidates, unfiltered."""
    catalog, scores = retrieval.catalog, candidates.scores
    coverage = _coverage(retrieval)
    by_text = (coverage > 0.999) & (not retrieval.by_picture)
    top = np.argsort(-scores)[:_TOP]
    spread = max(float(scores.max(initial=retrieval.ordinary)) - retrieval.ordinary, 1e-3)
    confidence = None if retrieval.by_picture else _by_looks(retrieval, candidates.pictures[top])
    if len(coded := catalog.rows.variant_items[retrieval.codes[0]]):
        by_text[coded] = True
        return Cutoff(by_text, np.inf, spread, confidence and max(confidence, _SURE))
    if confidence is not None and (
        retrieval.model.has_seen(retrieval.query.text) or coverage[candidates.items[top]].max(initial=0) >= _WHOLE
    ):
        confidence = max(confidence, _SURE)
    answered = confidence is None or confidence >= 0.5
    return Cutoff(by_text, retrieval.ordinary + _CUT * spread if answered else np.inf, spread, confidence)


def _coverage(retrieval: Retrieval) -> np.ndarray:
    """For each item, the share of the query's terms that it states."""
    best = np.zeros(len(retrieval.catalog.alive), np.float32)
    for wording in retrieval.wordings:
        own, total = np.zeros_like(best), sum(term.rarity for term in wording.terms)
        for term in wording.terms:
            own[term.postings.items] += (term.postings.weights >= STATED) * np.float32(term.rarity / total)
        best = np.maximum(best, own)
    return best


def _by_looks(retrieval: Retrieval, pictures: np.ndarray) -> float | None:
    """The chance that one of these answers the text; None for a backbone that has not been calibrated."""
    backbone, points = retrieval.model.backbone, retrieval.catalog.rows.picture_points[pictures[pictures >= 0]]
    if backbone.name not in CALIBRATION or retrieval.feature is None:
        return None
    cosines = retrieval.vectors.of_points(points)[:, : backbone.dimensions] @ retrieval.feature
    return float(chance_of(cosines, backbone.name).max(initial=0))
