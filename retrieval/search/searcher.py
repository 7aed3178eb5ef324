"""The one way to search, behind Python, the commands, HTTP and `eval`:

understand -> retrieve -> rank, with the owner's rules -> page
"""

import copy
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, partial
from heapq import nlargest

import numpy as np

from retrieval.catalog.arrays import hash_of
from retrieval.catalog.catalog import Catalog
from retrieval.catalog.filters import Condition, passing_variants, require_field
from retrieval.catalog.items import Picture, point_of
from retrieval.catalog.matching import languages_of
from retrieval.encoders.encoder import CpuEncoder
from retrieval.errors import InputError, NotIndexed
from retrieval.files.keys import content_key
from retrieval.index.features import text_features
from retrieval.index.generation import Generation
from retrieval.index.vectors import Vectors
from retrieval.model.behaviour import cohort_of
from retrieval.model.model import Model
from retrieval.search.copies import Copies
from retrieval.search.encoding import QueryEncoder
from retrieval.search.memory import Memory
from retrieval.search.page import Tally, hits_of, in_order, pictures_of
from retrieval.search.rank import Ranker, Ranking
from retrieval.search.requests import MOST_HITS, Answer, SearchRequest, Understood
from retrieval.search.retrieve import Candidates, Retrieval
from retrieval.search.rules import Rules
from retrieval.search.suggest import Suggester
from retrieval.search.understand import Query, understand
from retrieval.search.understand.spelling import Vocabulary

_REMEMBERED_BYTES = 96 << 20  # of answers, and as much of rankings
_COLLAPSED_MATCHES = 200  # that are looked through for copies, so that `total` is the same on their pages
_POPULAR = 5000  # queries
_UNSURE = 0.1  # the most confidence in an answer without a match
# Threads. More would only take turns at the interpreter and starve writes, unless they wait for a Qdrant server.
_RANKING_AT_ONCE, _RANKING_ON_SERVER = 2, 16


