"""The pictures that the last run of `index` could not use, kept for the console."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from retrieval.catalog.folders import Skipped
from retrieval.files.durable import write_json
from retrieval.index.folder import IndexFolder

_FILE = "skipped.json"
_LISTED = 1000


@dataclass(frozen=True)
class SkippedPictures:
    count: int
    pictures: list[Skipped]  # the first of them


def note_skipped(folder: IndexFolder, skipped: Sequence[Skipped]) -> None:
    if (noted := SkippedPictures(len(skipped), list(skipped[:_LISTED]))) != read_skipped(folder):
        write_json(folder.path / _FILE, asdict(noted))


def read_skipped(folder: IndexFolder) -> SkippedPictures:
    try:
        noted = json.loads((folder.path / _FILE).read_text())
        return SkippedPictures(noted["count"], [Skipped(**picture) for picture in noted["pictures"]])
    except (FileNotFoundError, ValueError):
        return SkippedPictures(0, [])
