"""A catalogue in Clicksight's own columns, from a file or as JSON rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from retrieval.catalog.cells import one_line, picture_names, without_html
from retrieval.catalog.feeds.rows import Feed, Row
from retrieval.errors import InputError
from retrieval.files.records import flattened
from retrieval.files.tables import SYNONYMS, Layout, is_absent, plain_name
from retrieval.progress import log

# A log may call an item `product_id` or `sku`; in a catalogue those do not group rows.
_KEYS = Layout("a catalogue", (), ("item", "id"), never=(*SYNONYMS["item"].split(), *SYNONYMS["id"].split()))
_TEXTS = Layout("a catalogue", (), ("image", "title", "language"), never=("description",))
_CODES = ("id", "item", "sku", "productid", "itemid")  # they name pictures where nothing else does, and stay fields
_PICTURES = Layout("a catalogue", (), ("image",), never=("id", "item", "sku", "product_id", "item_id"))
_LISTS = ("images", "pictures", "photos", "imageurls")
_LINKS = ("imageurl", "imagelink", "imagesrc", "pictureurl", "photourl")  # these stay fields too
_DESCRIPTIONS = ("description", "shortdescription", "longdescription", "productdescription", "body", "bodyhtml")


class _Verbatim(Layout):
    """Finds a catalogue's header, and leaves every column under its own name: one may have two meanings."""

    def fit(self, header: list[str]) -> int:
        weights = {name: 1 if column in ("title", "language") else 10 for column, name in _locate(header).items()}
        return sum(weights.values())  # a cell counts once, so a title "item" does not make its row the header


VERBATIM = _Verbatim("a catalogue", (), keeps_others=True)


def read(path: Path, table: pl.DataFrame, meanings: Mapping[str, str]) -> Feed:
    columns = _locate(table.columns)
    for column, name in meanings.items():
        is_code = column == "image" and plain_name(name) in _CODES  # it only stood in for a column of pictures
        if name in table.columns and name not in columns.values() and column in columns and not is_code:
            log.warning(f"{path}: `{column}` is read from {name!r} as before; --column {column}=NAME changes that.")
            columns[column] = name
    keys = [columns[key] for key in ("item", "id") if key in columns]
    if not keys and "image" not in columns:
        found = f"its columns are {', '.join(table.columns)[:200]}" if table.columns else "it is empty"
        raise InputError(
            f"{path} has no `image` column ({found}); a catalogue needs a header with image, item or id, "
            "or --column image=NAME."
        )
    rows = list(_rows(table.columns, table.iter_rows(), columns))
    if columns.get("image") in keys:
        del columns["image"]  # it follows from the key
    return Feed(rows, bool(keys), columns, ())


def rows_from(records: Sequence[Mapping[str, Any]], item: str) -> list[Row]:
    """The rows of one item, from JSON objects with a plain catalogue's columns."""
    flat = [_cells(record) for record in records]
    header = list(dict.fromkeys(name for record in flat for name in record))
    columns = _locate(header)
    if plain_name(columns.get("image", "")) in _CODES:
        del columns["image"]  # a row without an image has no picture
    if "item" in columns and (other := {record.get(columns["item"]) for record in flat} - {item, None}):
        raise InputError(f"A row of the item {item!r} names the item {other.pop()!r}; leave `item` out of the rows.")
    cells = ([record.get(name) for name in header] for record in flat)
    return [replace(row, item=item) for row in _rows(header, cells, columns)]


def _locate(header: list[str]) -> dict[str, str]:
    """The header of each of image, title, language, item and id that there is."""
    columns = {column: header[at] for layout in (_KEYS, _TEXTS) for column, at in layout.locate(header).items()}
    plain = {plain_name(name): name for name in reversed(header)}
    if "item" in columns and "id" not in columns and "sku" in plain and not is_absent("id"):
        columns["id"] = plain["sku"]
    pictures = _PICTURES.locate(header)
    named = [header[at] for at in pictures.values()] + [plain[name] for name in _LISTS + _LINKS if name in plain]
    if image := next(iter(named), None) or columns.get("image") or columns.get("id") or columns.get("item"):
        columns |= {} if is_absent("image") else {"image": image}
    return columns


def _rows(header: list[str], lines: Iterable[Sequence[str | None]], columns: dict[str, str]) -> Iterator[Row]:
    image, title, language, item, code = (
        header.index(columns[column]) if column in columns else len(header)
        for column in ("image", "title", "language", "item", "id")
    )
    places = {name.lower(): at for at, name in enumerate(header) if name not in columns.values()}
    for column in columns.keys() & places.keys():  # `--column title=Name` beside a column called title
        places[f"own {column}"] = places.pop(column)
    places |= {name: at for name, at in (("id", code), ("language", language)) if name in columns}
    if image not in (item, code) and plain_name(columns.get("image", "")) in _CODES + _LINKS:
        places[columns["image"].lower()] = image
    ordered = sorted(places.items())
    descriptions = [name for name in places if plain_name(name) in _DESCRIPTIONS]
    for line in lines:
        cells = (*line, None)  # the last stands for a column that is absent
        fields = {name: cell for name, at in ordered if (cell := cells[at])}
        for name in descriptions:
            if text := without_html(fields.get(name, "")):
                fields[name] = text
            else:
                fields.pop(name, None)
        pictures = picture_names(cells[image])
        yield Row(cells[item] or cells[code], one_line(cells[title]), cells[language], pictures, (), fields)


def _cells(record: Mapping[str, Any]) -> dict[str, str]:
    return {name.strip().lower(): text for name, cell in flattened(dict(record)).items() if (text := cell.strip())}
