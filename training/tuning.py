"""Fits models and chooses among them, and among mixes of their parts, on the tuning split."""

import time
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from datagen.phrases import PHRASE
from datagen.sets import QUERY
from retrieval.encoders.encoder import accelerator
from retrieval.encoders.samples import probe_texts
from retrieval.model.model import TITLE_WEIGHT, FusionWeights, Model, known_ids, text_id
from retrieval.progress import log
from training.data import ENOUGH, TrainingData
from training.evaluator import LEAST_AGREEMENT, agreement
from training.expansion import fit_links
from training.loop import fit_heads
from training.settings import Recipe, Settings

_WORTH_IT = 0.001  # of nDCG; a smaller gain is no reason to leave the more cautious setting
_HUB_TEXTS, _HUB_LANGUAGES = 16_384, 8  # in all; no language takes more than half
_OTHER_TASK = 0.25  # its weight beside the deciding task's 1
# Each runs from cautious to bold.
_CHOICES = {
    "strength": (0, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45),
    "hubs": (0, 0.25, 0.5, 0.75, 1),
    "tolerance": (0.2, 1 / 3),  # never so high that a query with one new term in three is trusted
    "brief": (0, 0.25, 0.5),
    "links": (0, 0.005, 0.01, 0.02, 0.04),
    "titles": (TITLE_WEIGHT, 0.06, 0.2, 0.3),
}
_MOST_FROM_TITLES = 0.2  # strength; held-out titles reward more than people's queries would
_VARIATIONS: tuple[dict[str, Any], ...] = (
    {"eta": 1.5},
    {"rate": 7e-4},
    {"info_nce": 0},
    {"query_rule": "at-most-one"},
    {"title_rule": "at-most-one"},
)


def best_model(material: TrainingData, settings: Settings, deadline: float) -> tuple[Model, Recipe, int, float]:
    """Vary the default recipe while time lasts. Also return the best recipe, how many were tried, and its score."""
    start = _without_heads(material, settings.seed)
    tasks = {f"{task.pairs.task}_rule" for task in material.tasks}
    variations = [
        change
        for change in _VARIATIONS
        if not change.keys() & settings.recipe.keys() and all(name in tasks or "rule" not in name for name in change)
    ]
    recipe, best, best_score, tried, took = Recipe(**settings.recipe), Model(material.backbone), -np.inf, 0, 0.0
    for change in ({}, *variations):
        if tried and time.monotonic() + took > deadline:
            break
        started, candidate = time.monotonic(), replace(recipe, **change)
        model, score = _tune_mix(
            material, _fit(material, start, candidate, settings.seed), settings.mix, best.mix if tried else None
        )
        log.info(
            "%s: %.3f on the tuning split", ", ".join(f"{k} {v}" for k, v in change.items()) or "First recipe", score
        )
        if score > best_score + 2 * _WORTH_IT:
            recipe, best, best_score = candidate, model, score
        tried, took = tried + 1, time.monotonic() - started
    return best, recipe, tried, best_score


def _without_heads(material: TrainingData, seed: int) -> Model:
    """The parts of a model that do not depend on the recipe."""
    sets, random = [task.pairs for task in material.tasks], np.random.default_rng(seed)
    texts = [text for pairs in sets for text in zip(pairs.terms, pairs.languages, strict=True)]
    uses = Counter(term for text in texts for term in known_ids(*text))
    languages = [language for language, _ in Counter(language for _, language in texts).most_common()]
    queries = sets[0].keep(np.full(len(sets[0]), sets[0].task == QUERY))
    tensors: dict[str, np.ndarray] = {
        "known_terms": np.array(sorted(term for term, count in uses.items() if count > 1), np.uint32),
        "seen_texts": np.unique(np.array([text_id(words) for words, _ in texts], np.int64)),
        **fit_links(queries, material.catalogue.titles, material.catalogue.term_ids, material.negatives, seed),
    }
    main = languages[:_HUB_LANGUAGES]
    for number, language in enumerate(main):
        own = [task.features[np.equal(task.pairs.languages, language)] for task in material.tasks]
        most = _HUB_TEXTS // max(2, len(main)) // sum(map(bool, map(len, own)))
        tensors[f"hub_texts.{number}"] = np.concatenate([random.permutation(features)[:most] for features in own])
    return Model(material.backbone, FusionWeights(), tensors, languages, [material.deciding], material.until)


def _fit(material: TrainingData, start: Model, recipe: Recipe, seed: int) -> Model:
    light = {name: tensor for name, tensor in start.tensors.items() if not name.startswith("hub_texts")}

    def judge(heads: dict[str, np.ndarray]) -> float:
        model = replace(start, mix=FusionWeights(strength=0.15, tolerance=0.5), tensors=light | heads)
        return _objective(material, model, titles=False)

    pictures, device = material.catalogue.features, accelerator() or "cpu"
    heads = fit_heads(material.tasks, pictures, material.negatives, recipe, seed, judge, device)
    return replace(start, tensors=start.tensors | heads)


def _tune_mix(
    material: TrainingData, model: Model, fixed: dict[str, float], start: FusionWeights | None
) -> tuple[Model, float]:
    """One setting at a time. The picture side is chosen without titles, to suit pictures that lack them too."""
    model = replace(model, mix=replace(start or model.mix, **fixed))
    board, probes = material.tune[material.deciding], (probe_texts(), material.probes)
    plain = board.first(Model(model.backbone), *probes)
    with_titles = material.deciding == QUERY and material.catalogue.titles.nnz > 0
    names = ["strength", "hubs", "tolerance", "strength", *["links", "titles", "links"] * with_titles]
    if material.deciding != QUERY:
        names = ["brief", *names, "brief"]
    for name in names:
        if name in fixed:
            continue
        best, best_score = model, -np.inf
        for value in _CHOICES[name]:
            if name == "strength" and material.deciding != QUERY and value > _MOST_FROM_TITLES:
                break
            candidate = replace(model, mix=replace(model.mix, **{name: value}))
            score = _objective(material, candidate, titles=name in ("links", "titles"))
            if score > best_score + _WORTH_IT and agreement(plain, board.first(candidate, *probes)) >= LEAST_AGREEMENT:
                best, best_score = candidate, score
        model = best
    if not with_titles and "titles" not in fixed:  # with nothing to learn their weight from, titles keep their share
        widening = board.spread(model) / board.spread(Model(model.backbone))
        model = replace(model, mix=replace(model.mix, titles=TITLE_WEIGHT * max(1, widening)))
    return model, (_objective(material, model, titles=False) + _objective(material, model, titles=True)) / 2


def _objective(material: TrainingData, model: Model, titles: bool) -> float:
    boards = {task: board for task, board in material.tune.items() if len(board.pairs) >= ENOUGH}
    weights = [1 if task in (material.deciding, PHRASE) else _OTHER_TASK for task in boards]
    return float(np.average([board.quality(model, titles).mean() for board in boards.values()], weights=weights))
