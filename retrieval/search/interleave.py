"""Answers a user during an experiment, with the results of two models in one list."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from retrieval.events import experiments
from retrieval.events.event import Search
from retrieval.events.experiments import Experiment
from retrieval.index.generation import Generation
from retrieval.search.requests import MOST_HITS, Answer, SearchRequest
from retrieval.search.searcher import Searcher

LIVE, BOTH, CANDIDATE = -1, 0, 1


def team_draft(
    live: Sequence[str], candidate: Sequence[str], seed: str | None, shared_seed: str, breaks: Collection[int] = ()
) -> list[tuple[str, int]]:
    """Each item with its team. In each round both pick their best that is left, and a coin says who goes first.

    What both would pick says nothing about either. Without a `seed` the coins are new each time, so a round that
    one of the page `breaks` would split is settled by `shared_seed`, and counts for neither.
    """
    coins, shared_coins, drafted = random.Random(seed), random.Random(shared_seed), dict[str, int]()
    lists = [(item for item in own if item not in drafted) for own in (live, candidate)]
    while (picks := [next(own, None) for own in lists]) != [None, None]:
        flip, shared_flip = coins.choice((1, -1)), shared_coins.choice((1, -1))
        contested, split = picks[0] != picks[1] and None not in picks, seed is None and len(drafted) + 1 in breaks
        for item, team in list(zip(picks, (LIVE, CANDIDATE), strict=True))[:: shared_flip if split else flip]:
            if item is not None:
                drafted[item] = team if contested and not split else BOTH
    return list(drafted.items())


@dataclass(frozen=True)
class Interleaver:
    experiment: Experiment
    live: Searcher
    candidate: Searcher

    @classmethod
    def of(cls, live: Searcher, before: "Interleaver | None" = None) -> "Interleaver | None":
        """For the running experiment, if there is one. What `before` has loaded is used again."""
        generation = live.generation
        experiment = experiments.running(generation.folder)
        if experiment is None or experiment.live != generation.record.model:
            return None
        if before and (before.experiment, before.live.generation.number) == (experiment, generation.number):
            return cls(experiment, live, before.candidate.refreshed())
        own = Generation(generation.folder, experiment.generation)
        own.hold()
        same_catalog = own.record.catalog == generation.record.catalog  # then its vectors are in the store
        return cls(experiment, live, Searcher(own if same_catalog else generation, own.model, live.queries))

    def search(self, request: SearchRequest, user: str | None) -> tuple[Answer, list[int]]:
        """Also each hit's team; none for a search whose order is not the model's to choose."""
        answer, end = self.live.search(self.live.for_user(request, user)), request.offset + request.k
        if not request.text or request.like or request.upload is not None or request.sort or request.explain:
            return answer, []
        whole = replace(request, offset=0, k=min(end + 1, MOST_HITS), counts=())
        live, candidate = (own.search(own.for_user(whole, user)) for own in (self.live, self.candidate))
        if live.pinned:
            return answer, []
        found = {
            hit.item: (hit, n) for own in (candidate, live) for hit, n in zip(own.hits, own.identities, strict=True)
        }
        shared_seed = f"{self.experiment.id} {request.text.lower()}"
        lists = ([hit.item for hit in own.hits] for own in (live, candidate))
        drafted = team_draft(
            next(lists), next(lists), user and f"{shared_seed} {user}", shared_seed, (request.offset, end)
        )
        # Each place keeps the live model's score, as the two models' scores do not compare.
        page = list(zip(drafted[request.offset :], answer.hits, strict=False))
        hits = [replace(found[item][0], score=own.score) for (item, _), own in page]
        identities = [found[item][1] for (item, _), _ in page]
        return replace(answer, hits=hits, identities=identities), [team for (_, team), _ in page]

    def credited(self, event: Search, teams: list[int]) -> Search:
        """What the journal records of a search that was answered with these teams."""
        return replace(event, experiment=self.experiment.id, teams=teams) if teams else event
