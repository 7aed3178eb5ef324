"""The one reader of catalogues, titles, logs and judgments: finds the columns, and names what is wrong."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import polars as pl

from retrieval.errors import InputError
from retrieval.files.cells import LINE
from retrieval.files.rows import read_rows

# Other names that each column goes by, best first. Case, spaces and punctuation do not count.
_PICTURE = (
    "picture photo file_name file image_path file_path path image_file image_name img image_id picture_id photo_id "
    "event_attributes.object.object_id doc_id"
)
SYNONYMS = {
    "image": f"{_PICTURE} product_id item_id sku id",
    "title": "caption text product_name name description",
    "query": "search_term search_terms search_query search_text user_query keyword query_text q",
    "language": "lang locale",
    "clicked": "click is_click is_clicked was_clicked has_click clicks click_count num_clicks total_clicks "
    "items_clicked_in_list selected chosen",
    "impressions": "impression_count num_impressions total_impressions items_viewed_in_list times_shown shown",
    "count": "event_count",
    "action": "action_name action_type event_type event_name event conversion_type",
    "value": "revenue item_revenue order_value event_value",
    "filtered": "is_filtered",
    "position": "rank pos result_position result_rank click_position positions average_position avg_position "
    "item_list_index item_list_position event_attributes.position.ordinal",
    "user": "user_id customer_id authenticated_user_token",
    "search": "search_id query_id",
    "time": "timestamp event_timestamp event_time converted_at date_time created_at",
    "relevance": "grade rel rating label judgment score",
    "kind": "query_kind query_type query_class",
    "keywords": "tags keyword tag labels",
    "text": "description body",
    "creator": "creator_id author artist contributor photographer owner uploader user user_id",
    "keyword": "tag term name",
    "id": "item_id",
    "item": "",
}
# For tables about results, whose `image` may name an item. Their `id` is the last resort, as it may number the rows.
RESULTS = {"image": f"{_PICTURE} product_id item_id sku item variant_id object_id object_ids corpus_id id"}
_ABSENT = "none"  # the name that says a table has no such column


@dataclass(frozen=True)
class _Naming:
    names: Mapping[str, str]
    met: set[str] = field(default_factory=set)


_naming: ContextVar[_Naming | None] = ContextVar("naming", default=None)


@contextmanager
def naming(columns: Mapping[str, str] | None) -> Iterator[None]:
    """While tables are read, look for these columns first under the names given: {"query": "Suchbegriff"}."""
    given = _Naming({column.strip().lower(): name for column, name in (columns or {}).items()})
    if unknown := sorted(given.names.keys() - SYNONYMS.keys()):
        raise InputError(f"No table has a `{unknown[0]}` column to name; name one of {', '.join(SYNONYMS)}.")
    token = _naming.set(given)
    try:
        yield
        unmet = sorted(column for column in given.names.keys() - given.met if not is_absent(column))
    finally:
        _naming.reset(token)
    if unmet:  # a misspelt `clicked` would make every row a click
        raise InputError(
            f"No table has a column {given.names[unmet[0]]!r} to read as `{unmet[0]}`; check its spelling."
        )


def given_names() -> Mapping[str, str]:
    """What the user has said that columns are called."""
    return (_naming.get() or _Naming({})).names


def is_absent(column: str) -> bool:
    """Whether the user has said that there is no such column, as in `--column clicked=none`."""
    return plain_name(given_names().get(column, "")) == _ABSENT


@dataclass(frozen=True)
class Layout:
    kind: str  # with its article, for messages
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    keeps_others: bool = False
    never: tuple[str, ...] = ()  # usual names that mean something else in this kind of table
    synonyms: Mapping[str, str] = field(default_factory=dict, hash=False)  # in place of the usual ones
    keeps: str = ""  # a pattern for the names of further columns to read, short of `keeps_others`

    def locate(self, header: list[str]) -> dict[str, int]:
        """Where each of this layout's columns is."""
        plain = [plain_name(name) for name in header]
        found: dict[str, int] = {}
        columns = [column for column in self.required + self.optional if not is_absent(column)]
        given, synonyms = _naming.get() or _Naming({}), {**SYNONYMS, **self.synonyms}
        named = [(column, given.names[column]) for column in columns if column in given.names]
        if "item" in given.names and "image" not in given.names and synonyms["image"] == RESULTS["image"]:
            named.insert(0, ("image", given.names["item"]))
        others = {column: synonyms.get(column, "").split() for column in columns}  # its own name may be among them
        usual = [
            (column, name) for column, names in others.items() for name in [column] * (column not in names) + names
        ]
        for column, name in named + [pair for pair in usual if pair[1] not in self.never]:
            if column not in found and (name := plain_name(name)) in plain and plain.index(name) not in found.values():
                found[column] = plain.index(name)
                given.met.update(key for key, own in given.names.items() if plain_name(own) == name)
        return found

    def is_in(self, path: Path) -> bool:
        """Whether a file has all the required columns."""
        return set(self.required) <= self.locate(read_header(path, self)).keys()

    def fit(self, header: list[str]) -> int:
        return sum(10 if column in self.required else 1 for column in self.locate(header))


