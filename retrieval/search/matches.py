"""Where the answers to a query end. It is decided before any filter, so a filter cannot make a match of a near miss."""

from dataclasses import dataclass

import numpy as np

from retrieval.catalog.matching import rival_items
from retrieval.search.confidence import CALIBRATION, chance_of
from retrieval.search.retrieve import LEAST_DEPTH, MOST_BY_LOOKS, Candidates, Retrieval
from retrieval.terms.equivalents import rivals

_TOP = 3  # hits whose pictures are looked at
_WHOLE = 0.8  # of a query's terms, by rarity: such a text answers it, whatever the picture shows
_SURE = 0.9
_CUT, _CONTRARY_CUT = 0.64, 0.78  # of the way from an ordinary score to that of the first hits
_TRAINED_CUT = 0.72  # where training met every term: learned scores set right answers further apart
_NONE = (np.inf, np.inf)


@dataclass(frozen=True)
class Cutoff:
    sure: np.ndarray  # a mask of the items that match wherever they rank,
    contrary: np.ndarray  # and of those that say that they have another colour or wearer
    least: tuple[float, float]  # the scores from which an item matches, and a contrary one
    confidence: float | None

    def admits(self, candidates: Candidates) -> np.ndarray:
        least = np.where(self.contrary[candidates.items], self.least[1], self.least[0])
        return self.sure[candidates.items] | (candidates.scores >= least)


def find_cutoff(retrieval: Retrieval, candidates: Candidates) -> Cutoff:
    """From the first candidates, unfiltered."""
    catalog, scores = retrieval.catalog, candidates.scores
    coverage, top = retrieval.coverage, np.argsort(-scores)[:_TOP]
    sure, contrary = retrieval.has_every_term.copy(), _contrary(retrieval)
    confidence = None if retrieval.by_picture else _by_looks(retrieval, candidates.pictures[top])
    if len(coded := catalog.rows.variant_items[retrieval.codes[0]]):
        sure[coded] = True
        return Cutoff(sure, contrary, _NONE, None if confidence is None else max(confidence, _SURE))
    by_looks = confidence is None or confidence >= 0.5 or retrieval.is_known
    if confidence is not None and (retrieval.is_known or coverage[candidates.items].max(initial=0) >= _WHOLE):
        confidence = max(confidence, _SURE)
    if not len(top) or not by_looks:
        return Cutoff(coverage >= _WHOLE, contrary, _NONE, confidence)
    first = scores[top].mean() if len(scores) >= LEAST_DEPTH else scores[top[0]]
    low, way = retrieval.ordinary, max(first - retrieval.ordinary, 0)
    cut = _TRAINED_CUT if retrieval.model.knows(retrieval.query.text) else _CUT
    cutoff = Cutoff(sure, contrary, (low + cut * way, low + _CONTRARY_CUT * way), confidence)
    sure |= _beyond(retrieval, candidates, cutoff)
    return cutoff


def _beyond(retrieval: Retrieval, candidates: Candidates, cutoff: Cutoff) -> np.ndarray:
    """A mask of the matches that there is no room for among the candidates, in a large catalogue."""
    catalog, found = retrieval.catalog, candidates.items[cutoff.admits(candidates)]
    more = np.zeros(len(catalog.alive), bool)
    if len(found) < LEAST_DEPTH:
        return more
    if retrieval.goes_by_looks:
        pictures, scores, _ = retrieval.nearest(MOST_BY_LOOKS)
        more[catalog.rows.picture_items[pictures[scores >= cutoff.least[0]]]] = True
    elif (usual := np.median(retrieval.read[found])) > 0:
        more = retrieval.read >= usual
    more[candidates.items] = False
    return more & ~cutoff.contrary


def _contrary(retrieval: Retrieval) -> np.ndarray:
    catalog = retrieval.catalog
    contrary, asked = np.zeros(len(catalog.alive), bool), retrieval.wordings[0].terms
    for term in asked if len(retrieval.wordings) == 1 else ():
        groups = rivals(term.word) if len(term.postings.items) else ()
        if groups and not any(other.word in names for names in groups for other in asked):
            others = rival_items(catalog, term.word).copy()
            others[term.postings.items] = False
            contrary |= others
    return contrary


def _by_looks(retrieval: Retrieval, pictures: np.ndarray) -> float | None:
    """The chance that one of these answers the text; None for a backbone that has not been calibrated."""
    backbone, points = retrieval.model.backbone, retrieval.catalog.rows.picture_points[pictures[pictures >= 0]]
    if backbone.name not in CALIBRATION or retrieval.feature is None:
        return None
    cosines = retrieval.vectors.of_points(points)[:, : backbone.dimensions] @ retrieval.feature
    return float(chance_of(cosines, backbone.name).max(initial=0))
