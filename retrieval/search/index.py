"""The index, as Python programs and the commands use it."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from retrieval.catalog.filters import Where, conditions_of
from retrieval.errors import InputError, NotIndexed
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.status import GenerationStatus, generation_statuses
from retrieval.progress import log
from retrieval.search.requests import Answer, Hit, SearchRequest, clean_query
from retrieval.search.searcher import Searcher

if TYPE_CHECKING:
    from retrieval.index.building import Update
    from retrieval.index.takedown import Takedown
    from retrieval.index.writer import Writer

_BATCH = 256  # queries that are encoded together


class Index:
    """A searchable catalogue. It follows whatever generation is live, and threads may share it."""

    def __init__(self, folder: IndexFolder) -> None:
        self.folder = folder
        self._searcher: Searcher | None = None
        self._loading = threading.Lock()

    @classmethod
    def open(cls, at: str | Path | None = None) -> "Index":
        index = cls(IndexFolder(location(at)))
        index.folder.live()
        return index

    @classmethod
    def build(cls, pictures: str | Path | None = None, at: str | Path | None = None, **options: Any) -> "Index":
        """Make an index of a folder, or bring the one that is there up to date. The options are those of `update`."""
        index = cls(IndexFolder.create(location(at)))
        for item in index.update(pictures, **options).skipped:
            log.warning("Skipped %s: %s", item.id, item.reason)
        return index

    def update(self, pictures: str | Path | None = None, **options: Any) -> "Update":
        """Encode what is new, drop what is gone, and publish.

        The options are those of `clicksight index`, such as `catalog`, `model`, `columns`, `exclude` and `force`.
        Settings that are not given stay as they were.
        """
        from retrieval.index.building import update
        from retrieval.index.options import Options

        return update(self.folder, Options(pictures, **options))

    def search(self, text: str = "", k: int = 10, **options: Any) -> list[Hit]:
        """The hits of `answer`."""
        return list(self.answer(text, k, **options).hits)

    def search_batch(self, texts: Sequence[str], k: int = 10, **options: Any) -> list[list[Hit]]:
        return [list(answer.hits) for answer in self.answers(texts, k, **options)]

    def answer(self, text: str = "", k: int = 10, **options: Any) -> Answer:
        """The best `k` items for a text, for a picture, for both or for neither. The options are those of `answers`."""
        return next(self.answers([text], k, **options))

    def answers(
        self,
        texts: Sequence[str],
        k: int = 10,
        *,
        where: Where | Sequence[str] | None = None,
        like: str | Path | None = None,
        offset: int = 0,
        sort: str | None = None,
        counts: Sequence[str] = (),
        matches: bool = False,
        collapse: bool = False,
        explain: bool = False,
        literal: bool = False,
    ) -> Iterator[Answer]:
        """An answer for each text. `like` is a picture file, or a picture or an item of the index."""
        if isinstance(texts, str):
            raise InputError("A batch is a list of queries; for one, use `search`.")
        searcher, fields = (
            self.searcher(),
            tuple(name.lower() for name in ([counts] if isinstance(counts, str) else counts)),
        )
        upload = None if like is None else feature_of(like, searcher)
        sort = sort and sort.lower()
        asked = SearchRequest(
            "", k, offset, conditions_of(where), None, upload, sort, fields, matches, collapse, explain, literal
        )
        for start in range(0, len(texts), _BATCH):
            requests = [replace(asked, text=clean_query(text)) for text in texts[start : start + _BATCH]]
            if len(requests) > 1:
                searcher.queries.features(searcher.texts_of(requests))
            for request in requests:
                if (answer := searcher.search(request)).truncated:
                    log.warning(
                        "The query %r… is longer than the model can read; only its start is used.", request.text[:40]
                    )
                yield answer

    def suggest(self, prefix: str, k: int = 8) -> list[str]:
        """Ways to complete a query that is being typed."""
        return self.searcher().suggest(prefix, k)

    def put_item(self, item: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Add or replace an item, from rows with a catalogue's columns."""
        self.write([{"action": "put", "item": item, "rows": rows}])

    def patch_item(self, item: str, cells: Mapping[str, Any], variant: str | None = None) -> None:
        """Change cells of every variant, or of one."""
        self.write([{"action": "patch", "item": item, "cells": cells, "variant": variant}])

    def delete_item(self, item: str) -> None:
        self.write([{"action": "delete", "item": item}])

    def put_picture(self, picture: str, content: bytes) -> None:
        """Add or replace a picture, under this id."""
        from retrieval.index.writer import upload

        self.writer.commit([upload(self.folder, self.searcher().encoder, picture, content)])

    def write(self, changes: Sequence[Mapping[str, Any]]) -> None:
        """All or none. Each has `action` (put, patch or delete) and `item`; and `rows`, or `cells` and `variant`."""
        from retrieval.index.writer import write_of

        self.writer.commit([write_of(**change) for change in changes])

    @cached_property
    def writer(self) -> "Writer":
        from retrieval.index.writer import Writer

        return Writer(self.folder)

    def status(self) -> list[GenerationStatus]:
        """The generations that are kept, oldest first."""
        return generation_statuses(self.folder)

    def publish(self, generation: int | None = None) -> int:
        """Make a generation live, by default the newest that waits for it, and return the live one's number."""
        from retrieval.index.publishing import publish

        return publish(self.folder, generation).number

    def rollback(self, catalog: bool = False) -> int:
        """Go back to the previous model or, with `catalog`, to the previous catalogue. Return the generation."""
        from retrieval.index.publishing import roll_back_catalog, roll_back_model

        return (roll_back_catalog if catalog else roll_back_model)(self.folder).number

    def remove(self, *names: str) -> "Takedown":
        """Take pictures or items down in every generation, present and future. It does not wait for a writer."""
        from retrieval.index.takedown import take_down

        return take_down(self.folder, names)

    def restore(self, *names: str) -> None:
        """Undo `remove`."""
        from retrieval.index.takedown import let_back

        let_back(self.folder, names)

    def searcher(self) -> Searcher:
        """That of the live generation, with every write so far. A caller that keeps it never mixes models."""
        with self._loading:
            if self._searcher and self._searcher.generation.number == self.folder.live():
                self._searcher = self._searcher.refreshed()
            else:
                self._searcher = Searcher(
                    Generation.live(self.folder), queries=self._searcher.queries if self._searcher else None
                )
            return self._searcher


def feature_of(picture: str | Path, searcher: Searcher) -> np.ndarray:
    """Of a file, or of a picture or an item of the index, by any of its names."""
    if os.path.isfile(picture):
        (feature,) = searcher.encoder.pictures([picture])
        if not isinstance(feature, np.ndarray):
            raise InputError(f"{picture} cannot be searched by ({feature}); give a JPEG or PNG picture.")
        return feature
    try:
        return searcher.feature_of(str(picture))
    except NotIndexed:
        names = searcher.generation.names
        (row,) = names.rows([str(picture)])
        if row is None or not (own := names.ids[row]):
            raise InputError(
                f"{picture} is neither a file nor one picture of the index; give a path or an id."
            ) from None
        return searcher.feature_of(own)


def location(at: str | Path | None) -> Path:
    return Path(at or os.environ.get("CLICKSIGHT_INDEX") or ".clicksight")
