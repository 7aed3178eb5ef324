"""The files of indexed pictures, and previews of them."""

import os
import stat
import threading
from pathlib import Path
from typing import BinaryIO

from cachetools import LRUCache

from retrieval.catalog.folders import stamp
from retrieval.files.pictures import Unreadable, read_preview
from retrieval.index.features import stream_key
from retrieval.index.generation import Generation, Place
from retrieval.serving.snapshot import NotIndexed

_REMEMBERED_BYTES = 96 << 20


def open_indexed(generation: Generation, place: Place) -> BinaryIO:
    """Open the file only if it still holds what was indexed: its name may since have become a link to anything."""
    for root in dict.fromkeys(filter(None, (generation.record.source, generation.folder.manifest().pictures))):
        try:
            file = open(Path(root, place.id), "rb", opener=_without_waiting)  # noqa: SIM115
        except OSError:
            continue
        status = os.fstat(file.fileno())
        same_size = stat.S_ISREG(status.st_mode) and place.stamp.startswith(f"{status.st_size} ")
        if same_size and (stamp(status) == place.stamp or stream_key(file) == place.key):
            file.seek(0)
            return file
        file.close()
    raise NotIndexed


class Previews:
    """They are kept in memory only, so a picture that is deleted leaves nothing behind."""

    def __init__(self) -> None:
        self._made: LRUCache[tuple[str, int], bytes] = LRUCache(_REMEMBERED_BYTES, len)
        self._remembering = threading.Lock()

    def remembered(self, key: str, side: int) -> bytes | None:
        with self._remembering:
            return self._made.get((key, side))

    def make(self, generation: Generation, place: Place, side: int) -> bytes:
        with open_indexed(generation, place) as file:
            try:
                jpeg = read_preview(file, side)
            except Unreadable:
                raise NotIndexed from None
        with self._remembering:
            self._made[place.key, side] = jpeg
        return jpeg


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)  # a pipe would block for ever
