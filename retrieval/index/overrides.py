"""Carries writes into the next version of the catalogue. Each holds until the catalogue's own rows for it change."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.feeds import Row, rows_from
from retrieval.catalog.items import Item, digest_of
from retrieval.index.old_formats import UNKNOWN
from retrieval.index.versions import Notes, Override
from retrieval.index.writes import Write


def with_writes(notes: Notes, stored: Catalog, writes: Iterable[Write], position: int) -> Notes:
    """The notes of a version, with the writes that were made while it was live."""
    items, pictures = dict(notes.items), dict(notes.pictures)
    for write in writes:
        if write.action == "upload":
            earlier, own = pictures.get(write.id), stored.find_picture(write.id)
            pictures[write.id] = Override(earlier.source if earlier else own.key if own else None, [write])
            continue
        if write.id not in items:
            row = stored.find(write.id)
            items[write.id] = Override("" if row is None else stored.item(row).source, [])
        before = items[write.id].writes if write.action == "patch" else []
        items[write.id] = replace(items[write.id], writes=[*(w for w in before if not _outdoes(write, w)), write])
    return Notes(position, items, pictures)


def still_valid(notes: Notes, rows: Sequence[Row], ids: Mapping[str, str], keys: Mapping[str, str]) -> Notes:
    """`rows` are the catalogue's, `ids` their pictures, and `keys` the content of the files that uploads replaced."""
    own: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows if notes.items else ():
        for name in [row.item] if row.item else [ids.get(picture, "") for picture in (*row.own, *row.gallery)]:
            own[name].append(row)
    now = {name: digest_of(own[name]) for name in notes.items}
    return Notes(
        notes.position,
        {n: replace(kept, source=now[n]) for n, kept in notes.items.items() if kept.source in (now[n], UNKNOWN)},
        {name: kept for name, kept in notes.pictures.items() if kept.source in (None, keys.get(name, kept.source))},
    )


def put_rows(notes: Notes) -> dict[str, list[Row]]:
    firsts = {name: own.writes[0] for name, own in notes.items.items()}
    return {name: rows_from(write.rows or [], name) for name, write in firsts.items() if write.action == "put"}


def overridden(items: dict[str, Item], notes: Notes) -> dict[str, Item]:
    """With the patches and deletions. Items that were put are among `items` already."""
    items = dict(items)
    for name, own in notes.items.items():
        for write in own.writes:
            if write.action == "delete":
                items.pop(name, None)
            elif write.action == "patch" and name in items:
                items[name] = items[name].patched(write.cells or {}, write.variant)
    return items


def _outdoes(later: Write, earlier: Write) -> bool:
    same_variants = later.variant in (None, earlier.variant)
    return earlier.action == "patch" and same_variants and (earlier.cells or {}).keys() <= (later.cells or {}).keys()
