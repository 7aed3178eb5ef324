"""The store seam. A store holds parts: sets of points that are written once and then only read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

PICTURE, TITLE = "picture", "title"  # the dense and the sparse vector
WHERE, NUMBERS = "where", "numbers"  # payload keys that filters match: a list of values, and lists of numbers by key
EXACT_UP_TO = 20_000  # points; larger parts get a graph index and int8 copies of their vectors
_CANDIDATES = 200  # taken from each of the two vectors, at least, before their scores are added
SEARCH_WIDTH, STRAYING_WIDTH = 512, 128  # Qdrant's hnsw_ef; texts lie away from the pictures, so its default misses
_RESCORED = 100  # at least; int8 cannot order the nearest pictures, whose scores for a text differ little

Sparse = dict[int, float]


@dataclass(frozen=True)
class Point:
    number: int
    picture: np.ndarray
    title: Sparse
    payload: dict[str, Any]


@dataclass(frozen=True)
class Bound:
    key: str  # below NUMBERS
    kind: str  # gte, gt, lte or lt
    limit: float


@dataclass(frozen=True)
class Request:
    """The best `k` points by the sum of both dot products."""

    picture: np.ndarray
    title: Sparse
    k: int
    where: Sequence[Sequence[str]] = ()  # a point needs one value of each group,
    bounds: Sequence[Bound] = ()  # and for each key, one number within all of its bounds

    @property
    def strays(self) -> bool:
        """Whether to step over points that fail the filter (ACORN). The graph has links only for single values."""
        return bool(self.bounds) or sum(map(len, self.where)) > 1

    @property
    def width(self) -> int:
        return STRAYING_WIDTH if self.strays else SEARCH_WIDTH

    @property
    def candidates(self) -> int:
        return max(self.k, _CANDIDATES) if self.title else self.k

    @property
    def oversampling(self) -> float:
        return max(2, _RESCORED / self.candidates)

    def ranges(self) -> dict[str, dict[str, float]]:
        """The tightest bound at each end, by payload path. Given both gt and gte, Qdrant's index heeds only one."""
        ranges: dict[str, dict[str, float]] = {}
        for end, sign in (("g", 1), ("l", -1)):
            own = (bound for bound in self.bounds if bound.kind.startswith(end))
            tightest = {b.key: b for b in sorted(own, key=lambda b: (sign * b.limit, not b.kind.endswith("e")))}
            for key, bound in tightest.items():
                ranges.setdefault(f"{NUMBERS}.{key}", {})[bound.kind] = bound.limit
        return ranges


class PartMissing(Exception):
    """The part is gone or damaged, and must be written again."""


class Part(Protocol):
    def search(self, requests: Sequence[Request]) -> list[list[tuple[float, dict[str, Any]]]]:
        """Scores and payloads for each request, best first."""

    def vector(self, number: int) -> list[float]:
        """A point's dense vector."""


class Store(Protocol):
    layered: bool  # whether a generation may be an earlier part plus a small one with the changes

    def check(self) -> None:
        """Raise if the store cannot be reached, before hours are spent on encoding."""

    def write(self, name: str, dimensions: int, count: int, batches: Iterable[Sequence[Point]]) -> None: ...

    def open(self, name: str, hidden: Sequence[int] = ()) -> Part:
        """Open a part, less the points with these numbers."""

    def announce(self, name: str) -> None:
        """Tell readers outside Clicksight which part is live."""

    def keep_only(self, names: set[str]) -> None: ...


def number_paths(points: Iterable[Point]) -> set[str]:
    return {f"{NUMBERS}.{key}" for point in points for key in point.payload.get(NUMBERS, ())}


def open_store(folder: Path, identity: str, url: str | None) -> Store:
    if url:
        from retrieval.index.stores.server import ServerStore

        return ServerStore(url, identity)
    from retrieval.index.stores.embedded import EmbeddedStore

    return EmbeddedStore(folder)
