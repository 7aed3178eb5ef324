"""The check before publishing, on what neither training nor tuning has seen.

Later searches say whether a model does better on the traffic that there is. Texts that it has never met, general
queries and the owner's judgments say whether it does harm.
"""

from dataclasses import dataclass, field

import numpy as np

from datagen.phrases import PHRASE
from datagen.sessions import hold_out_later
from datagen.sets import QUERY, TITLE
from retrieval.encoders.samples import probe_texts
from retrieval.errors import InputError
from retrieval.evaluation.comparison import Comparison
from retrieval.evaluation.judgments import read_judged
from retrieval.evaluation.metrics import NDCG, Estimate
from retrieval.evaluation.systems import System
from retrieval.model.model import Model
from retrieval.progress import log
from training.evaluator import LEAST_AGREEMENT, agreement
from training.holdout import Holdout
from training.stages import with_second_stage
from training.traffic import Replay

_LEAST_IN_GROUP = 5
_NAMES = {QUERY: "queries", TITLE: "titles", PHRASE: "short phrases"}
_FEW_SEARCHES, _FURTHER_CUTS = 500, 6
_LIKELY = 0.2  # two-sided p: a small log can show little more, and a first model has no trained one to displace
_UNKNOWN = Estimate(0, -1, 1, 1)


@dataclass(frozen=True)
class Row:
    """nDCG@10 of one group of held-out texts, or of the later searches."""

    group: str
    texts: int
    untrained: float
    before: float  # the live model
    after: float


@dataclass(frozen=True)
class Findings:
    table: list[Row] = field(default_factory=list)
    objection: str | None = None
    gain: Estimate = _UNKNOWN  # over the live model
    over_untrained: Estimate = _UNKNOWN
    agreement: float | None = None
    is_small: bool = False  # there are few later searches


def check_texts(holdout: Holdout, new: Model) -> Findings:
    """Of a first stage."""
    data, models = holdout.data(new.backbone), (holdout.live.untrained(), holdout.live.before_refit(), new)
    table, harmed, gain = [], [], _UNKNOWN
    for task, evaluator in data.check.items():
        untrained, before, after = (holdout.data(model.backbone).check[task].quality(model) for model in models)
        kind, languages = _NAMES[task], np.array(evaluator.pairs.languages)
        groups = {
            kind: np.ones(len(languages), bool),
            f"{kind} with new terms": ~np.array([new.knows(text) for text in evaluator.pairs.texts]),
        }
        if len(set(languages)) > 1:
            groups |= {f"{kind} in {code}": languages == code for code in np.unique(languages)}
        for name, members in groups.items():
            if members.sum() >= _LEAST_IN_GROUP:
                means = (float(values[members].mean()) for values in (untrained, before, after))
                table.append(Row(name, int(members.sum()), *means))
                if Estimate.of((after - untrained)[members]).high < 0:
                    harmed.append(name)
        if task == data.deciding:
            gain = Estimate.of(after - before)
    probed = ((holdout.data(model.backbone), model) for model in (models[0], new))
    agreed = agreement(*(own.check[own.deciding].first(model, probe_texts(), own.probes) for own, model in probed))
    objection = None
    if harmed:
        objection = f"Held-out {harmed[0]} rank worse than untrained."
    elif agreed < LEAST_AGREEMENT:
        objection = f"General queries keep only {agreed:.0%} of their untrained top results."
    return Findings(table, objection, gain, agreement=agreed)


