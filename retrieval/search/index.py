"""The index, as Python programs and the commands use it."""

import os
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from retrieval.catalog.filters import Where
from retrieval.encoders.encoder import CpuEncoder
from retrieval.errors import InputError
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.stores.contract import PartMissing
from retrieval.progress import log
from retrieval.search.ranking import Hit, Ranker

if TYPE_CHECKING:
    from retrieval.index.building import Update
    from retrieval.index.takedown import Takedown


@dataclass(frozen=True)
class GenerationStatus:
    generation: int
    live: bool
    created: str
    pictures: int
    titles: int
    model: str
    trained: bool
    backbone: str
    qdrant: str | None


class Index:
    """A searchable folder of pictures. It follows whatever generation is live, and threads may share it."""

    def __init__(self, folder: IndexFolder) -> None:
        self.folder = folder
        self._loaded: tuple[Ranker, CpuEncoder] | None = None
        self._version: tuple[int, ...] = ()  # of the loaded generation and the removals
        self._loading = threading.Lock()

    @classmethod
    def open(cls, at: str | Path | None = None) -> "Index":
        index = cls(IndexFolder(location(at)))
        index.folder.live()
        return index

    @classmethod
    def build(
        cls,
        pictures: str | Path,
        at: str | Path | None = None,
        *,
        catalog: str | Path | None = None,
        model: str | Path | None = None,
        qdrant: str | None = None,
        columns: Mapping[str, str] | None = None,
        ray: str | None = None,
    ) -> "Index":
        """Make an index of a folder, or bring the one that is there up to date."""
        index = cls(IndexFolder.create(location(at)))
        update = index.update(pictures, catalog=catalog, model=model, qdrant=qdrant, columns=columns, ray=ray)
        for item in update.skipped:
            log.warning("Skipped %s: %s", item.id, item.reason)
        return index

    def update(
        self,
        pictures: str | Path | None = None,
        *,
        catalog: str | Path | None = None,
        model: str | Path | None = None,
        qdrant: str | None = None,
        reencode: bool = False,
        columns: Mapping[str, str] | None = None,
        ray: str | None = None,
    ) -> "Update":
        """Encode what is new, drop what is gone, and publish. Settings that are not given stay as they were."""
        from retrieval.index.building import update

        return update(self.folder, pictures, catalog, model, qdrant, reencode, columns, ray)

    def search(
        self, text: str = "", k: int = 10, *, where: Where | None = None, like: str | Path | None = None
    ) -> list[Hit]:
        """The best `k` pictures for a text, for a picture (a file, or one in the index), or for both."""
        if like is not None and not text.strip():
            ranker, encoder = self.current()
            return ranker.rank_like(feature_of(like, ranker, encoder), k, ranker.filters(where))
        return self.search_batch([text], k, where=where, like=like)[0]

    def search_batch(
        self, texts: Sequence[str], k: int = 10, *, where: Where | None = None, like: str | Path | None = None
    ) -> list[list[Hit]]:
        if isinstance(texts, str) or not all(text.strip() for text in texts):
            raise InputError("A query is empty; give some text, or a picture to search by.")
        texts = list(map(clean_query, texts))
        ranker, encoder = self.current()
        for text in filter(encoder.is_truncated, texts):
            log.warning("The query %r… is longer than the model can read; only its start is used.", text[:40])
        picture = None if like is None else feature_of(like, ranker, encoder)
        return ranker.rank(texts, encoder.texts(texts), k, ranker.filters(where), picture)

    def status(self) -> list[GenerationStatus]:
        """The generations that are kept, oldest first."""
        live, found = self.folder.live(), []
        for number in self.folder.generation_numbers():
            generation = Generation(self.folder, number)
            record, model = generation.record, generation.model
            pictures = record.pictures - len(generation.down(0) + generation.down(1))
            found.append(
                GenerationStatus(
                    number, number == live, record.created, pictures, record.titles,
                    record.model, model.trained, model.backbone.name, record.qdrant,
                )
            )  # fmt: skip
        return found

    def publish(self, generation: int | None = None) -> int:
        """Make a generation live, the newest by default, and return its number."""
        from retrieval.index.publishing import republish

        with self.folder.writing():
            number = self.folder.generation_numbers()[-1] if generation is None else generation
            return republish(Generation(self.folder, number), self.folder.manifest().history).number

    def rollback(self) -> int:
        """Go back to the generation that was live before, and return its number."""
        from retrieval.index.publishing import roll_back

        with self.folder.writing():
            return roll_back(self.folder).number

    def remove(self, *pictures: str) -> "Takedown":
        """Take pictures down in every generation, present and future. It does not wait for a writer."""
        from retrieval.index.takedown import take_down

        return take_down(self.folder, pictures)

    def restore(self, *pictures: str) -> None:
        """Undo `remove`. Pictures that a rebuild has dropped meanwhile come back with the next one."""
        from retrieval.index.takedown import let_back

        let_back(self.folder, pictures)

    def current(self) -> tuple[Ranker, CpuEncoder]:
        """The live generation with the encoder of its backbone. A caller that keeps the pair never mixes models."""
        with self._loading:
            live = self.folder.live()
            version = live, *self.folder.removals.version()
            if self._loaded is None or self._version != version:
                try:
                    ranker = Ranker(Generation(self.folder, live))
                except PartMissing:
                    from retrieval.index.publishing import private_ranker

                    log.warning("The vectors of generation %d are lost; `clicksight index` writes them again.", live)
                    ranker = private_ranker(Generation(self.folder, live))
                same = self._loaded and self._loaded[1].backbone == ranker.model.backbone
                self._loaded = ranker, self._loaded[1] if self._loaded and same else CpuEncoder(ranker.model.backbone)
                self._version = ranker.generation.number, *version[1:]
            return self._loaded


def feature_of(picture: str | Path, ranker: Ranker, encoder: CpuEncoder) -> np.ndarray:
    if os.path.isfile(picture):
        (feature,) = encoder.pictures([picture])
        if not isinstance(feature, np.ndarray):
            raise InputError(f"{picture} cannot be searched by ({feature}); give a JPEG or PNG picture.")
        return feature
    (row,) = ranker.generation.names.rows([str(picture)])
    if row is None:
        raise InputError(f"{picture} is neither a file nor one picture of the index; give a path or an id.")
    return ranker.features([ranker.generation.names.ids[row]])[0]


def clean_query(text: str) -> str:
    """Spaced as training reads it from a log. A shell or a client can also pass bytes that are no text."""
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text.encode(errors="replace").decode()).strip()


def location(at: str | Path | None) -> Path:
    return Path(at or os.environ.get("CLICKSIGHT_INDEX") or ".clicksight")
