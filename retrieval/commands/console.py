"""What all commands share: their common options, and how they print."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from retrieval.errors import InputError

IndexOption = Annotated[
    Path | None, Parameter(name="--index", help="The index folder; ./.clicksight, or CLICKSIGHT_INDEX.")
]
ColumnOption = Annotated[
    list[str] | None,
    Parameter(name="--column", help="COLUMN=NAME, if a table has another name for it: query=Suchbegriff."),
]
JsonOption = Annotated[bool, Parameter(name="--json", help="Print JSON.")]


def column_names(pairs: Sequence[str] | None) -> dict[str, str]:
    for pair in pairs or []:
        if not all(pair.partition("=")):
            raise InputError(f"--column {pair} names nothing; write it as COLUMN=NAME, such as query=Suchbegriff.")
    return dict(pair.split("=", 1) for pair in pairs or [])


def print_json(value: Any) -> None:
    print(json.dumps(value, default=asdict))


def printable(text: object) -> str:
    """Users' text must not drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, never cut or wrapped, so that ids can be copied."""
    lines = [[f"{cell:.3f}" if isinstance(cell, float) else printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
