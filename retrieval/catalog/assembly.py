"""A catalogue's rows and a folder's pictures, put together as items."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from retrieval.catalog.cells import URL
from retrieval.catalog.feeds import Feed, Row
from retrieval.catalog.items import Item, Picture, Variant, item_of, picture_item
from retrieval.catalog.metadata import FIELDS, TEXTS, joined
from retrieval.catalog.names import Names
from retrieval.catalog.text import searched_weights
from retrieval.errors import InputError
from retrieval.terms.languages import fill_languages

_SAMPLE = 300  # characters of an untitled item's cells, to tell its language by


def resolve_pictures(
    rows: Sequence[Row], pictures: Collection[str], catalog: str | None, fetches: bool, relative: bool = False
) -> dict[str, str]:
    """The picture id for each name in these rows that has one. Unknown ones are reported, if `catalog` is named.

    With `fetches`, a URL that means none of `pictures` is an id itself. `relative` says that the catalogue's paths
    start from its own folder.
    """
    wanted = list(dict.fromkeys(name for row in rows for name in (*row.own, *row.gallery)))
    ids = list(pictures)
    names = Names(ids)

    def look_up(texts: list[str]) -> dict[str, str]:
        paths = [names.relative_to(Path(catalog), text) for text in texts] if catalog and relative else texts
        places = zip(texts, names.rows(paths), strict=True) if ids and texts else ()
        return {text: ids[row] for text, row in places if row is not None}

    found = look_up(wanted)
    # A folder's files may be named after the rows' ids, whatever their URLs are.
    linked = [row for row in rows if len(row.own) == 1 and row.own[0] not in found and URL.match(row.own[0])]
    uses = Counter(row.own[0] for row in linked)  # a URL that rows share, such as a placeholder's, is no one's file
    codes = {
        row.own[0]: code
        for row in linked
        if uses[row.own[0]] == 1 and (code := row.fields.get("id") or row.fields.get("sku"))
    }
    by_code = look_up(list(codes.values()))
    found |= {url: by_code[code] for url, code in codes.items() if code in by_code}
    found = {name: found.get(name, name) for name in wanted if name in found or (fetches and URL.match(name))}
    if catalog and wanted and not found and not ids:
        raise InputError(f"{catalog} names files, such as {wanted[0]!r}; give the folder that holds them too.")
    if catalog and len(found) < len(wanted):
        naming = [own for row in rows if (own := (*row.own, *row.gallery))]
        unknown = sum(not found.keys() & own for own in naming)
        names.report(catalog, unknown, len(naming), next(name for name in wanted if name not in found))
    return found


def assemble(
    rows: Iterable[Row],
    has_items: bool,
    ids: Mapping[str, str],
    pictures: Mapping[str, Picture],
    waiting: Iterable[str] = (),
) -> dict[str, Item]:
    """Items in the catalogue's order. `ids` is from `resolve_pictures`; `pictures` are those that have features.

    A picture that is `waiting` for its feature stands in as an item without a picture.
    """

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
    for name in () if has_items else waiting:
        if name not in claimed:
            items.setdefault(name, replace(picture_item(Picture(name), described.get(name, ())), named=True))
    return items | {name: picture_item(pictures[name], described.get(name, ())) for name in alone if name not in items}


def with_metadata(items: dict[str, Item], cells: Mapping[str, Mapping[str, str]], feed: Feed) -> dict[str, Item]:
    """Fill what the catalogue leaves empty from what each item's pictures say. `cells` are by picture id."""
    # A product's `width` is not its photo's, and one column must not hold both.
    columns = {name for row in feed.rows for name in FIELDS if name in row.fields}
    of_picture = [name for name in FIELDS if name not in TEXTS and name not in columns and not feed.has_products]

    def filled(item: Item) -> Item:
        own = [found for picture in item.pictures if (found := cells.get(picture.id))]
        more = {name: own[0][name] for name in of_picture if name in own[0]} if own else {}
        more |= {name: joined(name, own) for name in TEXTS if any(name in found for found in own)}
        return replace(item, variants=tuple(Variant(more | v.fields, v.pictures) for v in item.variants))

    return {name: filled(item) for name, item in items.items()}


def with_languages(items: Sequence[Item], known: Mapping[str, str | None], searchable: Collection[str]) -> list[Item]:
    """Give each item with text its language. `known` is from `languages_of` the items that were there before."""
    texts = {place: text for place, item in enumerate(items) if (text := text_of(item, searchable))}
    labels = [items[place].language or known.get(text) for place, text in texts.items()]
    languages = dict(zip(texts, fill_languages(list(texts.values()), labels), strict=True))
    return [replace(item, language=languages[place]) if place in texts else item for place, item in enumerate(items)]


def languages_of(items: Iterable[Item], searchable: Collection[str]) -> dict[str, str | None]:
    return {text_of(item, searchable): item.language for item in items}


def text_of(item: Item, searchable: Collection[str]) -> str:
    """Its title, or else the start of its searched cells."""
    if item.title:
        return item.title
    fields = item.variants[0].fields
    return " ".join(fields[name] for name in sorted(searched_weights(fields, searchable)) if name in fields)[:_SAMPLE]
