"""A catalogue's rows and a folder's pictures, put together as items."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from retrieval.catalog.feeds import Row
from retrieval.catalog.items import Item, Picture, item_of, picture_item
from retrieval.catalog.names import Names
from retrieval.terms.languages import fill_languages

_SAMPLE = 300  # characters of an untitled item's cells, to tell its language by


def resolve_pictures(
    rows: Sequence[Row], pictures: Collection[str], catalog: str | None, relative: bool = False
) -> dict[str, str]:
    """The picture id for each name in these rows that has one. Unknown ones are reported, if `catalog` is named.

    `relative` says that its paths start from its own folder.
    """
    wanted = list(dict.fromkeys(name for row in rows for name in (*row.own, *row.gallery)))
    ids = list(pictures)
    names = Names(ids)
    paths = [names.relative_to(Path(catalog), name) for name in wanted] if catalog and relative else wanted
    found = {name: ids[row] for name, row in zip(wanted, names.rows(paths), strict=True) if row is not None}
    if catalog and len(found) < len(wanted):
        naming = [own for row in rows if (own := (*row.own, *row.gallery))]
        unknown = sum(not found.keys() & own for own in naming)
        names.report(catalog, unknown, len(naming), next(name for name in wanted if name not in found))
    return found


def assemble(
    rows: Iterable[Row], has_items: bool, ids: Mapping[str, str], pictures: Mapping[str, Picture]
) -> dict[str, Item]:
    """Items in the catalogue's order. `ids` is from `resolve_pictures`; `pictures` are those that have features."""

    def find(name: str) -> Picture:
        return pictures.get(ids.get(name, "")) or Picture(ids.get(name, name))

    grouped, described = defaultdict[str, list[Row]](list), defaultdict[str, list[Row]](list)
    for row in rows:
        if row.item:
            grouped[row.item].append(row)
        else:
            for name in (*row.own, *row.gallery):
                described[find(name).id].append(row)
    items = {name: item_of(name, own, find) for name, own in grouped.items()}
    claimed = {picture.id for item in items.values() for picture in item.pictures}
    alone = (name for name in (described if has_items else pictures) if name in pictures and name not in claimed)
    return items | {name: picture_item(pictures[name], described.get(name, ())) for name in alone if name not in items}


def with_languages(items: Sequence[Item], known: Mapping[str, str | None]) -> list[Item]:
    """Give each item with text its language. `known` has those of titles that were seen before."""
    texts = {
        place: text
        for place, item in enumerate(items)
        if (text := item.title or " ".join(item.variants[0].fields.values())[:_SAMPLE])
    }
    labels = [items[place].language or known.get(items[place].title or "") for place in texts]
    languages = dict(zip(texts, fill_languages(list(texts.values()), labels), strict=True))
    return [replace(item, language=languages[place]) if place in texts else item for place, item in enumerate(items)]
