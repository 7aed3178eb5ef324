"""What `status` says of each generation."""

from dataclasses import dataclass

import numpy as np

from retrieval.errors import InputError
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.progress import log


@dataclass(frozen=True)
class GenerationStatus:
    generation: int
    live: bool
    created: str
    items: int
    pictures: int
    titles: int
    catalog: str
    model: str
    trained: bool
    backbone: str
    qdrant: str | None


def generation_statuses(folder: IndexFolder) -> list[GenerationStatus]:
    """An earlier one that is damaged is left out, with a notice."""
    live, found = folder.live(), []
    for number in folder.generation_numbers():
        try:
            generation = Generation(folder, number)
            record, model, catalog = generation.record, generation.model, generation.catalog
        except InputError as error:
            if number == live:
                raise
            log.warning("%s", error)
            continue
        titles = int(np.count_nonzero(catalog.rows.has_title & catalog.alive))
        counts = len(catalog), catalog.picture_count, titles
        about = *counts, record.catalog, record.model, model.trained, model.backbone.name, record.qdrant
        found.append(GenerationStatus(number, number == live, record.created, *about))
    return found
