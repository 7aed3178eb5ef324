"""Previews of indexed pictures."""

from retrieval.catalog.items import Picture
from retrieval.errors import NotIndexed
from retrieval.files.pictures import Unreadable, read_preview
from retrieval.index.files import open_indexed
from retrieval.index.generation import Generation
from retrieval.search.memory import Memory

_REMEMBERED_BYTES = 96 << 20


def require_file(generation: Generation, picture: Picture) -> None:
    """A file that was deleted or replaced is gone at once, whatever is remembered of it here or in a browser."""
    open_indexed(generation.folder, generation.record.source, picture).close()


class Previews:
    """They are kept in memory only, so a picture that is deleted leaves nothing behind."""

    def __init__(self) -> None:
        self._made = Memory[bytes](_REMEMBERED_BYTES, len)

    def remembered(self, key: str, side: int) -> bytes | None:
        return self._made.get((key, side))

    def make(self, generation: Generation, picture: Picture, side: int) -> bytes:
        with open_indexed(generation.folder, generation.record.source, picture) as file:
            try:
                jpeg = read_preview(file, side)
            except Unreadable:
                raise NotIndexed("The picture cannot be read any more.") from None
        return self._made.keep((picture.key, side), jpeg)
