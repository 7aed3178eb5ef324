"""`train`, from files to a published generation."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from datagen.examples import Counts, Files, gather
from datagen.negatives import RULES, Rule
from datagen.sets import QUERY
from retrieval.errors import InputError
from retrieval.events import experiments
from retrieval.events.erasure import erasures
from retrieval.events.recorded import journal_files
from retrieval.files.times import moment_of
from retrieval.index.generation import Generation
from retrieval.index.migration import migrate
from retrieval.index.publishing import publish_model
from retrieval.model.model import SEARCH_MODEL, Model
from retrieval.progress import log
from retrieval.search.index import Index
from training.data import ENOUGH
from training.forgetting import forget, holds_erased
from training.gate import Findings, Row, check_judgments, check_searches, check_texts, decide
from training.holdout import LEAST_CLICKS, Holdout
from training.settings import Settings
from training.stages import CHECKPOINT, kept_first_stage, new_first_stage, on_everything, with_second_stage


@dataclass(frozen=True)
class Report:
    published: bool
    reason: str
    data: Counts
    generation: int | None = None  # the one that holds the new model, if it is better
    table: list[Row] = field(default_factory=list)
    agreement: float | None = None  # with the untrained ranking, on general queries
    chosen: dict[str, Any] = field(default_factory=dict)
    experiment: bool = False  # whether one was started, between the new model and the live one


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
    experiment: bool = False,
    columns: Mapping[str, str] | None = None,
    settings: Settings | None = None,
) -> Report:
    """Learn from these files, recorded clicks and the catalogue's titles; publish if held-out data ranks better.

    `out` receives the model that won: the new one, or else the live one. With `experiment`, a model that passes is
    interleaved with the live one instead of being published.
    """
    settings = _with_rules(settings or Settings(), query_rule=query_rule, title_rule=title_rule)
    deadline = time.monotonic() + 60 * ((480 if settings.deep else 5) if settings.minutes is None else settings.minutes)
    if out:
        SEARCH_MODEL.require_free(Path(out))
    folder = index.folder
    with folder.training():
        migrate(folder)
        running = experiments.conclude(folder) if publish else None
        generation, erased = Generation.live(folder), erasures(folder.path)
        examples = gather(generation, logs, titles, moment_of(since), moment_of(until), columns)
        if stale := holds_erased(generation.model, erased):
            log.info("The live model learned from clicks that may since have been erased, so training starts afresh.")
        live = generation.model.untrained() if stale else generation.model
        holdout = Holdout(generation, examples, live, settings.tasks)
        if experiment and not stale and running and running.is_worth_waiting_for:
            model, report = None, Report(False, f"An experiment is still running. {running.summary}", examples.counts)
        else:
            model, report = _learn(holdout, settings, deadline)
        if model:
            model = replace(model, erasures=erased if journal_files(folder.path) else None)
        elif stale:
            model, report = (
                live,
                replace(report, reason=f"{report.reason} What was learned before the erasure is gone."),
            )
        if model:
            testing = experiment and not stale
            number = publish_model(folder, model, publish and not testing).number
            report = replace(report, published=publish and not testing, generation=number, experiment=testing)
            if testing:
                experiments.start(folder, number, replacing=True)
        generation.release()
        if publish and erased:
            forget(folder, erased, holdout.scorers.values())
        if out:
            (model or live).save(Path(out))
        return report


def _learn(holdout: Holdout, settings: Settings, deadline: float) -> tuple[Model | None, Report]:
    """The model is None unless it has passed the gate."""
    counts, folder = holdout.examples.counts, holdout.generation.folder
    if holdout.examples.digest in folder.manifest().rejected:
        return None, Report(False, "A model from this very data was rolled back; it takes new data.", counts)
    if not (holdout.deciding or holdout.has_clicks):
        reason = (
            f"{counts.clicks:,} clicks and {counts.titles:,} titles are too few to tell whether training helps; "
            f"it takes about {LEAST_CLICKS} clicks or {20 * ENOUGH} titles."
        )
        if holdout.live.behaviour or QUERY in holdout.live.tasks:
            reason = "The live model learned from clicks, and these are too few to beat it; give more with --log."
        return None, Report(False, reason, counts)
    first, texts = kept_first_stage(holdout.live), Findings()
    if holdout.deciding:
        new = new_first_stage(holdout, settings, deadline)
        texts = check_texts(holdout, new.model)
        if settings.deep:
            (folder.path / CHECKPOINT).unlink(missing_ok=True)
        if texts.objection and holdout.has_clicks and not settings.mix:
            log.info("%s So the first stage stays as it is, and only the second is fitted.", texts.objection)
            texts = Findings()
        else:
            first = new
    searches = check_searches(holdout, with_second_stage(holdout, first.model, holdout.earlier))
    passed, reason = decide(holdout, texts, searches)
    report = Report(False, reason, counts, None, texts.table + searches.table, texts.agreement, first.chosen)
    if not passed:
        return None, report
    model = on_everything(holdout, first, settings.seed)
    judged = check_judgments(holdout, model)
    report = replace(report, reason=judged.objection or reason, table=report.table + judged.table)
    notes = {
        name: note for name, note in asdict(report).items() if name not in ("published", "generation", "experiment")
    }
    return None if judged.objection else replace(model, report=notes), report


def _with_rules(settings: Settings, **rules: Rule | None) -> Settings:
    for rule in rules.values():
        if rule not in (None, *RULES):
            raise InputError(f"{rule!r} is not a rule; choose one of {', '.join(RULES)}.")
    return replace(settings, recipe=settings.recipe | {name: rule for name, rule in rules.items() if rule})
