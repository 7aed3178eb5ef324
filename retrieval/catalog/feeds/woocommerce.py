"""WooCommerce's product CSV. A variation names its parent by SKU, or as `id:12`."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, takewhile

from retrieval.catalog.cells import list_cell, picture_names, without_html
from retrieval.catalog.feeds.exports import (
    Offer,
    Product,
    Record,
    categories,
    feed_of,
    field_name,
    in_stock,
    is_off,
    prices,
)
from retrieval.catalog.feeds.rows import Feed


def recognises(names: set[str]) -> bool:
    return {"type", "name", "regularprice"} <= names and bool(names & {"images", "parent"}) and "image" not in names


def read(records: Iterable[Record]) -> Feed:
    return feed_of(_products(list(records)))


def _products(rows: list[Record]) -> Iterator[Product]:
    variations: dict[str, list[Record]] = {}
    for row in filter(_is_variation, rows):
        variations.setdefault(row["parent"].removeprefix("'"), []).append(row)
    for row in rows:
        shown = _is_published(row) and row["visibilityincatalog"].lower() not in ("hidden", "catalog")
        if _is_variation(row) or not shown:
            continue
        children = [child for name in (_sku(row), f"id:{_number(row)}") if name for child in variations.get(name, ())]
        attributes = {field_name(name): value for name, value in _attributes(row).items()}
        fields = attributes | {
            "description": without_html(_text(row.first("description", "shortdescription")).replace("\\n", "\n")),
            "brand": list_cell(_values(row["brands"])) or attributes.get("brand", ""),
            "category": categories(_values(row["categories"])),
            "tags": list_cell(_values(row["tags"])),
            "url": row["externalurl"],
        }
        offers = [_offer(child, row) for child in children if _is_published(child)] if children else [_offer(row, row)]
        yield Product(_code(row), _text(row["name"]), fields, picture_names(row["images"]), offers)


def _offer(row: Record, parent: Record) -> Offer:
    """A variation that leaves an attribute empty is sold in any of its parent's values."""
    fields = prices(row["regularprice"], row["saleprice"], row["datesalepricestarts"], row["datesalepriceends"])
    fields |= {"id": _code(row), "barcode": row["gtinupceanorisbn"]}
    if stock := row["instock"] or parent["instock"]:
        fields["in_stock"] = in_stock(not is_off(stock))
    return Offer(fields) if row is parent else Offer(fields, _attributes(row), picture_names(row["images"]))


def _attributes(row: Record) -> dict[str, str]:
    numbers = takewhile(lambda n: f"attribute{n}name" in row.headers, count(1))
    return {row[f"attribute{n}name"]: list_cell(_values(row[f"attribute{n}values"])) for n in numbers}


def _is_variation(row: Record) -> bool:
    return "variation" in row["type"].lower()


def _is_published(row: Record) -> bool:
    return not is_off(row["published"])  # 0 is private, and -1 a draft


def _code(row: Record) -> str:
    return _sku(row) or _number(row) or row["name"]


def _number(row: Record) -> str:
    return row["id"].removesuffix(".0")


def _sku(row: Record) -> str:
    return row["sku"].removeprefix("'")


def _text(cell: str) -> str:
    """The exporter puts an apostrophe before what a spreadsheet would take for a formula."""
    return cell[1:] if cell[:2] in ("'=", "'+", "'-", "'@") else cell


def _values(cell: str) -> list[str]:
    return [without_html(value.replace("\\,", ",")) for value in re.split(r"(?<!\\),", _text(cell))]
