"""What the exports of shop platforms have in common: products with variants, sale prices, trees of categories."""

import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from retrieval.catalog.cells import distinct, list_cell, one_line, without_html
from retrieval.catalog.feeds.rows import Feed, Row
from retrieval.files.tables import plain_name
from retrieval.files.times import seconds
from retrieval.files.values import FALSE

_RESERVED = ("item", "id", "title", "image", "language", "price", "in_stock", "url", "description")
_DAY = 86_400


class Record(dict[str, str]):
    """A row's cells that are not empty, under their plain headers."""

    headers: dict[str, str]  # as the file spells them

    def __missing__(self, name: str) -> str:
        return ""

    def first(self, *names: str) -> str:
        return next(filter(None, map(self.get, names)), "")


@dataclass(frozen=True)
class Offer:
    """A variant as the export has it."""

    fields: dict[str, str]
    options: dict[str, str] = field(default_factory=dict)
    pictures: Sequence[str] = ()


@dataclass(frozen=True)
class Product:
    item: str
    title: str
    fields: dict[str, str]
    pictures: Sequence[str]
    offers: list[Offer]


def records_of(table: pl.DataFrame) -> Iterator[Record]:
    headers = {plain_name(name): name for name in table.columns}
    table = table.select(column for column in table if column.count())  # most of an export's columns are empty
    names = list(map(plain_name, table.columns))
    for cells in table.iter_rows():
        record = Record({name: cell for name, cell in zip(names, cells, strict=True) if cell})
        record.headers = headers
        yield record


def feed_of(products: Iterable[Product]) -> Feed:
    """A variant inherits whatever it leaves empty. A product's only variant owns all of its pictures."""
    rows, options = [], dict[str, str]()
    for product in products:
        title, shared = one_line(without_html(product.title)), filled(product.fields)
        owned = {name for offer in product.offers for name in offer.pictures}
        gallery = tuple(name for name in distinct(product.pictures) if name not in owned)
        for offer in product.offers:
            fields = shared | filled(offer.fields)
            for name, value in filled(offer.options).items():
                fields[options.get(name) or options.setdefault(name, field_name(name))] = value
            own = distinct(offer.pictures)
            if len(product.offers) == 1:
                rows.append(Row(product.item, title, None, own + gallery, (), fields))
            else:
                rows.append(Row(product.item, title, None, own, gallery, fields))
    return Feed(rows, True, {}, distinct(options.values()))


def filled(fields: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in fields.items() if name and value}


def field_name(name: str) -> str:
    """For an option or attribute that the shop named. A book's option `Title` must not replace the title."""
    name = unicodedata.normalize("NFKC", name).strip().lower()
    return f"option {name}" if name in _RESERVED else name


def prices(regular: str, sale: str, starts: str = "", ends: str = "") -> dict[str, str]:
    """What a shopper pays today."""
    if not sale:
        return {"price": regular}
    first, last = _moment(starts), _moment(ends)
    if last is not None and last % _DAY == 0:
        last += _DAY  # a sale that ends on a date includes that day
    now = time.time()
    if (first is not None and now < first) or (last is not None and now >= last):
        return {"price": regular}
    return {"price": sale, "regular_price": regular}


def is_off(cell: str) -> bool:
    """For a flag or a quantity, however a spreadsheet has saved it. An empty cell is not off."""
    try:
        return float(cell.removeprefix("'").replace(",", ".")) <= 0
    except ValueError:
        return cell.lower() in FALSE


def in_stock(available: bool) -> str:
    return "true" if available else "false"


def categories(paths: Iterable[str]) -> str:
    """Every level of every path, so that `category=Men` finds what is under Men > Tops."""
    return list_cell(level for path in paths for level in path.split(">"))


def _moment(text: str) -> float | None:
    try:
        return seconds(text) if text else None
    except (ValueError, OverflowError):
        return None
