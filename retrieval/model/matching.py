"""Sparse matching of queries against titles: BM25, scaled so that a title with every term scores about 1."""

import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from retrieval.index.stores.contract import Sparse
from retrieval.terms.words import terms

PEERS = 3  # titled pictures whose match a picture without a title is credited with
# Constants, not statistics of the catalogue, so that a title's vector never has to be written again.
_USUAL_LENGTH, _LENGTH_EFFECT = 6, 0.15
# A product code that few titles have counts several times over: what a picture looks like says nothing about it.
_CODE, _CODE_TITLES, _CODE_WEIGHT = re.compile(r"[a-z]+\d{2,}\w*|\d{5,}\w*"), 20, 5


def term_ids(words: Iterable[str]) -> list[int]:
    return sorted({zlib.crc32(word.encode()) for word in words})


def title_term_ids(title: str, language: str) -> list[int]:
    """A product code is found whole and by its parts: KX-240 as kx240, and as kx and 240."""
    parts = " ".join(code.replace("-", " ") for code in title.split() if "-" in code and any(map(str.isdigit, code)))
    return term_ids(terms(title, language) + terms(parts, language))


def title_vector(ids: Sequence[int]) -> Sparse:
    return dict.fromkeys(ids, 1 / (1 + _LENGTH_EFFECT * (len(ids) / _USUAL_LENGTH - 1)))


@dataclass(frozen=True)
class TitleTerms:
    """How rare each term is among a generation's titles."""

    ids: np.ndarray  # sorted
    counts: np.ndarray
    titles: int
    languages: Sequence[str]

    def query_vector(self, text: str) -> Sparse:
        """Each term's share of the query's rarity, stemming in whichever of the titles' languages matches most."""
        readings = (self._shares(terms(text, language)) for language in self.languages)
        return max(readings, key=lambda shares: sum(shares.values()), default={})

    def score(self, query: Sparse, title: str) -> float:
        """What the store adds for this title."""
        readings = (title_vector(title_term_ids(title, language)) for language in self.languages)
        return max(sum(query.get(term, 0) * weight for term, weight in vector.items()) for vector in readings)

    def _shares(self, words: Sequence[str]) -> Sparse:
        ids, codes = term_ids(words), term_ids(filter(_CODE.fullmatch, words))
        if not ids or not len(self.ids):
            return {}
        at = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        counts = np.where(self.ids[at] == ids, self.counts[at], 0)
        rarity = np.log1p((self.titles - counts + 0.5) / (counts + 0.5))
        shares = rarity / rarity.sum() * np.where(np.isin(ids, codes) & (counts <= _CODE_TITLES), _CODE_WEIGHT, 1)
        return {term: float(share) for term, share, count in zip(ids, shares, counts, strict=True) if count}

    def save(self, file: Path) -> None:
        file.write_bytes(save({"ids": self.ids, "counts": self.counts}))

    @classmethod
    def load(cls, file: Path, titles: int, languages: Sequence[str]) -> "TitleTerms":
        return cls(**load_file(file), titles=titles, languages=languages)
