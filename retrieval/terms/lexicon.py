"""How common a word is in a language at large: what tells a right word, or another language, from a typo."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

RARE = 2.5  # on the Zipf scale, where 3 is once in a million words; rarer spellings are mostly mistakes
_LEAST_LISTED = 1.8
_SHORT = 5  # letters
_SLIP = 2  # on that scale: a word is mistyped once in a hundred times
# Those that a typo in the Latin or Cyrillic alphabet could be taken for, or the other way round.
OTHERS = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "pl", "cs", "tr", "ro", "id", "ru", "uk")


def frequency(word: str, language: str, thorough: bool = True) -> float:
    """On the Zipf scale; 0 if it is not listed. Unless `thorough`, only common ones are."""
    return _frequencies({"no": "nb"}.get(language, language), thorough).get(word.casefold(), 0)


def frequency_in_any(word: str, languages: Sequence[str]) -> float:
    """The highest, in these languages. A rare word's plural is unlisted, so its singular counts too."""
    forms = (word, word.removesuffix("s")) if len(word) > _SHORT else (word,)
    return max(frequency(form, language) for form in forms for language in languages)


def seems_foreign(words: Sequence[str], languages: Sequence[str], mended: Sequence[str] = ()) -> bool:
    """Whether these words, taken together, are likelier in some other language than in any of these.

    They must also be likelier there than as a slip for `mended`.
    """

    def likelihood(language: str, own: Sequence[str] = words) -> float:
        return sum(max(frequency(word, language, language in languages) - RARE, 0) for word in own)

    as_slip = max(likelihood(language, mended) for language in languages) - _SLIP
    return max(map(likelihood, OTHERS)) > max(as_slip, *map(likelihood, languages))


@cache
def _frequencies(language: str, thorough: bool) -> dict[str, float]:
    """wordfreq's lists are read directly: importing it takes longer than a search, and it keeps every word."""
    import gzip

    import msgpack

    spec = find_spec("wordfreq")
    assert spec and spec.origin
    sizes = ("large", "small") if thorough else ("small",)
    files = (Path(spec.origin).with_name("data") / f"{size}_{language}.msgpack.gz" for size in sizes)
    if not language.isalpha() or (file := next((file for file in files if file.exists()), None)) is None:
        return {}
    with gzip.open(file) as stream:
        bands, words = msgpack.Unpacker(stream), dict[str, float]()
        count = bands.read_array_header()
        bands.skip()  # the header; then come the words of each centibel of frequency, commonest first
        for centibels in range(min(count - 1, round(100 * (9 - _LEAST_LISTED)))):
            words |= dict.fromkeys(bands.unpack(), 9 - centibels / 100)
    return words
