"""Erases recorded searches and their clicks, while servers go on appending."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from retrieval.events.journal import CLICKS, editing, hashed_user, salt
from retrieval.events.recorded import journal_files, records
from retrieval.events.visits import forget_summary
from retrieval.files.durable import sync_descriptor
from retrieval.files.sharing import make_file

_DAY = 86_400
_ERASURES, _BY_USER, _BY_AGE = "erasures", b"u", b"a"  # a file with one of these for each


def erase_user(index: Path, user: str) -> int:
    """Return how many searches and clicks were erased."""
    files = journal_files(index)
    hashed = hashed_user(salt(index), user) if files else ""
    return _noted(
        index, _BY_USER, sum(_blank(file, hashed.encode(), lambda own: own["user"] == hashed) for file in files)
    )


def erase_older(index: Path, days: float) -> int:
    """A click is as old as its search."""
    before, erased = time.time() - days * _DAY, 0
    closed = time.strftime("%Y%m%d", time.gmtime(max(0, before - 60)))  # nobody appends to an earlier day's file
    for file in journal_files(index):
        if file.name < closed:
            with editing(index):
                erased += sum(1 for _ in records(file))
                forget_summary(file)
                file.unlink(missing_ok=True)
        else:
            erased += _blank(file, b"", lambda record: record["time"] < before)
    return _noted(index, _BY_AGE, erased)


def erasures(index: Path, of_users: bool = False) -> int:
    """The number of the last erasure, or of the last of a user's. A model from before it may hold what it erased."""
    file = index / CLICKS / _ERASURES
    tally = file.read_bytes() if file.exists() else b""
    return tally.rfind(_BY_USER) + 1 if of_users else len(tally)


def _noted(index: Path, kind: bytes, erased: int) -> int:
    if erased:
        with make_file(index / CLICKS / _ERASURES).open("ab") as tally:
            tally.write(kind)
    return erased


def _blank(file: Path, containing: bytes, chosen: Callable[[dict[str, Any]], bool]) -> int:
    if not any(chosen(record) for *_, record in records(file, containing)):
        return 0  # which takes no right to write
    count = 0
    with editing(file.parents[1]), suppress(FileNotFoundError), file.open("r+b", buffering=0) as target:
        forget_summary(file)
        for offset, length, record in records(file, containing):
            if chosen(record):
                os.pwrite(target.fileno(), b" " * (length - 1), offset)
                count += 1
        sync_descriptor(target.fileno())
    return count
