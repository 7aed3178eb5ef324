"""Words as they are compared between a query and a catalogue: without the differences that people do not type."""

import unicodedata
import zlib
from collections.abc import Iterable
from functools import cache, lru_cache

import regex

from retrieval.terms.words import stemmer, stop_words, words_of

_SIGNS = str.maketrans(dict.fromkeys("™®©℠", " "))  # NFKC would turn ™ into the letters tm
_LETTERS = str.maketrans({"ı": "i", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "æ": "ae", "œ": "oe", "ё": "е"})
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{M}+")
_SPELLED_SIGNS = regex.compile(r"(?<=\b\p{L})(\+\+|#)(?!\w)")  # C++ and C# are not the letter C
# Thai and its neighbours have no spaces, and Korean attaches its particles; both are matched by pairs of letters.
_BY_PAIRS = regex.compile(r"([\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]+|\p{Hangul}+)")


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text.translate(_SIGNS)).casefold().translate(_LETTERS)
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))


@lru_cache(16_384)
def folded_words(text: str, language: str = "") -> tuple[str, ...]:
    """In order, with repeats and stop words."""
    text = fold(text)
    if "+" in text or "#" in text:
        text = _SPELLED_SIGNS.sub(lambda sign: "sharp" if sign[0] == "#" else "plusplus", text)
    words = words_of(text, language)
    return tuple(words if text.isascii() else (piece for word in words for piece in _pieces(word)))


@lru_cache(200_000)
def term_id(word: str, language: str) -> int:
    """Of a folded word."""
    return zlib.crc32(stemmer(language)(word).encode())


def term_ids(terms: Iterable[str]) -> list[int]:
    return sorted({zlib.crc32(term.encode()) for term in terms})


def title_term_ids(title: str, language: str) -> list[int]:
    stop = folded_stop_words(language)
    return sorted({term_id(word, language) for word in folded_words(title, language) if word not in stop})


@cache
def folded_stop_words(language: str) -> frozenset[str]:
    return frozenset(map(fold, stop_words(language)))


def _pieces(word: str) -> Iterable[str]:
    for number, run in enumerate(_BY_PAIRS.split(word)):
        if number % 2:
            letters = regex.findall(r"\X", run)
            yield from ("".join(letters[start : start + 2]) for start in range(max(1, len(letters) - 1)))
        elif run:
            yield run
