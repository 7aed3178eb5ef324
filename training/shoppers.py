"""Simulated shoppers, for watching the whole loop without real traffic.

A few queries make most of the traffic. A shopper looks at a result less often the lower it stands, and then clicks by
how well it answers the query and by its attractiveness, which nothing in the catalogue reveals.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

PAGE, JUDGED = 20, 10  # results shown, and those that the share of possible clicks is taken over
LOOKS = np.arange(1, PAGE + 1) ** -0.7  # the chance that each place is looked at
_RIGHT, _NEARLY, _SLIP = 0.8, 0.2, 0.01  # chances of a click: all attributes right, one wrong, anything else
_ATTRACTIVENESS = {1.0: 0.1, 0.5: 0.3, 0.25: 0.6}  # with the share of items that have it
_UNTIDY = 0.3  # of the queries
_FILLERS = ("buy {} online", "looking for {}", "{} please", "show me some {}", "best {} this year", "i want {}")


@dataclass(frozen=True)
class Wish:
    query: str
    grades: np.ndarray  # for each item: 2 with every attribute right, 1 for the right kind with one wrong, or 0


class Shoppers:
    """`wishes` come most popular first."""

    def __init__(self, items: Sequence[str], wishes: Sequence[Wish], seed: int) -> None:
        self.wishes, self.random = wishes, np.random.default_rng(seed)
        self.rows = {item: row for row, item in enumerate(items)}
        self.attractiveness = self.random.choice(list(_ATTRACTIVENESS), len(items), p=list(_ATTRACTIVENESS.values()))
        self.stocked = np.ones(len(items), bool)
        self.traffic = 1 / np.arange(1, len(wishes) + 1)
        self.traffic /= self.traffic.sum()

    def visits(self, searches: int) -> Iterator[tuple[str, Wish]]:
        """Yield a user and a wish for each search. A user searches about three times."""
        users = self.random.integers(searches // 3 + 1, size=searches) + self.random.integers(1 << 40)
        for user, wish in zip(users, self.random.choice(len(self.wishes), searches, p=self.traffic), strict=True):
            yield f"shopper{user}", self.wishes[wish]

    def clicks(self, wish: Wish, shown: Sequence[str]) -> np.ndarray:
        """The places, from 0, that one shopper clicks."""
        return np.flatnonzero(self.random.random(len(shown)) < self.chances(wish, shown))

    def chances(self, wish: Wish, shown: Sequence[str]) -> np.ndarray:
        return LOOKS[: len(shown)] * self.rates(wish, [self.rows[item] for item in shown])

    def rates(self, wish: Wish, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """The chance of a click on each of these items, once it is looked at."""
        grades = wish.grades[rows]
        return np.where(grades, np.where(grades == 2, _RIGHT, _NEARLY) * self.attractiveness[rows], _SLIP)

    def share(self, rankings: Sequence[Sequence[str]], others: Sequence[Wish] = ()) -> float:
        """Expected clicks on the first ten results, as a share of what the best order would get.

        The rankings are for the shoppers' wishes, weighted by traffic, or for `others`, which count alike.
        """
        wishes, weights = (others, np.ones(len(others))) if others else (self.wishes, self.traffic)
        got = [self.chances(wish, ranking[:JUDGED]).sum() for wish, ranking in zip(wishes, rankings, strict=True)]
        best = (-np.sort(-self.rates(wish, np.flatnonzero(self.stocked)))[:JUDGED] for wish in wishes)
        return float(weights @ got / (weights @ [rates @ LOOKS[: len(rates)] for rates in best]))


def make_wishes(
    kinds: Sequence[str],
    attributes: Sequence[Sequence[str]],
    count: int,
    seed: int,
    synonyms: Mapping[str, Sequence[str]] | None = None,
) -> list[Wish]:
    """Up to `count` different queries, each for some item's kind and some of its attributes. General ones come early.

    `kinds` and each of `attributes` hold a value for every item, in the words that shoppers use.
    """
    random, columns = np.random.default_rng(seed), np.array([*attributes, kinds])
    drawn, meanings = Counter[str](), {}
    for item in random.integers(len(kinds), size=4 * count):
        named = np.append(random.random(len(attributes)) < 0.5, True)
        query = " ".join(random.choice([word, *(synonyms or {}).get(word, ())]) for word in columns[named, item])
        drawn[query] += 1
        meanings[query] = named, item
    wishes = {}
    for query, _ in drawn.most_common(count):
        named, item = meanings[query]
        wrong = columns[named] != columns[named, item][:, None]
        typed = _untidy(query, random) if random.random() < _UNTIDY else query
        wishes[typed] = Wish(typed, np.where(wrong[-1], 0, (2 - wrong.sum(axis=0)).clip(0)).astype(np.int8))
    return list(wishes.values())


def _untidy(query: str, random: np.random.Generator) -> str:
    at = int(random.integers(1, max(2, len(query) - 1)))
    before, after = query[:at], query[at:]
    slips = (
        before + after[1:],
        before + after[1:2] + after[:1] + after[2:],
        before + ascii_lowercase[random.integers(26)] + after[1:],
        "".join(query.rsplit(" ", 1)),
        *(filler.format(query) for filler in random.choice(_FILLERS, 2)),
    )
    return " ".join(slips[random.integers(len(slips))].split())
