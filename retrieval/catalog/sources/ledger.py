"""What was learned of each picture when it was last read, so that an unchanged one is not read again."""

import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from retrieval.files.durable import staged
from retrieval.files.sharing import make_file


class Seen(NamedTuple):
    key: str
    version: str  # in the source's own terms: a file's stamp, an ETag
    cells: dict[str, str]
    fresh_until: float = 0  # the source promised no change before this time


class Ledger:
    """Lines are appended as pictures are read, so a run that is stopped loses little. Losing one costs only time."""

    def __init__(self, path: Path) -> None:
        self._path, self._adding = path, threading.Lock()
        self._entries: dict[str, Seen] = {}
        self._lines = 0
        with suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                self._lines += 1
                with suppress(ValueError, TypeError):
                    name, *seen = orjson.loads(line)
                    self._entries[name] = Seen(*seen)

    def get(self, name: str) -> Seen | None:
        return self._entries.get(name)

    def add(self, name: str, seen: Seen) -> None:
        with self._adding:
            if self._entries.get(name) != seen:
                self._entries[name] = seen
                self._lines += 1
                with make_file(self._path).open("ab") as file:
                    file.write(_line(name, seen))

    def keep_only(self, names: Collection[str]) -> None:
        """Forget other pictures, and the earlier states of these."""
        self._entries = {name: seen for name, seen in self._entries.items() if name in names}
        if self._lines != len(self._entries):
            with staged(self._path) as draft, draft.open("wb") as file:
                file.writelines(_line(name, seen) for name, seen in self._entries.items())
            self._lines = len(self._entries)


def _line(name: str, seen: Seen) -> bytes:
    return orjson.dumps([name, *seen]) + b"\n"
