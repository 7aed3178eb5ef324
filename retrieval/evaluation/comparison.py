"""Scores systems on the same queries, and compares the first with each of the others."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from retrieval.evaluation.judgments import Judged
from retrieval.evaluation.metrics import METRICS, NDCG, Estimate, score, score_matches
from retrieval.evaluation.systems import Hits, System
from retrieval.terms.words import terms

_LENGTHS = ((2, "1-2 terms"), (4, "3-4 terms"), (8, "5-8 terms"), (np.inf, "9+ terms"))


@dataclass(frozen=True)
class Result:
    system: System
    hits: list[Hits]
    values: dict[str, np.ndarray]  # by metric, for each query
    matching: dict[str, float] | None  # how well `match` tells answers from other items


@dataclass(frozen=True)
class Comparison:
    queries: list[Judged]
    subject: Result
    others: list[Result]

    @classmethod
    def of(cls, queries: list[Judged], systems: Sequence[System]) -> "Comparison":
        results = []
        for system in systems:
            run = system.run(queries)
            rankings = [[picture for picture, _ in hits] for hits in run.hits]
            grades = [query.grades for query in queries]
            matching = score_matches(run.matches, grades) if run.matches else None
            results.append(Result(system, run.hits, score(rankings, grades), matching))
        return cls(queries, results[0], results[1:])

    def gain(self, other: Result, metric: str = NDCG) -> Estimate:
        return Estimate.of(self.subject.values[metric] - other.values[metric]).within(-1, 1)

    @property
    def regression(self) -> bool:
        """Whether nDCG@10 is below another system's by more than chance explains."""
        return any(self.gain(other).high < 0 for other in self.others)

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """Rows of the queries by kind, by length, by language, and by whether the model was trained on them."""
        counts = np.array([len(terms(query.text, query.language)) for query in self.queries])
        lengths = np.searchsorted([most for most, _ in _LENGTHS], counts)
        kinds = np.array([query.kind or "" for query in self.queries])
        masks = {f"kind: {kind}": kinds == kind for kind in dict.fromkeys(kinds.tolist()) if kind}
        masks |= {f"length: {name}": lengths == i for i, (_, name) in enumerate(_LENGTHS)}
        languages = np.array([query.language for query in self.queries])
        masks |= {f"language: {code}": languages == code for code in np.unique(languages)}
        if (model := self.subject.system.model) and model.trained:
            seen = np.array([model.has_seen(query.text) for query in self.queries])
            masks |= {"training: seen": seen, "training: unseen": ~seen}
        return {name: np.flatnonzero(mask) for name, mask in masks.items() if mask.any()}

    def trec_run(self) -> dict[str, Hits]:
        """The subject's. An item that is one picture, which no other item has, goes by that picture's id."""
        table = self.subject.system.generation.table.drop_nulls("id")
        alone = dict(table.filter(table["item"].is_unique() & table["id"].is_unique()).select("item", "id").iter_rows())
        both = zip(self.queries, self.subject.hits, strict=True)
        return {query.id: [(alone.get(item, item), score) for item, score in hits] for query, hits in both}

    def to_json(self) -> dict[str, Any]:
        against = [
            self._summary(other) | {"gain": {metric: asdict(self.gain(other, metric)) for metric in METRICS}}
            for other in self.others
        ]
        return self._summary(self.subject) | {
            "queries": len(self.queries),
            "against": against,
            "regression": self.regression,
        }

    def _summary(self, result: Result) -> dict[str, Any]:
        estimates = {metric: Estimate.of_scores(values) for metric, values in result.values.items()}
        return {
            "system": result.system.name,
            **{metric: estimate.mean for metric, estimate in estimates.items()},
            "intervals": {metric: [e.low, e.high] for metric, e in estimates.items()},
            "match": result.matching,
            "groups": {
                name: {"queries": len(rows)}
                | {metric: float(values[rows].mean()) for metric, values in result.values.items()}
                for name, rows in self.groups.items()
            },
        }
