"""An item is what a user finds, clicks and buys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import orjson

from retrieval.catalog.arrays import hash_of

if TYPE_CHECKING:
    from retrieval.catalog.feeds import Row

UPLOADED = "uploaded"  # the stamp of a picture whose file lies in the index


@dataclass(frozen=True, slots=True)
class Picture:
    id: str
    key: str = ""  # of its content; empty while there is none to show
    stamp: str = ""  # changes when its file does
    first_key: str = ""  # of an earlier file that showed the same, as before its caption was edited


@dataclass(frozen=True, slots=True)
class Variant:
    fields: dict[str, str]
    pictures: tuple[int, ...] = ()  # its own, as places among the item's


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    title: str | None = None
    language: str | None = None
    variants: tuple[Variant, ...] = (Variant({}),)
    pictures: tuple[Picture, ...] = ()
    named: bool = True  # by a catalogue; else it is one picture, and has that picture's id
    source: str = ""  # a digest of the catalogue's rows for it

    @property
    def identity(self) -> int:
        """What clicks and rules hold on to. A picture keeps it if moved or saved again, but not if replaced."""
        return hash_of(self.id) if self.named else point_of(self.pictures[0].first_key or self.pictures[0].key)

    def pictures_of(self, variant: Variant) -> list[int]:
        """The places of those that may show it: its own, else those that are no variant's, else any."""
        ready = [place for place, picture in enumerate(self.pictures) if picture.key]
        if own := [place for place in variant.pictures if self.pictures[place].key]:
            return own
        owned = {place for other in self.variants for place in other.pictures}
        return [place for place in ready if place not in owned] or ready

    def with_pictures(self, change: Callable[[Picture], Picture]) -> "Item":
        return replace(self, pictures=tuple(map(change, self.pictures)))

    def patched(self, cells: Mapping[str, str | None], variant_id: str | None) -> "Item":
        """With these cells in one variant or in all. None empties a cell."""

        def patch(variant: Variant) -> Variant:
            fields = {name: cell for name, cell in {**variant.fields, **cells}.items() if cell and name != "title"}
            return Variant(fields, variant.pictures) if variant_id in (None, variant.fields.get("id")) else variant

        return replace(self, title=cells.get("title", self.title), variants=tuple(map(patch, self.variants)))

    def to_json(self) -> bytes:
        """Cells that all variants share, such as a long description, are written once."""
        first, *others = self.variants
        shared = {name: cell for name, cell in first.fields.items() if all(v.fields.get(name) == cell for v in others)}
        variants = [({n: c for n, c in v.fields.items() if n not in shared}, v.pictures) for v in self.variants]
        pictures = [(own.id, own.key, own.stamp, *filter(None, [own.first_key])) for own in self.pictures]
        return orjson.dumps([self.id, self.title, self.language, shared, variants, pictures, self.named, self.source])

    @classmethod
    def from_json(cls, record: bytes) -> "Item":
        name, title, language, shared, variants, pictures, named, source = orjson.loads(record)
        whole = tuple(Variant(own | shared, tuple(places)) for own, places in variants)
        return cls(name, title, language, whole, tuple(Picture(*picture) for picture in pictures), named, source)


def item_of(name: str, rows: Sequence["Row"], find: Callable[[str], Picture]) -> Item:
    """From its rows. `find` gives the picture that a row's name for one means."""
    found = {text: find(text) for row in rows for text in (*row.gallery, *row.own)}
    places = {picture: place for place, picture in enumerate(dict.fromkeys(found.values()))}
    variants: dict[object, Variant] = {}
    for row in rows:  # rows that differ only in their pictures are one variant
        cells = frozenset(row.fields.items())
        earlier = variants[cells].pictures if cells in variants else ()
        variants[cells] = Variant(row.fields, tuple(dict.fromkeys([*earlier, *(places[found[n]] for n in row.own)])))
    titled = next((row for row in rows if row.title), rows[0])
    return Item(name, titled.title, titled.language, tuple(variants.values()), tuple(places), True, digest_of(rows))


def picture_item(picture: Picture, rows: Sequence["Row"] = ()) -> Item:
    """A picture as an item of its own, with any rows that describe it."""
    if not rows:
        return Item(picture.id, pictures=(picture,), named=False)
    return replace(item_of(picture.id, rows, lambda _: picture), pictures=(picture,), named=False)


def digest_of(rows: Sequence["Row"]) -> str:
    return f"{hash_of(orjson.dumps(rows, option=orjson.OPT_SORT_KEYS).decode()):x}" if rows else ""


def point_of(key: str) -> int:
    """The number under which a store holds the vector of this content."""
    return int(key[:16], 16) >> 1
