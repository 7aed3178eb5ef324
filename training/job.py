"""`train`, from files to a published generation."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from datagen.examples import Counts, Examples, Files, gather
from datagen.negatives import RULES, Rule
from datagen.sets import QUERY
from datagen.splits import Split
from retrieval.encoders.backbones import Backbone
from retrieval.errors import InputError
from retrieval.files.times import moment_of
from retrieval.index.generation import Generation
from retrieval.index.migration import migrate
from retrieval.index.publishing import publish_model
from retrieval.model.model import SEARCH_MODEL, Model
from retrieval.search.index import Index
from training.data import ENOUGH, Parts, TrainingData, load_data, split_examples
from training.deep import CHECKPOINT, tune_backbone
from training.gate import Decision, Row, judge
from training.settings import Settings
from training.tuning import best_model


@dataclass(frozen=True)
class Report:
    published: bool
    reason: str
    data: Counts
    generation: int | None = None  # the one that holds the new model, if it is better
    table: list[Row] = field(default_factory=list)
    agreement: float | None = None  # with the untrained ranking, on general queries
    chosen: dict[str, Any] = field(default_factory=dict)


def train(
    index: Index,
    logs: Files = (),
    titles: Files = (),
    *,
    out: str | Path | None = None,
    query_rule: Rule | None = None,
    title_rule: Rule | None = None,
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    publish: bool = True,
    columns: Mapping[str, str] | None = None,
    settings: Settings | None = None,
) -> Report:
    """Learn from these files, recorded clicks and the catalogue's titles; publish if held-out data ranks better.

    `out` receives the model that won: the new one, or else the live one.
    """
    settings = _with_rules(settings or Settings(), query_rule=query_rule, title_rule=title_rule)
    deadline = time.monotonic() + 60 * ((480 if settings.deep else 5) if settings.minutes is None else settings.minutes)
    if out:
        SEARCH_MODEL.require_free(Path(out))
    with index.folder.training():
        migrate(index.folder)
        live = Generation.live(index.folder)
        examples = gather(live, logs, titles, moment_of(since), moment_of(until), columns)
        parts, deciding = split_examples(examples, settings.tasks)
        winner, counts = live.model, examples.counts
        if deciding is None:
            reason = (
                f"{counts.queries:,} distinct queries and {counts.titles:,} titles are too few to tell whether "
                f"training helps; it takes about {20 * ENOUGH} of either."
            )
            report = Report(False, reason, counts)
        elif QUERY in live.model.tasks and deciding != QUERY:
            reason = "The live model learned from clicks, and these are too few to beat it; give more with --log."
            report = Report(False, reason, counts)
        else:
            model, verdict, chosen = _learn(live, examples, parts, deciding, settings, deadline)
            report = Report(False, verdict.reason, counts, None, verdict.table, verdict.agreement, chosen)
            if verdict.better:
                winner, generation = model, publish_model(index.folder, model, publish)
                report = replace(report, published=publish, generation=generation.number)
        if out:
            winner.save(Path(out))
        return report


def _learn(
    live: Generation, examples: Examples, parts: Parts, deciding: str, settings: Settings, deadline: float
) -> tuple[Model, Decision, dict[str, Any]]:
    materials: dict[str, TrainingData] = {}

    def material_of(backbone: Backbone, splits: Iterable[Split] = (Split.TUNE, Split.CHECK)) -> TrainingData:
        if backbone.fingerprint not in materials:
            needed = [{split: part[split] for split in splits} for part in parts]
            materials[backbone.fingerprint] = load_data(live, backbone, examples, needed, deciding)
        return materials[backbone.fingerprint]

    material = material_of(live.model.backbone.untuned() if settings.deep else live.model.backbone, Split)
    model, recipe, tried, score = best_model(material, settings, 0 if settings.deep else deadline)
    chosen: dict[str, Any] = {"recipes_tried": tried}
    if settings.deep:
        files = [Path(live.record.source, name) for name in examples.pictures["id"]]
        adapter = tune_backbone(material, model, files, recipe, settings, live.folder.path / CHECKPOINT, deadline)
        tuned, _, _, tuned_score = best_model(material_of(material.backbone.tuned(adapter), Split), settings, 0)
        chosen |= {"heads_on_tuning_split": score, "deep_on_tuning_split": tuned_score}
        model = tuned if tuned_score > score else model
    verdict = judge(material_of, live.model, model)
    if settings.deep:
        (live.folder.path / CHECKPOINT).unlink(missing_ok=True)
    return model, verdict, asdict(recipe) | asdict(model.mix) | chosen | {"deep": bool(model.backbone.adapter)}


def _with_rules(settings: Settings, **rules: Rule | None) -> Settings:
    for rule in rules.values():
        if rule not in (None, *RULES):
            raise InputError(f"{rule!r} is not a rule; choose one of {', '.join(RULES)}.")
    return replace(settings, recipe=settings.recipe | {name: rule for name, rule in rules.items() if rule})
