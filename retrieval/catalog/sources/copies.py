"""Reduced copies of fetched pictures. Encoding, training and the page read these, and never the network."""

import io
import threading
from collections.abc import Callable
from pathlib import Path

from retrieval.catalog.sources.contract import FETCHED, Found
from retrieval.catalog.sources.ledger import Ledger, Seen
from retrieval.files.durable import discard_unfinished, staged
from retrieval.files.keys import stream_key
from retrieval.files.pictures import read_picture

LONGER_SIDE, SHORTER_SIDE = 1280, 512  # pixels: enough for the page, and for a backbone to crop a panorama
_DECODING = threading.BoundedSemaphore(4)  # far more downloads than this may end at once
_SMALL = 200_000  # bytes of a file that is kept as it came


class Copies:
    """Each lies under the key of the original, so a picture that moves to a CDN keeps its feature and its clicks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, key: str) -> Path:
        return self.folder / key[:2] / key

    def keep(self, content: bytes, sidecar: bytes = b"") -> tuple[str, dict[str, str]]:
        """Return the picture's key and metadata. Raises `Unreadable`."""
        from retrieval.catalog.metadata import read_metadata  # a search needs only `path`, and starts quickly

        original = io.BytesIO(content)
        key = stream_key(original)
        if not self.path(key).exists():
            with _DECODING:
                picture = read_picture(original, LONGER_SIDE * 3 // 4)
            if len(content) > _SMALL:
                scale = min(1, max(LONGER_SIDE / max(picture.size), SHORTER_SIDE / min(picture.size)))
                picture.thumbnail([min(round(scale * side), 65_000) for side in picture.size])  # type: ignore[arg-type]
                picture.info.clear()
                picture.save(reduced := io.BytesIO(), "JPEG", quality=88)
                content = reduced.getvalue()
            with staged(self.path(key)) as draft:
                draft.write_bytes(content)
        return key, read_metadata(original, sidecar)

    def seen(self, ledger: Ledger, address: str) -> Seen | None:
        """Only while its copy is there."""
        seen = ledger.get(address)
        return seen if seen and self.path(seen.key).exists() else None

    def keep_only(self, is_needed: Callable[[str], bool]) -> None:
        for part in self.folder.glob("??"):
            discard_unfinished(part)
            for path in part.glob(f"{part.name}*"):
                if not is_needed(path.name):
                    path.unlink(missing_ok=True)


def fetched(name: str, seen: Seen | None, problem: str | None = None) -> Found:
    """A picture that fails keeps its last good version."""
    return Found(name, seen.key, FETCHED, seen.cells, problem) if seen else Found(name, problem=problem)
