"""Fits models and chooses among them, and among mixes of their parts, on the tuning split."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from datagen.phrases import PHRASE
from datagen.sets import QUERY, Pairs
from retrieval.encoders.backbones import Backbone
from retrieval.encoders.encoder import accelerator
from retrieval.encoders.samples import probe_texts
from retrieval.model.domain import domain_tensors, nearness
from retrieval.model.model import HUB_TEXTS, TITLE_WEIGHT, FusionWeights, Model, known_ids, text_id
from retrieval.progress import log
from training.data import ENOUGH, TrainingData
from training.evaluator import LEAST_AGREEMENT, agreement
from training.expansion import fit_links
from training.loop import Task, fit_heads
from training.settings import Recipe, Settings

_WORTH_IT = 0.001  # of nDCG; a smaller gain is no reason to leave the more cautious setting
_TO_TELL_RECIPES = 300  # tuning texts
_HUB_LANGUAGES, _HUB_TEXTS = 8, (1024, 32_768)  # the fewest and the most, in all
_HUB_CELLS = 200_000_000  # texts times pictures, which is what hubness costs
# Shares of general queries that the domain gate may let in, if that leaves their results nearly as they were.
_OPENINGS, _UNDISTURBED = (0.08, 0.25, 0.5, 0.75), 0.97
_OTHER_TASK = 0.25  # its weight beside the deciding task's 1
# Each runs from cautious to bold.
_CHOICES = {
    "strength": (0, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45),
    "hubs": (0, 0.25, 0.5, 0.75, 1),
    "brief": (0, 0.25, 0.5),
    "links": (0, 0.005, 0.01, 0.02, 0.04),
    "titles": (TITLE_WEIGHT, 0.06, 0.2, 0.3),
}
_USUAL_MIX = FusionWeights(strength=0.15, links=0.01)  # with clicks
_MOST_FROM_TITLES = 0.2  # strength; held-out titles reward more than people's queries would
_VARIATIONS: tuple[dict[str, Any], ...] = (
    {"eta": 1.5},
    {"rate": 7e-4},
    {"info_nce": 0},
    {"query_rule": "at-most-one"},
    {"title_rule": "at-most-one"},
)


def best_model(
    data: TrainingData, settings: Settings, deadline: float, live: Model | None = None
) -> tuple[Model, Recipe, int, float]:
    """Vary the recipe while time lasts. Also return the best recipe, how many were tried, and its score.

    With `live`, training goes on from its heads, its recipe and its fusion weights.
    """
    start, tasks = _without_heads(data, settings.seed), {f"{task.pairs.task}_rule" for task in data.tasks}
    variations = [
        change
        for change in _VARIATIONS
        if not change.keys() & settings.recipe.keys() and all(name in tasks or "rule" not in name for name in change)
    ]
    if settings.minutes is None and (live or len(data.tune[data.deciding].pairs) < _TO_TELL_RECIPES):
        variations = []
    chosen = live.report.get("chosen", {}) if live else {}
    inherited = {name: chosen[name] for change in _VARIATIONS for name in change if name in chosen}
    if tasks == {"title_rule"}:  # each picture has few texts, which are soon learned by heart
        inherited["dropout"] = 0.25
    recipe, best, best_score, tried, took = Recipe(**inherited | settings.recipe), start, -np.inf, 0, 0.0
    for change in ({}, *variations):
        if tried and time.monotonic() + took > deadline:
            break
        started, candidate = time.monotonic(), replace(recipe, **change)
        model = _fit(data, start, candidate, settings.seed, live)
        model, score = _tune_mix(data, model, settings.mix, best if tried else live)
        log.info(
            "%s: %.3f on the tuning split", ", ".join(f"{k} {v}" for k, v in change.items()) or "First recipe", score
        )
        if score > best_score + 2 * _WORTH_IT:
            recipe, best, best_score = candidate, model, score
        tried, took = tried + 1, time.monotonic() - started
    # Hubness is most of the cost of a picture's vector.
    return best if best.mix.hubs else best.without(HUB_TEXTS), recipe, tried, best_score


def refit(data: TrainingData, model: Model, everything: Sequence[Pairs], recipe: Recipe, seed: int) -> Model:
    """Go on training with what was held out too."""
    whole = replace(data, tasks=[Task(pairs, data.features_of(pairs.texts)) for pairs in everything])
    pictures, device = data.catalogue.features, accelerator() or "cpu"
    heads = fit_heads(whole.tasks, pictures, whole.negatives, recipe, seed + 1, None, device, model.tensors)
    return model.refitted(heads | _vocabulary(everything) | _links(whole, seed))


def familiar_with(backbone: Backbone, tasks: Sequence[Task], probes: np.ndarray, seed: int) -> Model:
    """A model that knows which queries are like these texts, and nothing else."""
    sets, random = [task.pairs for task in tasks], np.random.default_rng(seed)
    languages = Counter(language for pairs in sets for language in pairs.languages)
    domain = domain_tensors([task.features for task in tasks], probes, random)
    model = Model(backbone, tensors=_vocabulary(sets) | domain, languages=[code for code, _ in languages.most_common()])
    return _opened(model, probes, _OPENINGS[0])


def _vocabulary(sets: Sequence[Pairs]) -> dict[str, np.ndarray]:
    texts = [text for pairs in sets for text in zip(pairs.terms, pairs.languages, strict=True)]
    uses = Counter(term for text in texts for term in known_ids(*text))
    return {
        "known_terms": np.array(sorted(term for term, count in uses.items() if count > 1), np.uint32),
        "seen_texts": np.unique(np.array([text_id(words) for words, _ in texts], np.int64)),
    }


def _links(data: TrainingData, seed: int) -> dict[str, np.ndarray]:
    pairs, catalogue = data.tasks[0].pairs, data.catalogue
    queries = pairs.keep(np.full(len(pairs), pairs.task == QUERY))
    return fit_links(queries, catalogue.titles, catalogue.term_ids, data.negatives, seed)


def _opened(model: Model, probes: np.ndarray, share: float) -> Model:
    """With the domain gate's edge where this share of general queries would be trusted at all."""
    edge = np.quantile(nearness(probes, model.tensors), [1 - share]).astype(np.float32)
    return replace(model, tensors=model.tensors | {"domain.edge": edge})


