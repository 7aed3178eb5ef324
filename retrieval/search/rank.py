"""The third stage: candidates in their final order, matches first."""

from dataclasses import dataclass

import numpy as np

from retrieval.catalog.arrays import distinct, is_among
from retrieval.search.behaviour import SecondStage
from retrieval.search.matches import Cutoff, find_cutoff
from retrieval.search.requests import MOST_HITS
from retrieval.search.retrieve import Candidates, Retrieval, best_of
from retrieval.search.rules import Steering

# Approximate search can order items differently at different depths. So a list is made in fixed steps, each adding
# what the earlier ones lack, and pages never repeat or miss an item.
_FEW = 3  # items
_STEPS = (50, 200, 1000, MOST_HITS)


@dataclass(frozen=True)
class Ranking:
    candidates: Candidates  # in order, as far as it is settled
    step: int  # MOST_HITS once there is no more
    matches: np.ndarray  # the items that answer the query, whatever the filters; ascending
    confidence: float | None
    best: float  # the highest first-stage score, whatever the filters

    def reaches(self, end: int) -> bool:
        return len(self.candidates.items) >= end or self.step == MOST_HITS


class Ranker:
    """For one query, under filters that leave the variants in the mask `passing`."""

    def __init__(
        self, retrieval: Retrieval, passing: np.ndarray | None, steering: Steering, cohort: int | None = None
    ) -> None:
        self.retrieval, self.steering, catalog = retrieval, steering, retrieval.catalog
        self.wanted = retrieval.wanted.copy() if steering.hidden or steering.nothing else retrieval.wanted
        for row in steering.hidden:
            self.wanted[catalog.variants_of(row)] = False
        if steering.nothing:
            self.wanted[:] = False
        self.passing = self.wanted if passing is None else self.wanted & passing
        self._steered = np.array([*steering.pins, *steering.boosts], np.int64)
        self._second = SecondStage(retrieval, cohort)

    def first(self) -> Ranking:
        catalog, size = self.retrieval.catalog, _STEPS[0]
        if self.retrieval.vector is None:  # browsing
            everything = np.flatnonzero(catalog.items_with(self.wanted))
            return self._settle(None, self._browsed(size), size, everything, None, 0)
        found = self._candidates(size, self.wanted)
        cutoff, best = find_cutoff(self.retrieval, found), float(found.scores.max(initial=0))
        matching = cutoff.sure & catalog.items_with(self.wanted)
        matching[self._matches(found, cutoff)] = True
        matching[found.items[self._second.answers(found, best)]] = True
        if self.passing is not self.wanted:
            found = self._candidates(size, self.passing)
            matching[self._matches(found, cutoff)] = True
        return self._settle(None, found, size, np.flatnonzero(matching), cutoff.confidence, best)

    def deeper(self, before: Ranking) -> Ranking:
        size = next(step for step in _STEPS if step > before.step)
        found = self._browsed(size) if self.retrieval.vector is None else self._candidates(size, self.passing)
        return self._settle(before.candidates, found, size, before.matches, before.confidence, before.best)

    def _candidates(self, size: int, passing: np.ndarray) -> Candidates:
        return self.retrieval.candidates(size, passing, self._steered)

    def _browsed(self, size: int) -> Candidates:
        allowed = self.retrieval.catalog.items_with(self.passing)
        items = distinct(np.flatnonzero(allowed)[: size + len(self._steered)], self._steered[allowed[self._steered]])
        return self.retrieval.assess(items, self.passing)

    def _matches(self, found: Candidates, cutoff: Cutoff) -> np.ndarray:
        return found.items[cutoff.admits(found) | is_among(found.items, np.sort(list(self.steering.pins)))]

    def _settle(
        self,
        settled: Candidates | None,
        found: Candidates,
        size: int,
        matches: np.ndarray,
        confidence: float | None,
        best: float,
    ) -> Ranking:
        retrieval = self.retrieval
        is_match = np.zeros(len(retrieval.catalog.alive), bool)
        is_match[matches] = True
        if np.count_nonzero(is_match[found.items]) < size:  # all matches come before any other item
            passing = matches[retrieval.catalog.items_with(self.passing)[matches]]
            if len(lacking := passing[~is_among(passing, found.items)]):
                found = retrieval.assess(distinct(found.items, best_of(lacking, retrieval.read, size)), self.passing)
        spread = max(float(found.scores.max(initial=0)) - retrieval.ordinary, 1e-3)
        found = self._second.reordered(found, best, is_match[found.items], settled)
        if not retrieval.is_known:
            found = _exact_first(found, retrieval.has_every_term)
        found = found.adding("rules", spread * self.steering.lift(found.items))
        found, exhausted = _ordered(found, is_match[found.items]), len(found.items) < size
        if settled is None:
            found = _pinned(found, self.steering.pins)
        else:
            found = settled.then(found.take(np.flatnonzero(~np.isin(found.items, settled.items))))
        return Ranking(
            found.take(np.arange(min(size, len(found.items)))),
            MOST_HITS if exhausted else size,
            matches,
            confidence,
            best,
        )


def _exact_first(found: Candidates, has_every_term: np.ndarray) -> Candidates:
    """Where only a few items have all the words, as with a rare name, those are what was meant."""
    exact, scores = has_every_term[found.items], found.scores
    if not exact.any() or np.count_nonzero(has_every_term) > _FEW or "code" in found.parts:
        return found
    return found.adding("exact", exact * max(scores[~exact].max(initial=-np.inf) - scores[exact].min() + 1e-6, 0))


def _ordered(found: Candidates, is_match: np.ndarray) -> Candidates:
    """Other items' scores are lowered to below the matches', so that scores fall down the list."""
    scores = found.scores
    if is_match.any() and (excess := scores[~is_match].max(initial=-np.inf) - scores[is_match].min()) > 0:
        found = found.adding("no match", np.where(is_match, 0, -excess - 1e-6))
    return found.take(np.lexsort((found.items, -scores, ~is_match)))


def _pinned(found: Candidates, pins: dict[int, int]) -> Candidates:
    """A pinned item takes the score of the one whose place it takes. It never lands behind the last of the others."""
    if not pins:
        return found
    items, scores = found.items.tolist(), found.scores
    order = [place for place, row in enumerate(items) if row not in pins]
    last = -1
    for row in sorted(pins.keys() & set(items), key=lambda row: (pins[row], list(pins).index(row))):
        last = min(max(pins[row], last + 1), len(order))
        order.insert(last, items.index(row))
    moved = found.take(np.array(order, np.int64))
    lifts = np.zeros(len(order))
    for place in reversed(range(len(order))):
        if items[order[place]] in pins:
            below = scores[order[place + 1]] + lifts[place + 1] if place + 1 < len(order) else scores.min()
            lifts[place] = below + 1e-6 - scores[order[place]]
    return moved.adding("pin", lifts)
