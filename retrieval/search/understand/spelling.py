"""Typos, and words that were joined or split, mended from the catalogue's and the log's own words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import pairwise

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.matching import has_word, is_stop_word, languages_of
from retrieval.terms.equivalents import equivalents
from retrieval.terms.folding import fold, folded_words, term_id
from retrieval.terms.lexicon import RARE, frequency, frequency_in_any, seems_foreign

_MOST_WORDS = 60_000  # to correct to, the commonest
_LONG, _LONGEST = 8, 30  # letters: from which a word may have two mistakes, and up to which it is looked at
_MORE_USED, _OFTEN = 10, 3  # times
_LIKELIER = 1.2  # on the Zipf scale: a rare but listed spelling is a typo only of a word that is so much commoner
_LIKELY_SLIP = 5  # times as likely: a slip that keeps the first letter; and again, one that only swaps letters
_TOKEN = re.compile(r"(\W*(?:non-)?)([^\W\d_]+(?:-[^\W\d_]+)?)((?:['’]s)?\W*)", re.IGNORECASE)
_TEE_SHIRT = re.compile(r"\b(?:tee[ -]?|t ?-+ ?)(?=shirts?\b)", re.IGNORECASE)


class Vocabulary:
    """The words that a shop's items and its shoppers use. `known` has more that are right: the owner's synonyms."""

    def __init__(self, catalog: Catalog, queries: Mapping[str, int], known: Iterable[str] = ()) -> None:
        self.catalog, self.languages, self._queries = catalog, languages_of(catalog), queries
        self._known = {word for text in known for word in folded_words(text)}
        self._nearest = lru_cache(4096)(self._search_nearest)

    def with_catalog(self, catalog: Catalog) -> "Vocabulary":
        """What it has worked out is kept, so new items' words are right at once, and corrected to after `index`."""
        self.catalog = catalog
        return self

    def warm(self) -> None:
        if self._by_length:
            seems_foreign(["warm"], self.languages)
            self._nearest("warm")

    def has(self, word: str) -> bool:
        """A folded word, in any of its forms."""
        return word in self._known or has_word(self.catalog, word) or self.term(word) in self._log.terms

    def are_neighbours(self, first: str, second: str) -> int:
        """How often one folded word follows the other in the catalogue."""
        return self.catalog.text.neighbours(first, second, self.languages)

    def corrected(self, text: str) -> str:
        if not (self.catalog.rows.with_text or self._queries):
            return text
        once = self._corrected(text)
        return text if once == text else self._corrected(once)  # a mended word may join its neighbour

    def _corrected(self, text: str) -> str:
        tokens = (_TEE_SHIRT.sub(lambda found: f"{found[0][0]}-", text) if self.has("tshirt") else text).split(" ")
        parts = [_TOKEN.fullmatch(token) for token in tokens]
        words = [own[0] if part and len(own := folded_words(part[2])) == 1 else "" for part in parts]
        # Stop words say little about the language: "for men" is even commoner in Danish.
        spelled = [part[2].lower() for part in parts if part and not is_stop_word(self.catalog, fold(part[2]))]
        for place, (part, word) in enumerate(zip(parts, words, strict=True)):
            if not part or not tokens[place]:
                continue
            following = parts[place + 1] if place + 1 < len(parts) and not part[3] else None
            if word and following and not following[1] and (joined := self._joined(word, words[place + 1])):
                tokens[place : place + 2] = f"{part[1]}{joined}{following[3]}", ""
            elif better := self._mended(word, part[2].lower(), spelled) if word else self._unhyphenated(part[2]):
                tokens[place] = f"{part[1]}{better}{part[3]}"
        return " ".join(filter(None, tokens))

    def _joined(self, first: str, second: str) -> str | None:
        """`back pack` is `backpack` where the catalogue writes it so; `a round` and `for men` stay."""
        whole, catalog = first + second, self.catalog
        if not second or not has_word(catalog, whole) or self.term(whole) == self.term(first):
            return None
        if is_stop_word(catalog, second) or (is_stop_word(catalog, first) and (len(first) > 1 or first in "ai")):
            return None
        having = len(catalog.text.postings([self.term(whole)]).items)
        if having <= 2 * self.are_neighbours(first, second):
            return None
        return f"{first}-{second}" if len(first) == 1 else whole

    def _unhyphenated(self, word: str) -> str | None:
        halves = folded_words(word)
        if len(halves) != 2 or "-" not in word:
            return None
        if not self.has(first := halves[0]) and len(first) > 3 and not frequency(first, self.languages[0]):
            joined = self.has(first[:-1]) and self._joined(first[-1], halves[1])  # "menst-shirt"
            return f"{first[:-1]} {joined}" if joined else None
        return self._joined(*halves)

    def _mended(self, word: str, typed: str, query: list[str]) -> str | None:
        if len(word) < 3 or is_stop_word(self.catalog, word) or has_word(self.catalog, word) or word in self._known:
            return None
        if len(word) > _LONGEST or equivalents(word):
            return None
        usual = frequency_in_any(typed, self.languages)
        better = (self._retyped(word, usual) if usual < RARE else None) or self._split(word, usual)
        # No slip adds accents.
        if not better or (self.languages[0] == "en" and better.isascii() and not typed.isascii()):
            return None
        unknown = [own for own in query if not has_word(self.catalog, fold(own))]
        mended = [word for own in query for word in (better.split() if own == typed else [own])]
        is_foreign = seems_foreign(unknown, self.languages) and seems_foreign(query, self.languages, mended)
        return None if is_foreign else better

    def _retyped(self, word: str, usual: float) -> str | None:
        if not (nearest := self._nearest(word)):
            return None
        if usual and max(frequency(nearest, language) for language in self.languages) < usual + _LIKELIER:
            return None
        is_useful = self._count(nearest) < _MORE_USED * self._log.words[word]  # people find what they want with it
        return None if is_useful else nearest

    def _split(self, word: str, usual: float) -> str | None:
        """Into two words that are known as neighbours or, if it is no word at all, into any two known ones."""
        halves = [(word[:cut], word[cut:]) for cut in range(1, len(word) - 1)]
        halves = [pair for pair in halves if not any(len(own) > 1 and is_stop_word(self.catalog, own) for own in pair)]
        count, pair = max(((self._log.pairs[p] or self.are_neighbours(*p), p) for p in halves), default=(0, ("", "")))
        if count and (usual < RARE or (len(pair[0]) > 1 and (usual < RARE + 1 or count > _OFTEN))):
            return " ".join(pair)
        known = (" ".join(pair) for pair in halves if min(map(len, pair)) > 2 and all(map(self.has, pair)))
        return None if usual else next(known, None)

    def _search_nearest(self, word: str) -> str | None:
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        found = []
        for form, ending in dict.fromkeys([(word, ""), *([(word[:-1], "s")] * (word[-1] == "s" and len(word) > 4))]):
            most = 1 + (len(form) >= _LONG)
            for length in range(len(form) - most, len(form) + most + 1):
                near = process.extract(
                    form, self._by_length[length], scorer=OSA.distance, score_cutoff=most, limit=None
                )
                for other, distance, _ in near:
                    if other != word and (other[0] == word[0] or (distance == 1 and len(word) > 3)):
                        mended = other if other.endswith("s") else other + ending
                        is_likely = (other[0] == word[0]) + (sorted(other) == sorted(form))
                        found.append((distance, -self._count(other) * _LIKELY_SLIP**is_likely, mended))
        return min(found)[-1] if found else None

    def _count(self, word: str) -> int:
        return self.catalog.text.load_words().get(word, 0) + self._log.words[word]

    def term(self, word: str) -> int:
        return term_id(word, self.languages[0])

    @cached_property
    def _by_length(self) -> defaultdict[int, list[str]]:
        words = defaultdict(list)
        for word, _ in (Counter(self.catalog.text.load_words()) + self._log.words).most_common(_MOST_WORDS):
            if word.isalpha() and len(word) > 2:
                words[len(word)].append(word)
        return words

    @cached_property
    def _log(self) -> "_LogWords":
        return _LogWords(self._queries, self.languages[0])


class _LogWords:
    def __init__(self, queries: Mapping[str, int], language: str) -> None:
        self.words, self.pairs = Counter[str](), Counter[tuple[str, str]]()
        for text, users in queries.items():
            words = folded_words(text)
            self.words.update(dict.fromkeys(words, users))
            self.pairs.update(dict.fromkeys(pairwise(words), users))
        self.terms = {term_id(word, language) for word in self.words}
