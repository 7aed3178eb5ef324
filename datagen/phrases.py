"""Stand-ins for queries, cut from titles.

Titles are longer and more specific than what people type, and a model can get better at them while getting worse at
"black shoes". So without a log, models are also validated on short phrases of the held-out titles' common words.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from datagen.sets import Pairs, title_set
from retrieval.terms.words import terms, words_of

PHRASE = "phrase"
_MOST, _COMMON = 300, 0.01  # phrases; the share of pictures that a word must describe


def phrase_set(titles: Pairs, held_out: list[Pairs]) -> Pairs:
    """Phrases of two or three words of `titles`. Any held-out picture that has all the terms is a right answer."""
    pictures_with: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    for pairs in held_out:
        for row, picture in zip(*pairs.positives.nonzero(), strict=True):
            for term in pairs.terms[row]:
                pictures_with[pairs.languages[row], term].add(int(picture))
    least = max(3, _COMMON * len(set().union(*pictures_with.values())))
    random, phrases = np.random.default_rng(0), dict[tuple[str, str], set[int]]()
    for row in random.integers(len(titles), size=2 * _MOST if len(titles) else 0):
        language = titles.languages[row]
        found = {word: terms(word, language) for word in words_of(titles.texts[row], language)}
        common = {
            word: having
            for word, own in found.items()
            if own and len(having := pictures_with[language, own[0]]) >= least
        }
        chosen = [list(common)[i] for i in sorted(random.permutation(len(common))[: random.integers(2, 4)])]
        if chosen and len(phrases) < _MOST:
            phrases[" ".join(chosen), language] = set.intersection(*(common[word] for word in chosen))
    rows = [(picture, *phrase) for phrase, pictures in phrases.items() for picture in pictures]
    table = pl.DataFrame(rows, {"picture": pl.Int64, "text": pl.String, "language": pl.String}, orient="row")
    return replace(title_set(table, titles.positives.shape[1]), task=PHRASE)
