"""A catalogue file, plain or as a shop platform exports it, to one row for each variant."""

import re
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from retrieval.catalog.feeds import magento, merchant, plain, shopify, woocommerce
from retrieval.catalog.feeds.exports import records_of
from retrieval.catalog.feeds.plain import rows_from
from retrieval.catalog.feeds.rows import Feed, Row
from retrieval.errors import InputError
from retrieval.files.tables import LINE, plain_name, read_table

__all__ = ["Feed", "Row", "read_feed", "rows_from"]

_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|sum|summe|somme|gesamt|totaal):?", re.IGNORECASE)


def read_feed(path: Path, meanings: Mapping[str, str] | None = None) -> Feed:
    """The layout is known by the file's content. Unpublished products are left out.

    `meanings` are the `columns` that this file had before; each holds for as long as its header is there.
    """
    feed = _read(path, meanings or {})
    if not feed.rows:
        raise InputError(
            f"{path} has no rows, or no published product; "
            "give a whole catalogue, or `--catalog none` to do without one."
        )
    return feed


def _read(path: Path, meanings: Mapping[str, str]) -> Feed:
    if merchant.is_xml(path):
        return merchant.read(merchant.xml_records(path))
    table = read_table(path, plain.VERBATIM).drop(LINE)
    table = table.head(-1) if _ends_in_totals(table) else table
    names = set(map(plain_name, table.columns))
    for platform in (shopify, magento, woocommerce, merchant):
        if platform.recognises(names):
            return platform.read(records_of(table))
    return plain.read(path, table, meanings)


def _ends_in_totals(table: pl.DataFrame) -> bool:
    """As a spreadsheet may: the word, and then nothing but numbers."""
    first, *others = list(filter(None, table.row(-1) if len(table) > 1 else ())) or [""]
    return bool(_TOTAL.fullmatch(first)) and not any(re.search(r"[^\W\d]", cell) for cell in others)
