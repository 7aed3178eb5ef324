"""Google Analytics 4 as BigQuery exports it: an event has a list of parameters and a list of items."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import polars as pl

from retrieval.errors import InputError
from retrieval.events.importers import results
from retrieval.files.tables import LINE, read_batches

_NESTED = ("event_params", "items")
LAYOUT = replace(
    results.LAYOUT, kind="a GA4 export", required=("action", *_NESTED), optional=(*results.LAYOUT.optional, "query")
)
_ITEMS = dict.fromkeys(("query", "image", "position", "value"), pl.String())
_QUERY_KEYS = ("q", "s", "search", "query", "keyword")  # those in which GA4 itself looks for a search


def read_ga4(path: Path) -> Iterator[pl.DataFrame]:
    return results.as_results(path, _flattened(path), {"action": "event_name", "image": "item_id"})


def _flattened(path: Path) -> Iterator[pl.DataFrame]:
    for table in read_batches(path, LAYOUT):
        table, rows, cells = table.drop_nulls("items"), [], []
        for row, (line, event, parameters, items) in enumerate(table[LINE, "action", *_NESTED].iter_rows()):
            try:
                query = _query(event, json.loads(parameters or "[]"))
                for item in json.loads(items):
                    place = str(item.get("item_list_index", item.get("index")))
                    value = item.get("item_revenue") or item.get("price")
                    rows.append(row)
                    cells.append((query, str(item["item_id"]), place if place.isdigit() else None, str(value)))
            except (ValueError, KeyError, TypeError, AttributeError):
                raise InputError(f"{path}, line {line}: this is no event of GA4; export it as JSON Lines.") from None
        yield table[rows].drop(_ITEMS, strict=False).hstack(pl.DataFrame(cells, _ITEMS, orient="row"))


def _query(event: str, parameters: list[dict[str, Any]]) -> str | None:
    """The event's own search term, or that of the page it happened on. A product's page has the one it came from."""
    texts = {parameter["key"]: parameter["value"].get("string_value") or "" for parameter in parameters}
    page, before = (urlsplit(texts.get(key, "")) for key in ("page_location", "page_referrer"))
    keys = parse_qs(before.query if event == "view_item" and before.netloc == page.netloc else "") | parse_qs(
        page.query
    )
    return texts.get("search_term") or next((keys[key][0] for key in _QUERY_KEYS if key in keys), None)
