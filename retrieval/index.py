"""The index, as Python programs and the commands use it."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from retrieval.encoding.encoder import CpuEncoder
from retrieval.errors import InputError
from retrieval.indexing.folder import IndexFolder
from retrieval.indexing.generation import Generation
from retrieval.progress import log
from retrieval.ranking import Hit, Ranker, Where
from retrieval.stores.contract import PartMissing

if TYPE_CHECKING:
    from retrieval.indexing.building import Update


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
    ) -> "Index":
        """Make an index of a folder, or bring the one that is there up to date."""
        index = cls(IndexFolder.create(location(at)))
        for item in index.update(pictures, catalog=catalog, model=model, qdrant=qdrant).skipped:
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
    ) -> "Update":
        """Encode what is new, drop what is gone, and publish. Settings that are not given stay as they were."""
        from retrieval.indexing.building import update

        return update(self.folder, pictures, catalog, model, qdrant, reencode)

    def search(
        self, text: str = "", k: int = 10, *, where: Where | None = None, like: str | Path | None = None
    ) -> list[Hit]:
        """The best `k` pictures for a text, for a picture (a file, or one in the index), or for both."""
        if like is not None and not text.strip():
            ranker, encoder = self.current()
            return ranker.rank_like(self._feature_of(like, ranker.generation, encoder), k, where)
        return self.search_batch([text], k, where=where, like=like)[0]

    def search_batch(
        self, texts: Sequence[str], k: int = 10, *, where: Where | None = None, like: str | Path | None = None
    ) -> list[list[Hit]]:
        if isinstance(texts, str) or not all(text.strip() for text in texts):
            raise InputError("A query is empty; give some text, or a picture to search by.")
        texts = [text.encode(errors="replace").decode() for text in texts]  # a shell can pass bytes that are no text
        ranker, encoder = self.current()
        for text in filter(encoder.cuts, texts):
            log.warning("The query %r… is longer than the model can read; only its start is used.", text[:40])
        picture = None if like is None else self._feature_of(like, ranker.generation, encoder)
        return ranker.rank(texts, encoder.texts(texts), k, where, picture)

    def status(self) -> list[GenerationStatus]:
        """The generations that are kept, oldest first."""
        live, found = self.folder.live(), []
        for number in self.folder.generation_numbers():
            generation = Generation(self.folder, number)
            record, model = generation.record, generation.model
            found.append(
                GenerationStatus(
                    number, number == live, record.created, record.pictures, record.titles,
                    record.model, model.trained, model.backbone.name, record.qdrant,
                )
            )  # fmt: skip
        return found

    def publish(self, generation: int | None = None) -> int:
        """Make a generation live, the newest by default, and return its number."""
        from retrieval.indexing.publishing import publish

        with self.folder.writing():
            number = self.folder.generation_numbers()[-1] if generation is None else generation
            return publish(Generation(self.folder, number)).number

    def rollback(self) -> int:
        """Go back to the generation that was live before, and return its number."""
        from retrieval.indexing.publishing import roll_back

        with self.folder.writing():
            return roll_back(self.folder).number

    def current(self) -> tuple[Ranker, CpuEncoder]:
        """The live generation with the encoder of its backbone. A caller that keeps the pair never mixes models."""
        with self._loading:
            live = self.folder.live()
            if self._loaded is None or self._loaded[0].generation.number != live:
                try:
                    ranker = Ranker(Generation(self.folder, live))
                except PartMissing:
                    log.warning("The vectors of generation %d are lost; writing them again from the features.", live)
                    ranker = Ranker(Generation(self.folder, self.publish(live)))
                same = self._loaded and self._loaded[1].backbone == ranker.model.backbone
                self._loaded = ranker, self._loaded[1] if self._loaded and same else CpuEncoder(ranker.model.backbone)
            return self._loaded

    def _feature_of(self, picture: str | Path, generation: Generation, encoder: CpuEncoder) -> np.ndarray:
        if os.path.isfile(picture):
            (feature,) = encoder.pictures([picture])
            if not isinstance(feature, np.ndarray):
                raise InputError(f"{picture} cannot be searched by ({feature}); give a JPEG or PNG picture.")
            return feature
        (row,) = generation.names.rows([str(picture)])
        if row is None:
            raise InputError(f"{picture} is neither a file nor one picture of the index; give a path or an id.")
        return self.folder.picture_features(encoder.backbone).get([generation.table["key"][row]])[0]


def location(at: str | Path | None) -> Path:
    return Path(at or os.environ.get("CLICKSIGHT_INDEX") or ".clicksight")
