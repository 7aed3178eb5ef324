"""How well each item's text matches a query: BM25, scaled so that a title with every term scores about 1."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.text import STATED, Postings
from retrieval.terms.equivalents import equivalents, is_plain_word, rivals
from retrieval.terms.folding import folded_stop_words, folded_words, term_id
from retrieval.terms.lexicon import seems_foreign
from retrieval.terms.words import has_kana

_MOST_TERMS = 64
_SAYING = 0.25  # of the items with a term that state it
_MORE_USUAL = 2  # times as many items


@dataclass(frozen=True)
class Term:
    word: str
    ids: frozenset[int]  # its stem in each of the catalogue's languages
    postings: Postings
    rarity: float


@dataclass(frozen=True)
class TextMatch:
    terms: list[Term]
    scores: np.ndarray  # for each item

    @cached_property
    def coverage(self) -> np.ndarray:
        """For each item, the share of the terms that it has, by rarity.

        A description counts for a word that descriptions have, like "waterproof", but not for one that says what
        other items are: a shirt to wear under a jacket is no jacket.
        """
        shares, total = np.zeros(len(self.scores), np.float32), sum(term.rarity for term in self.terms)
        for term in self.terms:
            items, stated = term.postings.items, term.postings.weights >= STATED
            having = items.compress(stated) if np.count_nonzero(stated) >= _SAYING * len(items) else items
            np.add.at(shares, having, np.float32(term.rarity / total))
        return shares


def languages_of(catalog: Catalog) -> list[str]:
    return catalog.schema.languages[:8] or ["en"]


def term_of(catalog: Catalog, word: str, beside: Sequence[str] = ()) -> Term:
    """A colour or a wearer that is rare under this name is also looked for under its usual one in the catalogue."""
    words, languages = [word], languages_of(catalog)
    if (names := equivalents(word)) and (not is_plain_word(word) or seems_foreign(beside, languages)):
        counts = catalog.text.load_words()
        usual = max(names, key=lambda name: counts.get(name, 0))
        words += [usual] * (counts.get(usual, 0) > _MORE_USUAL * counts.get(word, 0))
    ids = frozenset(term_id(own, language) for own in words for language in languages)
    postings = catalog.text.postings(ids)
    having, items = len(postings.items), catalog.rows.with_text
    return Term(word, ids, postings, math.log1p((max(items - having, 0) + 0.5) / (having + 0.5)))


def has_word(catalog: Catalog, word: str) -> bool:
    return any(len(catalog.text.terms.get(term_id(word, language))[0]) for language in languages_of(catalog))


def is_stop_word(catalog: Catalog, word: str) -> bool:
    return word in folded_stop_words(languages_of(catalog)[0])


def query_words(catalog: Catalog, text: str) -> tuple[str, ...]:
    """Folded, and cut as the catalogue's own text is."""
    languages = languages_of(catalog)
    return folded_words(text, "ja" if "ja" in languages and has_kana(text) else languages[0])


def terms_of(catalog: Catalog, text: str) -> list[Term]:
    """Without stop words, unless they are all there is, or a title has one as a name."""
    words = list(dict.fromkeys(query_words(catalog, text)))[:_MOST_TERMS]
    only_stop_words, found = all(is_stop_word(catalog, word) for word in words), dict[frozenset[int], Term]()
    for word in words:
        term = term_of(catalog, word, words)
        if is_stop_word(catalog, word) and not only_stop_words:
            named = term.postings.weights >= STATED
            if 2 * np.count_nonzero(named) <= len(named):
                continue
        found.setdefault(term.ids, term)
    return list(found.values())


def match_text(catalog: Catalog, text: str) -> TextMatch:
    """No term is required, so long queries still match."""
    scores = np.zeros(len(catalog.alive), np.float32)
    terms = terms_of(catalog, text) if catalog.rows.with_text else []
    total = sum(term.rarity for term in terms)
    for term in terms:
        np.add.at(scores, term.postings.items, term.postings.weights * np.float32(term.rarity / total))
    return TextMatch(terms, scores)


def match_terms(catalog: Catalog, weights: Mapping[int, float]) -> np.ndarray:
    """For each item, the sum over these term ids of the given weight times the item's."""
    scores = np.zeros(len(catalog.alive), np.float32)
    for term, weight in weights.items():
        items, own, _ = catalog.text.terms.get(term)
        np.add.at(scores, items, own * np.float32(weight))
    return scores


def rival_items(catalog: Catalog, word: str) -> np.ndarray:
    """A mask of the items that state another colour than this one, or another wearer."""
    group, known = equivalents(word)[0], catalog.text.rivals
    if group not in known:
        words = [name for names in rivals(word) for name in names if name in catalog.text.load_words()]
        stating = (catalog.text.terms.get(term_id(name, code)) for name in words for code in languages_of(catalog))
        mask = np.zeros(len(catalog.alive), bool)
        for items, weights, _ in stating:
            mask[items[weights >= STATED]] = True
        known[group] = mask
    return known[group]
