"""Precision and recall of suggestions, per language."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retrieval.errors import InputError
from retrieval.keywords.items import Item, keyword_key
from retrieval.keywords.suggesting import Keywords

TOP = 10
THRESHOLDS = np.arange(100) / 100


@dataclass(frozen=True)
class Answers:
    """The top ten of each item, without a threshold."""

    chances: np.ndarray  # [items, TOP]; -1 where the vocabulary runs out
    right: np.ndarray  # bool [items, TOP]
    wanted: np.ndarray  # each item's keywords that are in the vocabulary

    @classmethod
    def of(cls, answers: Sequence[tuple[np.ndarray, list[int], set[int]]]) -> "Answers":
        """From each item's chances, its best keywords, and its right ones."""
        chances, right = np.full((len(answers), TOP), -1.0), np.zeros((len(answers), TOP), bool)
        for row, (own, best, wanted) in enumerate(answers):
            chances[row, : len(best)], right[row, : len(best)] = own[best], [keyword in wanted for keyword in best]
        return cls(chances, right, np.array([len(wanted) for *_, wanted in answers]))

    @property
    def recall(self) -> float:
        return float((self.right.sum(axis=1) / self.wanted).mean())

    def at(self, threshold: float) -> tuple[float, float]:
        """Precision and recall over all keywords suggested; with none, nothing was wrong."""
        given = self.chances >= threshold
        hits = (given & self.right).sum()
        return float(hits / given.sum()) if given.any() else 1.0, float(hits / self.wanted.sum())

    def best_threshold(self) -> float:
        """By F1."""
        scores = [2 * p * r / max(p + r, 1e-9) for p, r in map(self.at, THRESHOLDS)]
        return float(THRESHOLDS[np.argmax(scores)])


def right_keywords(item: Item, places: dict[str, int]) -> set[int]:
    return {places[key] for key in map(keyword_key, item.keywords) if key in places}


def score(keywords: Keywords, items: Sequence[Item]) -> dict[str, object]:
    """Items without words, or without a keyword of their language's vocabulary, cannot be scored."""
    known = keywords.vocabularies
    items = [i for i in items if i.words and i.language in known and right_keywords(i, known[i.language].place)]
    if not items:
        raise InputError(
            f"No item has a keyword of the vocabulary, in {', '.join(known)}; give others, or a --vocabulary of theirs."
        )
    found, thresholds = defaultdict(list), {}
    for item, (language, chances, threshold) in zip(items, keywords.chances(items), strict=True):
        best, thresholds[language] = known[language].best(chances, TOP), threshold
        found[language].append((chances, best, right_keywords(item, known[language].place)))
    answers = {language: Answers.of(found[language]) for language in sorted(found)}
    return {
        "recall@10": float(np.mean([own.recall for own in answers.values()])),
        "items": len(items),
        "languages": {language: _summary(own, thresholds[language]) for language, own in answers.items()},
    }


def _summary(answers: Answers, threshold: float) -> dict[str, object]:
    precision, recall = answers.at(threshold)
    reached = [value for value in THRESHOLDS.tolist() if value <= answers.chances.max()]
    precisions, recalls = zip(*map(answers.at, reached), strict=True)
    return {
        "items": len(answers.wanted),
        "recall@10": answers.recall,
        "threshold": threshold,
        "precision": precision,
        "recall": recall,
        "curve": {"threshold": reached, "precision": precisions, "recall": recalls},
    }
