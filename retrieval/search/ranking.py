"""Turns queries into requests to the store, and its answers into hits."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from retrieval.catalog.filters import Filters, Where, number_key, value_key
from retrieval.encoders.encoder import unit
from retrieval.errors import InputError
from retrieval.files.amounts import amount
from retrieval.index.generation import Generation
from retrieval.index.stores.contract import NUMBERS, WHERE, Part, Request
from retrieval.model.matching import PEERS
from retrieval.model.model import Model

MOST_HITS = 10_000
_TITLED, _UNTITLED = "+titled", "+untitled"  # filter values that no catalogue cell can give, as they lack "="


@dataclass(frozen=True)
class Hit:
    id: str
    score: float
    title: str | None
    fields: dict[str, str]


def payload(picture: str, title: str | None, rows: Sequence[str], notations: Mapping[str, str]) -> dict[str, Any]:
    """What is stored with a point. Of several catalogue rows the first is shown, and all can be filtered on."""
    cells = [json.loads(row) for row in rows]
    values, numbers = set(), dict[str, list[float]]()
    for field, value in (cell for row in cells for cell in row.items()):
        values.add(value_key(field, value))
        if field in notations and (number := amount(value, notations[field])) is not None:
            numbers.setdefault(number_key(field), []).append(number)
    where = [*sorted(values), _TITLED if title else _UNTITLED]
    return {"id": picture, "title": title, "fields": cells[0] if cells else {}, WHERE: where, NUMBERS: numbers}


class Ranker:
    """One generation's pictures under one model: the generation's own unless another is given with its parts."""

    def __init__(self, generation: Generation, model: Model | None = None, parts: Sequence[Part] = ()) -> None:
        self.generation, self.model = generation, model or generation.model
        record = generation.record
        if not parts:
            generation.hold()
            store = generation.folder.store(record.qdrant)
            changes = [store.open(record.changes, generation.down(1))] if record.changes else []
            parts = [store.open(record.base, record.hidden + generation.down(0)), *changes]
        self._parts, self._title_terms = parts, generation.title_terms

    def rank(
        self,
        texts: Sequence[str],
        features: np.ndarray,
        k: int,
        filters: Filters = Filters(),
        like: np.ndarray | None = None,
    ) -> list[list[Hit]]:
        """Rank for texts and their features; with `like`, a picture's feature, for each text and that picture."""
        vectors, trust = self.model.queries(features, texts)
        share = 1.0
        if like is not None:
            # Pictures resemble each other far more than they do texts, so equal parts would drown the text.
            vectors, share = unit(vectors + 0.35 * self.model.like(like)), 0.5
        titles = [self._title_query(text, trusted, share) for text, trusted in zip(texts, trust, strict=True)]
        return self._answer([_request(*query, k, filters) for query in zip(vectors, titles, strict=True)])

    def rank_like(self, feature: np.ndarray, k: int, filters: Filters = Filters()) -> list[Hit]:
        return self._answer([_request(self.model.like(feature), {}, k, filters)])[0]

    def filters(self, where: Where | None) -> Filters:
        return Filters.of(where, self.generation.record.fields, self.generation.record.notations)

    def features(self, pictures: Sequence[str]) -> np.ndarray:
        """The backbone's features of those of these pictures that the generation has."""
        places, size = filter(None, map(self.generation.find, pictures)), self.model.backbone.dimensions
        return np.array([self._parts[place.part].vector(place.point)[:size] for place in places], np.float32)

    def check(self) -> None:
        """Raise if the store does not answer."""
        self._parts[0].vector(0)

    def title_match(self, text: str, title: str | None) -> float:
        """About 1 for a title with all of the text's terms."""
        return self._title_terms.score(self._title_terms.query_vector(text), title) if title else 0.0

    def _title_query(self, text: str, trust: float, share: float) -> dict[int, float]:
        if not self.generation.record.titles:
            return {}
        weights = self.model.title_query(text, self._title_terms.query_vector(text), float(trust))
        return {term: share * weight for term, weight in weights.items()}

    def _answer(self, requests: list[Request]) -> list[list[Hit]]:
        record = self.generation.record
        if 0 < record.titles < record.pictures:
            return [self._answer_mixed(request) if request.title else self._ask([request])[0] for request in requests]
        return self._ask(requests)

    def _answer_mixed(self, request: Request) -> list[Hit]:
        """Pictures without a title get the title score of the titled ones that look most like the query."""
        titled, untitled = [*request.where, [_TITLED]], [*request.where, [_UNTITLED]]
        with_titles, without, peers = self._ask(
            [
                replace(request, where=titled),
                replace(request, where=untitled, title={}),
                replace(request, where=titled, title={}, k=PEERS),
            ]
        )
        matches = [self._title_terms.score(request.title, hit.title or "") for hit in peers]
        credit = float(np.mean(matches)) if matches else 0.0
        return _best([*with_titles, *(replace(hit, score=hit.score + credit) for hit in without)], request.k)

    def _ask(self, requests: list[Request]) -> list[list[Hit]]:
        answers = zip(*(part.search(requests) for part in self._parts), strict=True)
        return [
            _best(
                [Hit(held["id"], score, held["title"], held["fields"]) for part in found for score, held in part],
                request.k,
            )
            for request, found in zip(requests, answers, strict=True)
        ]


def _best(hits: list[Hit], k: int) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.id))[:k]


def _request(vector: np.ndarray, title: dict[int, float], k: int, filters: Filters) -> Request:
    if not 1 <= k <= MOST_HITS:
        raise InputError(f"k is {k}; ask for 1 to {MOST_HITS:,} hits.")
    return Request(vector, title, k, [keys for _, keys in filters.values], filters.bounds)
