"""One generation, ready to answer. A request keeps to one snapshot, so it never mixes two models."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from cachetools import LRUCache

from retrieval.catalog.filters import Filters, parse_conditions
from retrieval.errors import InputError
from retrieval.index.generation import Place
from retrieval.search.confidence import confidence
from retrieval.search.ranking import MOST_HITS, Hit, Ranker
from retrieval.serving.counts import Counter
from retrieval.serving.encoding import QueryEncoder

PUBLIC = ("id", "url")  # the catalogue's columns that need no naming
# Approximate search can order pictures differently at different depths. So a list is made in fixed stages, each
# adding what the earlier ones lack, and pages never repeat or miss a picture.
_DEPTHS = (50, 200, 1000, MOST_HITS)
_REMEMBERED_HITS, _EXAMPLES = 100_000, 48


class NotIndexed(InputError):
    def __init__(self) -> None:
        super().__init__("The index has no such picture; give the `id` of a hit.")


@dataclass(frozen=True)
class Question:
    text: str
    like: str | None  # a picture of the index
    filters: Filters
    collapse: bool
    upload: np.ndarray | None = field(default=None, compare=False)  # an uploaded picture's feature


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]
    depth: int  # searched so far; MOST_HITS once there is no more
    confidence: float | None  # for a text alone
    truncated: bool

    def reaches(self, end: int) -> bool:
        return len(self.hits) >= end or self.depth == MOST_HITS


class Snapshot:
    def __init__(self, ranker: Ranker, queries: QueryEncoder, named: Sequence[str]) -> None:
        self.ranker, self.queries, self.generation = ranker, queries, ranker.generation
        public = {name.strip().casefold() for name in (*PUBLIC, *named)}
        self.fields = [name for name in self.generation.record.fields if name.casefold() in public]
        self.pictures = int((~self.generation.points["down"]).sum())
        self.counter = Counter(self.generation)
        self._rankings: LRUCache[Question, Ranking] = LRUCache(_REMEMBERED_HITS, lambda found: len(found.hits) + 20)
        self._counts: LRUCache[tuple[str, Filters], list[tuple[str, int]]] = LRUCache(500)
        self._remembering = threading.Lock()

    def filters(self, conditions: Sequence[str]) -> Filters:
        """A private column is refused in the same words as one that does not exist."""
        where = parse_conditions(conditions)
        if where and not self.fields:
            raise InputError("No field can be filtered on; the server must be started with --field.")
        return Filters.of(where, self.fields, self.generation.record.notations)

    def remembered(self, question: Question) -> Ranking | None:
        with self._remembering:
            return self._rankings.get(question) if question.upload is None else None

    def rank(self, question: Question, end: int) -> Ranking:
        """At least `end` hits, if there are so many."""
        ranking = self.remembered(question)
        while ranking is None or not ranking.reaches(end):
            ranking = self._deepen(question, ranking)
        if question.upload is None:
            with self._remembering:
                self._rankings[question] = ranking
        return ranking

    def counts(self, name: str, filters: Filters) -> list[tuple[str, int]]:
        column = next((known for known in self.fields if known.casefold() == name.strip().casefold()), None)
        if column is None:
            raise InputError(f"The field {name[:60]!r} cannot be counted; the server must be started with --field.")
        with self._remembering:
            counts = self._counts.get((column, filters))
        if counts is None:
            counts = self.counter.counts(column, filters)
            with self._remembering:
                self._counts[column, filters] = counts
        return counts

    @cached_property
    def examples(self) -> list[Hit]:
        """Pictures from all over the index, each with what may be shown of it."""
        up = self.generation.points.filter(down=False)["id"]
        rows = self.generation.columns("id", "title", "rows").filter(pl.col("id").is_in(up.implode()))
        chosen = rows.sample(min(_EXAMPLES, len(rows)), seed=0, shuffle=True).iter_rows()
        return [
            self._public(Hit(name, 0, title, json.loads(cells[0]) if cells else {})) for name, title, cells in chosen
        ]

    def place_of(self, picture: str) -> Place:
        if (place := self.generation.find(picture)) is None:
            raise NotIndexed
        return place

    def feature_of(self, picture: str) -> np.ndarray:
        return self.ranker.features([self.place_of(picture).id])[0]

    def _deepen(self, question: Question, before: Ranking | None) -> Ranking:
        depth, text = next(d for d in _DEPTHS if not before or d > before.depth), question.text
        like = question.upload if question.like is None else self.feature_of(question.like)
        if text:
            feature = self.queries.feature(text)
            (found,) = self.ranker.rank([text], feature[None], depth, question.filters, like)
        else:
            assert like is not None
            found = self.ranker.rank_like(like, depth, question.filters)
        if before is None:
            sure = confidence(self.ranker, text, feature, found) if like is None else None
            before = Ranking([], 0, sure, bool(text) and self.queries.encoder.is_truncated(text))
        first: dict[str, Hit] = {}
        for hit in (*before.hits, *map(self._public, found)):
            first.setdefault(self.place_of(hit.id).key if question.collapse else hit.id, hit)
        return replace(before, hits=list(first.values()), depth=depth if len(found) == depth else MOST_HITS)

    def _public(self, hit: Hit) -> Hit:
        return Hit(hit.id, hit.score, hit.title, {name: hit.fields[name] for name in self.fields if name in hit.fields})
