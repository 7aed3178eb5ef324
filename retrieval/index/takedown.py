"""Takes pictures and items down, and lets them back."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.items import point_of
from retrieval.errors import Damaged, InputError
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.removals import ITEM, Removal


@dataclass(frozen=True)
class Takedown:
    removed: list[str]
    copies: list[str]  # other pictures with the same content, which stay up


def take_down(folder: IndexFolder, names: Sequence[str]) -> Takedown:
    """All or none. What only an older generation has counts too, since a rollback would bring it back."""
    generations = list(_readable(folder))
    with folder.removals.editing() as removed:
        entries = [_entry(name, removed, generations) for name in dict.fromkeys(names)]
        removed |= dict(entries)
        copies = {copy for _, entry in entries for copy in entry.copies} - set(removed)
        return Takedown([name.removeprefix(ITEM) for name, _ in entries], sorted(copies))


def let_back(folder: IndexFolder, names: Sequence[str]) -> None:
    with folder.removals.editing() as removed:
        for name in dict.fromkeys(names):
            if not [removed.pop(own) for own in (name, ITEM + name) if own in removed]:
                raise InputError(f"{name!r} was not removed; give its id as `remove` printed it.")


def _readable(folder: IndexFolder) -> Iterator[Generation]:
    """The live one first. One that is damaged must not hold up a takedown."""
    for number in dict.fromkeys([folder.live(), *reversed(folder.generation_numbers())]):
        with suppress(InputError):
            yield Generation(folder, number)


def _entry(name: str, removed: dict[str, Removal], generations: list[Generation]) -> tuple[str, Removal]:
    for listed in (ITEM + name, name):
        if listed in removed:
            return listed, removed[listed]
    for loosely in (False, True):
        for generation in generations[:1] if loosely else generations:
            with suppress(Damaged):
                if entry := _find(_exact_name(name, generation) if loosely else name, generation.state.written):
                    return entry
    raise InputError(f"{name!r} is not the id of one picture or item, so nothing was removed; see `search`.")


def _find(name: str, catalog: Catalog) -> tuple[str, Removal] | None:
    if (row := catalog.find(name)) is not None and catalog.item(row).named:
        return ITEM + name, Removal("", [])
    if (picture := catalog.find_picture(name)) is None:
        return None
    rows = catalog.rows.picture_items[catalog.points.join(np.array([point_of(picture.key)]))[1]]
    items = list(map(catalog.item, rows[catalog.alive[rows]].tolist()))
    same = {own.id for item in items for own in item.pictures if own.key == picture.key}
    return name, Removal(picture.key, sorted(same - {name}), not any(item.named for item in items))


def _exact_name(name: str, live: Generation) -> str:
    """A file name, a stem or a variant's id will do. A path must be exact: dogs/a.jpg is not a.jpg."""
    (row,) = [None] if "/" in name or "\\" in name else live.names.rows([name])
    if row is None:
        return name
    own = live.table.row(row, named=True)
    if name.casefold() == own["item"].casefold():
        return own["item"]
    if name.casefold() in map(str.casefold, own["variants"]) and own["item"] != own["id"]:
        raise InputError(f"{name!r} is one variant of the item {own['item']!r}; remove that item, or a picture.")
    return own["id"] or name
