"""A catalogue file, plain or as a shop platform exports it, to one row for each variant."""

from pathlib import Path

from retrieval.catalog.feeds import magento, merchant, plain, shopify, woocommerce
from retrieval.catalog.feeds.cells import squeezed
from retrieval.catalog.feeds.exports import records_of
from retrieval.catalog.feeds.plain import rows_from
from retrieval.catalog.feeds.rows import Feed, Row
from retrieval.errors import InputError
from retrieval.files.tables import LINE, read_table

__all__ = ["Feed", "Row", "read_feed", "rows_from"]


def read_feed(path: Path) -> Feed:
    """The layout is known by the file's content. Unpublished products are left out."""
    feed = _read(path)
    if not feed.rows:
        raise InputError(
            f"{path} has no rows, or no published product; "
            "give a whole catalogue, or `--catalog none` to do without one."
        )
    return feed


def _read(path: Path) -> Feed:
    if merchant.is_xml(path):
        return merchant.read(merchant.xml_records(path))
    table = read_table(path, plain.VERBATIM).drop(LINE)
    names = set(map(squeezed, table.columns))
    for platform in (shopify, magento, woocommerce, merchant):
        if platform.recognises(names):
            return platform.read(records_of(table))
    return plain.read(path, table)
