"""The models of an index as its owner sees them, and the whole report."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal

from retrieval.errors import InputError
from retrieval.evaluation.grades import read_grades
from retrieval.evaluation.traffic import traffic
from retrieval.events import experiments
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.rule_tables import rules_table
from retrieval.index.skipped import read_skipped
from retrieval.model.model import Model

Role = Literal["candidate", "live", "previous", "earlier"]


@dataclass(frozen=True)
class KeptModel:
    model: str
    role: Role
    generation: int | None  # of a candidate, or of the live model
    since: str | None  # when it last went live, or was kept as a candidate
    trained: bool
    report: Mapping[str, Any]  # of its training, with what it gained


def kept_models(folder: IndexFolder) -> list[KeptModel]:
    """Newest first. One that is damaged is left out."""
    manifest, live = folder.manifest(), Generation(folder, folder.live())
    times = {model: time for time, model in manifest.went_live}
    roles: dict[str, tuple[Role, int | None]] = {}
    for number in reversed(manifest.candidates):
        with suppress(InputError):
            record = Generation(folder, number).record
            roles[record.model], times[record.model] = ("candidate", number), record.created
    roles[live.record.model] = "live", live.number
    for place, name in enumerate(reversed(manifest.models[:-1])):
        roles.setdefault(name, ("earlier" if place else "previous", None))
    found = []
    for name, (role, generation) in roles.items():
        with suppress(InputError):
            model = Model.load(folder.model_path(name))
            found.append(KeptModel(name, role, generation, times.get(name), model.trained, model.report))
    return found


def traffic_report(folder: IndexFolder, days: int) -> dict[str, Any]:
    """With the moments in those days at which another model went live."""
    found = traffic(folder.path, days)
    changes = [{"time": time, "model": model} for time, model in folder.manifest().went_live]
    return asdict(found) | {"model_changes": [own for own in changes if own["time"] >= found.days[0]["day"]]}


def models_report(folder: IndexFolder) -> dict[str, Any]:
    return {
        "models": [asdict(model) for model in kept_models(folder)],
        "catalogs": len(folder.manifest().catalogs),
        "experimenting": experiments.running(folder) is not None,
    }


def experiment_report(folder: IndexFolder) -> dict[str, Any] | None:
    """Of the running experiment, or else the last. Unlike `experiment status`, it never ends one."""
    status = experiments.status(folder)
    return asdict(status) | {"summary": status.summary} if status else None


def whole_report(generation: Generation, days: int) -> dict[str, Any]:
    folder, grades = generation.folder, read_grades(generation.folder)
    return {
        "generation": generation.number,
        "items": len(generation.catalog),
        **traffic_report(folder, days),
        **models_report(folder),
        "experiment": experiment_report(folder),
        "judgments": {"queries": len(grades), "grades": sum(map(len, grades.values()))},
        "rules": rules_table(folder.rules.read(), generation).to_dicts(),
        "skipped": asdict(read_skipped(folder)),
    }
