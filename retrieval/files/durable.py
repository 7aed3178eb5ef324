"""Writes that readers see whole or not at all, even across a crash, and seals that show later damage."""

import fcntl
import json
import os
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from retrieval.files.sharing import make_folder, share

_UNFINISHED, _SEAL = ".unfinished-", "seal.json"


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to make a file or folder at; on success it becomes `target` in one step."""
    target = target.absolute()
    make_folder(target.parent)
    draft = _beside(target)
    try:
        yield draft
        made = [*draft.rglob("*"), draft]
        share(made, target.parent)
        for path in made:
            sync(path)
        draft.replace(target)
        sync(target.parent)
    finally:
        discard(draft)


def write_json(target: Path, value: Any) -> None:
    with staged(target) as draft:
        draft.write_text(json.dumps(value, indent=1))


def file_version(path: Path) -> tuple[int, ...]:
    """Changes whenever the file is replaced or grows; empty if there is none."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def discard_unfinished(folder: Path, older_than: float = 0) -> None:
    """Clear what killed writers left. Where others may be writing too, give an age in seconds."""
    for leftover in folder.glob(f"{_UNFINISHED}*"):
        with suppress(FileNotFoundError):
            if not older_than or time.time() - leftover.stat().st_mtime > older_than:
                discard(leftover)


def discard(path: Path) -> None:
    """A folder loses its name first, so that half of one is never taken for the whole."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(_beside(path)), ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def seal(folder: Path) -> None:
    """Note each file's size, time and checksum, for `is_intact`."""
    files = {str(path.relative_to(folder)): path.stat() for path in folder.rglob("*") if path.is_file()}
    notes = {name: [s.st_size, s.st_mtime_ns, _checksum(folder / name, s.st_ctime_ns)] for name, s in files.items()}
    (folder / _SEAL).write_text(json.dumps(notes))


def is_sealed(folder: Path) -> bool:
    return (folder / _SEAL).exists()


def is_intact(folder: Path) -> bool:
    """Whether a sealed folder is as it was. Only files with a new modification time are read."""
    try:
        for name, (size, modified, checksum) in json.loads((folder / _SEAL).read_text()).items():
            now = (folder / name).stat()
            if now.st_size != size or (
                now.st_mtime_ns != modified and _checksum(folder / name, now.st_ctime_ns) != checksum
            ):
                return False
    except (OSError, ValueError):
        return False
    return True


@lru_cache(1024)
def _checksum(path: Path, _changed: int) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    return total


def _beside(path: Path) -> Path:
    return path.with_name(f"{_UNFINISHED}{uuid.uuid4().hex[:12]}")


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def sync_descriptor(descriptor: int) -> None:
    """Return once the file is on the disk itself. On macOS, `fsync` leaves it in the drive's cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # network shares do not offer it
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)
