"""A catalogue's items, compiled to arrays that a query can be answered from.

Items, their variants and their pictures are each numbered in rows. A catalogue never changes; `changed` gives another,
which shares most of its arrays.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property

import numpy as np

from retrieval.catalog.arrays import Arrays, Multimap, columns_of, hash_of, packed, spans, unpacked
from retrieval.catalog.fields import CODES, Column, FieldType
from retrieval.catalog.items import Item, Picture, point_of
from retrieval.catalog.text import TextIndex, searched_weights


@dataclass(frozen=True)
class Schema:
    fields: dict[str, FieldType]
    searched: dict[str, float]  # the columns that are searched as text, with their weights
    languages: list[str]  # of the items' text, commonest first
    has_items: bool  # whether a catalogue says what there is; else each picture is an item
    searchable: list[str]  # columns named for searching, beside the usual ones

    def covering(self, items: Sequence[Item], cells: Mapping[str, tuple[list[int], list[str]]]) -> "Schema":
        """With the fields and languages that these items bring."""
        new = {name: FieldType.of(name, set(own)) for name, (_, own) in cells.items() if name not in self.fields}
        languages = [code for code, _ in Counter(item.language for item in items).most_common() if code]
        return replace(
            self,
            fields=dict(sorted((self.fields | new).items())),
            searched=self.searched | searched_weights(new, self.searchable),
            languages=list(dict.fromkeys(self.languages + languages)),
        )


@dataclass(frozen=True)
class Rows:
    """How items, variants and pictures belong together. A picture has a row for each item that shows it."""

    identities: np.ndarray
    has_title: np.ndarray
    has_text: np.ndarray  # a title, or a searched column
    variant_items: np.ndarray  # ascending
    picture_items: np.ndarray  # ascending
    picture_points: np.ndarray
    picture_names: np.ndarray  # hashed
    shown_variants: np.ndarray  # pairs of a variant
    shown_pictures: np.ndarray  # and a picture that may show it

    @cached_property
    def with_text(self) -> int:
        return int(np.count_nonzero(self.has_text))

    @cached_property
    def one_picture_each(self) -> bool:
        return np.array_equal(self.picture_items, np.arange(len(self.identities)))

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in Rows.__annotations__}

    @property
    def sizes(self) -> tuple[int, int, int]:
        return len(self.identities), len(self.variant_items), len(self.picture_items)


@dataclass(frozen=True, eq=False)
class Catalog:
    schema: Schema
    stored: Arrays
    rows: Rows
    alive: np.ndarray  # of items; one that is replaced keeps its row, as a tombstone
    names: Multimap  # the hash of an item's id, or of a picture's, and an item's identity, to items
    points: Multimap  # to pictures
    text: TextIndex
    recent: dict[int, Item] = field(default_factory=dict)  # the items that differ from what is stored
    loaded: dict[str, Column] = field(default_factory=dict)
    edits: Counter[str] = field(default_factory=Counter)  # how often writes have changed each field

    @classmethod
    def of(cls, items: Sequence[Item], has_items: bool = False, searchable: Collection[str] = ()) -> "Catalog":
        cells = _cells(zip(items, np.cumsum([0, *(len(item.variants) for item in items)]).tolist(), strict=False))
        schema = Schema({}, {}, [], has_items, sorted(searchable)).covering(items, cells)
        rows, names, points, text = _compile(items, schema, (0, 0, 0))
        records = [item.to_json() for item in items]
        arrays = rows.arrays | names.arrays("names") | points.arrays("points") | text.arrays()
        arrays |= {
            "schema": packed(asdict(schema)),
            "records": np.frombuffer(b"".join(records), np.uint8),
            "record_ends": np.cumsum([0, *map(len, records)]),
        }
        for name, own in cells.items():
            arrays |= Column.of(schema.fields[name], *own).arrays(name)
        return cls.read(arrays)

    @classmethod
    def read(cls, arrays: Arrays) -> "Catalog":
        settings = unpacked(arrays["schema"])
        schema = Schema(**settings | {"fields": {name: FieldType(**own) for name, own in settings["fields"].items()}})
        rows = Rows(**{name: arrays[name] for name in Rows.__annotations__})
        names, points = Multimap.read(arrays, "names", 2), Multimap.read(arrays, "points", 2)
        return cls(schema, arrays, rows, np.ones(rows.sizes[0], bool), names, points, TextIndex.read(arrays))

    def __len__(self) -> int:
        return int(np.count_nonzero(self.alive))

    def __iter__(self) -> Iterator[Item]:
        return map(self.item, np.flatnonzero(self.alive).tolist())

    @property
    def has_little_text(self) -> bool:
        return 2 * self.rows.with_text < len(self.alive)

    def item(self, row: int) -> Item:
        if row in self.recent:
            return self.recent[row]
        records, ends = self._records
        return Item.from_json(records[ends[row] : ends[row + 1]].tobytes())

    def find(self, item_id: str) -> int | None:
        return next((row for row in self.rows_named(hash_of(item_id)) if self.item(row).id == item_id), None)

    def find_picture(self, picture_id: str) -> Picture | None:
        """None unless an item shows it."""
        items = map(self.item, self.rows_named(hash_of(picture_id)))
        return next((own for item in items for own in item.pictures if own.id == picture_id and own.key), None)

    def rows_named(self, name: int) -> list[int]:
        (rows,) = self.names.get(name)
        return rows[self.alive[rows]].tolist()

    def items_of(self, identities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each item with one of these identities: its identity's place among them, and its row."""
        places, rows = self.names.join(identities)
        kept = self.alive[rows] & (self.rows.identities[rows] == identities[places])
        return places[kept], rows[kept]

    def rows_of(self, identity: int, item_id: str) -> list[int]:
        """Copies of a picture share an identity; the one with this id is meant, if it is still there."""
        rows = self.items_of(np.array([identity]))[1].tolist()
        return [row for row in rows if self.item(row).id == item_id] or rows

    def mask_of(self, items: np.ndarray) -> np.ndarray:
        mask = np.zeros(len(self.alive), bool)
        mask[items] = True
        return mask

    def items_with(self, variants: np.ndarray) -> np.ndarray:
        """From a mask of variants to one of their items."""
        return (
            variants if len(variants) == len(self.alive) else self.mask_of(self.rows.variant_items.compress(variants))
        )

    def variants_in(self, items: np.ndarray) -> np.ndarray:
        """From a mask of items to one of their variants."""
        return items if self.rows.sizes[0] == self.rows.sizes[1] else items[self.rows.variant_items]

    def pictures_in(self, items: np.ndarray) -> np.ndarray:
        """From a mask of items to one of their pictures."""
        return items if self.rows.one_picture_each else items[self.rows.picture_items]

    def column(self, name: str) -> Column:
        if name not in self.loaded:
            self.loaded[name] = Column.read(self.stored, name)
        return self.loaded[name]

    def variants_of(self, row: int) -> range:
        return range(*self.rows.variant_items.searchsorted(np.array([row, row + 1], np.int32)).tolist())

    def pictures_of(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each picture of these items: its item's place among them, and its row."""
        owners, items = self.rows.picture_items, items.astype(np.int32)
        return spans(owners.searchsorted(items), owners.searchsorted(items, "right"))

    @cached_property
    def picture_count(self) -> int:
        """Files: a picture that items share counts once, and copies under other names each count."""
        living = self.rows.picture_names[self.alive[self.rows.picture_items]]
        return len(np.unique(living))

    def changed(self, changes: Mapping[str, Item | None]) -> "Catalog":
        """With these items put in, or for None taken out. A new price or stock keeps the item's rows."""
        alive, recent, added, edited = self.alive.copy(), dict(self.recent), list[Item](), list[tuple[Item, int]]()
        touched, stale = set[str](), list[int]()
        for name, item in changes.items():
            row = self.find(name)
            if row is not None and item and (differing := self._differing_fields(self.item(row), item)) is not None:
                recent[row], variants = item, self.variants_of(row)
                edited.append((item, variants.start))
                touched |= differing
                stale += variants
                continue
            if row is not None:
                alive[row] = False
                recent.pop(row, None)
            added += [item] if item else []
        items, variants_before, _ = sizes = self.rows.sizes
        firsts = np.cumsum([variants_before, *(len(item.variants) for item in added)]).tolist()
        touched |= {name for item in added for variant in item.variants for name in variant.fields}
        cells = _cells([*edited, *zip(added, firsts, strict=False)])
        schema, is_stale = self.schema.covering(added, cells), np.zeros(variants_before, bool)
        is_stale[stale] = True
        loaded = dict(self.loaded)
        for name in touched:
            fresh = Column.of(schema.fields[name], *cells.get(name, ([], [])))
            loaded[name] = self.column(name).replacing(is_stale, fresh) if name in self.schema.fields else fresh
        result = replace(
            self, schema=schema, alive=alive, recent=recent, loaded=loaded, edits=self.edits + Counter(touched)
        )
        if added:
            rows, names, points, text = _compile(added, schema, sizes)
            result = replace(
                result,
                rows=Rows(*map(np.concatenate, zip(self.rows.arrays.values(), rows.arrays.values(), strict=True))),
                alive=np.concatenate([alive, np.ones(len(added), bool)]),
                names=self.names.plus(names),
                points=self.points.plus(points),
                text=self.text.plus(text),
                recent=recent | dict(enumerate(added, items)),
            )
        vars(result)["_records"] = self._records
        return result

    def differs_only_in_fields(self, earlier: "Catalog") -> bool:
        """From one that it was `changed` from; and in none that is searched."""
        return self.rows is earlier.rows and np.array_equal(self.alive, earlier.alive)

    def _differing_fields(self, old: Item, new: Item) -> set[str] | None:
        """None if more than fields differ, or any that is searched."""
        pairs = list(zip(old.variants, new.variants, strict=False))
        if replace(old, variants=(), source="") != replace(new, variants=(), source=""):
            return None
        if len(old.variants) != len(new.variants) or any(a.pictures != b.pictures for a, b in pairs):
            return None
        names = {name for a, b in pairs for name, _ in a.fields.items() ^ b.fields.items()}
        return None if searched_weights(names, ()) or names & {*self.schema.searched, *CODES} else names

    @cached_property
    def _records(self) -> tuple[np.ndarray, np.ndarray]:
        return self.stored["records"], self.stored["record_ends"]


def _cells(items: Iterable[tuple[Item, int]]) -> dict[str, tuple[list[int], list[str]]]:
    """Each field's variants and cells, from items with the rows of their first variants."""
    cells: defaultdict[str, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))
    for item, first in items:
        for row, variant in enumerate(item.variants, first):
            for name, cell in variant.fields.items():
                rows, own = cells[name]
                rows.append(row)
                own.append(cell)
    return cells


