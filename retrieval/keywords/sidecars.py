"""Writes suggested keywords beside the pictures, where photo managers read them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from retrieval.catalog.metadata import add_keywords
from retrieval.errors import InputError
from retrieval.index.files import file_of
from retrieval.index.generation import Generation
from retrieval.progress import log


@dataclass
class Sidecars:
    """`written` counts those that got a new keyword, and `failed` those that could not be read or written."""

    generation: Generation
    written: int = 0
    failed: int = 0

    def add(self, name: str, keywords: Sequence[str]) -> None:
        """To the sidecar of a picture of the index, or else of a file."""
        try:
            self.written += add_keywords(self._file(name), keywords)
        except (InputError, OSError) as error:
            self.failed += 1
            log.warning("No keywords were written for %s: %s", name, error)

    def adding(self, parts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Pass on tables of suggestions, writing each row's."""
        for part in parts:
            for name, keywords in part.select("id", "keywords").iter_rows():
                self.add(name, keywords)
            yield part

    def _file(self, name: str) -> Path:
        live = self.generation
        if picture := live.catalog.find_picture(name):
            file = file_of(live.folder, live.record.source, picture)
            if file != Path(live.record.source, name):
                raise InputError("it was fetched or uploaded, so there is no folder to write in")
        else:
            file = Path(name)
        if not file.is_file():
            raise InputError("there is no such file")
        return file
