"""Magento's (Adobe Commerce's) product export.

A configurable product lists its variants, which are simple products on rows of their own.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from retrieval.catalog.cells import list_cell, picture_names, without_html
from retrieval.catalog.feeds.exports import (
    Offer,
    Product,
    Record,
    feed_of,
    field_name,
    filled,
    in_stock,
    is_off,
    prices,
)
from retrieval.catalog.feeds.rows import Feed

_BOOKKEEPING = re.compile(
    r"(has|required)_options|quantity_and_stock_status|cost|gift_.*|is_returnable|links_.*|samples_title|ts_.*"
    r"|(price|sku|weight|shipment)_(type|view)|url_.*|.*image_label|thumbnail_label"
)
# A value may hold commas; with "Fields Enclosure" it is in quotes, and a list is "a"|"b".
_PAIR = re.compile(r'([A-Za-z]\w*)=((?:"(?:[^"]|"")*"\|?)+(?=,|\Z)|.*?(?=,[A-Za-z]\w*=|\Z))', re.DOTALL)
_NOT_SEARCHED = ("not visible individually", "catalog", "1", "2")


def recognises(names: set[str]) -> bool:
    telling = {"attributesetcode", "storeviewcode", "configurablevariations", "productonline"}
    return {"sku", "producttype"} <= names and bool(names & telling)


def read(records: Iterable[Record]) -> Feed:
    products: dict[str, Record] = {}
    for record in records:  # a store view's row holds only what that view overrides
        if (sku := record["sku"]) and (sku not in products or not record["storeviewcode"]):
            products[sku] = record
    return feed_of(_products(products))


def _products(records: dict[str, Record]) -> Iterator[Product]:
    shown = {
        sku: row for sku, row in records.items() if _enabled(row) and row["visibility"].lower() not in _NOT_SEARCHED
    }
    variations = {sku: _variations(row) for sku, row in shown.items()}
    children = {child for listed in variations.values() for child in listed}
    for sku, row in shown.items():
        if sku in children:
            continue
        offers = [
            _offer(child, records.get(child, row), options, child in records)
            for child, options in variations[sku].items()
            if _enabled(records.get(child, row))
        ]
        fields = _attributes(row) | {
            "description": without_html(row.first("description", "shortdescription")),
            "category": _categories(row["categories"]),
        }
        yield Product(
            sku, row["name"], fields, _pictures(row), offers if variations[sku] else [_offer(sku, row, {}, True)]
        )


def _offer(sku: str, row: Record, options: dict[str, str], is_own_row: bool) -> Offer:
    fields = _attributes(row) | {"id": sku}
    fields |= prices(row["price"], row["specialprice"], row["specialpricefromdate"], row["specialpricetodate"])
    if row["isinstock"]:
        fields["in_stock"] = in_stock(not is_off(row["isinstock"]))
    return Offer(fields, options, _pictures(row) if is_own_row else ())


def _enabled(row: Record) -> bool:
    return not is_off(row["productonline"]) and row["productonline"].lower() not in ("2", "2.0", "disabled")


def _variations(row: Record) -> dict[str, dict[str, str]]:
    """Each variant's SKU, and its options."""
    listed = (dict(_PAIR.findall(text)) for text in re.split(r"\|(?=sku=)", row["configurablevariations"]))
    return {pairs.pop("sku"): pairs for pairs in listed if "sku" in pairs}


def _attributes(row: Record) -> dict[str, str]:
    fields = _pairs(row["additionalattributes"])
    own = {name: row[name] for name in ("color", "size", "material", "gender")}
    return fields | filled(own | {"brand": row.first("brand", "manufacturer") or fields.get("manufacturer", "")})


@lru_cache(4096)
def _pairs(cell: str) -> dict[str, str]:
    pairs = ((name, value) for name, value in _PAIR.findall(cell) if not _BOOKKEEPING.fullmatch(name))
    return {field_name(name): list_cell(map(_unquoted, value.split("|"))) for name, value in pairs}


def _unquoted(value: str) -> str:
    return without_html(value[1:-1].replace('""', '"') if len(value) > 1 and value[0] == value[-1] == '"' else value)


def _categories(cell: str) -> str:
    """Paths begin with the store's root, and a slash in a name is escaped."""
    levels = (level for path in re.split(r",(?! )", cell) for level in re.split(r"(?<!\\)/", path)[1:])
    return list_cell(level.replace("\\/", "/") for level in levels)


def _pictures(row: Record) -> list[str]:
    names = [row["baseimage"], *picture_names(row["additionalimages"]), row["smallimage"], row["thumbnailimage"]]
    return [name for name in names if name.lstrip("/") != "no_selection"]
