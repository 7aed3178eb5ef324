"""What writes make of a catalogue's items, before the catalogue is compiled again."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from retrieval.catalog.arrays import hash_of
from retrieval.catalog.catalog import Catalog
from retrieval.catalog.items import UPLOADED, Item, Picture, item_of, picture_item
from retrieval.catalog.names import endings
from retrieval.errors import NotIndexed
from retrieval.index.writes import Write
from retrieval.terms.languages import language_code


class Delta:
    def __init__(self, catalog: Catalog, uploads: Mapping[str, Picture]) -> None:
        self._catalog, self.uploads = catalog, dict(uploads)
        self.changes: dict[str, Item | None] = {}
        self._showing: dict[str, set[str]] = {}  # a picture's id to the changed items that name it

    def apply(self, write: Write) -> None:
        """Raises NotIndexed, and changes nothing, if there is nothing to patch or delete."""
        if write.action == "upload":
            self._upload(Picture(write.id, write.key or "", UPLOADED))
        elif write.action == "put":
            self._put(write)
        elif (item := self.item(write.id)) is None:
            raise NotIndexed(f"The index has no item {write.id[:60]!r}; give the `item` of a hit.")
        elif write.action == "delete":
            self.changes[write.id] = None
        elif write.variant in (None, *(variant.fields.get("id") for variant in item.variants)):
            self.changes[write.id] = item.patched(write.cells or {}, write.variant)
        else:
            raise NotIndexed(f"The item {write.id[:60]!r} has no variant {str(write.variant)[:60]!r}; give its `id`.")

    def item(self, name: str) -> Item | None:
        if name in self.changes:
            return self.changes[name]
        row = self._catalog.find(name)
        return None if row is None else self._catalog.item(row)

    def _put(self, write: Write) -> None:
        from retrieval.catalog.feeds import rows_from  # imports polars

        item = item_of(write.id, rows_from(write.rows or [], write.id), self._picture)
        language = language_code(item.language) if item.language else next(iter(self._catalog.schema.languages), "en")
        for picture in item.pictures:
            if (alone := self.item(picture.id)) and not alone.named:  # it is now this item's picture
                self.changes[picture.id] = None
            self._showing.setdefault(picture.id, set()).add(item.id)
        self.changes[item.id] = replace(item, language=language)

    def _upload(self, picture: Picture) -> None:
        self.uploads[picture.id] = picture
        showing = list(self._items_showing(picture.id))
        for item in showing:
            self.changes[item.id] = item.with_pictures(lambda own: picture if own.id == picture.id else own)
        if not showing and not self._catalog.schema.has_items and self.item(picture.id) is None:
            self.changes[picture.id] = picture_item(picture)

    def _picture(self, name: str) -> Picture:
        for ending in endings(name):
            known = (own for item in self._items_showing(ending) for own in item.pictures if own.id == ending)
            if picture := self.uploads.get(ending) or next(known, None):
                return picture
        return Picture(name)

    def _items_showing(self, picture_id: str) -> Iterator[Item]:
        stored = (self._catalog.item(row).id for row in self._catalog.rows_named(hash_of(picture_id)))
        for name in dict.fromkeys([*stored, *sorted(self._showing.get(picture_id, ())), picture_id]):
            if (item := self.item(name)) and any(own.id == picture_id for own in item.pictures):
                yield item
