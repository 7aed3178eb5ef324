"""The store seam. A store holds segments: the vectors of pictures under one model, numbered by their content.

It knows nothing of items or fields, so a new price never touches it. A filter arrives as the points that pass.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

PICTURE = "picture"  # the vector's name
EXACT_UP_TO = 20_000  # points; larger segments get a graph index and int8 copies of their vectors
SEARCH_WIDTH = 512  # Qdrant's hnsw_ef; texts lie away from the pictures, so its default misses
SCANNED_UP_TO = 60_000  # points that pass a filter; Qdrant scans so many in int8, and would use its graph for more

Scored = tuple[np.ndarray, np.ndarray]  # points, and their dot products with a query
Batch = tuple[np.ndarray, np.ndarray]  # points, and their vectors


class SegmentMissing(Exception):
    """The segment is gone or damaged, and must be written again."""


class Segment(Protocol):
    """Points that it does not hold are passed over."""

    def nearest(self, query: np.ndarray, k: int, among: np.ndarray | None = None) -> Scored:
        """The best `k`, as far as an approximate search finds them, with exact scores."""

    def scores(self, query: np.ndarray, points: np.ndarray) -> Scored: ...

    def vectors(self, points: np.ndarray) -> Batch: ...


class Store(Protocol):
    grows: bool  # whether points can be added to a segment; else they go into a small one beside it

    def check(self) -> None:
        """Raise if the store cannot be reached, before hours are spent on encoding."""

    def write(self, name: str, dimensions: int, count: int, batches: Iterable[Batch]) -> None: ...

    def add(self, name: str, batches: Iterable[Batch]) -> None:
        """Only if it `grows`."""

    def open(self, name: str) -> Segment: ...

    def announce(self, name: str) -> None:
        """Tell readers outside Clicksight which segment is live."""

    def delete(self, names: Iterable[str]) -> None: ...


def scored(hits: Sequence[Any]) -> Scored:
    """From Qdrant's points, which have an `id` and a `score`."""
    return np.array([hit.id for hit in hits], np.int64), np.array([hit.score for hit in hits], np.float32)


def needs_exact_search(among: np.ndarray | None) -> bool:
    """A filter cuts the graph apart, and a search through it may then end with too few points."""
    return among is not None and len(among) >= SCANNED_UP_TO


def graph_effort(points: int) -> int:
    """Qdrant's ef_construct. Half of its default keeps the recall up to some hundred thousand points."""
    return 48 if points < 300_000 else 72
