"""The examples with their features, divided into what is trained on, tuned on and checked on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from datagen.examples import Examples
from datagen.matrices import rows_matrix
from datagen.negatives import Negatives
from datagen.phrases import phrase_set
from datagen.scores import Scorer
from datagen.sets import QUERY, TITLE, Pairs, divide
from datagen.splits import Split, split_of_picture
from retrieval.catalog.text import title_weight
from retrieval.encoders.backbones import Backbone
from retrieval.encoders.samples import probe_texts
from training.evaluator import Catalogue, Evaluator
from training.loop import Task

ENOUGH = 20  # texts in each part of a task, for its held-out figures to say anything
_FEW, _MANY_CLICKS = 2, 1000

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
    features_of: Callable[[Sequence[str]], np.ndarray]  # any texts

    @cached_property
    def negatives(self) -> Negatives:
        return Negatives([task.pairs for task in self.tasks])


def split_examples(
    examples: Examples, tasks: tuple[str, ...], earlier: Pairs | None = None
) -> tuple[Parts, str | None]:
    """Return each task's parts, and the task that can decide, if any has enough. `earlier` queries are trained on."""
    keys = examples.pictures["key"].to_list()
    parts = [divide(pairs, keys) for pairs in examples.sets_for(tasks)]
    if earlier is not None and parts and parts[0][Split.TRAIN].task == QUERY:
        parts[0][Split.TRAIN] = divide(earlier, keys)[Split.TRAIN]
    # With many clicks, later searches vouch for a model, however few different queries there are.
    least = {QUERY: _FEW if earlier is not None and examples.counts.clicks >= _MANY_CLICKS else ENOUGH, TITLE: ENOUGH}
    sizes = {part[Split.TRAIN].task: min(map(len, part.values())) for part in parts}
    return parts, next((task for task, size in sizes.items() if size >= least[task]), None)


def load_data(scorer: Scorer, examples: Examples, parts: Parts, deciding: str) -> TrainingData:
    terms = [own or [] for own in examples.pictures["terms"].to_list()]
    term_ids = np.unique([term for own in terms for term in own]).astype(np.int64)
    titles = rows_matrix([dict.fromkeys(own, title_weight(len(own))) for own in terms], term_ids)
    catalogue = Catalogue(scorer.pictures, titles, term_ids, scorer.catalog, examples.pictures["row"].to_numpy())
    parts = [
        {split: pairs if split == Split.TRAIN else Evaluator.sample(pairs) for split, pairs in part.items()}
        for part in parts
    ]
    if deciding != QUERY:
        held_out = {split: pairs for split, pairs in parts[-1].items() if split != Split.TRAIN}
        parts.append({split: phrase_set(pairs, [*held_out.values()]) for split, pairs in held_out.items()})
    scorer.texts([*probe_texts(), *(text for part in parts for pairs in part.values() for text in pairs.texts)])
    # Held-out titles compete among held-out pictures: the others have been pulled towards titles of their own.
    unseen = np.array([split_of_picture(key) != Split.TRAIN for key in examples.pictures["key"]])

    def evaluators(split: Split) -> dict[str, Evaluator]:
        return {
            pairs.task: Evaluator(
                pairs, scorer.texts(pairs.texts), catalogue, np.flatnonzero(unseen | (pairs.task == QUERY))
            )
            for part in parts
            if (pairs := part.get(split))
        }

    tasks = [Task(pairs, scorer.texts(pairs.texts)) for part in parts if (pairs := part.get(Split.TRAIN))]
    tune, check = evaluators(Split.TUNE), evaluators(Split.CHECK)
    return TrainingData(
        scorer.backbone, catalogue, tasks, tune, check, deciding, scorer.texts(probe_texts()), scorer.texts
    )
