"""`train`, from files to a published generation."""

import time
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from datagen.examples import Counts, Files, gather
from datagen.negatives import RULES, Rule
from datagen.sets import QUERY
from retrieval.errors import InputError
from retrieval.index import Index
from retrieval.indexing.generation import Generation
from retrieval.indexing.publishing import clear_old, with_model
from retrieval.indexing.publishing import publish as make_live
from retrieval.model import Model
from retrieval.reading.times import moment_of
from training.material import ENOUGH, load_material, split_examples
from training.settings import Settings
from training.tuning import best_model
from training.verdict import Row, judge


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
    settings: Settings | None = None,
) -> Report:
    """Learn from search logs, title files and the catalogue's titles, and publish if held-out data ranks better.

    `out` receives the model that won: the new one, or else the live one.
    """
    settings = _with_rules(settings or Settings(), query_rule=query_rule, title_rule=title_rule)
    deadline = time.monotonic() + 60 * settings.minutes
    if out:
        Model.require_free(Path(out))
    with index.folder.writing():
        live = Generation(index.folder, index.folder.live())
        examples = gather(live, logs, titles, moment_of(since), moment_of(until))
        parts, deciding = split_examples(examples, settings.tasks)
        winner, counts = live.model, examples.counts
        if deciding is None:
            reason = (
                f"{counts.queries:,} distinct queries and {counts.titles:,} titles are too few to tell whether "
                f"training helps; it takes about {20 * ENOUGH} of either."
            )
            report = Report(False, reason, counts)
        elif QUERY in live.model.tasks and deciding != QUERY:
            reason = "The live model learned from clicks, and there are too few here to compare with it; give more with --log."
            report = Report(False, reason, counts)
        else:
            material = load_material(live, live.model.backbone, examples, parts, deciding)
            model, recipe, tried = best_model(material, settings, deadline)
            verdict = judge(material, live.model, model)
            chosen = asdict(recipe) | asdict(model.mix) | {"recipes_tried": tried}
            report = Report(False, verdict.reason, counts, None, verdict.table, verdict.agreement, chosen)
            if verdict.better:
                winner, generation = model, with_model(live, model)
                report = replace(report, published=publish, generation=generation.number)
                make_live(generation) if publish else clear_old(index.folder)
        if out:
            winner.save(Path(out))
        return report


def _with_rules(settings: Settings, **rules: Rule | None) -> Settings:
    for rule in rules.values():
        if rule not in (None, *RULES):
            raise InputError(f"{rule!r} is not a rule; choose one of {', '.join(RULES)}.")
    return replace(settings, recipe=settings.recipe | {name: rule for name, rule in rules.items() if rule})
