"""The inverted index of a catalogue's text: its terms, its product codes, and its words for spelling."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from retrieval.catalog.arrays import Arrays, Multimap, columns_of, packed, then, unpacked
from retrieval.catalog.fields import CODES, DESCRIPTIONS
from retrieval.catalog.items import Item
from retrieval.terms.folding import fold, folded_stop_words, folded_words, term_id

# What a term counts for in each searched column, beside 1 in a title.
_WEIGHTS = {
    1.0: "brand vendor manufacturer marke marque marca type product_type color colour farbe couleur colore gender",
    0.8: "category categories kategorie tags tag keywords labels caption headline material pattern",
    0.5: "size",
    0.3: " ".join(DESCRIPTIONS),
}
USUALLY_SEARCHED = {name: weight for weight, names in _WEIGHTS.items() for name in names.split()}
OTHER_WEIGHT = 0.8  # of a column that the owner has named
STATED = 0.45  # the least weight of a term that says what an item is, unlike one that a description mentions
TITLE = 1  # among the bits for where a term occurs; the searched columns follow
_MAPS = {"terms": 4, "stated": 2, "options": 2, "codes": 3, "pairs": 2}  # with their numbers of columns
_STOP_WEIGHT = 0.2
# Constants, not statistics of the catalogue, so that an item's postings do not depend on the other items.
_USUAL_LENGTH, _LENGTH_EFFECT = 6, 0.15
_CODE_LENGTH, _SHORTEST_CODE = 24, 3
_RUNS = re.compile(r"[^\W\d_]+|\d+")
_HAS_DIGIT = re.compile(r"(?<!\S)[^\s\d]*\d\S*")


def searched_weights(fields: Collection[str], named: Collection[str]) -> dict[str, float]:
    usual = {name: weight for name in fields if (weight := USUALLY_SEARCHED.get(name.replace(" ", "_")))}
    return {name: OTHER_WEIGHT for name in named if name not in CODES} | usual


def title_weight(terms: Any) -> Any:
    """BM25's, scaled so that it is 1 in a title of usual length."""
    return 1 / (1 + _LENGTH_EFFECT * (terms / _USUAL_LENGTH - 1))


def field_bit(place: int) -> int:
    return 2 << min(place, 29)


def code_of(text: str) -> bytes:
    return "".join(_RUNS.findall(fold(text))).encode()[:_CODE_LENGTH]


@dataclass(frozen=True)
class Postings:
    items: np.ndarray
    weights: np.ndarray
    fields: np.ndarray  # bits


