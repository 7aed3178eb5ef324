"""What a search asks, and what it gets: the same from Python, the commands and HTTP."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from retrieval.catalog.filters import Condition
from retrieval.events.event import Search
from retrieval.index.generation import Generation

MOST_HITS = 10_000


@dataclass(frozen=True)
class SearchRequest:
    text: str = ""
    k: int = 10
    offset: int = 0
    where: tuple[Condition, ...] = ()
    like: str | None = None  # a picture or an item of the index
    upload: np.ndarray | None = field(default=None, compare=False)  # or another picture's feature
    sort: str | None = None  # a field, with a minus for descending
    counts: tuple[str, ...] = ()
    matches: bool = False
    collapse: bool = False
    explain: bool = False
    literal: bool = False
    public: frozenset[str] | None = None  # the fields that may be shown and used; all of them if None
    cohort: int | None = None  # the user's, which decides what is explored below the first ten
    containing: str = ""  # only values with this in them are counted


@dataclass(frozen=True)
class Hit:
    id: str | None  # the picture to show
    score: float
    title: str | None
    fields: dict[str, str]  # of a variant that passes every filter
    item: str
    match: bool  # whether it answers the query, or is only near it


@dataclass(frozen=True)
class ExplainedHit(Hit):
    explain: dict[str, float]  # the parts that add up to the score


@dataclass(frozen=True)
class Understood:
    text: str
    where: list[str]
    without: list[str]


@dataclass(frozen=True)
class Count:
    value: str
    count: int


@dataclass(frozen=True)
class Answer:
    generation: int
    hits: list[Hit]
    total: int  # matches
    more: bool
    understood: Understood
    confidence: float | None  # that the first hits answer the text
    truncated: bool  # the model read only the start of the text
    counts: dict[str, list[Count]]
    identities: list[int] = field(repr=False)  # of the hits' items, and
    pinned: list[int] = field(repr=False)  # the places among them that a rule decided; both for the journal

    @property
    def weak(self) -> bool:
        return self.confidence is not None and self.confidence < 0.5

    def to_json(self) -> dict[str, Any]:
        shown = ("generation", "hits", "total", "more", "understood", "weak", "confidence", "truncated", "counts")
        return {name: getattr(self, name) for name in shown}


def clean_query(text: str) -> str:
    """Spaced as training reads it from a log. A shell or a client can also pass bytes that are no text."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text.encode(errors="replace").decode()).strip()


def search_event(
    generation: Generation, request: SearchRequest, answer: Answer, user: str | None = None, language: str | None = None
) -> Search:
    """What the journal records of a search."""
    return Search(
        query=None if request.like or request.upload is not None else request.text or None,
        hits=[hit.id for hit in answer.hits],
        items=[hit.item for hit in answer.hits],
        identities=answer.identities,
        offset=request.offset,
        language=language,
        user=user,
        where=list(map(str, request.where)),
        sort=request.sort,
        model=generation.record.model,
        generation=generation.number,
        total=answer.total,
        pinned=answer.pinned,
    )
