"""What the console's routes do. Its searches are not recorded, so the owner's looking teaches the model nothing."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from retrieval.errors import InputError
from retrieval.evaluation.contenders import UNTRAINED, Contenders
from retrieval.evaluation.grades import plain_query, read_grades
from retrieval.evaluation.judging import pool
from retrieval.evaluation.overview import kept_models
from retrieval.index.rule_tables import checked_rule, rules_table
from retrieval.index.rules import Rule
from retrieval.search.index import Index
from retrieval.search.requests import SearchRequest, clean_query
from retrieval.search.searcher import Searcher
from retrieval.terms.folding import folded_words

_COMPARED, _POOLED = 20, 10  # hits of each model; `eval` scores the first ten


class Console:
    def __init__(self, index: Index, public: frozenset[str]) -> None:
        self.index, self.folder, self._public = index, index.folder, public
        self._contenders, self._rolling = Contenders(), threading.Lock()

    def results(self, text: str, model: str) -> dict[str, Any]:
        """As a user would get them, with the parts of each score and the rules for just this query."""
        live = self.index.searcher()
        request = SearchRequest(clean_query(text), _COMPARED, explain=True, public=self._public)
        answer = self._contenders.searcher(live, model).search(request)
        rules = _for_query(live.rules.all, answer.understood.text)
        return answer.to_json() | {"pinned": answer.pinned, "rules": self._listed(rules)}

    def pool(self, text: str) -> dict[str, Any]:
        query = plain_query(text)
        hits = pool(self._pooled(), SearchRequest(query, _POOLED, public=self._public))
        return {"query": query, "hits": hits, "grades": read_grades(self.folder).get(query, {})}

    def rules(self) -> list[dict[str, Any]]:
        return self._listed(self.folder.rules.read())

    def add_rule(self, query: str, action: str, item: str, value: str) -> None:
        """It takes the place of any other rule on that item for that query."""
        new = checked_rule(self.index.searcher().generation, query, action, item, value)
        with self.folder.rules.editing() as rules:
            if new.item:
                self._drop(rules, new.query, item=new.item)
            rules.append(new)

    def remove_rule(self, query: str, action: str, item: str, value: str) -> None:
        with self.folder.rules.editing() as rules:
            self._drop(rules, query, action=action, item=item, value=value)

    def roll_back(self, generation: int, catalog: bool) -> int:
        """`generation` is the one that the owner saw as live, so that a second press does not go back twice."""
        with self._rolling:
            if generation != self.folder.live():
                raise InputError(f"Generation {generation} is no longer live; look at the models again.")
            return self.index.rollback(catalog)

    def _pooled(self) -> Iterator[Searcher]:
        """The live model, the newest candidate, the previous model and the untrained one, as far as they open."""
        yield (live := self.index.searcher())
        newest = {kept.role: kept.model for kept in reversed(kept_models(self.folder))}
        for name in filter(None, (newest.get("candidate"), newest.get("previous"), UNTRAINED)):
            with suppress(InputError):
                yield self._contenders.searcher(live, name)

    def _drop(self, rules: list[Rule], query: str, **cells: str) -> None:
        """Take out this query's rules that are listed with these cells."""
        own = _for_query(rules, query)
        dropped = {rule for rule, row in zip(own, self._listed(own), strict=True) if cells.items() <= row.items()}
        rules[:] = [rule for rule in rules if rule not in dropped]

    def _listed(self, rules: list[Rule]) -> list[dict[str, Any]]:
        """Each with its item's present id, title and picture."""
        generation = self.index.searcher().generation
        listed = rules_table(rules, generation).fill_null("").to_dicts()
        for rule in listed:
            row = generation.catalog.find(rule["item"])
            item = None if row is None else generation.catalog.item(row)
            picture = next((own.id for own in item.pictures if own.key), None) if item else None
            rule |= {"title": item and item.title, "id": picture, "gone": bool(rule["item"]) and not item}
        return listed


def _for_query(rules: Iterable[Rule], query: str) -> list[Rule]:
    words = folded_words(query)
    return [rule for rule in rules if folded_words(rule.query) == words]
