"""Makes a version of the catalogue from its rows, the writes that still hold, and the pictures that are ready."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from retrieval.catalog.assembly import assemble, languages_of, resolve_pictures, text_of, with_languages, with_metadata
from retrieval.catalog.feeds import Feed
from retrieval.catalog.items import Item, Picture
from retrieval.catalog.metadata import FIELDS
from retrieval.catalog.names import RELATIVE_COLUMN
from retrieval.catalog.sources.contract import Found
from retrieval.errors import InputError
from retrieval.index.features import FeatureStore
from retrieval.index.folder import Manifest
from retrieval.index.lineage import with_first_keys
from retrieval.index.overrides import overridden, put_rows, still_valid
from retrieval.index.versions import Draft, Notes


class Drafter:
    def __init__(
        self, feed: Feed, files: Collection[str], notes: Notes, before: Sequence[Item], settings: Manifest
    ) -> None:
        """`files` are the ids of the pictures in the folder, and `before` the items of the live version."""
        self._feed, self._files, self._notes, self._before = feed, files, notes, before
        self._searchable = {*settings.searchable, *feed.options}
        self._languages = languages_of(before, self._searchable)
        present, put = {*files, *notes.pictures}, [row for own in put_rows(notes).values() for row in own]
        # A catalogue that only describes a folder must not bring back, from a CDN, what was deleted there.
        fetches = feed.has_items or not settings.pictures
        reported = settings.catalog if settings.pictures or feed.names_pictures else None
        self._ids = resolve_pictures(
            feed.rows, present, reported, fetches, feed.columns.get("image") == RELATIVE_COLUMN
        )
        self._ids |= resolve_pictures(put, present, None, fetches=True)

    @cached_property
    def wanted(self) -> list[str]:
        """The pictures to read: ids in the folder, and URLs."""
        named = (name for name in self._ids.values() if name in self._files or name not in self._notes.pictures)
        return list(dict.fromkeys([*(() if self._feed.has_items else sorted(self._files)), *named]))

    def check_searchable(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in FIELDS and not any(name in row.fields for row in self._feed.rows):
                raise InputError(f"The catalogue has no column {name!r} to search; check --searchable.")

    def draft(
        self, ready: Mapping[str, Found], features: FeatureStore, waiting: Mapping[str, Found] | None = None
    ) -> Draft:
        """`waiting` are pictures that are still to be encoded, and meanwhile are found by any text that they have."""
        feed = self._feed
        pictures = {name: Picture(name, own.key, own.stamp) for name in self.wanted if (own := ready.get(name))}
        pictures = with_first_keys(pictures, self._before, features)
        notes = still_valid(self._notes, feed.rows, self._ids, {name: own.key for name, own in pictures.items()})
        put = put_rows(notes)
        rows = [*(row for row in feed.rows if row.item not in put), *(row for own in put.values() for row in own)]
        items = assemble(rows, feed.has_items, self._ids, pictures | notes.uploads, waiting or ())
        cells = {name: own.cells for name, own in {**(waiting or {}), **ready}.items() if name not in notes.pictures}
        items = overridden(with_metadata(items, cells, feed), notes)
        kept = [item for item in items.values() if item.id not in (waiting or ()) or text_of(item, self._searchable)]
        described = with_languages(kept, self._languages, self._searchable)
        return Draft(described, feed.has_items, self._searchable, notes)
