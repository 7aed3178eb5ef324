"""An experiment between the live model and a candidate: its state in the index, and who is winning.

Both models' results are interleaved, and what users choose is credited to the model that put it there.
"""

import json
import math
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from retrieval.errors import Damaged, InputError
from retrieval.events.event import WORTH
from retrieval.events.recorded import journal_files, records
from retrieval.files.durable import write_json
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.publishing import publish, publishing

Winner = Literal["candidate", "live"]
_FILE = "experiment.json"
_SURE = 20  # the evidence that chance reaches, at any time, in at most one experiment of twenty
_MIXTURE = 100  # the test is keenest at some ten times this sum of squared credits
_MOST_PER_USER = 20  # queries that count
_PATIENCE = 14 * 86_400  # seconds, after which `train --experiment` puts a newer model in a candidate's place


@dataclass(frozen=True)
class Experiment:
    id: str
    generation: int  # the candidate's
    candidate: str  # a model, as is
    live: str
    started: float
    ended: float | None = None


@dataclass(frozen=True)
class Tally:
    votes: int  # users and queries with a choice where the models differ
    candidate: float  # credit, in clicks
    live: float
    evidence: float  # against their being equally good; 20 decides
    winner: Winner | None


@dataclass(frozen=True)
class Status(Tally):
    generation: int
    running: bool
    started: float
    searches: int
    published: bool  # the candidate is live

    @property
    def is_worth_waiting_for(self) -> bool:
        return self.running and time.time() < self.started + _PATIENCE

    @property
    def summary(self) -> str:
        credit = f"{self.candidate:,.0f} to {self.live:,.0f} in {self.searches:,} searches"
        verdict = {"candidate": "wins", "live": "loses", None: "is undecided" if self.running else "was undecided"}
        return f"Generation {self.generation} {verdict[self.winner]} against the live model: {credit}."


def running(folder: IndexFolder) -> Experiment | None:
    """An experiment also ends when another model goes live, or its candidate is cleared away."""
    experiment, manifest = _read(folder), folder.manifest()
    if experiment and not experiment.ended and manifest.models[-1:] == [experiment.live]:
        return experiment if experiment.generation in manifest.candidates else None
    return None


def start(folder: IndexFolder, generation: int, replacing: bool = False) -> Experiment:
    with publishing(folder) as manifest:
        if not replacing and (other := running(folder)):
            raise InputError(f"Generation {other.generation} is being tried; run `clicksight experiment stop` first.")
        candidate = Generation(folder, generation).record.model
        if candidate == manifest.models[-1]:
            raise InputError(f"Generation {generation} has the live model; `train --no-publish` makes a candidate.")
        folder.save(replace(manifest, candidates=[*(n for n in manifest.candidates if n != generation), generation]))
        experiment = Experiment(secrets.token_hex(6), generation, candidate, manifest.models[-1], time.time())
        write_json(folder.path / _FILE, asdict(experiment))
    return experiment


def status(folder: IndexFolder) -> Status | None:
    """Of the running experiment, or else the last one; None if there has been none. It changes nothing."""
    if (experiment := _read(folder)) is None:
        return None
    searches, clicks = 0, []
    for line in _lines(folder, experiment):
        searches += "hits" in line
        clicks += [line] * ("click" in line)
    return Status(
        **vars(tally(clicks)),
        generation=experiment.generation,
        running=running(folder) is not None,
        started=experiment.started,
        searches=searches,
        published=folder.manifest().models[-1:] == [experiment.candidate],
    )


def conclude(folder: IndexFolder, stop: bool = False) -> Status | None:
    """End an experiment that has a winner, or with `stop` any, and publish a candidate that has won."""
    experiment, now = running(folder), status(folder)
    if not (experiment and now and (now.winner or stop)):
        return now
    if now.winner == "candidate":
        publish(folder, experiment.generation)
    with publishing(folder):
        if _read(folder) == experiment:
            write_json(folder.path / _FILE, asdict(replace(experiment, ended=time.time())))
    return replace(now, running=False, published=now.winner == "candidate")


def tally(clicks: Iterable[dict[str, Any]]) -> Tally:
    """From the journal's lines. A user has one vote on each query, and a search without a user has one of its own.

    A win that rests on one item does not count, as a script could have clicked it.
    """
    votes: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    queries = Counter[str]()
    for click in clicks:
        voter = click["user"] or click["search"]
        if click["team"] and ((key := (voter, click["query"].lower())) in votes or queries[voter] < _MOST_PER_USER):
            queries[voter] += key not in votes
            credit = click["team"] * WORTH[click["action"]]
            votes[key][click["item"]] = max(votes[key].get(click["item"], 0), credit, key=abs)
    by_item: defaultdict[str, float] = defaultdict(float)
    credits = [(item, credit) for own in votes.values() for item, credit in own.items()]
    for item, credit in credits:
        by_item[item] += credit
    lead, squares = _sums(votes.values())
    evidence, winner = _evidence(lead, squares), None
    if evidence >= _SURE:
        weightiest = max(by_item, key=lambda item: by_item[item] * lead)
        rest, squares = _sums({**own, weightiest: 0} for own in votes.values())
        winner = ("candidate" if lead > 0 else "live") if rest * math.copysign(1, lead) > 2 * squares**0.5 else None
    sides = (sum(abs(credit) for _, credit in credits if side * credit > 0) for side in (1, -1))
    return Tally(len(votes), *sides, evidence, winner)  # type: ignore[call-arg, arg-type]


def _sums(votes: Iterable[dict[str, float]]) -> tuple[float, float]:
    """Of the votes and of their squares. No vote counts for more than a purchase."""
    most = max(WORTH.values())
    totals = [min(max(sum(own.values()), -most), most) for own in votes]
    return sum(totals), sum(total**2 for total in totals)


def _evidence(lead: float, squares: float) -> float:
    """Robbins's normal mixture. Between equal models it is a supermartingale, so it may be looked at at any time."""
    spread = _MIXTURE + squares
    return math.sqrt(_MIXTURE / spread) * math.exp(min(lead**2 / (2 * spread), 50))


def _lines(folder: IndexFolder, experiment: Experiment) -> Iterator[dict[str, Any]]:
    first_day = time.strftime("%Y%m%d", time.gmtime(experiment.started - 3600))  # clocks differ between hosts
    for file in journal_files(folder.path):
        if file.name >= first_day:
            lines = (line for *_, line in records(file, experiment.id.encode()))
            yield from (line for line in lines if line.get("experiment") == experiment.id)


def _read(folder: IndexFolder) -> Experiment | None:
    try:
        return Experiment(**json.loads((folder.path / _FILE).read_text()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise Damaged(folder.path / _FILE, "delete it, which ends the experiment") from None
