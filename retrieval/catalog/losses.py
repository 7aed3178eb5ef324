"""Tells an ordinary update from a broken one: an export cut short, a renamed column, an empty mount point."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from retrieval.catalog.items import Item
from retrieval.catalog.metadata import FIELDS, TEXTS

FEW, MANY = 3, 20  # a loss of over half counts from the first, and one of over a fifth from the second
_COMES_AND_GOES = re.compile(r"sale|special|regular|compare|discount|promo|offer")
_OF_PICTURES = set(FIELDS) - set(TEXTS)
_TITLE = "\0title"
_TEXT_TABLES = (".csv", ".tsv", ".tab", ".txt")


def large_losses(before: Sequence[Item], after: Sequence[Item], excluded: Callable[[str], bool]) -> Iterator[str]:
    """What would go, in words. An item that is one picture lives on wherever its name or its content does."""
    yield from lost_pictures(before, after, excluded)
    by_id = {item.id: item for item in after}
    by_picture = {name: item for item in after for own in item.pictures if own.key for name in (own.id, own.key)}
    pairs, gone = list[tuple[Item, Item]](), list[str]()
    for old in before:
        if old.named:
            new = by_id.get(old.id)
        else:
            new = by_picture.get(old.id) or by_picture.get(old.pictures[0].key) or by_id.get(old.id)
        if new:
            pairs.append((old, new))
        elif old.named or not excluded(old.id):
            gone.append(old.id)
    if _is_large(len(gone), len(gone) + len(pairs)):
        yield f"{len(gone):,} of {len(gone) + len(pairs):,} items (such as {gone[0]!r})"
    yield from _lost_cells(pairs)


def lost_pictures(before: Sequence[Item], after: Sequence[Item], excluded: Callable[[str], bool]) -> Iterator[str]:
    """By their number, since a shop may well replace its photos with others."""
    old, new = picture_ids(before), picture_ids(after)
    gone = [name for name in old - new if not excluded(name)]
    total = len(old & new) + len(gone)
    if _is_large(total - len(new), total):
        yield f"{total - len(new):,} of {total:,} pictures (such as {min(gone)!r})"


def picture_ids(items: Sequence[Item]) -> set[str]:
    return {own.id for item in items for own in item.pictures if own.key}


def whole_size(catalog: Path) -> int:
    """The size of a CSV or TSV file that ends with a line break; else 0. Other formats show by themselves a cut."""
    with suppress(OSError):
        if catalog.suffix.lower() in _TEXT_TABLES and catalog.is_file():
            with catalog.open("rb") as file:
                file.seek(-2, 2)
                return file.tell() + 2 if file.read().rstrip(b"\0").endswith((b"\n", b"\r")) else 0
    return 0


def is_cut_off(catalog: Path, size_before: int) -> bool:
    """A cut in the last cell leaves a valid table, with 104.99 read as 1. `size_before` is from `whole_size`."""
    is_text = catalog.suffix.lower() in _TEXT_TABLES and catalog.is_file()
    return is_text and catalog.stat().st_size < size_before and not whole_size(catalog)


def _lost_cells(pairs: Sequence[tuple[Item, Item]]) -> Iterator[str]:
    had, lost = Counter[str](), Counter[str]()
    for old, new in pairs:
        had.update(names := _filled(old))
        lost.update(names - _filled(new))
    for name, count in sorted(lost.items()):
        is_common = 5 * had[name] >= len(pairs) and not _COMES_AND_GOES.search(name)
        if is_common and 2 * count > had[name] and count >= min(FEW, max(2, len(pairs))):
            yield f"the {'titles' if name == _TITLE else f'`{name}`'} of {count:,} of {len(pairs):,} items"


def _filled(item: Item) -> set[str]:
    """Not the fields that every picture brings, and that a product does without."""
    names = {name for variant in item.variants for name in variant.fields} | ({_TITLE} if item.title else set())
    return names - _OF_PICTURES if "orientation" in names else names


def _is_large(lost: int, total: int) -> bool:
    return (lost >= FEW and 2 * lost > total) or (lost >= MANY and 5 * lost > total)
