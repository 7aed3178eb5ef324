"""Batches of texts, each with one positive, and the pictures that may serve as its negatives."""

from dataclasses import dataclass

import numpy as np

from datagen.negatives import Negatives, Rule
from datagen.sets import Pairs


@dataclass(frozen=True)
class Batch:
    texts: np.ndarray  # rows of the set
    pictures: np.ndarray  # each once: the positives, and results that were passed over
    positives: np.ndarray  # for each text, a place in `pictures`
    allowed: np.ndarray  # bool [texts, pictures]


class Batches:
    def __init__(self, pairs: Pairs, negatives: Negatives, rule: Rule) -> None:
        self._pairs, self._negatives, self._rule = pairs, negatives, rule
        self._cells = pairs.positives.tocoo()
        # A text counts by the root of its weight, so that popular queries do not drown the rest.
        weights = self._cells.data / np.sqrt(pairs.positives.sum(axis=1))[self._cells.row]
        self._ladder = np.cumsum(weights, dtype=np.float64)

    def draw(self, size: int, random: np.random.Generator) -> Batch:
        cells = np.unique(np.searchsorted(self._ladder, random.random(size) * self._ladder[-1]))
        texts, positives = self._cells.row[cells], self._cells.col[cells]
        passed = self._pairs.skips[texts]
        extra = random.permutation(passed.indices)[: size // 4]
        pictures, places = np.unique(np.concatenate([positives, extra]), return_inverse=True)
        allowed = self._negatives.allowed(self._pairs.task, self._rule, texts, pictures)
        return Batch(texts, pictures, places[: len(texts)], allowed)
