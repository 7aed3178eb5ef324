"""Ranking metrics, by trec_eval's definitions, and the statistics for comparing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

DEPTH = 10
NDCG = "ndcg@10"
METRICS = ("recall@1", "recall@5", "recall@10", "mrr@10", NDCG)
_DISCOUNT = 1 / np.log2(np.arange(DEPTH) + 2)


def ndcg(gains: np.ndarray, best: np.ndarray) -> np.ndarray:
    """From the gains of the hits and the best gains there are, both [queries, up to 10]. Gain is linear."""
    return (gains @ _DISCOUNT[: gains.shape[1]]) / (best @ _DISCOUNT[: best.shape[1]]).clip(min=1e-12)


def score(rankings: Sequence[Sequence[str]], grades: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
    """Each metric for each query. A picture with a grade above 0 is right; one without a grade is wrong."""
    gains, best, right = np.zeros((len(grades), DEPTH)), np.zeros((len(grades), DEPTH)), np.ones(len(grades))
    for row, (ranking, judged) in enumerate(zip(rankings, grades, strict=True)):
        found = [max(judged.get(picture, 0), 0) for picture in ranking[:DEPTH]]
        ideal = sorted((grade for grade in judged.values() if grade > 0), reverse=True)
        gains[row, : len(found)], best[row, : len(ideal)], right[row] = found, ideal[:DEPTH], max(len(ideal), 1)
    hit = gains > 0
    recalls = {f"recall@{depth}": hit[:, :depth].sum(axis=1) / right for depth in (1, 5, 10)}
    return recalls | {"mrr@10": hit.any(axis=1) / (hit.argmax(axis=1) + 1), NDCG: ndcg(gains, best)}


def score_matches(found: Sequence[tuple[int, set[str]]], grades: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Means over the queries that have an answer, from each one's number of matches and the judged ones among them.

    A match is right at any grade above 0. Only the items of a query's highest grade have to be found.
    """
    rows = []
    for (count, judged), own in zip(found, grades, strict=True):
        if (highest := max(own.values(), default=0)) > 0:
            best = {item for item, grade in own.items() if grade == highest}
            precision, recall = sum(own[item] > 0 for item in judged) / max(count, 1), len(best & judged) / len(best)
            rows.append((precision, recall, 2 * precision * recall / max(precision + recall, 1e-12), not count))
    return dict(zip(("precision", "recall", "f1", "none"), np.mean(rows, axis=0).tolist(), strict=True))


@dataclass(frozen=True)
class Estimate:
    """A mean over queries with its 95% interval, by Student's t. Of differences, `p` is the paired test's."""

    mean: float
    low: float
    high: float
    p: float  # two-sided, that the true mean is 0

    @classmethod
    def of(cls, values: np.ndarray) -> "Estimate":
        mean, freedom = float(values.mean()), len(values) - 1
        if not freedom:
            return cls(mean, -1, 1, 1)
        error = float(values.std(ddof=1)) / len(values) ** 0.5
        reach = error * float(special.stdtrit(freedom, 0.975))
        p = 2 * float(special.stdtr(freedom, -abs(mean) / error)) if error else float(mean == 0)
        return cls(mean, mean - reach, mean + reach, p)

    def within(self, least: float, most: float) -> "Estimate":
        """Over a few queries, Student's interval reaches past what the mean can be."""
        return replace(self, low=max(self.low, least), high=min(self.high, most))

    @classmethod
    def of_scores(cls, values: np.ndarray) -> "Estimate":
        """For a metric, which lies between 0 and 1."""
        estimate = cls.of(values)
        if np.ptp(values):
            return estimate.within(0, 1)
        alike = 0.025 ** (1 / len(values))  # a few equal scores show only that at least this share of all are so
        return replace(estimate, low=estimate.mean * alike, high=1 - (1 - estimate.mean) * alike)
