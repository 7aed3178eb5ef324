"""Writes that readers see whole or not at all, even across a crash."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_UNFINISHED = ".unfinished-"


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to make a file or folder at; on success it becomes `target` in one step."""
    target = target.absolute()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{_UNFINISHED}{uuid.uuid4().hex[:12]}")
    try:
        yield draft
        for path in (*draft.rglob("*"), draft):
            _sync(path)
        draft.replace(target)
        _sync(target.parent)
    finally:
        discard(draft)


def write_json(target: Path, value: Any) -> None:
    with staged(target) as draft:
        draft.write_text(json.dumps(value, indent=1))


def discard_unfinished(folder: Path) -> None:
    """Clear what killed writers left. The caller must be the only writer of this folder."""
    for leftover in folder.glob(f"{_UNFINISHED}*"):
        discard(leftover)


def discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
