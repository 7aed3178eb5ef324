"""The console's routes. The guard lets only the admin key through to them."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from retrieval.evaluation.grades import set_grades
from retrieval.evaluation.judging import topics
from retrieval.evaluation.overview import experiment_report, models_report, traffic_report
from retrieval.events import experiments
from retrieval.index.skipped import read_skipped
from retrieval.serving import limits
from retrieval.serving.console import Console
from retrieval.serving.guard import json_response
from retrieval.serving.schemas import Name
from retrieval.serving.service import Lane, Service

Text = Annotated[str, Field(max_length=limits.QUERY)]
_THREADS, _WAITING = 4, 64


class Grades(BaseModel):
    query: Text
    grades: dict[Annotated[Name, Field(pattern=r"\S")], Annotated[int, Field(ge=0, le=2)] | None] = Field(
        max_length=limits.HITS
    )


class RuleRow(BaseModel):
    query: Text = ""
    action: Name
    item: Name = ""
    value: Text = ""


class Change(BaseModel):
    generation: int = Field(ge=0, lt=2**31)


class Rollback(Change):
    catalog: bool = False


def add_admin_routes(routes: APIRouter, service: Service) -> None:
    """They serve the console alone, and may change; scripts have `clicksight report --json`."""
    console, lane = Console(service.reloader.index, service.reloader.public), Lane(_THREADS, _WAITING)
    index, folder = console.index, console.folder
    get, post = (partial(method, include_in_schema=False) for method in (routes.get, routes.post))

    async def answer(work: Callable[..., Any], *arguments: Any) -> Response:
        return json_response(await lane.run(work, *arguments))

    @get("/admin/traffic")
    async def traffic(days: int = 30) -> Response:
        return await answer(traffic_report, folder, days)

    @get("/admin/models")
    async def models() -> Response:
        return await answer(models_report, folder)

    @get("/admin/skipped")
    async def skipped() -> Response:
        return await answer(read_skipped, folder)

    @get("/admin/results")
    async def results(model: Annotated[Name, Query()], q: Annotated[Text, Query()] = "") -> Response:
        return await answer(console.results, q, model)

    @get("/admin/topics")
    async def to_judge() -> Response:
        return await answer(lambda: topics(index.searcher().generation))

    @get("/admin/pool")
    async def pool(q: Annotated[Text, Query()]) -> Response:
        return await answer(console.pool, q)

    @post("/admin/grades")
    async def grade(given: Grades) -> Response:
        return await answer(set_grades, folder, given.query, given.grades)

    @get("/admin/rules")
    async def rules() -> Response:
        return await answer(console.rules)

    @post("/admin/rules")
    async def add_rule(rule: RuleRow) -> Response:
        return await answer(console.add_rule, rule.query, rule.action, rule.item, rule.value)

    @post("/admin/rules/remove")
    async def remove_rule(rule: RuleRow) -> Response:
        return await answer(console.remove_rule, rule.query, rule.action, rule.item, rule.value)

    @get("/admin/experiment")
    async def experiment() -> Response:
        return await answer(experiment_report, folder)

    @post("/admin/experiment/start")
    async def start_experiment(change: Change) -> Response:
        return await answer(experiments.start, folder, change.generation)

    @post("/admin/experiment/stop")
    async def stop_experiment() -> Response:
        return await answer(partial(experiments.conclude, folder, stop=True))

    @post("/admin/publish")
    async def publish(change: Change) -> Response:
        return await answer(index.publish, change.generation)

    @post("/admin/rollback")
    async def roll_back(change: Rollback) -> Response:
        return await answer(console.roll_back, change.generation, change.catalog)
