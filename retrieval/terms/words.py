"""The words of a text that carry meaning: case folded, stop words dropped, stemmed."""

import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from importlib import util
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import regex
import Stemmer

# By ISO 639-1 code: the name that the Snowball stemmers and bm25s's stop-word lists go by.
LANGUAGES = {
    "ar": "arabic", "da": "danish", "de": "german", "en": "english", "es": "spanish", "fi": "finnish",
    "fr": "french", "hu": "hungarian", "it": "italian", "ja": "japanese", "ko": "korean", "nl": "dutch",
    "no": "norwegian", "pt": "portuguese", "ro": "romanian", "ru": "russian", "sv": "swedish", "tr": "turkish",
    "zh": "chinese", "cs": "czech", "pl": "polish",
}  # fmt: skip
_UNSTEMMED = ("cs", "pl", "tr")  # stored models hold the terms of these languages as whole words
LONGEST = 2000  # characters of a text that count
_VISIBLE = {"above", "below", "down", "off", "out", "over", "under", "up"}  # stop words that a picture can show
_JAPANESE_PARTICLES = (
    "の は が を に へ と で も や か な だ た て し から まで より です ます いる ある する この その"
)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_WORDS = regex.compile(
    rf"([{_UNSPACED}]+)|[[\p{{L}}\p{{N}}\p{{So}}]--[{_UNSPACED}]][[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]*", regex.V1
)
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_BY_SCRIPT = regex.compile(r"(\p{Han}+)|(\p{Hiragana}+|[\p{Katakana}ー]+)")
# The hyphen of t-shirt or KX-240, which people as often leave out.
_OPTIONAL_HYPHEN = regex.compile(r"(?<=\b\p{L}|\d)-(?=\p{L})|(?<=\w)-(?=\d)")


@lru_cache(16_384)
def terms(text: str, language: str = "en") -> tuple[str, ...]:
    """Return each term once, in order. A language without a stemmer or a stop-word list goes without."""
    stop, stem = stop_words(language), stemmer(language)
    return tuple(dict.fromkeys(stem(word) for word in words_of(text, language) if word not in stop))


@lru_cache(16_384)
def word_count(text: str) -> int:
    return len(list(words_of(text, "")))


def words_of(text: str, language: str) -> Iterator[str]:
    text = _OPTIONAL_HYPHEN.sub("", unicodedata.normalize("NFKC", text[:LONGEST]).casefold())
    for match in _WORDS.finditer(text):
        if match[1]:
            yield from _segmenter(language == "ja")(match[1])
        else:
            yield match[0]


def has_kana(text: str) -> bool:
    return bool(_KANA.search(text))


def can_segment_japanese() -> bool:
    """A server's installation has the 120 MB dictionary only on request."""
    return find_spec("janome") is not None


@cache
def _segmenter(japanese: bool) -> Callable[[str], list[str]]:
    """The dictionary is used only where the language is Japanese, so that all else reads the same without it."""
    if japanese and can_segment_japanese():
        from janome.tokenizer import Tokenizer

        tokenizer: Any = Tokenizer()
        return lambda text: [token.base_form for token in tokenizer.tokenize(text)]
    import rjieba

    return lambda text: [word for han, kana in _BY_SCRIPT.findall(text) for word in (rjieba.cut(han) or [kana])]


@cache
def stop_words(language: str) -> frozenset[str]:
    stopwords = _stop_word_lists()
    if language == "en":
        return frozenset(stopwords.STOPWORDS_EN_PLUS) - _VISIBLE
    if language == "ja":
        return frozenset(_JAPANESE_PARTICLES.split())
    return frozenset(
        word.casefold() for word in getattr(stopwords, f"STOPWORDS_{LANGUAGES.get(language, '').upper()}", ())
    )


@cache
def _stop_word_lists() -> ModuleType:
    """bm25s's, loaded without the rest of it, which takes longer to import than a search takes."""
    package = util.find_spec("bm25s")
    assert package and package.origin
    spec = util.spec_from_file_location("stopwords", Path(package.origin).with_name("stopwords.py"))
    assert spec and spec.loader
    spec.loader.exec_module(module := util.module_from_spec(spec))
    return module


@cache
def stemmer(language: str) -> Callable[[str], str]:
    algorithm = {"nl": "dutch_porter"}.get(language) or LANGUAGES.get(language)
    if language in _UNSTEMMED or algorithm not in Stemmer.algorithms():
        return str
    # A stemmer is cheap to make, and threads must not share one.
    return lru_cache(200_000)(lambda word: Stemmer.Stemmer(algorithm, 0).stemWord(word))
