"""The files of indexed pictures."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

from retrieval.catalog.folders import stamp
from retrieval.catalog.items import UPLOADED, Picture
from retrieval.catalog.sources.contract import FETCHED
from retrieval.errors import NotIndexed
from retrieval.files.keys import stream_key
from retrieval.index.folder import IndexFolder


def file_of(folder: IndexFolder, source: str, picture: Picture) -> Path:
    if picture.stamp == FETCHED:
        return folder.copies.path(picture.key)
    return folder.upload_path(picture.key) if picture.stamp == UPLOADED else Path(source, picture.id)


def open_indexed(folder: IndexFolder, source: str, picture: Picture) -> BinaryIO:
    """Open the file only if it still holds what was indexed: its name may since have become a link to anything."""
    for root in dict.fromkeys((source, folder.manifest().pictures or source)):
        try:
            file = open(file_of(folder, root, picture), "rb", opener=_without_waiting)  # noqa: SIM115
        except OSError:
            continue
        status = os.fstat(file.fileno())
        same_size = stat.S_ISREG(status.st_mode) and picture.stamp.startswith((f"{status.st_size} ", UPLOADED))
        same = same_size and (stamp(status) == picture.stamp or stream_key(file) == picture.key)
        if same or picture.stamp == FETCHED:  # a reduced copy, which only `index` writes
            file.seek(0)
            return file
        file.close()
    raise NotIndexed("The index has no such picture; give the `id` of a hit.")


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)  # a pipe would block for ever
