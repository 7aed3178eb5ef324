"""The check before publishing, on texts that neither training nor tuning has seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from datagen.phrases import PHRASE
from datagen.sets import QUERY, TITLE
from retrieval.encoders.backbones import Backbone
from retrieval.encoders.samples import probe_texts
from retrieval.evaluation.metrics import Estimate
from retrieval.model.model import Model
from training.data import TrainingData
from training.evaluator import LEAST_AGREEMENT, agreement

_LEAST_IN_GROUP = 5
_NAMES = {QUERY: "queries", TITLE: "titles", PHRASE: "short phrases"}


@dataclass(frozen=True)
class Row:
    """nDCG@10 of one group of held-out texts."""

    group: str
    texts: int
    untrained: float
    before: float  # the live model
    after: float


@dataclass(frozen=True)
class Decision:
    better: bool
    reason: str
    table: list[Row]
    agreement: float


def judge(material_of: Callable[[Backbone], TrainingData], live: Model, new: Model) -> Decision:
    """The models may have different encoders, so each is scored on the same texts and pictures in its own features."""
    material, models = material_of(new.backbone), (live.untrained(), live, new)
    table, harmed, gain = [], [], Estimate(0, 0, 0, 1)
    for task, board in material.check.items():
        untrained, before, after = (material_of(model.backbone).check[task].quality(model) for model in models)
        kind, languages = _NAMES[task], np.array(board.pairs.languages)
        groups = {
            kind: np.ones(len(languages), bool),
            f"{kind} with new terms": ~np.array([new.knows(text) for text in board.pairs.texts]),
        }
        if len(set(languages)) > 1:
            groups |= {f"{kind} in {code}": languages == code for code in np.unique(languages)}
        for name, members in groups.items():
            if members.sum() >= _LEAST_IN_GROUP:
                table.append(
                    Row(name, int(members.sum()), *(float(v[members].mean()) for v in (untrained, before, after)))
                )
                if Estimate.of((after - untrained)[members]).high < 0:
                    harmed.append(name)
        if task == material.deciding:
            gain = Estimate.of(after - before)
    probed = ((material_of(model.backbone), model) for model in (live.untrained(), new))
    agreed = agreement(*(own.check[own.deciding].first(model, probe_texts(), own.probes) for own, model in probed))
    figures = f"nDCG@10 {gain.mean:+.3f}, p = {gain.p:.2g}"
    if harmed:
        objection = f"Held-out {harmed[0]} rank worse than untrained."
    elif agreed < LEAST_AGREEMENT:
        objection = f"General queries keep only {agreed:.0%} of their untrained top results."
    elif gain.low <= 0:
        objection = f"The new model is not clearly better than the live one ({figures})."
    else:
        return Decision(True, f"The new model is better on held-out data ({figures}).", table, agreed)
    return Decision(False, objection, table, agreed)
