"""The columns that all layouts of log share: who searched, when, under which filter, and what was listed."""

import re
from contextlib import suppress
from pathlib import Path

import polars as pl

from retrieval.files.tables import RESULTS, SYNONYMS, given_names, plain_name, refuse
from retrieval.files.values import FALSE, NOTHING, by_value, known

CONTEXT = ("user", "visitor", "time", "date", "language", "filtered")
NAMES = RESULTS | {
    "query": f"user_query query {SYNONYMS['query']}",  # beside UBI's `user_query`, `query` is the engine's request
    "visitor": "anonymous_user_id anonymous_id client_id visitor_id user_pseudo_id user_token device_id session_id",
    "date": "event_date day",
    "results": "query_response_hit_ids query_response_object_ids result_ids hit_ids hits",
    "ordinal": "event_attributes.position.ordinal.index event_attributes.position.index",
    "subtype": "event_subtype",
    "detail": "event_name",
    "cart": "carts carted add_to_cart added_to_cart add_to_carts items_added_to_cart",
    "purchase": "purchases purchased is_purchased bought ordered orders converted conversions items_purchased",
    "download": "downloads downloaded",
}
# Columns whose value narrows or reorders the results, by their names without punctuation.
REFINING = (
    "^(queryattributes|search|active|applied|selected|has)?(filter|facet|refinement|sort(by|order|ing|field)?$|orderby$)"
    "|(filters?|facets?)$"
)
_UNREFINED = (
    *NOTHING, *FALSE, "0", "-", "[]", "{}", "all", "any", "default", "relevance", "relevancy", "score", "_score",
    "best match", "best_match", "most relevant", "recommended", "featured",
)  # fmt: skip
_NOBODY = (
    *NOTHING, "0", "-1", "-", "guest", "anonymous", "anon", "AnonymousUser", "unknown", "visitor", "nobody", "nil",
    "gast", "anonym", "00000000-0000-0000-0000-000000000000",
)  # fmt: skip


def with_context(path: Path, table: pl.DataFrame) -> pl.DataFrame:
    """Settle `user`, `search`, `time` and `filtered`, each from the columns that can give it."""
    requests = table["query"].str.starts_with("{") & table["query"].str.ends_with("}")
    if 2 * requests.sum() > table["query"].count():
        remedy = "that is the engine's request, so name the column of what users typed with --column query=NAME"
        refuse(path, table.filter(requests), "query", remedy)
    time, date = (pl.lit(known(table[name])) for name in ("time", "date"))
    dated = pl.when(time.str.contains(r"^\d\d?:\d\d")).then(date + " " + time) if table["date"].count() else None
    is_record = pl.any_horizontal(pl.col("query", "image").is_not_null())  # as against a row of totals
    refining = [name for name in table.columns if re.search(REFINING, plain_name(name))]
    refining = ["filtered"] if "filtered" in given_names() else refining
    return table.with_columns(
        user=known(table["user"], _NOBODY).fill_null(known(table["visitor"], _NOBODY)),
        search=known(table["search"]),
        time=pl.when(is_record).then(pl.coalesce(dated, time, date)),
        filtered=pl.any_horizontal(by_value(table[name], _refines).fill_null(False) for name in refining),
    )


def split_lists(cells: pl.Series) -> pl.Series:
    """Lists as JSON or Python writes them, or with just commas, semicolons or bars between."""
    if cells.str.starts_with("[").all():
        with suppress(pl.exceptions.PolarsError):
            return cells.str.json_decode(pl.List(pl.String))
    return cells.str.strip_chars("[]").str.extract_all(r"[^,;|]+").list.eval(pl.element().str.strip_chars(" '\""))


def _refines(cells: pl.Series) -> pl.Series:
    refines = ~cells.str.to_lowercase().is_in(_UNREFINED)
    is_sort = plain_name(cells.name).startswith("sort")  # `sort_order` may just number the results
    return refines & ~cells.str.contains(r"(?i)^(\d+|asc|desc)$") if is_sort else refines
