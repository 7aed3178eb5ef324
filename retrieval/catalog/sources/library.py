"""All the pictures that an index may show: those in its folder or bucket, and those at URLs."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from retrieval.catalog.folders import Listing
from retrieval.catalog.items import Picture
from retrieval.catalog.sources.bucket import Bucket
from retrieval.catalog.sources.contract import FETCHED, S3, Found, Source
from retrieval.catalog.sources.copies import Copies
from retrieval.catalog.sources.ledger import Ledger
from retrieval.catalog.sources.local import Folder


class Library:
    def __init__(
        self,
        address: str | None,
        ledger: Ledger,
        copies: Copies,
        indexed: Sequence[Picture] = (),
        exclude: Sequence[str] = (),
        fetch_from: Sequence[str] = (),
    ) -> None:
        self._ledger, self._copies, self._fetch_from = ledger, copies, fetch_from
        self._fetched = {own.id: own.key for own in indexed if own.stamp == FETCHED}
        self._own: Bucket | Folder | None = None
        if address and address.startswith(S3):
            self._own = Bucket(address, ledger, copies, exclude)
        elif address:
            files = {own.id: Found(own.id, own.key, own.stamp) for own in indexed if own.stamp != FETCHED}
            self._own = Folder(Path(address), ledger, files, exclude)
        self.listing = self._own.listing if self._own else Listing()

    def is_remote(self, name: str) -> bool:
        return not (isinstance(self._own, Folder) and name in self.listing.files)

    def known(self, name: str) -> Found | None:
        return (self._own if self._own and name in self.listing.files else self._web).known(name)

    def read(self, names: Sequence[str]) -> Generator[Found]:
        if self._own:
            yield from self._own.read([name for name in names if name in self.listing.files])
        if urls := [name for name in names if name not in self.listing.files]:
            replaced = self._replaced(set(urls))
            with closing(self._web.read(urls)) as reading:
                for found in reading:
                    yield found if found.key else self._as_it_was(found, replaced)

    def _replaced(self, urls: set[str]) -> dict[str, str | None]:
        """Shops mark a picture's new version in the query, as in `?v=2`. Gives the old URL for one without it."""
        replaced: dict[str, str | None] = {}
        for old in self._fetched:
            bare = old.partition("?")[0]
            replaced[bare] = None if bare in replaced or old in urls else old
        return replaced

    def _as_it_was(self, failed: Found, replaced: dict[str, str | None]) -> Found:
        old = failed.id if failed.id in self._fetched else replaced.get(failed.id.partition("?")[0])
        if old is None or not self._copies.path(self._fetched[old]).exists():
            return failed
        return replace(failed, key=self._fetched[old], stamp=FETCHED)

    @cached_property
    def _web(self) -> Source:
        from retrieval.catalog.sources.web import Web  # a folder needs no HTTP client

        return Web(self._ledger, self._copies, self._fetch_from)
