"""Pictures in a folder. They are read where they lie."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from retrieval.catalog.folders import list_pictures, stamp
from retrieval.catalog.metadata import read_metadata, read_sidecar
from retrieval.catalog.sources.contract import Found
from retrieval.catalog.sources.ledger import Ledger, Seen
from retrieval.catalog.sources.threads import in_threads
from retrieval.files.keys import file_key

_THREADS = 8


class Folder:
    def __init__(self, root: Path, ledger: Ledger, indexed: Mapping[str, Found], exclude: Sequence[str] = ()) -> None:
        """`indexed` are the pictures of the live catalogue, whose keys hold for as long as their stamps do."""
        self._root, self._ledger, self._indexed = root, ledger, indexed
        self.listing = list_pictures(root, indexed, exclude)
        # Pictures in a folder that cannot be read just now are not gone.
        closed = tuple(self.listing.closed)
        self._waiting = {name: found for name, found in indexed.items() if closed and name.startswith(closed)}
        self.listing.files |= {name: found.stamp for name, found in self._waiting.items()}

    def known(self, name: str) -> Found | None:
        seen, own = self._ledger.get(name), self.listing.files[name]
        if seen and (seen.version == self._version(name) or name in self._waiting):
            return Found(name, seen.key, own, seen.cells)
        return self._waiting.get(name)

    def read(self, names: Sequence[str]) -> Generator[Found]:
        known = list(map(self.known, names))
        yield from filter(None, known)
        yield from in_threads(self._read, [name for name, own in zip(names, known, strict=True) if not own], _THREADS)

    def _read(self, name: str) -> Found:
        path, own, version = self._root / name, self.listing.files[name], self._version(name)
        before, sidecar = self._indexed.get(name), self.listing.sidecars.get(name)
        try:
            key = before.key if before and before.stamp == own else file_key(path)
            cells = read_metadata(path, read_sidecar(self._root / sidecar) if sidecar else b"")
        except OSError as error:
            return Found(name, problem=error.strerror or "cannot be read")
        self._ledger.add(name, Seen(key, version, cells))
        return Found(name, key, own, cells)

    def _version(self, name: str) -> str:
        if sidecar := self.listing.sidecars.get(name):
            with suppress(OSError):
                return f"{self.listing.files[name]} {stamp((self._root / sidecar).stat())}"
        return self.listing.files[name]
