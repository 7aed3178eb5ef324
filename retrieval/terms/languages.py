"""Which language each text is in, where its table does not say."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from retrieval.terms.words import LANGUAGES

_CODES = {name: code for code, name in LANGUAGES.items()} | {"nb": "no", "nn": "no"}
SURE = 15  # nats by which a text must favour a language over the next to show that the language is present
_PRESENT = 0.02  # the share of such texts that a language needs
_SAMPLE = 3000


def language_code(label: str) -> str:
    """`de` for DE, de-AT, de_DE or German."""
    code = re.split(r"[\W_]", unicodedata.normalize("NFKC", label).strip().lower())[0]
    return _CODES.get(code, code)


def language_odds(text: str) -> dict[str, float]:
    """Log-likelihoods, best first."""
    import py3langid

    odds: dict[str, float] = {}
    for code, score in py3langid.rank(text[:300].lower()):
        if len(code) == 2:
            odds.setdefault(_CODES.get(code, code), score)
    return odds


def odds_against_english(text: str) -> float:
    """In nats; 0 where English is the likeliest language."""
    import py3langid

    ranked = py3langid.rank(text[:300].lower())
    return ranked[0][1] - dict(ranked)["en"]


def fill_languages(texts: Sequence[str], labels: Sequence[str | None]) -> list[str]:
    """Return a language code for each text, detecting those without a label.

    Two or three words say little about their language. So the clear cases first settle which languages
    occur at all, and how often, and each text then chooses among those.
    """
    unlabelled = sorted({text for text, label in zip(texts, labels, strict=True) if not label})
    codes = {label: language_code(label) for label in set(labels) if label}
    detected = _detect(unlabelled, Counter(codes[label] for label in labels if label)) if unlabelled else {}
    return [codes[label] if label else detected[text] for text, label in zip(texts, labels, strict=True)]


def _detect(texts: list[str], labelled: Counter[str]) -> dict[str, str]:
    import py3langid

    def odds(text: str) -> list[tuple[str, float]]:
        return list(language_odds(text).items())

    sample = texts[:: len(texts) // _SAMPLE + 1]
    clear = Counter(ranked[0][0] for ranked in map(odds, sample) if ranked[0][1] - ranked[1][1] > SURE)
    # Pooled, even the shortest texts show their main language.
    pooled = " ".join(sample[:: len(sample) // 200 + 1]).lower()
    first, second = py3langid.rank(pooled)[:2]
    usual = labelled.most_common(1)[0][0] if labelled else "en"
    main = _CODES.get(first[0], first[0]) if first[1] - second[1] > SURE else usual
    counts = {code: count for code, count in clear.items() if count >= _PRESENT * len(sample)}
    counts = labelled + Counter(counts | {main: max(clear[main], len(sample) - sum(counts.values()), 1)})
    if len(counts) == 1:
        return dict.fromkeys(texts, main)
    prior = {code: math.log(count) for code, count in counts.items()}
    return {
        text: max(((score + prior[code], code) for code, score in odds(text) if code in prior), default=(0, main))[1]
        for text in texts
    }
