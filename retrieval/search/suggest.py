"""Completes what is being typed, from titles, public fields, and queries that several people found useful."""

from bisect import bisect_left
from collections.abc import Collection, Mapping
from functools import cached_property
from heapq import nlargest

import numpy as np

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.matching import is_stop_word, languages_of, query_words
from retrieval.catalog.text import TITLE, field_bit
from retrieval.terms.folding import fold, folded_words, term_id

_WORDS_TRIED, _TITLES_TRIED = 40, 12
_END = "\U0010ffff"


class Suggester:
    """Each completion from the catalogue is checked against the items that are there now."""

    def __init__(self, catalog: Catalog, queries: Mapping[str, int]) -> None:
        self._words, self._queries = catalog.text.load_words, queries
        self._sorted: list[str] = []

    def complete(self, catalog: Catalog, typed: str, public: Collection[str] | None, count: int) -> list[str]:
        prefix = " ".join(fold(typed).split()) + " " * typed[-1:].isspace()
        if not (words := query_words(catalog, prefix)):
            return []
        keys, texts = self._sorted_queries
        asked = nlargest(
            count, texts[bisect_left(keys, prefix) : bisect_left(keys, prefix + _END)], self._queries.__getitem__
        )
        columns = [place for place, name in enumerate(catalog.schema.searched) if public is None or name in public]
        shown = np.uint32(sum({TITLE, *(field_bit(place) for place in columns if place < 29)}))
        *before, last = (*words, "") if prefix.endswith(" ") else words
        allowed = catalog.alive
        for word in before:
            if not is_stop_word(catalog, word):
                allowed = catalog.mask_of(_having(catalog, word, shown, allowed))
        head, found = " ".join(typed.lower().split()[: None if not last else -1]), []
        for word in self._starting(last) if last else ():
            if len(items := _having(catalog, word, shown, allowed)) and not is_stop_word(catalog, word):
                found.append((len(items), word, items))
        found.sort(key=lambda entry: -entry[0])
        completed = {term_id(word, languages_of(catalog)[0]): (word, items) for _, word, items in reversed(found)}
        own = [f"{head} {_spelled(catalog, *both)}".strip() for both in reversed(completed.values())][:count]
        rows = found[0][2] if found else np.flatnonzero(allowed) if before and not last else np.zeros(0, int)
        titles = [title.lower() for row in rows[:_TITLES_TRIED].tolist() if (title := catalog.item(row).title)]
        return list({folded_words(text): text for text in (*asked, *own, *titles)}.values())[:count]

    def _starting(self, prefix: str) -> list[str]:
        words = self._sorted_words
        return nlargest(
            _WORDS_TRIED,
            words[bisect_left(words, prefix) : bisect_left(words, prefix + _END)],
            self._words().__getitem__,
        )

    @property
    def _sorted_words(self) -> list[str]:
        if len(self._sorted) != len(self._words()):  # writes add to them
            self._sorted = sorted(self._words())
        return self._sorted

    @cached_property
    def _sorted_queries(self) -> tuple[list[str], list[str]]:
        pairs = sorted((fold(text), text) for text in self._queries)
        return [key for key, _ in pairs], [text for _, text in pairs]


def _having(catalog: Catalog, word: str, shown: np.uint32, allowed: np.ndarray) -> np.ndarray:
    postings = catalog.text.postings({term_id(word, language) for language in languages_of(catalog)})
    return postings.items.compress(allowed[postings.items] & (postings.fields & shown > 0))


def _spelled(catalog: Catalog, word: str, items: np.ndarray) -> str:
    """With its accents and hyphens, as a title has it."""
    tokens = (catalog.item(int(items[0])).title or "").lower().split()
    return next((token.strip(",.;:()") for token in tokens if folded_words(token) == (word,)), word)
