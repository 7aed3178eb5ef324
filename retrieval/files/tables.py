"""The one reader of catalogues, titles, logs and judgments: finds the columns, and names what is wrong."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from retrieval.errors import InputError
from retrieval.files.rows import Row, read_rows

LINE = "\0line"  # the column of line numbers; no file's own column can have this name

# Other names that each column goes by, best first. Case, spaces and punctuation do not count.
SYNONYMS = {
    "image": "picture photo file_name file image_path file_path path image_file image_name img image_id picture_id "
    "photo_id event_attributes.object.object_id doc_id product_id item_id sku id",
    "title": "caption text product_name name description",
    "query": "search_term search_terms search_query search_text user_query keyword query_text q",
    "language": "lang locale",
    "clicked": "click is_click is_clicked was_clicked has_click clicks click_count num_clicks selected chosen",
    "action": "action_name event_type event_name event",
    "position": "rank pos result_position result_rank event_attributes.position.ordinal",
    "user": "user_id anonymous_user_id client_id visitor_id",
    "search": "search_id query_id",
    "time": "timestamp converted_at date_time created_at date",
    "relevance": "grade rel rating label judgment score",
    "keywords": "tags keyword tag labels",
    "text": "description body",
    "creator": "creator_id author artist contributor photographer owner uploader user user_id",
    "keyword": "tag term name",
    "id": "item_id",
    "item": "",
}
_NOTHING = ("na", "n/a", "nan", "null", "none", "\\n")  # how R, pandas and databases write an empty cell
_TRUE, _FALSE = ("true", "yes", "y", "t", "x", "wahr", "vrai"), ("false", "no", "n", "f", "falsch", "faux")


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
    finally:
        _naming.reset(token)
    if unmet := sorted(given.names.keys() - given.met):  # a misspelt `clicked` would make every row a click
        raise InputError(
            f"No table has a column {given.names[unmet[0]]!r} to read as `{unmet[0]}`; check its spelling."
        )


@dataclass(frozen=True)
class Layout:
    kind: str  # with its article, for messages
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    keeps_others: bool = False
    never: tuple[str, ...] = ()  # usual names that mean something else in this kind of table

    def locate(self, header: list[str]) -> dict[str, int]:
        """Where each of this layout's columns is."""
        plain = [_plain(name) for name in header]
        found: dict[str, int] = {}
        columns, given = self.required + self.optional, _naming.get() or _Naming({})
        named = [(column, given.names[column]) for column in columns if column in given.names]
        usual = [(column, name) for column in columns for name in (column, *SYNONYMS.get(column, "").split())]
        for column, name in named + [pair for pair in usual if pair[1] not in self.never]:
            if column not in found and (name := _plain(name)) in plain and plain.index(name) not in found.values():
                found[column] = plain.index(name)
                if name == _plain(given.names.get(column, "")):
                    given.met.add(column)
        return found

    def fit(self, header: list[str]) -> int:
        return sum(10 if column in self.required else 1 for column in self.locate(header))


def read_header(path: Path, layout: Layout) -> list[str]:
    return next(read_rows(path, layout.fit))[0]


def read_table(path: Path, layout: Layout) -> pl.DataFrame:
    return pl.concat(read_batches(path, layout), how="diagonal")


def read_batches(path: Path, layout: Layout) -> Iterator[pl.DataFrame]:
    """Yield the table in parts, as trimmed text. An empty cell is null, as is an optional column that is absent."""
    for header, rows in read_rows(path, layout.fit):
        places = layout.locate(header)
        _check(path, layout, header, places, rows)
        if layout.keeps_others:
            others = {name.strip(): i for i, name in enumerate(header) if name.strip() and i not in places.values()}
            places |= {f"own {name}" if name in places else name: i for name, i in others.items()}
        columns = {name: [cells[i] if i < len(cells) else "" for _, cells in rows] for name, i in places.items()}
        table = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
        yield table.select(pl.all().str.strip_chars().replace("", None)).with_columns(
            pl.Series(LINE, [line for line, _ in rows], pl.UInt32),
            *(pl.lit(None, pl.String).alias(name) for name in layout.optional if name not in places),
        )


def numbers(path: Path, table: pl.DataFrame, column: str, truths: bool = False) -> pl.Series:
    """A column as numbers; with `truths`, yes and no in their usual spellings count as 1 and 0."""
    text = table[column].str.normalize("NFKC").str.to_lowercase().replace(dict.fromkeys(_NOTHING))
    text = text.str.replace(r"^(-?\d+),(\d{1,2})$", "$1.$2")
    if truths:
        text = text.replace(dict.fromkeys(_TRUE, "1") | dict.fromkeys(_FALSE, "0"))
    values = text.cast(pl.Float64, strict=False)
    wrong = text.is_not_null() & ~values.is_finite().fill_null(False)
    refuse(path, table.filter(wrong), column, "write a number, or yes or no" if truths else "write a number")
    return values


def refuse(path: Path, wrong: pl.DataFrame, column: str, remedy: str) -> None:
    """Raise for the first of these rows, if there are any."""
    if len(wrong):
        value = wrong[column][0]
        found = "is empty" if value is None else f"is {value[:60]!r}"
        raise InputError(f"{path}, line {wrong[LINE][0]}: `{column}` {found}; {remedy}.")


def tidy(column: str) -> pl.Expr:
    """One spelling for texts that differ only in spacing, control characters or Unicode form."""
    return pl.col(column).str.normalize("NFC").str.replace_all(r"[\s\p{Cc}]+", " ").str.strip_chars().replace("", None)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _check(path: Path, layout: Layout, header: list[str], places: dict[str, int], rows: list[Row]) -> None:
    if missing := [column for column in layout.required if column not in places]:
        found = f"its columns are {', '.join(header)[:200]}" if header else "it is empty"
        raise InputError(
            f"{path} has no `{missing[0]}` column ({found}); {layout.kind} needs a header with "
            f"{', '.join(layout.required)}, or --column {missing[0]}=NAME."
        )
    names = [name.strip().casefold() for name in header]
    for name in filter(None, names if layout.keeps_others else (names[i] for i in places.values())):
        if names.count(name) > 1:
            raise InputError(f"{path} has two columns named `{name}`; rename or remove one.")
    for line, cells in rows:
        if len(cells) > len(header) and any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} columns; "
                "put cells that hold the separator in quotes."
            )
