"""From clicks to how well a result answers a query, and how attractive it is.

    chance of a click = examination of the position * the item's attractiveness * its grade as an answer

All three are fitted to the log by expectation maximisation. So a click far down the page counts for more than one at
the top, a skip at the top counts for more than one that nobody scrolled to, and a dull item that answers a query is
told from a striking one that does not.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import optimize, sparse, special

from datagen.sessions import LAST_POSITION, lists_skips, votes
from retrieval.model.behaviour import GRADES, grade_chances

USUAL_EXAMINATION = np.append(0.4, np.arange(1, LAST_POSITION + 1) ** -0.7)  # by position; 0 is "unknown"
_LEAST_EXAMINED = 0.05  # bounds what one click can say
_LEVELS = np.geomspace(0.01, 1, 15, dtype=np.float32)  # of attractiveness
_RATES = (_LEVELS[:, None] * GRADES).astype(np.float32)  # [levels, grades]
_SHAPE = 20  # of the gamma by which a pair's own rate strays from those: clicks, before it speaks for itself
_ROUNDS, _CHUNK = 8, 60_000  # pairs; the first chunk stands for all in fitting what they share
_SHIFTS, _SHIFT_SPREAD = np.arange(-6.0, 9), 3.0  # logits
EVEN_GRADES = np.array([0.0, 1.2])


@dataclass(frozen=True)
class Cells:
    """Counts for each pair, of a query and an item, at each position."""

    clicks: sparse.csr_array  # [pairs, positions]
    impressions: sparse.csr_array

    @classmethod
    def of(cls, rows: pl.DataFrame, pairs: int) -> "Cells":
        places, shape = (rows["pair"].to_numpy(), rows["position"].to_numpy()), (pairs, LAST_POSITION + 1)
        return cls(*(sparse.csr_array((rows[name].to_numpy(), places), shape) for name in ("clicks", "impressions")))

    def __getitem__(self, pairs: np.ndarray) -> "Cells":
        return Cells(self.clicks[pairs], self.impressions[pairs])


@dataclass(frozen=True)
class Posterior:
    grades: np.ndarray  # [pairs, grades], chances
    rates: np.ndarray  # of clicks, for each pair once it is examined
    levels: np.ndarray  # [pairs, levels], chances of its item's attractiveness


@dataclass(frozen=True)
class ClickModel:
    examination: np.ndarray  # by position
    weights: np.ndarray  # for `grade_chances`
    levels: np.ndarray  # the share of items at each level of attractiveness

    @classmethod
    def fit(cls, cells: Cells, items: np.ndarray, signals: np.ndarray, usual_weights: np.ndarray) -> "ClickModel":
        """Each estimate starts from, and in a small log stays near, a usual value."""
        model = cls(USUAL_EXAMINATION, usual_weights, np.full(len(_LEVELS), 1 / len(_LEVELS)))
        shown = np.flatnonzero(cells.impressions.sum(axis=1))
        if not len(shown):
            return model
        sample = shown[_chunks(items[shown])[0]]
        cells, items, signals = cells[sample], items[sample], signals[sample]
        usual_levels = _usual_levels(cells)
        model = replace(model, levels=usual_levels)
        for _ in range(_ROUNDS):
            found, likelihoods = model._infer(cells, items, grade_chances(signals, model.weights))
            levels = model.levels
            for _ in range(4):
                levels = special.softmax(likelihoods + np.log(levels), axis=1).sum(axis=0) + 20 * usual_levels
                levels /= levels.sum()
            examined = (cells.clicks.sum(axis=0) + 20 * USUAL_EXAMINATION) / (found.rates @ cells.impressions + 20)
            telling = cells.impressions @ model.examination > 0.4
            weights = _fit_grades(signals[telling], found.grades[telling], model.weights, usual_weights)
            model = cls(np.maximum(examined / examined[1:].max(), _LEAST_EXAMINED), weights, levels)
        return model

    def posterior(
        self, cells: Cells, items: np.ndarray, signals: np.ndarray, shifts: np.ndarray | float = 0
    ) -> Posterior:
        priors = grade_chances(signals, self.weights, shifts)
        whole = Posterior(*(np.zeros((len(items), *n), np.float32) for n in ([len(GRADES)], [], [len(_LEVELS)])))
        for own in _chunks(items):
            found = self._infer(cells[own], items[own], priors[own])[0]
            whole.grades[own], whole.rates[own], whole.levels[own] = found.grades, found.rates, found.levels
        return whole

    def shifts(self, cells: Cells, items: np.ndarray, signals: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """For each query: some are answered by hundreds of items with middling scores, and some by none."""
        likelihoods = self.posterior(cells, items, signals).grades / (grade_chances(signals, self.weights) + 1e-6)
        fits = ((likelihoods * grade_chances(signals, self.weights, shift)).sum(axis=1) for shift in _SHIFTS)
        evidence = np.stack([np.bincount(queries, np.log(fit + 1e-9)) for fit in fits], axis=1)
        return special.softmax(evidence - (_SHIFTS / _SHIFT_SPREAD) ** 2 / 2, axis=1) @ _SHIFTS

    def _infer(self, cells: Cells, items: np.ndarray, priors: np.ndarray) -> tuple[Posterior, np.ndarray]:
        """Also each item's log-likelihood at each level. Given its level, an item's pairs are independent."""
        clicks = cells.clicks.sum(axis=1).astype(np.float32)[:, None, None]
        expected = (cells.impressions @ self.examination).astype(np.float32)[:, None, None] * _RATES
        fit = clicks * np.log(_RATES) - (clicks + _SHAPE) * np.log1p(expected / _SHAPE)  # [pairs, levels, grades]
        fit = np.exp((fit - fit.max(axis=(1, 2), keepdims=True)).clip(-9))  # no one pair settles an item's level
        joint = fit * (priors + 1e-6).astype(np.float32)[:, None]
        marginal, own = np.einsum("plg->pl", joint), np.unique(items, return_inverse=True)[1]
        likelihoods = sparse.csr_array((np.ones(len(own)), (own, np.arange(len(own))))) @ np.log(marginal)
        levels = special.softmax(likelihoods + np.log(self.levels), axis=1).astype(np.float32)[own]
        joint *= (levels / marginal)[:, :, None]
        rates = np.einsum("plg,plg->p", joint, _RATES * (clicks + _SHAPE) / (expected + _SHAPE))
        return Posterior(np.einsum("plg->pg", joint), rates, levels), likelihoods


def attractiveness(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From chances of each level: the mean, and its relative error."""
    mean = levels @ _LEVELS
    return mean, np.sqrt((levels @ _LEVELS**2 - mean**2).clip(0)) / mean


