"""What the routes do. Quick things happen on the event loop, and the rest on threads, with a bound on the queue."""

import asyncio
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from retrieval.catalog.filters import conditions_of
from retrieval.encoders.sessions import CORES
from retrieval.errors import InputError
from retrieval.events.event import Search
from retrieval.events.journal import Journal, UnknownClick
from retrieval.files.pictures import Unreadable
from retrieval.keywords.items import Item
from retrieval.keywords.suggesting import Keywords, Suggestions
from retrieval.search.requests import SearchRequest, clean_query, search_event
from retrieval.search.searcher import Searcher
from retrieval.serving import limits, schemas
from retrieval.serving.about import describe
from retrieval.serving.files import Previews
from retrieval.serving.metrics import Metrics
from retrieval.serving.reloader import Reloader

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
        self._about: schemas.About | None = None
        waiting = limits.WAITING_PER_CORE * CORES
        self.queries, self.uploads = Lane(min(waiting, 64), waiting), Lane(CORES, limits.UPLOADS)
        self.pictures, self.clicks = Lane(CORES, limits.REQUESTS // 2), Lane(8, limits.REQUESTS // 2)
        self.writes, self.completions = Lane(32, limits.REQUESTS // 2), Lane(CORES, limits.REQUESTS // 2)

    async def search(self, asked: schemas.Search, upload: bytes | None = None) -> dict[str, Any]:
        searcher = self.reloader.searcher
        request = SearchRequest(
            text=clean_query(asked.q),
            where=conditions_of(asked.where),
            like=asked.like or None,
            upload=None if upload is None else await self.uploads.run(_feature_of_upload, searcher, upload),
            sort=asked.sort.strip().lower() or None,
            counts=tuple(dict.fromkeys(name.strip().lower() for name in asked.counts)),
            public=self.reloader.public,
            **{name: getattr(asked, name) for name in ("k", "offset", "matches", "collapse", "explain", "literal")},
        )
        user, teams = asked.user or None, list[int]()
        request, interleaver = (
            searcher.for_user(request, user),
            self.reloader.interleaver(searcher) if self.journal else None,
        )
        if interleaver:
            answer, teams = await self.queries.run(interleaver.search, request, user)
        elif remembered := searcher.remembered(request):
            answer = remembered
            self.metrics.cached.inc()
        else:
            answer = await self.queries.run(searcher.search, request)
        self.metrics.weak.inc(answer.weak)
        counts = {name: answer.counts[name.strip().lower()] for name in asked.counts}  # as they were spelled
        event = search_event(searcher.generation, request, answer, user, asked.language or None)
        search_id = self._record(interleaver.credited(event, teams) if interleaver else event)
        return {"search_id": search_id, "version": searcher.version} | answer.to_json() | {"counts": counts}

    async def values(self, asked: schemas.Lookup) -> schemas.Values:
        field = asked.field.strip().lower()
        request = SearchRequest(
            text=clean_query(asked.q),
            k=1,
            where=conditions_of(asked.where),
            like=asked.like or None,
            counts=(field,),
            literal=asked.literal,
            public=self.reloader.public,
            containing=clean_query(asked.containing),
        )
        return schemas.Values(values=(await self.queries.run(self.reloader.searcher.search, request)).counts[field])

    async def complete(self, prefix: str, count: int) -> list[str]:
        typed = clean_query(prefix) + " " * prefix[-1:].isspace()
        return await self.completions.run(self.reloader.searcher.suggest, typed, count, self.reloader.public)

    async def click(self, click: schemas.Click) -> None:
        if self.journal is None:
            raise UnknownClick("This server records no searches or clicks, as it was started with --no-record.")
        chosen = click.id, click.item, click.action, click.value, click.position
        await self.clicks.run(self.journal.click, click.search_id, *chosen)
        self.metrics.clicks.inc()

    async def suggest(self, item: schemas.Item, upload: bytes | None) -> Suggestions:
        keywords, searcher = self._keywords, self.reloader.searcher
        if keywords is None:
            raise NotOffered("This server suggests no keywords; it must be started with --keywords MODEL.")
        uploaded = None if upload is None else await self.uploads.run(_feature_of_upload, searcher, upload)

        def work() -> Suggestions:
            feature = searcher.feature_of(item.id) if item.id and uploaded is None else uploaded
            seen = None if feature is None else keywords.seeing(searcher, feature)
            asked, usual = Item(item.title, item.text, item.language), searcher.catalog.schema.languages
            return keywords.suggest_one(asked, item.k, item.threshold, seen, usual)

        return await (self.uploads if item.id or upload else self.queries).run(work)

    def about(self) -> schemas.About:
        """Every open page asks for it, so it is made once for each version."""
        searcher, known = self.reloader.searcher, self._about
        if known is None or known.version != searcher.version:
            languages = self._keywords.languages if self._keywords else []
            known = self._about = describe(searcher, self.reloader.public, languages)
        return known

    def _record(self, event: Search) -> str | None:
        if self.journal is None:
            return None
        try:
            return self.journal.search(event)
        except OSError:  # a full disk must not stop searches
            self.metrics.unrecorded.inc()
            return None


def _feature_of_upload(searcher: Searcher, upload: bytes) -> np.ndarray:
    (feature,) = searcher.encoder.pictures([io.BytesIO(upload)], limits.UPLOAD_PIXELS)
    if isinstance(feature, Unreadable):
        raise feature
    return feature
