"""How well each item's text matches a query: BM25, scaled so that a title with every term scores about 1."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.text import STATED, Postings
from retrieval.terms.colours import colour_names
from retrieval.terms.folding import folded_stop_words, folded_words, term_id

_MOST_TERMS = 64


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


def languages_of(catalog: Catalog) -> list[str]:
    return catalog.schema.languages[:8] or ["en"]


def term_of(catalog: Catalog, word: str) -> Term:
    """A colour that the catalogue does not have under this name is looked for under its others."""
    words, languages = [word], languages_of(catalog)
    if (names := colour_names(word)) and (word in names[:2] or not has_word(catalog, word)):
        words += [name for name in names if name in catalog.text.load_words()]
    ids = frozenset(term_id(own, language) for own in words for language in languages)
    postings = catalog.text.postings(ids)
    having, items = len(postings.items), catalog.rows.with_text
    return Term(word, ids, postings, math.log1p((max(items - having, 0) + 0.5) / (having + 0.5)))


def has_word(catalog: Catalog, word: str) -> bool:
    return any(len(catalog.text.terms.get(term_id(word, language))[0]) for language in languages_of(catalog))


def is_stop_word(catalog: Catalog, word: str) -> bool:
    return word in folded_stop_words(languages_of(catalog)[0])


def terms_of(catalog: Catalog, text: str) -> list[Term]:
    """Without stop words, unless they are all there is, or a title has one as a name."""
    words = list(dict.fromkeys(folded_words(text, languages_of(catalog)[0])))[:_MOST_TERMS]
    only_stop_words, found = all(is_stop_word(catalog, word) for word in words), dict[frozenset[int], Term]()
    for word in words:
        term = term_of(catalog, word)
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
        scores[term.postings.items] += term.postings.weights * np.float32(term.rarity / total)
    return TextMatch(terms, scores)


def match_terms(catalog: Catalog, weights: Mapping[int, float]) -> np.ndarray:
    """For each item, the sum over these term ids of the given weight times the item's."""
    scores = np.zeros(len(catalog.alive), np.float32)
    for term, weight in weights.items():
        items, own, _ = catalog.text.terms.get(term)
        scores[items] += own * np.float32(weight)
    return scores
