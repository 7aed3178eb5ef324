"""The second stage: reorders a query's candidates by the clicks that each can be expected to get.

    click rate = the item's attractiveness * how well it answers the query

For a query and item that the log has met, the rate is stored. Otherwise the first-stage score says how well the item
answers. Queries, terms and items are held as hashes, and a pair of them as the exclusive or of the two.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np

from retrieval.catalog.arrays import hash_of
from retrieval.terms.equivalents import with_usual_names
from retrieval.terms.words import terms

GRADES = np.array([0.03, 0.25, 1])  # of an item's attractiveness: its click rate as a wrong, partial and right answer
SURE_PLACES = 10  # the same for everyone; exploration uses those from here to `_LAST_EXPLORED`
_LAST_EXPLORED = 100
_OPTIMISM = 0.4  # standard errors that an item is given the benefit of
WHOLE_TEXT = 0.8  # the text match from which an item counts as having all of a query's terms
_PROVEN, _WORTH_A_TRY, _DISPROVEN = 0.95, 0.1, 0.02  # chances that an item answers the query
_MOST_BORROWED = 1.2  # times what the first stage expects: the best seller for "shirt" may be no "striped shirt"
_COHORTS = 16  # few, so that answers can still be remembered
PREFIX = "behaviour."


def grade_chances(signals: np.ndarray, weights: np.ndarray, shift: np.ndarray | float = 0) -> np.ndarray:
    """An ordinal logistic model: [pairs, signals] to [pairs, grades]. The first two weights are its thresholds."""
    logits = signals @ weights[2:] + weights[0] + shift
    right, partial = (1 / (1 + np.exp(-(logits + step).clip(-30, 30))) for step in (0, weights[1]))
    return np.stack([1 - partial, partial - right, right], axis=1)


def relevance_signals(gaps: np.ndarray, term_counts: np.ndarray | int, covered: np.ndarray) -> np.ndarray:
    """`gaps` run from 0 for a query's best first-stage score to -1 for an ordinary one.

    The more terms a query has, the smaller the gap that one wrong term makes.
    """
    gaps = gaps.clip(-1.5, 0)
    length = (np.clip(term_counts, 1, 5) - 1) / 2
    return np.stack([gaps, -np.sqrt(-gaps), gaps * length, covered], axis=1)


def coverage(evidence: np.ndarray, text_match: np.ndarray) -> np.ndarray:
    """The chance that all of a query's terms are true of an item: by its text, or by other queries it answered.

    `evidence` counts those queries, for the term that has fewest.
    """
    return np.maximum(1 - np.exp(-2 * evidence.clip(0)), text_match >= WHOLE_TEXT)


def spread_of(error: np.ndarray, relevance: np.ndarray, trials: np.ndarray | float = 0) -> np.ndarray:
    """The relative error of a click rate. An unlikely answer may be far better than it seems, until it is tried."""
    return np.hypot(error, (1 - relevance / 2) / np.sqrt(1 + trials))


def cohort_of(user: str) -> int:
    return hash_of(user) % _COHORTS


def query_terms(text: str, language: str) -> tuple[str, ...]:
    """Colours and wearers go by one name, so that `Damen schwarz` is pooled with `women black`."""
    return terms(with_usual_names(text), language) or (text.lower(),)


def meaning_of(words: Sequence[str], ordered: bool = False) -> int:
    """Queries with the same terms are pooled, unless clicks show that the order matters, as in "dress shirt"."""
    return hash_of("\t".join(["ordered", *words]) if ordered else " ".join(sorted(words)))


@dataclass(frozen=True)
class Estimates:
    keys: np.ndarray  # of the query with each item
    merit: np.ndarray  # the logarithm of the click rate times what a click is worth
    error: np.ndarray  # in that, from the item's attractiveness alone
    spread: np.ndarray  # and in all
    relevance: np.ndarray  # the chance that the item answers the query; 0 if the log lacks the query
    tried: np.ndarray  # the item has been shown for it

    @property
    def hopeful(self) -> np.ndarray:
        """An item that has had few chances is given the benefit of the doubt."""
        return self.merit + np.log1p(_OPTIMISM * self.error)

    def mistaken(self, matching: np.ndarray) -> np.ndarray:
        """A mask of those that were passed over, if people mostly chose items that the first stage took for no match.

        Otherwise the query was read rightly, and an answer that nobody likes is still an answer.
        """
        chosen = matching[self.tried & (self.relevance > _PROVEN)]
        return self.tried & (self.relevance < _DISPROVEN) & (2 * chosen.sum() < len(chosen))

    def answers(self, matching: np.ndarray) -> np.ndarray:
        """A mask of those that clicks show to answer the query, and of likely answers that belong on its first page.

        Where the matches fill the first ten places, an item has to be one to get its chance below them.
        """
        page = 2 * SURE_PLACES
        least = np.where(np.argsort(np.argsort(-self.hopeful)) < page, 0.5, np.where(self.tried, _PROVEN, 1))
        if np.count_nonzero(matching) > SURE_PLACES:
            least[np.argsort(-self.merit - 1.5 * self.spread)[:page]] = _WORTH_A_TRY
        return self.relevance > least

    def order(self, first: np.ndarray, cohort: int | None = None) -> np.ndarray:
        """The items' places, best first; those in the mask `first` come before the rest.

        A page that always showed the same items would never learn of better ones. So below the first ten, each cohort
        of users is shown other items that might be good.
        """
        order = np.lexsort((-self.hopeful, ~first))
        rest = order[SURE_PLACES:_LAST_EXPLORED]
        luck = 0.5 if cohort is None else _normal(self.keys[rest] ^ hash_of(str(cohort)))
        rest[:] = rest[np.lexsort((-self.merit[rest] - self.spread[rest] * (1 + luck), ~first[rest]))]
        return order


@dataclass(frozen=True, eq=False)
class Behaviour:
    """Each array of keys is sorted, and the rows of values after it are its own."""

    weights: np.ndarray  # for `grade_chances`
    usual: np.ndarray  # the values of an item that is not among `items`
    items: np.ndarray
    item_values: np.ndarray  # attractiveness, its relative error, and what a click is worth with what follows it
    pairs: np.ndarray  # of a meaning and an item
    pair_values: np.ndarray  # the click rate, its relative error, and the chance that the item is right
    term_pairs: np.ndarray  # of a term and an item
    term_values: np.ndarray  # the evidence for `coverage`
    meanings: np.ndarray
    meaning_values: np.ndarray  # how much more often than usual a given score answers it, in logits
    terms: np.ndarray
    recalling: np.ndarray  # meanings, with repeats
    recalled: np.ndarray  # an item that is a candidate for it, whatever the first stage says

    @classmethod
    def of(cls, tensors: Mapping[str, np.ndarray]) -> "Behaviour | None":
        if f"{PREFIX}weights" not in tensors:
            return None
        return cls(*(tensors[PREFIX + part.name] for part in fields(cls)))

    def tensors(self) -> dict[str, np.ndarray]:
        return {PREFIX + name: tensor for name, tensor in vars(self).items()}

    def estimate(
        self, words: Sequence[str], items: np.ndarray, gaps: np.ndarray, text_match: np.ndarray, trust: float
    ) -> Estimates | None:
        """For a query's candidates, by their identities. None where clicks have nothing to say."""
        meaning = self._logged(words)
        shift = _look_up(self.meanings, self.meaning_values, np.array([meaning or 0]), 0)[1].item()
        trust = trust if meaning is None else 1
        known, values = _look_up(self.items, self.item_values, items, self.usual)
        if not trust or not known.any():
            return None
        attractiveness, error, worth = values.T
        evidence = (_look_up(self.term_pairs, self.term_values, items ^ hash_of(word), 0)[1] for word in words)
        covered = coverage(np.min(list(evidence), axis=0)[:, 0], text_match)
        chances = grade_chances(relevance_signals(gaps, len(words), covered), self.weights, shift)
        pairs = np.stack(
            [attractiveness * (chances @ GRADES), spread_of(error, chances[:, -1]), chances[:, -1]], axis=1
        )
        most = np.inf if meaning else _MOST_BORROWED * pairs
        meaning = meaning or self._borrowed(words, items[np.argsort(-gaps)[:SURE_PLACES]])
        tried, pairs = _look_up(self.pairs, self.pair_values, items ^ (meaning or 0), pairs)
        rates, spread, relevance = np.minimum(pairs, most).T
        merit = np.log(rates * worth) + 1e-6 * gaps
        if trust < 1:
            plain = grade_chances(relevance_signals(gaps, len(words), 0 * gaps), self.weights) @ GRADES
            merit = trust * merit + (1 - trust) * np.log(plain)
        return Estimates(
            items ^ meaning_of(words), merit, trust * error, trust * spread, relevance * bool(meaning), tried
        )

    def recall(self, words: Sequence[str]) -> np.ndarray:
        meaning = self._logged(words) or 0
        return self.recalled[self.recalling.searchsorted(meaning) : self.recalling.searchsorted(meaning, "right")]

    def _logged(self, words: Sequence[str]) -> int | None:
        keys = np.array([meaning_of(words, ordered=True), meaning_of(words)])
        return next(iter(keys[_find(self.meanings, keys)[0]].tolist()), None)

    def _borrowed(self, words: Sequence[str], items: np.ndarray) -> int | None:
        """The query without the terms that nobody has used, if it was answered with much the same items."""
        used = _find(self.terms, np.array([hash_of(word) for word in words]))[0]
        meaning = self._logged([word for word, own in zip(words, used, strict=True) if own])
        if meaning is not None and _find(self.pairs, items ^ meaning)[0].mean() >= 0.7:
            return meaning
        return None


def _find(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the wanted are among the keys, and where."""
    places = keys.searchsorted(wanted)
    found = places < len(keys)
    found[found] = keys[places[found]] == wanted[found]
    return found, places[found]


def _look_up(
    keys: np.ndarray, values: np.ndarray, wanted: np.ndarray, default: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    found, places = _find(keys, wanted)
    rows = np.full((len(wanted), values.shape[1]), default, float)
    rows[found] = values[places]
    return found, rows


def _normal(keys: np.ndarray) -> np.ndarray:
    """A roughly normal draw that depends on the key alone, so that it holds from one page to the next."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    uniform = (((mixed ^ mixed >> 31) * np.uint64(0xBF58476D1CE4E5B9) >> 40) + 0.5) / 2**24
    return (np.log(uniform / (1 - uniform)) / 1.7).clip(-2.5, 2.5)
