"""Pictures that a catalogue names by URL."""

import re
import time
from collections.abc import Generator, Iterator, Sequence
from queue import SimpleQueue

import anyio
import httpx
import orjson
from anyio.from_thread import start_blocking_portal

from retrieval.catalog.cells import URL
from retrieval.catalog.sources.contract import Found
from retrieval.catalog.sources.copies import Copies, fetched
from retrieval.catalog.sources.downloads import PER_HOST, Downloader, Failed
from retrieval.catalog.sources.ledger import Ledger, Seen
from retrieval.files.pictures import Unreadable

AT_ONCE = 24  # pictures, over all hosts
LONGEST_FRESH = 86_400  # seconds for which a server's max-age is believed

_VALIDATORS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}


class Web:
    def __init__(self, ledger: Ledger, copies: Copies, allowed: Sequence[str] = ()) -> None:
        """`allowed` are hosts that may have a private address."""
        self._ledger, self._copies, self._allowed = ledger, copies, allowed

    def known(self, name: str) -> Found | None:
        seen = self._copies.seen(self._ledger, name)
        return fetched(name, seen) if seen else None

    def read(self, names: Sequence[str]) -> Generator[Found]:
        """Downloads go on while the caller works, and end when it stops asking."""
        if not names:
            return
        downloader, results = Downloader(self._allowed), SimpleQueue[Found | None]()
        with start_blocking_portal() as portal:
            work = portal.start_task_soon(self._fetch_all, downloader, names, results)
            work.add_done_callback(lambda _: results.put(None))
            yield from iter(results.get, None)
            try:
                work.result()
            except ExceptionGroup as group:  # such as a full disk
                raise group.exceptions[0] from None

    async def _fetch_all(self, downloader: Downloader, names: Sequence[str], results: SimpleQueue) -> None:
        by_host: dict[str, list[str]] = {}
        for name in names:
            by_host.setdefault(match[1].lower() if (match := URL.match(name)) else "", []).append(name)
        slots = anyio.Semaphore(AT_ONCE)

        async def work(queue: Iterator[str]) -> None:
            for name in queue:
                async with slots:
                    results.put(await self._fetch(downloader, name))

        async with downloader.pool, anyio.create_task_group() as tasks:
            for own in by_host.values():  # a slow host holds only its own few slots
                queue = iter(own)
                for _ in own[:PER_HOST]:
                    tasks.start_soon(work, queue)

    async def _fetch(self, downloader: Downloader, name: str) -> Found:
        seen = self._copies.seen(self._ledger, name)
        if seen and time.time() < seen.fresh_until:
            return fetched(name, seen)
        if (match := URL.match(name)) and "@" in match[1]:
            return Found(name, problem="its URL holds a user or password, which hits would show")
        conditions = orjson.loads(seen.version) if seen else {}
        try:
            download = await downloader.get(name, conditions)
            if download.content is not None:
                key, cells = await anyio.to_thread.run_sync(self._copies.keep, download.content)
                seen, conditions = Seen(key, "", cells), {}
        except (Failed, Unreadable) as error:
            return fetched(name, seen, str(error))
        assert seen  # a request has conditions only if there is a copy
        conditions |= {ask: download.headers[told] for told, ask in _VALIDATORS.items() if told in download.headers}
        seen = seen._replace(version=orjson.dumps(conditions).decode(), fresh_until=_fresh_until(download.headers))
        self._ledger.add(name, seen)
        return fetched(name, seen)


def _fresh_until(headers: httpx.Headers) -> float:
    control, age = headers.get("cache-control", "").lower(), headers.get("age", "")
    if not (most := re.search(r"\bmax-age=(\d{1,12})", control)) or re.search("no-(cache|store)", control):
        return 0
    left = int(most[1]) - (int(age[:12]) if age.isdecimal() else 0)
    return int(time.time()) + min(left, LONGEST_FRESH) if left > 0 else 0
