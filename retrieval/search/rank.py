"""The rank stage: candidates in their final order, matches first."""

from dataclasses import dataclass, replace

import numpy as np

from retrieval.catalog.arrays import distinct, is_among
from retrieval.model.behaviour import Estimates
from retrieval.search.behaviour import estimates_of, recalled_items, reordered
from retrieval.search.matches import Cutoff, find_cutoff
from retrieval.search.requests import MOST_HITS
from retrieval.search.retrieve import Candidates, Retrieval, best_of
from retrieval.search.rules import Steering

# Approximate search can order items differently at different depths. So a list is made in fixed steps, each adding
# what the earlier ones lack, and pages never repeat or miss an item.
_STEPS = (50, 200, 1000, MOST_HITS)
_FEW = 3  # items


@dataclass(frozen=True)
class Shortlist:
    """One step's candidates, with all that decides their order but the user. The arrays have a value for each."""

    size: int  # places that it settles
    found: Candidates
    is_match: np.ndarray
    estimates: Estimates | None
    is_exact: np.ndarray
    lift: np.ndarray
    pins: dict[int, int]

    def ordered(self, settled: Candidates | None, cohort: int | None) -> Candidates:
        found = self.found
        if self.estimates:
            found = reordered(found, self.estimates.order(self.is_match, cohort), settled)
        found = _ordered(_exact_first(found, self.is_exact).adding("rules", self.lift), self.is_match)
        if settled is None:
            found = _pinned(found, self.pins)
        else:
            found = settled.then(found.take(np.flatnonzero(~np.isin(found.items, settled.items))))
        return found.head(self.size)


@dataclass(frozen=True)
class Ranking:
    """What all users share of an answer."""

    steps: tuple[Shortlist, ...]
    matches: np.ndarray  # the items that answer the query, whatever the filters; ascending
    confidence: float | None
    best: float  # the highest first-stage score, whatever the filters

    def reaches(self, end: int) -> bool:
        last = self.steps[-1]
        return last.size >= min(end, MOST_HITS) or len(last.found.items) < last.size

    def head(self, count: int, cohort: int | None) -> Candidates:
        settled = self.steps[0].ordered(None, cohort)
        for step in self.steps[1:]:
            settled = step.ordered(settled, cohort) if len(settled.items) < count else settled
        return settled.head(count)


class Ranker:
    """For one query, under filters that leave the variants in the mask `passing`."""

    def __init__(self, retrieval: Retrieval, passing: np.ndarray | None, steering: Steering) -> None:
        self.retrieval, self.steering, catalog = retrieval, steering, retrieval.catalog
        self.wanted = retrieval.wanted.copy() if steering.hidden or steering.nothing else retrieval.wanted
        for row in steering.hidden:
            self.wanted[catalog.variants_of(row)] = False
        if steering.nothing:
            self.wanted[:] = False
        self.passing = self.wanted if passing is None else self.wanted & passing
        self._steered = np.array([*steering.pins, *steering.boosts], np.int64)

    def first(self) -> Ranking:
        catalog, size = self.retrieval.catalog, _STEPS[0]
        if self.retrieval.vector is None:  # browsing
            everything = np.flatnonzero(catalog.items_with(self.wanted))
            return self._with_step(Ranking((), everything, None, 0), self._browsed(size))
        found = self._candidates(size, self.wanted)
        cutoff, best = find_cutoff(self.retrieval, found), float(found.scores.max(initial=0))
        matching = cutoff.sure & catalog.items_with(self.wanted)
        matching[self._matches(found, cutoff)] = True
        mistaken = found.items[:0]
        if estimates := estimates_of(self.retrieval, found, best):
            mistaken = found.items[estimates.mistaken(matching[found.items])]
            matching[found.items[estimates.answers(matching[found.items])]] = True
        if self.passing is not self.wanted:
            found, estimates = self._candidates(size, self.passing), None
            matching[self._matches(found, cutoff)] = True
        matching[[row for row in mistaken if row not in self.steering.pins]] = False
        return self._with_step(Ranking((), np.flatnonzero(matching), cutoff.confidence, best), found, estimates)

    def deeper(self, before: Ranking) -> Ranking:
        size = _STEPS[len(before.steps)]
        found = self._browsed(size) if self.retrieval.vector is None else self._candidates(size, self.passing)
        return self._with_step(before, found)

    def _candidates(self, size: int, passing: np.ndarray) -> Candidates:
        return self.retrieval.candidates(size, passing, np.append(self._steered, recalled_items(self.retrieval)))

    def _browsed(self, size: int) -> Candidates:
        allowed = self.retrieval.catalog.items_with(self.passing)
        items = distinct(np.flatnonzero(allowed)[: size + len(self._steered)], self._steered[allowed[self._steered]])
        return self.retrieval.assess(items, self.passing)

    def _matches(self, found: Candidates, cutoff: Cutoff) -> np.ndarray:
        return found.items[cutoff.admits(found) | is_among(found.items, np.sort(list(self.steering.pins)))]

    def _with_step(self, before: Ranking, found: Candidates, estimates: Estimates | None = None) -> Ranking:
        retrieval, size, matches = self.retrieval, _STEPS[len(before.steps)], before.matches
        is_match = retrieval.catalog.mask_of(matches)
        if np.count_nonzero(is_match[found.items]) < size:  # all matches come before any other item
            passing = matches[retrieval.catalog.items_with(self.passing)[matches]]
            if len(lacking := passing[~is_among(passing, found.items)]):
                items = distinct(found.items, best_of(lacking, retrieval.read, size))
                found, estimates = retrieval.assess(items, self.passing), None
        spread = max(float(found.scores.max(initial=0)) - retrieval.ordinary, 1e-3)
        # Where only a few items have all the words, as with a rare name, those are what was meant.
        is_rare = np.count_nonzero(retrieval.has_every_term) <= _FEW and not retrieval.is_known
        step = Shortlist(
            size,
            found,
            is_match[found.items],
            estimates or estimates_of(retrieval, found, before.best),
            retrieval.has_every_term[found.items] & (is_rare and "code" not in found.parts),
            spread * self.steering.lift(found.items),
            self.steering.pins,
        )
        return replace(before, steps=(*before.steps, step))


def _exact_first(found: Candidates, exact: np.ndarray) -> Candidates:
    if not exact.any():
        return found
    scores = found.scores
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
