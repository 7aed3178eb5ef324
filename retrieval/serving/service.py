"""What the routes do. Quick things happen on the event loop, and the rest on threads, with a bound on the queue."""

import asyncio
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from retrieval.encoders.sessions import CORES
from retrieval.errors import InputError
from retrieval.events.journal import Journal, UnknownClick
from retrieval.files.pictures import Unreadable
from retrieval.keywords.items import Item
from retrieval.keywords.suggesting import Keywords, Suggestions
from retrieval.search.index import clean_query
from retrieval.serving import limits, schemas
from retrieval.serving.files import Previews
from retrieval.serving.metrics import Metrics
from retrieval.serving.reloader import Reloader
from retrieval.serving.snapshot import PUBLIC, Question, Snapshot

Result = TypeVar("Result")


class NotOffered(InputError):
    """The server was started without this."""


class Lane:
    """Threads for one kind of work, so that slow pictures never hold up queries or clicks."""

    def __init__(self, threads: int, most: int) -> None:
        self._pool, self._room = ThreadPoolExecutor(threads), most

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        if self._room <= 0:
            raise limits.Busy
        self._room -= 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, work, *arguments)
        finally:
            self._room += 1


class Service:
    def __init__(self, reloader: Reloader, journal: Journal | None, keywords: Keywords | None) -> None:
        self.reloader, self.journal, self._keywords = reloader, journal, keywords
        self.metrics, self.previews = Metrics(reloader), Previews()
        waiting = limits.WAITING_PER_CORE * CORES
        self.queries, self.uploads = Lane(min(waiting, 64), waiting), Lane(CORES, limits.UPLOADS)
        self.pictures, self.clicks = Lane(CORES, limits.REQUESTS // 2), Lane(8, limits.REQUESTS // 2)

    async def search(self, asked: schemas.Search, upload: bytes | None = None) -> dict[str, Any]:
        snapshot, text, end = self.reloader.snapshot, clean_query(asked.q), asked.offset + asked.k
        if not (text or asked.like or upload is not None):
            raise InputError("The query is empty; give `q`, or a picture to search by.")
        if asked.like and upload is not None:
            raise InputError("A picture was uploaded and `like` was given; give one of them.")
        question = Question(text, asked.like or None, snapshot.filters(asked.where), asked.collapse)
        if upload is not None:
            question = replace(question, upload=await self.uploads.run(_feature_of_upload, snapshot, upload))
        counts = await self.queries.run(_counts, snapshot, asked.counts, question) if asked.counts else {}
        ranking = snapshot.remembered(question)
        if ranking and ranking.reaches(end):
            self.metrics.cached.inc()
        else:
            ranking = await self.queries.run(snapshot.rank, question, end)
        hits, weak = ranking.hits[asked.offset : end], ranking.confidence is not None and ranking.confidence < 0.5
        self.metrics.weak.inc(weak)
        words = None if asked.like or upload is not None else text
        return {
            "search_id": self._record(words, asked, [hit.id for hit in hits]),
            "generation": snapshot.generation.number,
            "hits": hits,
            "more": len(ranking.hits) > end or not ranking.reaches(end + 1),
            "weak": weak,
            "confidence": ranking.confidence,
            "truncated": ranking.truncated,
            "counts": counts,
        }

    async def click(self, click: schemas.Click) -> None:
        if self.journal is None:
            raise UnknownClick("This server records no searches or clicks, as it was started with --no-record.")
        await self.clicks.run(self.journal.click, click.search_id, click.id)
        self.metrics.clicks.inc()

    async def suggest(self, item: schemas.Item, upload: bytes | None) -> Suggestions:
        keywords, snapshot = self._keywords, self.reloader.snapshot
        if keywords is None:
            raise NotOffered("This server suggests no keywords; it must be started with --keywords MODEL.")
        uploaded = None if upload is None else await self.uploads.run(_feature_of_upload, snapshot, upload)

        def work() -> Suggestions:
            feature = snapshot.feature_of(item.id) if item.id and uploaded is None else uploaded
            seen = None if feature is None else keywords.seeing(snapshot.ranker, snapshot.queries.encoder, feature)
            return keywords.suggest_one(Item(item.title, item.text, item.language), item.k, item.threshold, seen)

        return await (self.uploads if item.id or upload else self.queries).run(work)

    def about(self) -> schemas.About:
        snapshot = self.reloader.snapshot
        fields = [
            schemas.FieldInfo(name=name, values=snapshot.counter.distinct(name), extent=snapshot.counter.extent(name))
            for name in snapshot.fields
            if name not in PUBLIC
        ]
        return schemas.About(
            generation=snapshot.generation.number,
            pictures=snapshot.pictures,
            fields=fields,
            examples=snapshot.examples,
            keyword_languages=self._keywords.languages if self._keywords else [],
            upload_bytes=limits.UPLOAD_BYTES,
        )

    def _record(self, query: str | None, asked: schemas.Search, hits: list[str]) -> str | None:
        if self.journal is None:
            return None
        try:
            return self.journal.search(query, asked.language or None, asked.user or None, asked.offset, hits)
        except OSError:  # a full disk must not stop searches
            self.metrics.unrecorded.inc()
            return None


def _counts(snapshot: Snapshot, fields: list[str], question: Question) -> dict[str, list[dict[str, Any]]]:
    return {
        name: [{"value": value, "count": count} for value, count in snapshot.counts(name, question.filters)]
        for name in dict.fromkeys(fields)
    }


def _feature_of_upload(snapshot: Snapshot, upload: bytes) -> np.ndarray:
    (feature,) = snapshot.queries.encoder.pictures([io.BytesIO(upload)], limits.UPLOAD_PIXELS)
    if isinstance(feature, Unreadable):
        raise feature
    return feature
