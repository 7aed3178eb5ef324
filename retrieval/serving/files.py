"""Previews of indexed pictures."""

import threading

from cachetools import LRUCache

from retrieval.catalog.items import Picture
from retrieval.errors import NotIndexed
from retrieval.files.pictures import Unreadable, read_preview
from retrieval.index.files import open_indexed
from retrieval.index.generation import Generation

_REMEMBERED_BYTES = 96 << 20


def require_file(generation: Generation, picture: Picture) -> None:
    """A file that was deleted or replaced is gone at once, whatever is remembered of it here or in a browser."""
    open_indexed(generation.folder, generation.record.source, picture).close()


class Previews:
    """They are kept in memory only, so a picture that is deleted leaves nothing behind."""

    def __init__(self) -> None:
        self._made: LRUCache[tuple[str, int], bytes] = LRUCache(_REMEMBERED_BYTES, len)
        self._remembering = threading.Lock()

    def remembered(self, key: str, side: int) -> bytes | None:
        with self._remembering:
            return self._made.get((key, side))

    def make(self, generation: Generation, picture: Picture, side: int) -> bytes:
        with open_indexed(generation.folder, generation.record.source, picture) as file:
            try:
                jpeg = read_preview(file, side)
            except Unreadable:
                raise NotIndexed("The picture cannot be read any more.") from None
        with self._remembering:
            self._made[picture.key, side] = jpeg
        return jpeg
