"""Spreadsheets: the sheet whose header fits best."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from retrieval.errors import InputError
from retrieval.files.cells import HEADER_WITHIN, Batch, Fit, as_text, batches_of, find_header, no_rows
from retrieval.files.text import LONGEST_TEXT

MOST_CELLS = 20_000_000  # of a sheet


def read_workbook(path: Path, fit: Fit) -> Iterator[Batch]:
    sheet = max(_sheets(path), key=lambda sheet: max(map(fit, sheet[:HEADER_WITHIN]), default=0))
    rows = [(line, cells) for line, cells in enumerate(sheet, 1) if any(cells)]
    at = find_header([cells for _, cells in rows[:HEADER_WITHIN]], fit)
    header = rows[at][1] if rows else []
    yield no_rows(header)
    yield from batches_of(path, header, rows[at + 1 :])


def _sheets(path: Path) -> list[list[list[str]]]:
    import python_calamine

    try:
        if zipfile.is_zipfile(path):
            _check_size(path)
        with path.open("rb") as file:
            book = python_calamine.load_workbook(file)
            found = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
            sheets = [sheet.to_python(skip_empty_area=False) for sheet in found]
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is not a workbook that can be read; save it as xlsx or CSV.") from None
    return [[list(map(as_text, row)) for row in sheet] for sheet in sheets]


def _check_size(path: Path) -> None:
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
