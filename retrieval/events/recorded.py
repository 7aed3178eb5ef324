"""The recorded searches and clicks, as a search log."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from retrieval.events.journal import CLICKS

_SEEN = 100  # results of an answer that count as shown, or all down to the last click
_BATCH = 100_000  # rows
_TEXTS = ("search", "time", "query", "language", "user", "image")
_SCHEMA = dict.fromkeys(_TEXTS, pl.String()) | {"position": pl.Int32(), "clicked": pl.Boolean()}


def journal_files(index: Path) -> list[Path]:
    return sorted((index / CLICKS).glob("[0-9]*.jsonl"))


def records(file: Path, containing: bytes = b"") -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Yield each whole line's offset, length and content. Erased lines and those cut short are passed over."""
    offset = 0
    with suppress(FileNotFoundError), file.open("rb") as lines:
        for line in lines:
            if containing in line and line.startswith(b'{"search"') and line.endswith(b"\n"):
                with suppress(ValueError):
                    yield offset, len(line), json.loads(line)
            offset += len(line)


def clicked_searches(index: Path) -> Iterator[pl.DataFrame]:
    """What there is to learn from. A search without a click may be a robot's, or from a site that reports none."""
    return log_rows(index, everything=False)


def log_rows(index: Path, everything: bool) -> Iterator[pl.DataFrame]:
    """Yield a row for each result shown, in parts, with the columns of a plain search log."""
    rows = _rows(journal_files(index), everything)
    while batch := list(islice(rows, _BATCH)):
        yield pl.DataFrame(batch, _SCHEMA, orient="row")


def empty_log() -> pl.DataFrame:
    return pl.DataFrame(schema=_SCHEMA)


def _rows(files: list[Path], everything: bool) -> Iterator[tuple[Any, ...]]:
    clicks: defaultdict[str, dict[str, tuple[Any, ...]]] = defaultdict(dict)
    for file in files:
        for *_, click in records(file, b'"click": '):
            clicks[click["search"]][click["click"]] = (*_about(click), click["click"], click["position"], True)
    for file in files:
        for *_, search in records(file, b'"hits": '):
            chosen = clicks.pop(search["search"], {})
            if chosen or everything:
                about, hits = _about(search), search["hits"]
                seen = len(hits) if everything else max(_SEEN, *(hits.index(picture) + 1 for picture in chosen))
                for position, picture in enumerate(hits[:seen], search["offset"] + 1):
                    yield *about, picture, position, picture in chosen
    for chosen in clicks.values():  # a power cut can take a search's line, but not its clicks
        yield from chosen.values()


def _about(record: dict[str, Any]) -> tuple[Any, ...]:
    return record["search"], f"{record['time']:.3f}", record["query"], record["language"], record["user"]
