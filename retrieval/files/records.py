"""JSON, JSON Lines and Parquet. A nested value's column is named by its path, as in `position.ordinal`."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from retrieval.errors import InputError
from retrieval.files.cells import BATCH, Batch, as_text, batches_of, check_width, no_rows, numbered
from retrieval.files.text import BLOCK, LONGEST_TEXT, read_lines, split_lines, within_limit

KARPATHY_SPLIT = "karpathy split"  # the column that says whether a picture is for training, validation or test

# Values that polars turns into the same text as `as_text` does.
_PLAIN_VALUE = r'"(?:[^"\\\n]|\\[^u]|\\u[1-9a-cA-Ce-fE-F]|\\u0+[1-9a-fA-F])*"|-?[1-9][0-9]{0,17}|0|true|false|null'


def read_json(path: Path, stream: IO[str], start: str) -> Iterator[Batch]:
    """`start` is the lines that were already read."""
    names: dict[str, None] = {}
    block, line = start + read_lines(path, stream, BLOCK), 1
    first = split_lines(start.lstrip())[0].strip()
    if not (first.startswith("{") and first.endswith("}")):  # one document, not one on each line
        whole, block = within_limit(path, block + stream.read(LONGEST_TEXT)), ""
        yield from _batches(path, _parsed(path, [whole], line), names)
    while block:
        if (table := _flat_lines(block, list(names))) is not None:
            yield list(names), numbered(table, line)
            line += len(table)
        else:
            lines = split_lines(block)
            yield from _batches(path, _parsed(path, lines, line), names)
            line += len(lines)
        block = read_lines(path, stream, BLOCK)
    if not names:
        yield no_rows([])


def read_parquet(path: Path) -> Iterator[Batch]:
    try:
        scan = pl.scan_parquet(path, glob=False)
        while nested := [name for name, kind in scan.collect_schema().items() if isinstance(kind, pl.Struct)]:
            scan = scan.unnest(nested, separator=".")
        scan, line = scan.select(pl.exclude(pl.Binary)), 1
        header = scan.collect_schema().names()
        check_width(path, line, len(header))
        yield no_rows(header)
        for table in scan.collect_batches(chunk_size=BATCH // max(len(header), 10)):
            yield header, numbered(pl.DataFrame(list(map(_column_as_text, table))), line)
            line += len(table)
    except pl.exceptions.PolarsError:
        raise InputError(f"{path} is a damaged Parquet file; write it again.") from None


def _column_as_text(column: pl.Series) -> pl.Series:
    kind = column.dtype
    if isinstance(kind, pl.Datetime):
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + "%:z" * bool(kind.time_zone))
    if kind.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if kind.is_nested() or kind == pl.Duration:
        return pl.Series(column.name, list(map(as_text, column.to_list())), pl.String)
    return column.cast(pl.String)


def _flat_lines(block: str, names: list[str]) -> pl.DataFrame | None:
    """The block's cells, read by polars, if each line is an object of plain values under known keys."""
    if not 0 < len(names) <= 100 or block.count("\n") * len(names) > len(block):
        return None
    keys = "|".join(map(pl.escape_regex, names))
    pair = rf'"(?:{keys})": ?(?:{_PLAIN_VALUE})'
    with suppress(pl.exceptions.PolarsError, UnicodeError):
        if pl.Series([block]).str.contains(rf"\A(?:\{{{pair}(?:, ?{pair})*\}}\r?(?:\n|\z))*\z").item():
            return pl.read_ndjson(block.encode(), schema=dict.fromkeys(names, pl.String))
    return None


def _parsed(path: Path, documents: Iterable[str], first_line: int) -> Iterator[tuple[int, dict[str, str]]]:
    for line, text in enumerate(documents, first_line):
        if not text.strip():
            continue
        try:
            value = json.loads(text.rstrip())
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            raise InputError(f"{path}, line {line}: this is not valid JSON; mend or remove it.") from None
        try:
            value = _unwrapped(value)
            for number, record in enumerate(value, 1) if isinstance(value, list) else [(line, value)]:
                yield number, flattened(record.get("_source", record))  # as Elasticsearch and OpenSearch export
        except (KeyError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{path}, line {line}: expected JSON objects with a key for each column.") from None


def _unwrapped(value: Any) -> Any:
    """The records in a document that is not itself one."""
    match value:
        case {"images": list(images), "annotations": list(notes)}:  # COCO
            names = {image["id"]: image["file_name"] for image in images}
            return [note | {"image": names[note["image_id"]]} for note in notes]
        case {"images": [{"sentences": _}, *_] as images}:  # Karpathy's splits
            return [
                {"image": image["filename"], "caption": sentence["raw"], KARPATHY_SPLIT: image.get("split")}
                for image in images
                for sentence in image["sentences"]
            ]
        case {"hits": {"hits": list(hits)}}:  # an answer of Elasticsearch or OpenSearch
            return hits
        case dict() if len(value) == 1 and isinstance(only := next(iter(value.values())), list):  # {"events": [...]}
            return only if all(isinstance(record, dict) for record in only) else value
    return value


def flattened(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    cells: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= flattened(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = as_text(value)
    return cells


def _batches(path: Path, records: Iterator[tuple[int, dict[str, str]]], names: dict[str, None]) -> Iterator[Batch]:
    """Each new key is added to `names`."""
    while batch := list(islice(records, BATCH // 10)):
        for line, record in batch:
            if not record.keys() <= names.keys():
                names |= dict.fromkeys(record)
                check_width(path, line, len(names))
        rows = ((line, [record.get(name, "") for name in names]) for line, record in batch)
        yield from batches_of(path, list(map(as_text, names)), rows)