def weigh_clicks(rows: pl.DataFrame) -> pl.DataFrame:
    """Return query, language, picture, `clicks`, `examinations` and `relevance`: the chance that it is right."""
    rows = votes(rows).with_columns(pair=pl.struct("query", "language", "picture").rank("dense").cast(pl.Int64) - 1)
    pairs = rows.unique("pair").sort("pair").select("query", "language", "picture")
    cells, bare = split_cells(rows, len(pairs))
    pictures, signals = pairs["picture"].to_numpy(), np.empty((len(pairs), 0))
    model = ClickModel.fit(cells, pictures, signals, EVEN_GRADES)
    return pairs.with_columns(
        clicks=cells.clicks.sum(axis=1) + bare.clicks.sum(axis=1),
        examinations=cells.impressions @ model.examination + bare.clicks.sum(axis=1),
        relevance=relevance(model.posterior(cells, pictures, signals), bare),
    )


def split_cells(rows: pl.DataFrame, pairs: int) -> tuple[Cells, Cells]:
    """Those of queries whose skips are listed, and those with bare clicks, which no rate can be made of."""
    return Cells.of(rows.filter(lists_skips()), pairs), Cells.of(rows.filter(~lists_skips()), pairs)


def relevance(found: Posterior, bare: Cells) -> np.ndarray:
    """The chance that each pair is right. Each bare click halves the doubt, or more if it was low on the page."""
    weighed = bare.clicks @ (1 / np.maximum(np.arange(LAST_POSITION + 1).clip(1) ** -0.5, 0.3))
    return np.where(weighed > 0, 1 - 0.5**weighed, found.grades[:, -1])


def _usual_levels(cells: Cells) -> np.ndarray:
    """Items are within a few times of the rate that a typical click's result has; far below it lie wrong answers."""
    clicks, examinations = cells.clicks.sum(axis=1), cells.impressions @ USUAL_EXAMINATION
    typical = np.average(clicks / (examinations + 2) + 1e-3, weights=clicks.clip(1e-9, 5))
    return special.softmax(-np.square(np.log(_LEVELS / min(typical, 1)) / 0.6) / 2) + 1e-6


def _chunks(items: np.ndarray) -> list[np.ndarray]:
    """The pairs in parts of about `_CHUNK`, each with all the pairs of its items."""
    count = -(-len(items) // _CHUNK)
    parts = np.unique(items, return_inverse=True)[1] % max(count, 1)
    return [own for part in range(count) if len(own := np.flatnonzero(parts == part))]


def _fit_grades(signals: np.ndarray, grades: np.ndarray, start: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """A signal may count for less than usual, but not for more: the first stage has learned these very clicks."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances = grade_chances(signals, weights) + 1e-9
        ratios = grades / chances
        right = (ratios[:, 2] - ratios[:, 1]) * chances[:, 2] * (1 - chances[:, 2])
        partial = (ratios[:, 1] - ratios[:, 0]) * chances[:, 0] * (1 - chances[:, 0])
        slope = np.concatenate([[right.sum() + partial.sum(), partial.sum()], (right + partial) @ signals])
        return np.square(weights - usual).sum() / 2 - (grades * np.log(chances)).sum(), weights - usual - slope

    bounds = [(None, None), (0.1, None), *((weight / 10, weight) for weight in usual[2:])]
    return optimize.minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 6}).x
