"""Pictures that were taken down. The list lies outside the generations, so it holds for all of them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from retrieval.errors import InputError
from retrieval.files.durable import write_json

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Removal:
    key: str  # the content stays down under any new name,
    copies: list[str]  # but not under the other ids that it already had: they may be other products


class Removals:
    """It has a lock of its own, so that a picture can go down in the middle of a long rebuild."""

    def __init__(self, folder: Path) -> None:
        self._file, self._lock = folder / "removed.json", folder / "removed.lock"

    def version(self) -> tuple[int, ...]:
        """Changes whenever the list does."""
        try:
            status = self._file.stat()
        except FileNotFoundError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def read(self) -> dict[str, Removal]:
        try:
            return {picture: Removal(**entry) for picture, entry in json.loads(self._file.read_text()).items()}
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError, AttributeError):
            raise InputError(f"{self._file} is damaged; restore it from a backup.") from None

    @contextmanager
    def editing(self) -> Iterator[dict[str, Removal]]:
        with FileLock(self._lock):
            removed = self.read()
            yield removed
            write_json(self._file, {picture: asdict(entry) for picture, entry in removed.items()})


def is_down(removed: dict[str, Removal]) -> "pl.Expr":
    """Over a table with `id` and `key`."""
    import polars as pl

    def among(texts: "pl.Expr", wanted: list[str]) -> "pl.Expr":
        return texts.is_in(pl.Series(wanted, dtype=pl.String).implode())

    content = among(pl.col("key"), [entry.key for entry in removed.values()])
    spared = among(pl.col("key") + pl.col("id"), [e.key + copy for e in removed.values() for copy in e.copies])
    return among(pl.col("id"), list(removed)) | (content & ~spared)
