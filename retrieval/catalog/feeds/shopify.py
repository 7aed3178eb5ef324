"""Shopify's product CSV, with its older headers or its newer ones.

A product's first row holds its text. Each row may hold a variant, a picture of the product, or both.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from retrieval.catalog.cells import list_cell, without_html
from retrieval.catalog.feeds.exports import (
    Offer,
    Product,
    Record,
    categories,
    feed_of,
    field_name,
    in_stock,
    is_off,
)
from retrieval.catalog.feeds.rows import Feed

_METAFIELD = re.compile(r"(.+?) \(product\.metafields\.(?!shopify--|mm-google|global)[^)]+\)")


def recognises(names: set[str]) -> bool:
    telling = {"variantsku", "variantprice", "option1name", "option1value", "imagesrc", "productimageurl"}
    return bool(names & {"handle", "urlhandle"} and names & telling and not names & {"image", "item"})


def read(records: Iterable[Record]) -> Feed:
    products: dict[str, list[Record]] = {}
    handle = ""
    for record in records:
        handle = record.first("handle", "urlhandle", "title") or handle
        products.setdefault(handle, []).append(record)
    return feed_of(product for handle, rows in products.items() if handle and (product := _product(handle, rows)))


def _product(handle: str, rows: list[Record]) -> Product | None:
    head = next((row for row in rows if row["title"]), rows[0])
    published = not is_off(head.first("published", "publishedononlinestore"))
    if not published or head["status"].lower() in ("draft", "archived", "unlisted"):
        return None
    fields = _metafields(head) | {
        "description": without_html(head.first("bodyhtml", "description")),
        "brand": head["vendor"],
        "type": head["type"],
        "category": categories([head["productcategory"].removeprefix("Uncategorized") or head["type"]]),
        "tags": list_cell(head["tags"].split(",")),
        "url": head["url"],
    }
    if gender := head["googleshoppinggender"]:
        fields["gender"] = gender
    variants = [row for row in rows if row.first("option1value", "variantsku", "sku", "variantprice", "price")]
    ordered = sorted(rows, key=lambda row: _position(row) or len(rows))
    pictures = [row.first("imagesrc", "productimageurl") for row in ordered]
    return Product(handle, head["title"], fields, pictures, [_offer(handle, head, row) for row in variants or [head]])


def _offer(handle: str, head: Record, row: Record) -> Offer:
    options = {head[f"option{n}name"]: row[f"option{n}value"] for n in (1, 2, 3)}
    options = {name: value for name, value in options.items() if value and value != "Default Title"}
    fields = {
        # Shopify puts an apostrophe before digits, for Excel's sake. A SKU is optional; an id is not.
        "id": row.first("variantsku", "sku").removeprefix("'") or "/".join([handle, *options.values()]),
        "barcode": row.first("variantbarcode", "barcode").removeprefix("'"),
        "price": row.first("variantprice", "price"),
        "regular_price": row.first("variantcompareatprice", "compareatprice"),
        "in_stock": _stock(row),
    }
    return Offer(fields, options, [row.first("variantimage", "variantimageurl")])


def _position(row: Record) -> int | None:
    position = row["imageposition"].removesuffix(".0")
    return int(position) if position.isdecimal() else None


def _stock(row: Record) -> str:
    policy = row.first("variantinventorypolicy", "continuesellingwhenoutofstock").lower()
    trackers = ("variantinventorytracker", "inventorytracker")
    if policy in ("continue", "true") or (row.headers.keys() & trackers and not row.first(*trackers)):
        return in_stock(True)
    quantity = row.first("variantinventoryqty", "inventoryquantity")  # absent for a shop with several locations
    return in_stock(not is_off(quantity)) if quantity else ""


def _metafields(head: Record) -> dict[str, str]:
    named = ((_metafield(head.headers[column]), value) for column, value in head.items())
    return {name: list_cell(re.split(r"; |\n", value)) for name, value in named if name}


@lru_cache(1024)
def _metafield(header: str) -> str | None:
    return field_name(match[1]) if (match := _METAFIELD.fullmatch(header)) else None
