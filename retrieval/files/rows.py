"""The rows of a file, whatever its format, as cells of text. `tables` gives them meaning."""

import csv
import gzip
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from retrieval.errors import InputError

Row = tuple[int, list[str]]  # the line it starts on, and its cells
Fit = Callable[[list[str]], int]  # how well a row would do as the header

BATCH = 100_000  # rows
HEADER_WITHIN = 50  # lines
LONGEST_CELL = 1_000_000  # characters
LONGEST_TEXT = 256_000_000  # characters of a line or a JSON document, and bytes of a workbook, unpacked
MOST_CELLS = 20_000_000  # of a sheet
_SAMPLE = 1 << 20  # bytes
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open a text file, gzipped or not. Faults met while reading it become errors that name it."""
    try:
        opener: Any = gzip.open if _start(path).startswith(b"\x1f\x8b") else open
        with opener(path, "rt", encoding="utf-8-sig", newline="") as stream:
            yield stream
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (in Excel, as CSV UTF-8 or xlsx).") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is cut short or damaged; copy or compress it again.") from None


def read_rows(path: Path, fit: Fit) -> Iterator[tuple[list[str], list[Row]]]:
    """Yield a header and a batch of the rows below it, at least once."""
    start = _start(path)
    if start.startswith((b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        yield from _parquet(path) if start.startswith(b"PAR1") else _below_header(_best_sheet(path, fit), fit)
        return
    with open_text(path) as stream:
        rest = _lines(path, stream)
        head = list(_until(rest, _SAMPLE))
        first = next((line.strip() for line in head if line.strip()), "")
        lines = chain(head, rest)
        if first.startswith(("{", "[{")) or first == "[":
            yield from _records(_json(path, first, lines))
        else:
            yield from _below_header(_delimited(path, head, lines, fit), fit)


def _lines(path: Path, stream: IO[str]) -> Iterator[str]:
    while line := stream.readline(LONGEST_TEXT):
        yield _within_limit(path, line)


def _until(lines: Iterator[str], size: int) -> Iterator[str]:
    for line in lines:
        yield line
        if (size := size - len(line)) <= 0:
            return


def _within_limit(path: Path, text: str) -> str:
    if len(text) >= LONGEST_TEXT:
        raise InputError(f"{path} has a line or JSON document of {LONGEST_TEXT:,} characters; save it as JSON Lines.")
    return text


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from None


def _below_header(rows: Iterator[Row], fit: Fit) -> Iterator[tuple[list[str], list[Row]]]:
    """Notes above the header are passed over, as are empty rows and repeats of the header."""
    rows = (row for row in rows if any(row[1]))
    top = list(islice(rows, HEADER_WITHIN))
    at = max(range(len(top)), key=lambda i: fit(top[i][1]), default=0)
    header = top[at][1] if top else []
    rows = (row for row in chain(top[at + 1 :], rows) if row[1] != header)
    yield header, list(islice(rows, 1000))  # few, as some callers want only the header
    while batch := list(islice(rows, BATCH)):
        yield header, batch


def _delimited(path: Path, head: list[str], lines: Iterator[str], fit: Fit) -> Iterator[Row]:
    def best_fit(separator: str) -> tuple[int, int]:
        rows = [next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []) for line in top]
        return max(((fit(row), len(row)) for row in rows), default=(0, 0))

    top = head[:HEADER_WITHIN]
    separator = max(",\t;|", key=best_fit)
    quoting: Any = csv.QUOTE_NONE if separator == "\t" and not _quoted(head) else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: {error}; put the cell in quotes, and double the quotes in it."
        ) from None


def _quoted(head: list[str]) -> bool:
    """Spreadsheets quote tab-separated cells; most programs do not, and a quote is then just a character."""
    if not any(line.startswith('"') or '\t"' in line for line in head):
        return False
    try:
        cells = [cell for row in csv.reader(head, delimiter="\t", strict=True) for cell in row]
    except csv.Error:
        return False
    return not any("\t" in cell and "\n" in cell for cell in cells)


def _json(path: Path, first: str, lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """JSON Lines, or one document: a list of records, or COCO captions."""

    def parse(text: str, line: int) -> Any:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            raise InputError(f"{path}, line {line}: this is not valid JSON; mend or remove it.") from None

    one_per_line = first.startswith("{") and first.endswith("}")
    for line, text in enumerate(
        lines if one_per_line else [_within_limit(path, "".join(_until(lines, LONGEST_TEXT)))], 1
    ):
        if not text.strip():
            continue
        value = parse(text.rstrip(), line)
        try:
            if isinstance(value, dict) and "images" in value and "annotations" in value:
                names = {image["id"]: image["file_name"] for image in value["images"]}
                value = [note | {"image": names[note["image_id"]]} for note in value["annotations"]]
            for number, record in enumerate(value, 1) if isinstance(value, list) else [(line, value)]:
                yield number, _flat(record)
        except (KeyError, TypeError, AttributeError, RecursionError):
            raise InputError(f"{path}, line {line}: expected JSON objects with a key for each column.") from None


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, str]:
    cells: dict[str, str] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = _text(value)
    return cells


def _records(records: Iterator[tuple[int, dict[str, str]]]) -> Iterator[tuple[list[str], list[Row]]]:
    names: dict[str, None] = {}
    while batch := list(islice(records, BATCH)):
        names |= dict.fromkeys(name for _, record in batch for name in record)
        yield list(names), [(line, [record.get(name, "") for name in names]) for line, record in batch]
    if not names:
        yield [], []


def _parquet(path: Path) -> Iterator[tuple[list[str], list[Row]]]:
    try:
        batches = pl.scan_parquet(path, glob=False).select(pl.exclude(pl.Binary)).collect_batches(chunk_size=BATCH)
        records = (_flat(record) for batch in batches for record in batch.iter_rows(named=True))
        yield from _records(enumerate(records, 1))
    except pl.exceptions.PolarsError:
        raise InputError(f"{path} is a damaged Parquet file; write it again.") from None


def _best_sheet(path: Path, fit: Fit) -> Iterator[Row]:
    import python_calamine

    try:
        if zipfile.is_zipfile(path):
            _check_workbook(path)
        with path.open("rb") as file:
            book = python_calamine.load_workbook(file)
            found = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
            sheets = [sheet.to_python(skip_empty_area=False) for sheet in found]
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is not a workbook that can be read; save it as xlsx or CSV.") from None
    texts = [[list(map(_text, row)) for row in sheet] for sheet in sheets]
    return enumerate(max(texts, key=lambda sheet: max(map(fit, sheet[:HEADER_WITHIN]), default=0)), 1)


def _check_workbook(path: Path) -> None:
    """A sheet is read as one block, from its first cell to its last, however empty that is."""
    with zipfile.ZipFile(path) as packed:
        parts = [part for part in packed.infolist() if part.filename.endswith(".xml")]
        if sum(part.file_size for part in parts) > LONGEST_TEXT:
            raise InputError(f"{path} unpacks to over {LONGEST_TEXT:,} bytes; save it as CSV UTF-8.")
        for part in parts:
            height = width = 0
            for cell in re.finditer(rb'c r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>', packed.read(part)):
                height, width = max(height, int(cell[2])), max(width, _column_number(cell[1]))
            if height * width > MOST_CELLS:
                raise InputError(f"{path} has a sheet that spans over {MOST_CELLS:,} cells; delete its stray ones.")


@cache
def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
    if value is None or value != value:  # NaN
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # spreadsheets hold whole numbers, ids too, as floats
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | bool) else str(value)
