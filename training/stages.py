"""Fits a model's two stages: first without what is held out, and once that model has passed, on everything."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import polars as pl

from datagen.sets import title_set
from retrieval.catalog.items import Picture
from retrieval.encoders.samples import probe_texts
from retrieval.index.files import file_of
from retrieval.model.model import Model
from training.behaviour import with_behaviour
from training.holdout import Holdout
from training.loop import Task
from training.settings import Recipe, Settings
from training.tuning import best_model, familiar_with, refit

CHECKPOINT = "deep-checkpoint.safetensors"


@dataclass(frozen=True)
class FirstStage:
    model: Model
    recipe: Recipe | None = None  # None for the live model's, which is kept as it is
    chosen: dict[str, Any] = field(default_factory=dict)


def new_first_stage(holdout: Holdout, settings: Settings, deadline: float) -> FirstStage:
    live, generation = holdout.live, holdout.generation
    data = holdout.data(live.backbone.untuned() if settings.deep else live.backbone, to_train=True)
    start = live.before_refit() if _can_start_from(live, holdout.deciding, settings) else None
    model, recipe, tried, score = best_model(data, settings, 0 if settings.deep else deadline, start)
    chosen: dict[str, Any] = {"recipes_tried": tried, "warm_start": bool(start)}
    if settings.deep:
        from training.deep import tune_backbone  # open_clip takes seconds to import

        pictures = holdout.examples.pictures.select("id", "key", "stamp").iter_rows()
        files = [file_of(generation.folder, generation.record.source, Picture(*own)) for own in pictures]
        adapter = tune_backbone(data, model, files, recipe, settings, generation.folder.path / CHECKPOINT, deadline)
        tuned, _, _, tuned_score = best_model(holdout.data(data.backbone.tuned(adapter), to_train=True), settings, 0)
        chosen |= {"heads_on_tuning_split": score, "deep_on_tuning_split": tuned_score}
        model = tuned if tuned_score > score else model
    return FirstStage(
        model, recipe, asdict(recipe) | asdict(model.mix) | chosen | {"deep": bool(model.backbone.adapter)}
    )


def kept_first_stage(live: Model) -> FirstStage:
    if not live.has_heads:
        return FirstStage(Model(live.backbone))
    return FirstStage(live.first_stage(), chosen=dict(live.report.get("chosen", {})))


def with_second_stage(holdout: Holdout, model: Model, rows: pl.DataFrame) -> Model:
    """Without a learned space, these searches also say which queries are familiar."""
    scorer = holdout.scorer(model.backbone)
    if not (holdout.has_clicks and rows["clicked"].any()):
        return model
    if not model.trained:
        texts = rows.filter("clicked").select("language", picture=0, text="query")  # an item may have no picture
        queries = title_set(texts, 1)
        model = familiar_with(
            model.backbone, [Task(queries, scorer.texts(queries.texts))], scorer.texts(probe_texts()), 0
        )
    return with_behaviour(model, rows, scorer)


def on_everything(holdout: Holdout, first: FirstStage, seed: int) -> Model:
    model, examples = first.model, holdout.examples
    if first.recipe:
        model = refit(holdout.data(model.backbone), model, holdout.sets, first.recipe, seed)
    model = with_second_stage(holdout, model, examples.searches)
    return replace(model, trained_until=examples.until, data_digest=examples.digest, popular_queries=examples.popular)


def _can_start_from(live: Model, deciding: str | None, settings: Settings) -> bool:
    """A few steps do not make a model of titles into one of queries, nor one recipe's model into another's."""
    chosen = live.report.get("chosen", {})
    same_recipe = all(chosen.get(name) == value for name, value in settings.recipe.items())
    return live.has_heads and list(live.tasks) == [deciding] and same_recipe and not settings.deep