def check_searches(holdout: Holdout, new: Model) -> Findings:
    """Of a whole model that has learned from the earlier searches."""
    live, replay = holdout.live, Replay.of(holdout.later)
    if not len(replay):
        return Findings()
    models = (live.untrained(), live, new) if live.trained else (live, new)
    gains = [replay.gains(model, holdout.scorer(model.backbone)) for model in models]
    untrained, before, after = gains[0], gains[-2], gains[-1]
    over_untrained = replay.changes(untrained, after)
    if len(replay) < _FEW_SEARCHES:
        over_untrained = np.concatenate([over_untrained, *_further_cuts(holdout)])
    # Searches that the live model was trained on flatter it, so they can speak for the new model but not against it.
    unflattered = live.trained_until or not (live.behaviour or QUERY in live.tasks)
    fresh = _estimate(replay.changes(before, after, live.trained_until)) if unflattered else _UNKNOWN
    gain = max(fresh, _estimate(replay.changes(before, after) if live.trained else over_untrained), key=lambda e: e.low)
    row = Row("later searches", len(replay), *map(replay.quality, (untrained, before, after)))
    worse = f"Later searches rank worse than with the live model ({_figures(fresh)})." if fresh.high < 0 else None
    return Findings([row], worse, gain, _estimate(over_untrained), is_small=len(replay) < _FEW_SEARCHES)


def check_judgments(holdout: Holdout, new: Model) -> Findings:
    generation, live = holdout.generation, holdout.live
    if not (file := generation.folder.judgments_path).exists():
        return Findings()
    try:
        judged = read_judged([file], generation.names, None, None)
    except InputError as problem:
        log.warning("The owner's judgments are not checked: %s", problem)
        return Findings()
    compared = Comparison.of(judged, [System("", generation, model) for model in (new, live, live.untrained())])
    means = (float(result.values[NDCG].mean()) for result in (*reversed(compared.others), compared.subject))
    gain = compared.gain(compared.others[0])
    worse = f"The queries of {file.name} rank worse than with the live model (nDCG@10 {gain.mean:+.3f})."
    return Findings([Row("judged queries", len(judged), *means)], worse if gain.high < 0 else None)


def decide(holdout: Holdout, texts: Findings, searches: Findings) -> tuple[bool, str]:
    """Whether to publish, and why.

    One more day's clicks add less than one day's searches can measure, and yet they add up. So a model with newer data
    need not beat the live one, as long as it clearly beats no training.
    """
    live, examples = holdout.live, holdout.examples
    on_texts = f"nDCG@10 {texts.gain.mean:+.3f}, p = {texts.gain.p:.2g}"
    if objection := texts.objection or searches.objection:
        return False, objection
    if searches.gain.low > 0:
        return True, f"The new model is better on later searches ({_figures(searches.gain)})."
    if texts.gain.low > 0:
        return True, f"The new model is better on held-out data ({on_texts})."
    as_much = 2 * examples.counts.clicks >= live.report.get("data", {}).get("clicks", 0)
    if not live.trained and searches.is_small and searches.gain.mean > 0 and searches.gain.p < _LIKELY:
        figures = _figures(searches.gain)
        return True, f"The log is small, but the new model is likely better on later searches ({figures})."
    if searches.over_untrained.low > 0 and examples.digest != live.data_digest and as_much:
        figures = _figures(searches.over_untrained)
        return True, f"The new model has newer data, and beats the untrained one on later searches ({figures})."
    figures = _figures(searches.gain) if searches.table else on_texts
    return False, f"The new model is not clearly better than the live one ({figures})."


def _further_cuts(holdout: Holdout) -> list[np.ndarray]:
    """A small log has few later searches, so a second stage alone is also judged from earlier moments on."""
    earlier, untrained, changes = holdout.earlier, holdout.live.untrained(), []
    for _ in range(_FURTHER_CUTS):
        earlier, later = hold_out_later(earlier)
        if len(replay := Replay.of(later)):
            models = untrained, with_second_stage(holdout, untrained, earlier)
            before, after = (replay.gains(own, holdout.scorer(own.backbone)) for own in models)
            changes.append(replay.changes(before, after))
    return changes


def _estimate(changes: np.ndarray) -> Estimate:
    return Estimate.of(changes) if len(changes) >= _LEAST_IN_GROUP else _UNKNOWN


def _figures(gain: Estimate) -> str:
    return f"clicks {gain.mean:+.1%}, p = {gain.p:.2g}"