def _without_heads(data: TrainingData, seed: int) -> Model:
    """The parts of a model that do not depend on the recipe."""
    model, random = familiar_with(data.backbone, data.tasks, data.probes, seed), np.random.default_rng(seed)
    tensors, main = model.tensors | _links(data, seed), model.languages[:_HUB_LANGUAGES]
    room = int(np.clip(_HUB_CELLS // len(data.catalogue.features), *_HUB_TEXTS))
    for number, language in enumerate(main):
        own = [task.features[np.equal(task.pairs.languages, language)] for task in data.tasks]
        most = room // len(main) // sum(map(bool, map(len, own)))
        tensors[f"{HUB_TEXTS}{number}"] = np.concatenate([random.permutation(features)[:most] for features in own])
    return replace(model, tensors=tensors, tasks=[data.deciding])


def _fit(data: TrainingData, start: Model, recipe: Recipe, seed: int, live: Model | None) -> Model:
    light = start.without(HUB_TEXTS).tensors

    def judge(heads: dict[str, np.ndarray]) -> float:
        model = replace(start, mix=FusionWeights(strength=0.15, tolerance=0.5), tensors=light | heads)
        return _mean(_qualities(data, model, titles=False))

    pictures, device = data.catalogue.features, accelerator() or "cpu"
    heads = fit_heads(data.tasks, pictures, data.negatives, recipe, seed, judge, device, live.tensors if live else None)
    return replace(start, tensors=start.tensors | heads)


def _tune_mix(data: TrainingData, model: Model, fixed: dict[str, float], start: Model | None) -> tuple[Model, float]:
    """One setting at a time. The picture side is chosen without titles, to suit pictures that lack them too."""
    usual = start.mix if start else _USUAL_MIX if data.deciding == QUERY else None
    model = replace(model, mix=replace(usual or model.mix, **fixed))
    evaluator, probes = data.tune[data.deciding], (probe_texts(), data.probes)
    plain = evaluator.first(Model(model.backbone), *probes)

    def agreed(candidate: Model) -> float:
        return agreement(plain, evaluator.first(candidate, *probes))

    with_titles = data.deciding == QUERY and data.catalogue.titles.nnz > 0
    names = ["strength", "hubs", "strength", *["links", "titles", "links"] * with_titles]
    if data.deciding != QUERY:  # trust in short texts comes last, or a few phrases would decide for long texts too
        names.append("brief")
        model = model if usual else replace(model, mix=replace(model.mix, **{"brief": 0} | fixed))
    for name in (name for name in names if name not in fixed):
        titles, values = name in ("links", "titles"), _CHOICES[name]
        if name == "strength" and data.deciding != QUERY:
            values = tuple(value for value in values if value <= _MOST_FROM_TITLES)
        best = model
        best_qualities = _qualities(data, model, titles) if usual and agreed(model) >= LEAST_AGREEMENT else None
        for value in values:
            candidate = replace(model, mix=replace(model.mix, **{name: value}))
            qualities = _qualities(data, candidate, titles)
            # The usual setting, or last night's, is not given up for what may be chance, nor is hubness paid for.
            clearly = bool(usual) or (name == "hubs" and not best.mix.hubs)
            gains = best_qualities is None or _is_better(qualities, best_qualities, clearly)
            if gains and agreed(candidate) >= LEAST_AGREEMENT:
                best, best_qualities = candidate, qualities
        model = best
    if not with_titles and "titles" not in fixed:  # with nothing to learn their weight from, titles keep their share
        widening = evaluator.spread(model) / evaluator.spread(Model(model.backbone))
        model = replace(model, mix=replace(model.mix, titles=TITLE_WEIGHT * max(1, widening)))
    for share in _OPENINGS[1:]:
        if agreed(wider := _opened(model, data.probes, share)) >= _UNDISTURBED:
            model = wider
    return model, (_mean(_qualities(data, model, titles=False)) + _mean(_qualities(data, model, titles=True))) / 2


def _qualities(data: TrainingData, model: Model, titles: bool) -> np.ndarray:
    """For each tuning text, its nDCG and its weight."""
    rows = []
    for task, evaluator in data.tune.items():
        if (texts := len(evaluator.pairs)) >= ENOUGH or task == data.deciding:
            weight = 1 if task in (data.deciding, PHRASE) else _OTHER_TASK
            rows.append(np.stack([evaluator.quality(model, titles), np.full(texts, weight / texts)]))
    return np.concatenate(rows, axis=1)


def _mean(qualities: np.ndarray) -> float:
    return float(np.average(qualities[0], weights=qualities[1]))


def _is_better(qualities: np.ndarray, than: np.ndarray, clearly: bool) -> bool:
    gains = (qualities[0] - than[0]) * qualities[1] / qualities[1].sum()
    return bool(gains.sum() > max(_WORTH_IT, clearly * np.linalg.norm(gains)))