def read_header(path: Path, layout: Layout) -> list[str]:
    return next(read_rows(path, layout.fit))[0]


def read_table(path: Path, layout: Layout) -> pl.DataFrame:
    return pl.concat(read_batches(path, layout), how="diagonal")


def read_batches(path: Path, layout: Layout) -> Iterator[pl.DataFrame]:
    """Yield the table in parts, as trimmed text. An empty cell is null, as is an optional column that is absent."""
    for header, cells in read_rows(path, layout.fit):
        places = layout.locate(header)
        _check(path, layout, header, places)
        if layout.keeps_others or layout.keeps:
            others = {
                name.strip(): i
                for i, name in enumerate(header)
                if name.strip() and i not in places.values() and re.search(layout.keeps, plain_name(name))
            }
            places |= {f"own {name}" if name in places else name: i for name, i in others.items()}
        yield cells.select(
            *(pl.nth(i).str.strip_chars().replace("", None).alias(name) for name, i in places.items()),
            LINE,
            *(pl.lit(None, pl.String).alias(name) for name in layout.optional if name not in places),
        )


def refuse(path: Path, wrong: pl.DataFrame, column: str, remedy: str) -> None:
    """Raise for the first of these rows, if there are any."""
    if len(wrong):
        value = wrong[column][0]
        found = "is empty" if value is None else f"is {value[:60]!r}"
        raise InputError(f"{path}, line {wrong[LINE][0]}: `{column}` {found}; {remedy}.")


def tidy(column: str) -> pl.Expr:
    """One spelling for texts that differ only in spacing, control characters or Unicode form."""
    return pl.col(column).str.normalize("NFC").str.replace_all(r"[\s\p{Cc}]+", " ").str.strip_chars().replace("", None)


@lru_cache(10_000)
def plain_name(name: str) -> str:
    """Case, spaces and punctuation in a column's name do not count."""
    return re.sub(r"[\W_]+", "", name.casefold().removeprefix("_source."))  # as OpenSearch's dashboards export


def _check(path: Path, layout: Layout, header: list[str], places: dict[str, int]) -> None:
    if missing := [column for column in layout.required if column not in places]:
        found = f"its columns are {', '.join(header)[:200]}" if header else "it is empty"
        raise InputError(
            f"{path} has no `{missing[0]}` column ({found}); {layout.kind} needs a header with "
            f"{', '.join(layout.required)}, or --column {missing[0]}=NAME."
        )
    names = [name.strip().casefold() for name in header]
    times = Counter(names)
    for name in filter(None, names if layout.keeps_others else (names[i] for i in places.values())):
        if times[name] > 1:
            raise InputError(f"{path} has two columns named `{name}`; rename or remove one.")
