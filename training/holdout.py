"""What is kept from training so that a model can be judged: the later searches, and some texts altogether."""

from datagen.examples import Examples
from datagen.scores import Scorer
from datagen.sessions import hold_out_later
from datagen.sets import QUERY, query_set
from datagen.splits import Split
from retrieval.encoders.backbones import Backbone
from retrieval.index.generation import Generation
from retrieval.model.model import Model
from training.data import TrainingData, load_data, split_examples

LEAST_CLICKS = 50  # for a second stage


class Holdout:
    """Models may have different backbones, so each meets the same texts and pictures in its own features."""

    def __init__(self, generation: Generation, examples: Examples, live: Model, tasks: tuple[str, ...]) -> None:
        self.generation, self.examples, self.live = generation, examples, live
        self.has_clicks = QUERY in tasks and examples.counts.clicks >= LEAST_CLICKS
        self.earlier, self.later, earlier_queries = examples.searches, examples.searches.clear(), None
        if self.has_clicks:
            self.earlier, self.later = hold_out_later(examples.searches, live.trained_until)
            earlier_queries = query_set(self.earlier, len(examples.pictures))
        self.sets = examples.sets_for(tasks)
        self._parts, deciding = split_examples(examples, tasks, earlier_queries)
        # None where no learned space can be judged. Titles cannot vouch for one against a model checked on queries.
        clicks_needed = deciding != QUERY and (QUERY in live.tasks or (live.behaviour and not self.has_clicks))
        self.deciding = None if clicks_needed else deciding
        self.scorers = {examples.scorer.backbone.fingerprint: examples.scorer}
        self._data: dict[str, TrainingData] = {}

    def scorer(self, backbone: Backbone) -> Scorer:
        if backbone.fingerprint not in self.scorers:
            self.scorers[backbone.fingerprint] = Scorer(self.generation, backbone)
        return self.scorers[backbone.fingerprint]

    def data(self, backbone: Backbone, to_train: bool = False) -> TrainingData:
        if backbone.fingerprint not in self._data:
            assert self.deciding
            parts = [
                {split: part[split] for split in Split if to_train or split != Split.TRAIN} for part in self._parts
            ]
            self._data[backbone.fingerprint] = load_data(self.scorer(backbone), self.examples, parts, self.deciding)
        return self._data[backbone.fingerprint]