class Searcher:
    """One generation's items under one model: the generation's own, unless another is given. Threads may share it."""

    def __init__(self, generation: Generation, model: Model | None = None, queries: QueryEncoder | None = None) -> None:
        """`queries` is used again if it is for the same backbone."""
        self.generation, self.vectors = generation, Vectors.open(generation, model)
        self.model, self._copies = self.vectors.model, Copies()
        same = queries and queries.encoder.backbone == self.model.backbone
        self.queries = queries if queries and same else QueryEncoder(CpuEncoder(self.model.backbone))
        self._suggester = Suggester(self.catalog, self.model.popular_queries)
        self._turns = threading.Semaphore(_RANKING_ON_SERVER if generation.record.qdrant else _RANKING_AT_ONCE)
        self._read_rules()
        self._forget()

    @property
    def catalog(self) -> Catalog:
        return self.generation.catalog

    @property
    def encoder(self) -> CpuEncoder:
        return self.queries.encoder

    @property
    def version(self) -> str:
        """Changes with the generation, a write, a removal or a rule. Pages of one version fit together."""
        state = self.generation.state
        return f"{hash_of(repr((self.generation.number, state.position, state.versions[1], self._rules_version))):x}"

    def refreshed(self) -> "Searcher":
        """With the writes, removals and rules made since; itself if there are none."""
        generation, rules = self.generation.refreshed(), self.generation.folder.rules.version()
        if generation is self.generation and rules == self._rules_version:
            return self
        fresh = copy.copy(self)
        fresh.generation, fresh.vectors = generation, self.vectors.covering(generation)
        if rules != self._rules_version:
            fresh._read_rules()
        fresh._vocabulary = fresh._vocabulary.with_catalog(fresh.catalog)
        is_steered_alike = (rules, generation.state.versions[1]) == (
            self._rules_version,
            self.generation.state.versions[1],
        )
        fresh._forget(rankings=not (is_steered_alike and fresh.catalog.differs_only_in_fields(self.catalog)))
        return fresh

    def for_user(self, request: SearchRequest, user: str | None) -> SearchRequest:
        return replace(request, cohort=cohort_of(user)) if user and self.model.behaviour else request

    def remembered(self, request: SearchRequest) -> Answer | None:
        return self._answers.get(request) if request.upload is None else None

    def search(self, request: SearchRequest) -> Answer:
        if answer := self.remembered(request):
            return answer
        self._check(request)
        query = self.understand(request)
        self.queries.features(query.texts if query.text else [])  # outside the turn, so that waiting ones are batched
        with self._turns:
            answer = self._answer(request, query)
        return self._answers.keep(request if request.upload is None else None, answer)

    def understand(self, request: SearchRequest) -> Query:
        if request.literal or not request.text:
            return Query(request.text)
        return self.rules.with_synonyms(understand(request.text, self._vocabulary, self.fields(request.public)))

    def matches(self, request: SearchRequest) -> np.ndarray:
        """The rows of all items that answer an unfiltered search by text."""
        query = self.understand(request)
        ranker = self._ranker(request, query, query.where)
        found = self._ranking(lambda: ranker, self._key(query, query.where), 0).matches
        return found[self.catalog.items_with(ranker.passing)[found]]

    def warm(self) -> None:
        """Load the words for spelling and completion, the clusters, and the features of popular queries."""
        popular, store = self.model.popular_queries, self.generation.folder.text_features(self.model.backbone)
        texts = nlargest(_POPULAR, popular, popular.__getitem__)
        keys = np.array([content_key(text.encode()) for text in texts], object)
        stored = np.flatnonzero(~store.missing(keys.tolist()))
        self.queries.remember([texts[row] for row in stored], store.get(keys[stored].tolist()))
        self._vocabulary.warm()
        points = self.catalog.rows.picture_points
        self.vectors.nearest_of(np.ones(self.model.width, np.float32), 1, points, np.arange(len(points)))
        self.suggest("a")

    def texts_of(self, requests: Sequence[SearchRequest]) -> list[str]:
        """What these will need encoded; that is quicker in one go."""
        return list(dict.fromkeys(text for request in requests for text in self.understand(request).texts))

    def prepare(self, requests: Sequence[SearchRequest]) -> None:
        """Take what these need from the index's stored features, and add what is lacking. For evaluation, not users."""
        texts, store = self.texts_of(requests), self.generation.folder.text_features(self.model.backbone)
        self.queries.remember(texts, text_features(store, lambda: self.encoder, texts))

    def suggest(self, typed: str, count: int = 8, public: frozenset[str] | None = None) -> list[str]:
        found = self._suggester.complete(self.catalog, typed, public, count)
        return [text for text in found if not self.rules.steering(Query(text), self.catalog).nothing]

    def fields(self, public: frozenset[str] | None) -> list[str]:
        return [name for name in self.catalog.schema.fields if public is None or name in public]

    def picture(self, name: str) -> Picture:
        """By its id, or the first of an item's."""
        row = None if (picture := self.catalog.find_picture(name)) else self.catalog.find(name)
        pictures = [picture] if row is None else [own for own in self.catalog.item(row).pictures if own.key]
        if not pictures or pictures[0] is None:
            raise NotIndexed(
                "The index has no such picture; give the `id` of a hit, or its `item` if it has a picture."
            )
        return pictures[0]

    def feature_of(self, name: str) -> np.ndarray:
        point = np.array([point_of(self.picture(name).key)])
        return self.vectors.of_points(point)[0, : self.model.backbone.dimensions]

    def _answer(self, request: SearchRequest, query: Query) -> Answer:
        catalog, where, end = self.catalog, (*request.where, *query.where), request.offset + request.k
        ranker = cache(partial(self._ranker, request, query, where))  # not needed if all is remembered
        key = self._key(query, where, request.like) if request.upload is None else None
        ranking = self._ranking(ranker, key, 0)
        counted = key and (key, request.containing, *((name, catalog.edits[name]) for name in request.counts))
        tally = self._tallies.get(counted) or self._tallies.keep(
            counted, Tally.of(ranker(), ranking.matches, request.counts, where, request.containing)
        )
        total, listed = tally.total, tally.total if request.matches or request.sort else tally.passing

        def head(count: int) -> Candidates:
            count = min(count, listed, MOST_HITS)
            if request.sort:
                return in_order(ranker(), ranking.matches, request.sort, count)
            deep_enough = ranking if ranking.reaches(count) else self._ranking(ranker, key, count)
            return deep_enough.head(count, request.cohort)

        found, copies = self._without_copies(head, end, total) if request.collapse else (head(end), np.zeros(0, int))
        page, pins = found.take(slice(request.offset, end)), {} if request.sort else ranking.steps[0].pins
        confidence = ranking.confidence if total or ranking.confidence is None else min(ranking.confidence, _UNSURE)
        return Answer(
            generation=self.generation.number,
            hits=hits_of(catalog, page, ranking.matches, request.public, request.explain),
            total=total - int(np.isin(copies, ranking.matches).sum()),
            more=min(listed, MOST_HITS) - len(copies) > end,
            understood=Understood(query.text, list(map(str, query.where)), list(query.without)),
            confidence=confidence,
            truncated=bool(query.text) and self.encoder.is_truncated(query.text),
            counts=tally.counts,
            identities=catalog.rows.identities[page.items].tolist(),
            pinned=[place for place, row in enumerate(page.items.tolist()) if row in pins],
        )

    def _key(self, query: Query, where: Sequence[Condition], like: str | None = None) -> Hashable:
        """A ranking outlives a write to a field that it is not filtered on."""
        return query, frozenset((condition, self.catalog.edits[condition.field]) for condition in where), like

    def _ranker(self, request: SearchRequest, query: Query, where: Sequence[Condition]) -> Ranker:
        catalog, passing = self.catalog, passing_variants(self.catalog, where) if where else None
        like = self.feature_of(request.like) if request.like else request.upload
        features = self.queries.features(query.texts if query.text else [])
        return Ranker(
            Retrieval(query, features, like, catalog, self.vectors), passing, self.rules.steering(query, catalog)
        )

    def _ranking(self, ranker: Callable[[], Ranker], key: Hashable, end: int) -> Ranking:
        ranking = self._rankings.get(key) or self._rankings.keep(key, ranker().first())
        while not ranking.reaches(end):
            ranking = self._rankings.keep(key, ranker().deeper(ranking))
        return ranking

    def _without_copies(self, head: Callable[[int], Candidates], end: int, total: int) -> tuple[Candidates, np.ndarray]:
        """At least `end` hits if there are so many, and the items left out."""
        count = max(end + 1, min(total, _COLLAPSED_MATCHES))
        while True:
            found = head(count)
            is_copy = self._copies.find(pictures_of(self.catalog, found), self.generation, self.vectors)
            if len(found.items) < count or np.count_nonzero(~is_copy) > end:
                return found.take(np.flatnonzero(~is_copy)), found.items[is_copy]
            count *= 2

    def _check(self, request: SearchRequest) -> None:
        if not 1 <= request.k <= MOST_HITS or request.offset < 0:
            raise InputError(
                f"k is {request.k} and offset {request.offset}; ask for 1 to {MOST_HITS:,} hits, from 0 on."
            )
        if request.like and request.upload is not None:
            raise InputError("A picture was uploaded and `like` was given; give one of them.")
        fields = self.fields(request.public)
        for condition in request.where:
            require_field(condition.field, fields, "filter on")
        for name in request.counts:
            require_field(name, fields, "count")
        if request.sort:
            require_field(request.sort.removeprefix("-"), fields, "sort by")

    def _read_rules(self) -> None:
        file = self.generation.folder.rules
        self._rules_version = file.version()
        self.rules = Rules(file.read(), languages_of(self.catalog)[0])
        self._vocabulary = Vocabulary(self.catalog, self.model.popular_queries, self.rules.words)

    def _forget(self, rankings: bool = True) -> None:
        self._answers = Memory[Answer](_REMEMBERED_BYTES, lambda own: 1000 * len(own.hits) + _bytes_of(own))
        if rankings:
            self._tallies = Memory[Tally](_REMEMBERED_BYTES // 4, _bytes_of)
            self._rankings = Memory[Ranking](
                _REMEMBERED_BYTES,
                lambda own: 4000 + own.matches.nbytes + sum(110 * len(step.found.items) for step in own.steps),
            )


def _bytes_of(counted: Answer | Tally) -> int:
    return 3000 + 120 * sum(map(len, counted.counts.values()))
