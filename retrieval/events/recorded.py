"""The recorded searches and clicks, as a search log."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from retrieval.catalog.items import point_of
from retrieval.events.event import ACTIONS
from retrieval.events.journal import CLICKS
from retrieval.index.generation import Generation
from retrieval.index.migration import OLD_PICTURES

_SEEN = 100  # results of an answer that count as shown, or all down to the last click
_UNCLICKED = 8  # searches without a click that one with a click admits, of the same query
_MANY_QUERIES = 20
_BATCH = 100_000  # rows

_ABOUT = ("search", "time", "query", "language", "user", "filters", "sort", "model")
_SCHEMA = dict.fromkeys((*_ABOUT, "image", "item"), pl.String()) | {
    "position": pl.Int32(),
    "clicked": pl.Boolean(),
    "action": pl.String(),
    "value": pl.Float32(),
    "filtered": pl.Boolean(),
    "picture": pl.Int64(),  # a row of the generation's table; null for what has gone
}


def journal_files(index: Path) -> list[Path]:
    return sorted((index / CLICKS).glob("[0-9]*.jsonl"))


def records(file: Path, containing: bytes = b"", brief: bool = False) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Yield each whole line's offset, length and content. Erased lines and those cut short are passed over.

    `brief` may leave out the lists of hits, which are most of a line.
    """
    offset = 0
    with suppress(FileNotFoundError), file.open("rb") as lines:
        for line in lines:
            if containing in line and line.startswith(b'{"search"') and line.endswith(b"\n"):
                with suppress(ValueError):
                    yield offset, len(line), orjson.loads(_without_hits(line) if brief else line)
            offset += len(line)


def _without_hits(line: bytes) -> bytes:
    """Within a text, quotes are escaped, so these keys are found only as keys."""
    start, end = line.find(b', "hits": '), line.rfind(b', "offset": ')
    return line[:start] + line[end:] if 0 < start < end else line


def clicked_searches(generation: Generation) -> Iterator[pl.DataFrame]:
    """What there is to learn from. Searches without a click count too, or poor results would look better than they are.

    But they may be a robot's, or from a site that reports no clicks, so each search with a click admits only a few.
    """
    return log_rows(generation, everything=False)


def log_rows(generation: Generation, everything: bool) -> Iterator[pl.DataFrame]:
    """Yield a row for each result shown, in parts. Pictures and items go by the names that they have now."""
    rows = _rows(journal_files(generation.folder.path), everything, _Results(generation))
    while batch := list(islice(rows, _BATCH)):
        yield pl.DataFrame(batch, _SCHEMA, orient="row")


def empty_log() -> pl.DataFrame:
    return pl.DataFrame(schema=_SCHEMA)


class _Results:
    """Finds what was shown among today's items."""

    def __init__(self, generation: Generation) -> None:
        self._table: list[tuple[str | None, str]] = generation.table.select("id", "item").rows()
        self._rows: dict[object, int] = {}
        for row, (identity, picture, key) in enumerate(generation.table.select("identity", "id", "key").iter_rows()):
            for name in (identity, picture, *([point_of(key)] if key else [])):
                self._rows.setdefault(name, row)
                self._rows.setdefault((name, picture), row)
        file = generation.folder.path / OLD_PICTURES
        self._old_keys: dict[str, str] | None = json.loads(file.read_text()) if file.exists() else None

    def find(
        self, picture: str | None, item: str | None, identity: int | None
    ) -> tuple[str | None, str | None, int | None]:
        """Today's picture, item and row. Lines of format 2 have a picture's name alone."""
        name: object = identity
        if identity is None:
            key = (self._old_keys or {}).get(picture or "")
            name = picture if self._old_keys is None else key and point_of(key)
        row = self._rows.get((name, picture), self._rows.get(name)) if name is not None else None
        return (picture, item, None) if row is None else (*self._table[row], row)


def _rows(files: list[Path], everything: bool, results: _Results) -> Iterator[tuple[Any, ...]]:
    clicks: defaultdict[str, dict[int, dict[str, Any]]] = defaultdict(dict)  # by search and position
    for file in files:
        for *_, click in records(file, b'"click": '):
            if "click" in click:
                own = clicks[click["search"]]
                own[click["position"]] = max(click, own.get(click["position"], click), key=_strength)
    standing = set() if everything else _standing_filters([next(iter(own.values())) for own in clicks.values()])
    room = {click["query"]: _UNCLICKED for own in clicks.values() for click in own.values()}
    for file in files:
        for *_, search in records(file, b'"hits": '):
            chosen, left = clicks.pop(search["search"], {}), room.get(search["query"], 0)
            if chosen or left:
                room[search["query"]] = min(left + _UNCLICKED, 3 * _UNCLICKED) if chosen else left - 1
            if chosen or left or everything:
                search["where"] = [own for own in search.get("where", ()) if own not in standing]
                yield from _shown(search, chosen, len(search["hits"]) if everything else _SEEN, results)
    for click in (click for own in clicks.values() for click in own.values()):  # a power cut can take a search's line
        found = results.find(click["click"], click.get("item"), click.get("identity"))
        yield _row(_about(click), found, click["position"], click, bool(click.get("pinned")))


def _standing_filters(searches: list[dict[str, Any]]) -> set[str]:
    """Those that the site adds to nearly every search, such as in_stock=true. They say nothing of what a user wants."""
    searches = [search for search in searches if search["query"]]
    if len({search["query"] for search in searches}) < _MANY_QUERIES:
        return set()
    uses = Counter(condition for search in searches for condition in search.get("where", ()))
    return {condition for condition, count in uses.items() if count >= 0.9 * len(searches)}


def _shown(
    search: dict[str, Any], chosen: dict[int, dict[str, Any]], seen: int, results: _Results
) -> Iterator[tuple[Any, ...]]:
    about, hits, offset, pinned = _about(search), search["hits"], search["offset"], search.get("pinned", ())
    shown = zip(hits, search.get("items", hits), search.get("identities") or [None] * len(hits), strict=True)
    for place, hit in enumerate(islice(shown, max([seen, *(position - offset for position in chosen)]))):
        yield _row(about, results.find(*hit), offset + place + 1, chosen.get(offset + place + 1), place in pinned)


def _row(
    about: tuple[Any, ...], found: tuple[Any, ...], position: int, click: dict[str, Any] | None, pinned: bool
) -> tuple[Any, ...]:
    picture, item, row = found
    action, value = (click.get("action", "click"), click.get("value")) if click else (None, None)
    return *about, picture, item, position, bool(click), action, value, bool(pinned or about[5] or about[6]), row


def _about(record: dict[str, Any]) -> tuple[Any, ...]:
    filters = json.dumps(record["where"], ensure_ascii=False) if record.get("where") else None
    who = record["query"], record["language"], record["user"]
    return record["search"], f"{record['time']:.3f}", *who, filters, record.get("sort"), record.get("model")


def _strength(click: dict[str, Any]) -> int:
    return ACTIONS.index(click.get("action", "click"))
