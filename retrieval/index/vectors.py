"""The vectors of a generation's pictures under one model, wherever they lie."""

import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np

from retrieval.catalog.arrays import distinct, is_among
from retrieval.index.clusters import LEAST_SCORED, Clusters, Shortcut
from retrieval.index.generation import Generation
from retrieval.index.segments import vectors_of
from retrieval.index.stores.contract import EXACT_UP_TO, Batch, Scored, Segment, SegmentMissing, scored
from retrieval.index.stores.memory import MemorySegment
from retrieval.model.model import Model
from retrieval.progress import log

_SAMPLE = 256  # pictures

Question = Callable[[Segment], Batch]


class Vectors:
    """What the store lacks is computed from the features and held in memory. A reader never writes to the store."""

    def __init__(self, model: Model, stored: "_Stored | None", known: np.ndarray) -> None:
        self.model, self._stored, self._known = model, stored, known
        self._memory: MemorySegment | None = None

    @classmethod
    def open(cls, generation: Generation, model: Model | None = None) -> "Vectors":
        """Under the generation's own model, unless another is given."""
        record, nothing = generation.record, np.zeros(0, np.int64)
        if (model is not None and model.digest() != record.model) or not record.segments:
            return cls(model or generation.model, None, nothing).covering(generation)
        known = generation.stored.points.levels[0][0]
        return cls(generation.model, _Stored(generation, known), known).covering(generation)

    @property
    def lost(self) -> bool:
        return self._stored is not None and self._stored.lost

    def covering(self, generation: Generation) -> "Vectors":
        """With the pictures that writes have brought."""
        levels = generation.catalog.points.levels
        wanted = np.concatenate([level[0] for level in levels[bool(len(self._known)) :]] or [self._known[:0]])
        wanted = wanted[~is_among(wanted, self._known)]
        held = self._memory.points if self._memory else wanted[:0]
        if not len(lacking := np.setdiff1d(wanted, held)):
            return self
        batches = list(vectors_of(lacking, self.model, generation.folder.picture_features(self.model.backbone)))
        points, vectors = map(
            np.concatenate, zip(*batches, *([self._memory.vectors(held)] if self._memory else []), strict=True)
        )
        order, wider = np.argsort(points), Vectors(self.model, self._stored, self._known)
        wider._memory = MemorySegment(points[order], vectors[order] if len(held) else vectors)
        return wider

    def nearest(self, query: np.ndarray, k: int, among: np.ndarray | None = None) -> Scored:
        """Best first."""
        points, scores = _joined(self._ask(lambda segment: segment.nearest(query, k, among)))
        best = np.lexsort((points, -scores))[:k]
        return points[best], scores[best]

    def nearest_of(self, query: np.ndarray, k: int, points: np.ndarray, rows: np.ndarray) -> Scored:
        """Among these rows of `points`, which are those of all the catalogue's pictures."""
        if len(rows) > LEAST_SCORED and self._stored and (shortcut := self._stored.shortcut):
            rows = shortcut.promising(query, points, rows, k)
        return self.nearest(query, k, points[rows]) if len(rows) else scored([])

    def scores(self, query: np.ndarray, points: np.ndarray) -> Scored:
        return _joined(self._ask(lambda segment: segment.scores(query, points)) if len(points) else [])

    def of_points(self, points: np.ndarray) -> np.ndarray:
        """[points, width]."""
        batches = self._ask(lambda segment: segment.vectors(distinct(points)))
        found = {int(n): v for batch in batches for n, v in zip(*batch, strict=True)}
        return np.array([found[point] for point in points.tolist()], np.float32).reshape(-1, self.model.width)

    @cached_property
    def sample(self) -> np.ndarray:
        """Vectors from all over the index, to tell an ordinary score from a high one. Points are hashes."""
        points = np.unique(np.concatenate([self._known[:_SAMPLE], *([self._memory.points] if self._memory else [])]))
        return self.of_points(points[:_SAMPLE])

    def check(self) -> None:
        """Raise if the store does not answer."""
        self._ask(lambda segment: segment.vectors(self._known[:1]))

    def _ask(self, question: Question) -> list[Batch]:
        stored = self._stored.ask(question) if self._stored else []
        return [*stored, question(self._memory)] if self._memory else stored


class _Stored:
    """A generation's segments. If one is found lost, at the start or later, the features stand in for them."""

    def __init__(self, generation: Generation, points: np.ndarray) -> None:
        self._generation, self._points, self._recovering, self.lost = generation, points, threading.Lock(), False
        self._segments: list[Segment] = []
        try:
            store = generation.folder.store(generation.record.qdrant)
            self._segments = [store.open(name) for name in generation.record.segments]
        except SegmentMissing:
            self._recover()

    @cached_property
    def shortcut(self) -> Shortcut | None:
        model = self._generation.model
        features = self._generation.folder.picture_features(model.backbone)
        clusters = Clusters.read(features) if len(self._points) > EXACT_UP_TO else None
        return Shortcut(clusters, model) if clusters else None

    def ask(self, question: Question) -> list[Batch]:
        try:
            return [question(segment) for segment in self._segments]
        except SegmentMissing:
            self._recover()
            return [question(segment) for segment in self._segments]

    def _recover(self) -> None:
        with self._recovering:
            if not self.lost:
                number, model, folder = self._generation.number, self._generation.model, self._generation.folder
                log.warning("The vectors of generation %d are lost; `clicksight index` writes them again.", number)
                batches = vectors_of(np.unique(self._points), model, folder.picture_features(model.backbone))
                self._segments, self.lost = [MemorySegment(*map(np.concatenate, zip(*batches, strict=True)))], True


def _joined(found: list[Scored]) -> Scored:
    if len(found) == 1:
        return found[0]
    points, scores = map(np.concatenate, zip(scored([]), *found, strict=True))
    points, first = np.unique(points, return_index=True)
    return points, scores[first]