def _compile(
    items: Sequence[Item], schema: Schema, firsts: tuple[int, int, int]
) -> tuple[Rows, Multimap, Multimap, TextIndex]:
    names, pictures, shown = list[tuple[int, int]](), list[tuple[int, int, int]](), list[tuple[int, int]]()
    identities, owners = list[int](), list[int]()
    for row, item in enumerate(items, firsts[0]):
        identities.append(item.identity)
        names += [(name, row) for name in {identities[-1], *map(hash_of, {item.id, *(p.id for p in item.pictures)})}]
        places = {}
        for place, picture in enumerate(item.pictures):
            if picture.key:
                places[place] = firsts[2] + len(pictures)
                pictures.append((row, point_of(picture.key), hash_of(picture.id)))
        for variant in item.variants:
            shown += [(firsts[1] + len(owners), places[place]) for place in item.pictures_of(variant)]
            owners.append(row)
    text, has_text = TextIndex.of(items, schema.searched, *firsts[:2]), np.zeros(len(items), bool)
    has_text[text.terms.levels[0][1] - firsts[0]] = True
    picture_items, points, picture_names = columns_of(pictures, np.int32, np.int64, np.int64)
    rows = Rows(
        np.array(identities, np.int64),
        np.array([bool(item.title) for item in items], bool),
        has_text,
        np.array(owners, np.int32),
        picture_items,
        points,
        picture_names,
        *columns_of(shown, np.int32, np.int32),
    )
    by_point = Multimap.of(points, np.arange(len(points), dtype=np.int32) + firsts[2])
    return rows, Multimap.of(*columns_of(names, np.int64, np.int32)), by_point, text
