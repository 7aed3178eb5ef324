"""The owner's rules for one query: pins, boosts, hidden items, synonyms, and queries that return nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from retrieval.catalog.catalog import Catalog
from retrieval.index.rules import Rule
from retrieval.search.understand import Query
from retrieval.terms.folding import folded_stop_words, folded_words, term_id

_MOST_SYNONYMS = 3
_BOOST, _BURY = 0.15, -1.0  # of the way from an ordinary score to the best, for a strength of 1


@dataclass(frozen=True)
class Steering:
    """By the items' rows."""

    nothing: bool = False
    hidden: list[int] = field(default_factory=list)
    pins: dict[int, int] = field(default_factory=dict)  # to a place, from 0
    boosts: dict[int, float] = field(default_factory=dict)

    def lift(self, items: np.ndarray) -> np.ndarray:
        return np.array([self.boosts.get(row, 0) for row in items.tolist()]) if self.boosts else np.zeros(len(items))


class Rules:
    """Pins and boosts are for a query with just a rule's terms; the other actions, for any query that has them all."""

    def __init__(self, rules: Sequence[Rule], language: str) -> None:
        self.all, self._language = rules, language
        self._by_term: defaultdict[int | None, list[tuple[frozenset[int], Rule]]] = defaultdict(list)
        reverse = [replace(rule, query=rule.value, value=rule.query) for rule in rules if rule.action == "synonym"]
        for rule in (*rules, *reverse):
            terms = self._terms(rule.query)
            self._by_term[min(terms, default=None)].append((terms, rule))

    @property
    def words(self) -> list[str]:
        """They are right, whatever the catalogue has."""
        return [text for rule in self.all for text in (rule.query, rule.value * (rule.action == "synonym"))]

    def with_synonyms(self, query: Query) -> Query:
        texts = []
        for terms, rule in self._matching(query.text):
            if rule.action == "synonym":
                tokens = query.text.split()
                own = [place for place, token in enumerate(tokens) if self._terms(token) & terms]
                texts += [" ".join([*tokens[: own[0]], rule.value, *tokens[own[-1] + 1 :]])] if own else []
        return replace(query, synonyms=tuple(dict.fromkeys(texts))[:_MOST_SYNONYMS]) if texts else query

    def steering(self, query: Query, catalog: Catalog) -> Steering:
        nothing, steering, asked = False, Steering(), [self._terms(text) for text in (query.text, *query.synonyms)]
        found = {rule: terms for text in (query.text, *query.synonyms) for terms, rule in self._matching(text)}
        for rule, terms in found.items():
            nothing |= rule.action == "nothing"
            if rule.identity is None or (rule.action in ("pin", "boost") and terms and terms not in asked):
                continue
            for row in catalog.rows_of(rule.identity, rule.item):
                if rule.action == "hide":
                    steering.hidden.append(row)
                elif rule.action == "pin":
                    steering.pins[row] = int(rule.value or 1) - 1
                else:
                    steering.boosts[row] = float(rule.value or 1) * (_BOOST if rule.action == "boost" else _BURY)
        return replace(steering, nothing=nothing)

    def _matching(self, text: str) -> list[tuple[frozenset[int], Rule]]:
        asked = self._terms(text) if self.all else frozenset()
        return [own for term in (None, *sorted(asked)) for own in self._by_term.get(term, ()) if own[0] <= asked]

    def _terms(self, text: str) -> frozenset[int]:
        words, stop = folded_words(text, self._language), folded_stop_words(self._language)
        return frozenset(term_id(word, self._language) for word in [w for w in words if w not in stop] or words)
