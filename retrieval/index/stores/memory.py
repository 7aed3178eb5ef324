"""A segment in this process's memory, searched exactly: for a few new pictures, or a model that is not published."""

import numpy as np

from retrieval.index.stores.contract import Batch, Scored


class MemorySegment:
    def __init__(self, points: np.ndarray, vectors: np.ndarray) -> None:
        """`points` ascend."""
        self.points, self._vectors = points, vectors

    def nearest(self, query: np.ndarray, k: int, among: np.ndarray | None = None) -> Scored:
        rows = np.arange(len(self.points)) if among is None else self._rows(among)
        scores = (self._vectors @ query)[rows]
        best = np.argpartition(-scores, k)[:k] if k < len(rows) else np.arange(len(rows))
        return self.points[rows[best]], scores[best]

    def scores(self, query: np.ndarray, points: np.ndarray) -> Scored:
        found, vectors = self.vectors(points)
        return found, vectors @ query

    def vectors(self, points: np.ndarray) -> Batch:
        rows = self._rows(points)
        return self.points[rows], self._vectors[rows]

    def _rows(self, points: np.ndarray) -> np.ndarray:
        rows = self.points.searchsorted(points).clip(max=len(self.points) - 1)
        return rows[self.points[rows] == points]
