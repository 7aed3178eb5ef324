"""The examples with their features, divided into what is trained on, tuned on and checked on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from datagen.examples import Examples
from datagen.matrices import rows_matrix
from datagen.negatives import Negatives
from datagen.phrases import phrase_set
from datagen.sets import QUERY, Pairs, divide
from datagen.splits import Split, split_of_picture
from retrieval.catalog.text import title_weight
from retrieval.encoders.backbones import Backbone
from retrieval.encoders.encoder import bulk_encoder
from retrieval.encoders.samples import probe_texts
from retrieval.index.features import text_features
from retrieval.index.generation import Generation
from retrieval.index.ingest import complete_features
from training.evaluator import Catalogue, Evaluator
from training.loop import Task

ENOUGH = 20  # texts in each part of a task, for its held-out figures to say anything

Parts = list[dict[Split, Pairs]]


@dataclass(frozen=True)
class TrainingData:
    backbone: Backbone
    catalogue: Catalogue
    tasks: list[Task]
    tune: dict[str, Evaluator]  # by task
    check: dict[str, Evaluator]
    deciding: str  # the task whose held-out texts decide: queries where there are enough, as they are what users type
    probes: np.ndarray  # features of the probe texts
    until: float | None

    @cached_property
    def negatives(self) -> Negatives:
        return Negatives([task.pairs for task in self.tasks])


def split_examples(examples: Examples, tasks: tuple[str, ...]) -> tuple[Parts, str | None]:
    """Return each task's parts, and the task that can decide, if any has enough."""
    keys = examples.pictures["key"].to_list()
    parts = [divide(pairs, keys) for pairs in (examples.queries, examples.titles) if pairs.task in tasks and len(pairs)]
    return parts, next((part[Split.TRAIN].task for part in parts if min(map(len, part.values())) >= ENOUGH), None)


def load_data(
    generation: Generation, backbone: Backbone, examples: Examples, parts: Parts, deciding: str
) -> TrainingData:
    folder, keys = generation.folder, examples.pictures["key"].to_list()
    terms = [own or [] for own in examples.pictures["terms"].to_list()]
    term_ids = np.unique([term for own in terms for term in own]).astype(np.int64)
    titles = rows_matrix([dict.fromkeys(own, title_weight(len(own))) for own in terms], term_ids)
    stored = complete_features(generation, backbone).get(keys)
    catalogue = Catalogue(stored, titles, term_ids, generation.catalog, examples.pictures["row"].to_numpy())
    parts = [
        {split: pairs if split == Split.TRAIN else Evaluator.sample(pairs) for split, pairs in part.items()}
        for part in parts
    ]
    if deciding != QUERY:
        held_out = {split: pairs for split, pairs in parts[-1].items() if split != Split.TRAIN}
        parts.append({split: phrase_set(pairs, [*held_out.values()]) for split, pairs in held_out.items()})
    texts = list(
        dict.fromkeys([*probe_texts(), *(text for part in parts for pairs in part.values() for text in pairs.texts)])
    )
    features = text_features(folder.text_features(backbone), lambda: bulk_encoder(backbone), texts)
    rows = {text: row for row, text in enumerate(texts)}

    def features_of(wanted: list[str]) -> np.ndarray:
        return features[[rows[text] for text in wanted]]

    # Held-out titles compete among held-out pictures: the others have been pulled towards titles of their own.
    unseen = np.flatnonzero([split_of_picture(key) != Split.TRAIN for key in keys])

    def boards(split: Split) -> dict[str, Evaluator]:
        return {
            pairs.task: Evaluator(
                pairs, features_of(pairs.texts), catalogue, np.arange(len(keys)) if pairs.task == QUERY else unseen
            )
            for part in parts
            if (pairs := part.get(split))
        }

    tasks = [Task(pairs, features_of(pairs.texts)) for part in parts if (pairs := part.get(Split.TRAIN))]
    tune, check = boards(Split.TUNE), boards(Split.CHECK)
    return TrainingData(backbone, catalogue, tasks, tune, check, deciding, features_of(probe_texts()), examples.until)
