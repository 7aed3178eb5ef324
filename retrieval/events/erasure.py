"""Erases recorded searches and their clicks, while servers go on appending."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from retrieval.events.journal import hashed_user, salt
from retrieval.events.recorded import journal_files, records

_DAY = 86_400


def erase_user(index: Path, user: str) -> int:
    """Return how many searches and clicks were erased."""
    files = journal_files(index)
    hashed = hashed_user(salt(index), user) if files else ""
    return sum(_blank(file, hashed.encode(), lambda record: record["user"] == hashed) for file in files)


def erase_older(index: Path, days: float) -> int:
    """A click is as old as its search."""
    before, erased = time.time() - days * _DAY, 0
    closed = time.strftime("%Y%m%d", time.gmtime(max(0, before - 60)))  # nobody appends to an earlier day's file
    for file in journal_files(index):
        if file.name < closed:
            erased += sum(1 for _ in records(file))
            file.unlink()
        else:
            erased += _blank(file, b"", lambda record: record["time"] < before)
    return erased


def _blank(file: Path, containing: bytes, chosen: Callable[[dict[str, Any]], bool]) -> int:
    count = 0
    with file.open("r+b", buffering=0) as target:
        for offset, length, record in records(file, containing):
            if chosen(record):
                os.pwrite(target.fileno(), b" " * (length - 1), offset)
                count += 1
        os.fsync(target.fileno())
    return count
