"""The vectors of a generation's pictures under one model, wherever they lie."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from retrieval.index.generation import Generation
from retrieval.index.segments import vectors_of
from retrieval.index.stores.contract import Scored, Segment, SegmentMissing, scored
from retrieval.index.stores.memory import MemorySegment
from retrieval.model.model import Model
from retrieval.progress import log

_SAMPLE = 256  # pictures


class Vectors:
    """What the store lacks is computed from the features and held in memory. A reader never writes to the store."""

    def __init__(self, model: Model, stored: Sequence[Segment], known: np.ndarray, lost: bool = False) -> None:
        self.model, self.lost, self._stored, self._known = model, lost, stored, known
        self._memory: MemorySegment | None = None

    @classmethod
    def open(cls, generation: Generation, model: Model | None = None) -> "Vectors":
        """Under the generation's own model, unless another is given."""
        record, nothing = generation.record, np.zeros(0, np.int64)
        if model is not None and model.digest() != record.model:
            return cls(model, [], nothing).covering(generation)
        known = generation.stored.points.levels[0][0] if record.segments else nothing
        try:
            stored = [generation.folder.store(record.qdrant).open(name) for name in record.segments]
            return cls(generation.model, stored, known).covering(generation)
        except SegmentMissing:
            log.warning(
                "The vectors of generation %d are lost; `clicksight index` writes them again.", generation.number
            )
            return cls(generation.model, [], nothing, lost=True).covering(generation)

    def covering(self, generation: Generation) -> "Vectors":
        """With the pictures that writes have brought."""
        levels = generation.catalog.points.levels
        wanted = np.concatenate([level[0] for level in levels[bool(len(self._known)) :]] or [self._known[:0]])
        if len(self._known):
            wanted = wanted[self._known[self._known.searchsorted(wanted).clip(max=len(self._known) - 1)] != wanted]
        held = self._memory.points if self._memory else wanted[:0]
        if not len(lacking := np.setdiff1d(wanted, held)):
            return self
        batches = list(vectors_of(lacking, self.model, generation.folder.picture_features(self.model.backbone)))
        points, vectors = map(
            np.concatenate, zip(*batches, *([self._memory.vectors(held)] if self._memory else []), strict=True)
        )
        order, wider = np.argsort(points), Vectors(self.model, self._stored, self._known, self.lost)
        wider._memory = MemorySegment(points[order], vectors[order] if len(held) else vectors)
        return wider

    def nearest(self, query: np.ndarray, k: int, among: np.ndarray | None = None) -> Scored:
        """Best first."""
        points, scores = _joined([segment.nearest(query, k, among) for segment in self._segments])
        best = np.lexsort((points, -scores))[:k]
        return points[best], scores[best]

    def scores(self, query: np.ndarray, points: np.ndarray) -> Scored:
        return _joined([segment.scores(query, points) for segment in self._segments] if len(points) else [])

    def of_points(self, points: np.ndarray) -> np.ndarray:
        """[points, width]."""
        found = {int(n): v for own in self._segments for n, v in zip(*own.vectors(np.unique(points)), strict=True)}
        return np.array([found[point] for point in points.tolist()], np.float32).reshape(-1, self.model.width)

    @cached_property
    def sample(self) -> np.ndarray:
        """Vectors from all over the index, to tell an ordinary score from a high one. Points are hashes."""
        points = np.unique(np.concatenate([self._known[:_SAMPLE], *([self._memory.points] if self._memory else [])]))
        return self.of_points(points[:_SAMPLE])

    def check(self) -> None:
        """Raise if the store does not answer."""
        for segment in self._stored[:1]:
            segment.vectors(self._known[:1])

    @property
    def _segments(self) -> list[Segment]:
        return [*self._stored, *([self._memory] if self._memory else [])]


def _joined(found: list[Scored]) -> Scored:
    if len(found) == 1:
        return found[0]
    points, scores = map(np.concatenate, zip(scored([]), *found, strict=True))
    points, first = np.unique(points, return_index=True)
    return points, scores[first]