@dataclass(frozen=True, eq=False)
class TextIndex:
    terms: Multimap  # a term to items, with weight and fields
    stated: Multimap  # an item to the terms that say what it is
    options: Multimap  # a term to the variants that have it, where an item's variants differ
    codes: Multimap  # a code, from each of its parts on, to variants, and whether it is whole
    pairs: Multimap  # two terms that are neighbours in a title or a value, to how often
    load_words: Callable[[], dict[str, int]]  # folded, to the number of items that have each
    rivals: dict[str, np.ndarray] = field(default_factory=dict)  # what `rival_items` has worked out

    @classmethod
    def of(
        cls, items: Sequence[Item], searched: Mapping[str, float], first_item: int, first_variant: int
    ) -> "TextIndex":
        terms, options, codes = list[tuple[int, int, float, int]](), list[tuple[int, int]](), list[tuple]()
        words, pairs, variant = Counter[str](), Counter[int](), first_variant
        columns = [(name, weight, field_bit(place)) for place, (name, weight) in enumerate(searched.items())]
        for row, item in enumerate(items, first_item):
            language, texts = item.language or "en", [(item.title, 1.0, TITLE)] if item.title else []
            for name, weight, bit in columns:
                cells = dict.fromkeys(own.fields.get(name) for own in item.variants)
                texts += [(cell, weight, bit) for cell in cells if cell]
                if len(cells) > 1 and weight >= STATED:
                    for number, own in enumerate(item.variants, variant):
                        options += [(term, number) for term in _read(own.fields.get(name, ""), language, 1, False)[0]]
            found: dict[int, tuple[float, int]] = {}
            for text, weight, bit in texts:
                weights, own_words, own_pairs = _read(text, language, weight, bit == TITLE)
                words.update(own_words)
                pairs.update(own_pairs)
                for term, own_weight in weights.items():
                    most, bits = found.get(term, (0, 0))
                    found[term] = max(most, own_weight), bits | bit
            terms += [(term, row, weight, bits) for term, (weight, bits) in found.items()]
            codes += [(code, variant + place, whole) for code, place, whole in dict.fromkeys(_codes(item))]
            variant += len(item.variants)
        ids, rows, own_weights, _ = postings = columns_of(terms, np.uint32, np.int32, np.float32, np.uint32)
        return cls(
            Multimap.of(*postings),
            Multimap.of(rows[own_weights >= STATED], ids[own_weights >= STATED]),
            Multimap.of(*columns_of(options, np.uint32, np.int32)),
            Multimap.of(*columns_of(codes, f"S{_CODE_LENGTH}", np.int32, bool)),
            Multimap.of(*columns_of(list(pairs.items()), np.uint64, np.int32)),
            lambda: words,
        )

    @classmethod
    def read(cls, arrays: Arrays) -> "TextIndex":
        terms, stated, options, codes, pairs = (Multimap.read(arrays, name, width) for name, width in _MAPS.items())
        return cls(terms, stated, options, codes, pairs, cache(lambda: unpacked(arrays["words"])))

    def arrays(self) -> dict[str, np.ndarray]:
        maps = (getattr(self, name).arrays(name) for name in _MAPS)
        return {name: array for own in maps for name, array in own.items()} | {"words": packed(self.load_words())}

    def plus(self, other: "TextIndex") -> "TextIndex":
        maps = {name: getattr(self, name).plus(getattr(other, name)) for name in _MAPS}
        return TextIndex(**maps, load_words=then(self.load_words, other.load_words()))

    def postings(self, terms: Collection[int]) -> Postings:
        """The items with any of these terms, each once, at its highest weight."""
        found = [own for term in terms if len((own := self.terms.get(term))[0])] or [self.terms.between(1, 0)[1:]]
        if len(found) == 1:
            return Postings(*found[0])
        items, weights, fields = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-weights, stable=True)
        best = order[np.unique(items[order], return_index=True)[1]]
        return Postings(items[best], weights[best], fields[best])

    def neighbours(self, first: str, second: str, languages: Sequence[str]) -> int:
        """How often one folded word follows the other."""
        pairs = {_pair(term_id(first, language), term_id(second, language)) for language in languages}
        return sum(int(self.pairs.get(pair)[0].sum()) for pair in pairs)

    def variants_with_code(self, code: bytes, partial: bool) -> tuple[np.ndarray, np.ndarray]:
        """The variants, and how well each fits: 1 for a whole code, less for a part of one."""
        keys, variants, whole = self.codes.between(code, (code + b"\xff")[:_CODE_LENGTH] if partial else code)
        fit = np.where(whole, np.where(keys == code, 1, 0.6), 0.4 * partial)
        return variants[fit > 0], fit[fit > 0]


@lru_cache(65_536)
def _read(text: str, language: str, weight: float, is_title: bool) -> tuple[dict[int, float], list[str], list[int]]:
    """A text's terms with their weights, its words, and its pairs of neighbouring terms."""
    words, stop = folded_words(text, language), folded_stop_words(language)
    terms = [term_id(word, language) for word in words]
    content = {term for word, term in zip(words, terms, strict=True) if word not in stop}
    weight *= title_weight(len(content)) if is_title else 1
    weights = dict.fromkeys(content, weight)
    if weight < STATED and not is_title:
        return weights, [word for word in dict.fromkeys(words) if word not in stop], []
    if len(content) < len(words):
        # Stop words can be a name: ONLY, IT Crowd, The Who.
        names = {word.lower() for word in text.split() if word.isupper() and word not in "AI" and not text.isupper()}
        for word, term in zip(words, terms, strict=True):
            weights.setdefault(term, weight if word in names or not content else _STOP_WEIGHT)
    return weights, list(dict.fromkeys(words)), [_pair(*both) for both in pairwise(terms)]


def _pair(first: int, second: int) -> int:
    return first << 32 | second


def _codes(item: Item) -> Iterator[tuple[bytes, int, bool]]:
    """Each with the place of its variant, and whether it is the whole code."""
    written = [(text, 0) for text in _HAS_DIGIT.findall(item.title or "")] + [(item.id, 0)] * item.named
    written += [(cell, n) for n, own in enumerate(item.variants) for name in CODES if (cell := own.fields.get(name))]
    for text, place in written:
        runs = _RUNS.findall(fold(text[:100]))
        for start in range(min(len(runs), 6)):
            code = "".join(runs[start:]).encode()[:_CODE_LENGTH]
            if not start or (len(code) > _SHORTEST_CODE and not code.isalpha()):
                yield code, place, not start
