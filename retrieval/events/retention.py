"""Keeps the journal from growing on searches alone, which anyone can send.

Past a size, the oldest files are thinned: they keep their clicks and the searches that have one, which is most of what
training reads, and a first line that counts the rest for the daily reports.
"""

import json
import time
from contextlib import suppress
from pathlib import Path

from filelock import Timeout

from retrieval.events.journal import CLICKS, FILE_BYTES, THINNED, editing
from retrieval.events.recorded import journal_files, records
from retrieval.events.visits import forget_summary, visit_of
from retrieval.files.durable import discard_unfinished, staged

DEFAULT_MEGABYTES = 1000  # of files that still hold every search
_RESTED = 3600  # seconds since a file's last line; until then its searches may yet get their first click
_DOWN_TO = 0.75  # of the size, so that the journal is not searched for clicks again at once


def thin(index: Path, most_bytes: int) -> int:
    """Return how many searches were dropped. While another process edits the journal, that is none."""
    with suppress(Timeout, FileNotFoundError):
        if _surplus(index, most_bytes):
            with editing(index, blocking=False):
                discard_unfinished(index / CLICKS, _RESTED)
                return _thin(index, _surplus(index, most_bytes))
    return 0


def thinned_counts(file: Path) -> dict[str, int] | None:
    """How many `searches` a file has lost, of which `unmatched`; None if it is whole."""
    with suppress(FileNotFoundError), file.open("rb") as lines:
        if lines.read(len(THINNED)) == THINNED:
            return json.loads(THINNED + lines.readline())["thinned"]
    return None


def _surplus(index: Path, most_bytes: int) -> list[Path]:
    """The files to thin, oldest first. No server may still be appending to them."""
    whole = {file: file.stat() for file in journal_files(index) if thinned_counts(file) is None}
    size, chosen, rested = sum(status.st_size for status in whole.values()), [], time.time() - _RESTED
    if size <= most_bytes:
        return []
    for file, status in sorted(whole.items(), key=lambda entry: entry[1].st_mtime):
        closed = status.st_size >= FILE_BYTES or file.name < time.strftime("%Y%m%d", time.gmtime(rested))
        if size > _DOWN_TO * most_bytes and closed and status.st_mtime < rested:
            chosen.append(file)
            size -= status.st_size
    return chosen


def _thin(index: Path, files: list[Path]) -> int:
    stems, dropped = tuple(file.stem for file in files), 0
    later = [file for file in journal_files(index) if stems and file.name >= min(stems)[:8]]
    lines = (line for file in later for *_, line in records(file, b'"click": '))
    clicked = {line["search"] for line in lines if "click" in line and line["search"].startswith(stems)}
    for file in files:
        kept, staying, matched = [], set(), dict[str | None, bool]()
        for offset, length, line in records(file):
            if "hits" not in line or line["search"] in clicked:
                kept.append((offset, length))
                staying.add(visit_of(line))
            elif visit := visit_of(line):
                matched[visit] = matched.get(visit, False) or line.get("total") != 0
        lost = [any_match for visit, any_match in matched.items() if visit not in staying]
        counts = {"searches": len(lost), "unmatched": lost.count(False)}
        forget_summary(file)
        with staged(file) as draft, file.open("rb") as source, draft.open("wb") as target:
            target.write(json.dumps({"thinned": counts}).encode() + b"\n")
            for offset, length in kept:
                source.seek(offset)
                target.write(source.read(length))
        dropped += counts["searches"]
    return dropped
