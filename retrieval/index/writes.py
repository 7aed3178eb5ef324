"""Changes to single items and pictures, and the log that makes them durable and shows them to every reader."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import orjson

from retrieval.files.durable import file_version, staged, sync
from retrieval.files.sharing import shared_lock

_HEADER = 32  # bytes: the position of the first line, since earlier ones are dropped once every version holds them


@dataclass(frozen=True)
class Write:
    action: Literal["put", "patch", "delete", "upload"]
    id: str  # of the item, or of the uploaded picture
    rows: list[dict[str, Any]] | None = None  # to put
    cells: dict[str, str | None] | None = None  # to patch,
    variant: str | None = None  # in this variant or in all
    key: str | None = None  # of the upload


class WriteLog:
    """A line for each request, so that a request is there whole or not at all. A position counts every byte so far."""

    def __init__(self, index: Path) -> None:
        self._file = index / "writes.jsonl"

    def version(self) -> tuple[int, ...]:
        return file_version(self._file)

    def read(self, position: int) -> tuple[list[Write], int]:
        """The writes from a position on, and the position after them. A line that was cut short is not there."""
        writes: list[Write] = []
        with suppress(FileNotFoundError), self._file.open("rb") as file:
            first = int(file.read(_HEADER))
            position = max(position, first)
            file.seek(_HEADER + position - first)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                position += len(line)
                with suppress(orjson.JSONDecodeError):  # what a power cut left of a write that was never acknowledged
                    writes += [Write(**write) for write in orjson.loads(line)]
        return writes, position

    @contextmanager
    def locked(self) -> Iterator[None]:
        with shared_lock(self._file.with_suffix(".lock")).acquire(poll_interval=0.002):
            yield

    def append(self, requests: Sequence[Sequence[Write]], end: int) -> None:
        """Hold the lock, and give the position that `read` ended at. Once this returns, they are on the disk."""
        if not self._file.exists():
            self._rewrite(end, b"")
        with self._file.open("r+b") as file:
            first = int(file.read(_HEADER))
            if _HEADER + end - first > file.seek(0, os.SEEK_END):  # it was restored from before the catalogue was
                self._rewrite(end, b"")
                self.append(requests, end)
                return
            file.truncate(file.seek(_HEADER + end - first))
            file.writelines(orjson.dumps([_set_fields(write) for write in own]) + b"\n" for own in requests)
        sync(self._file)

    def forget_before(self, position: int) -> None:
        with suppress(FileNotFoundError), self._file.open("rb") as file, self.locked():
            if (first := int(file.read(_HEADER))) < position:
                file.seek(_HEADER + position - first)
                self._rewrite(position, file.read())

    def _rewrite(self, first: int, lines: bytes) -> None:
        with staged(self._file) as draft:
            draft.write_bytes(f"{first:{_HEADER - 1}}\n".encode() + lines)


def _set_fields(write: Write) -> dict[str, Any]:
    return {name: value for name, value in vars(write).items() if value is not None}
