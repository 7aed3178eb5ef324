"""Sparse matching of queries against titles: BM25, scaled so that a title with every term scores about 1."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from retrieval.stores.contract import Sparse
from retrieval.terms import terms

PEERS = 3  # titled pictures whose match a picture without a title is credited with
# Constants, not statistics of the catalogue, so that a title's vector never has to be written again.
_USUAL_LENGTH, _LENGTH_EFFECT = 6, 0.15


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
        readings = (self._shares(term_ids(terms(text, language))) for language in self.languages)
        return max(readings, key=lambda shares: sum(shares.values()), default={})

    def score(self, query: Sparse, title: str) -> float:
        """What the store adds for this title."""
        readings = (title_vector(title_term_ids(title, language)) for language in self.languages)
        return max(sum(query.get(term, 0) * weight for term, weight in vector.items()) for vector in readings)

    def _shares(self, ids: list[int]) -> Sparse:
        if not ids or not len(self.ids):
            return {}
        at = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        counts = np.where(self.ids[at] == ids, self.counts[at], 0)
        rarity = np.log1p((self.titles - counts + 0.5) / (counts + 0.5))
        return {
            term: float(share) for term, share, count in zip(ids, rarity / rarity.sum(), counts, strict=True) if count
        }

    def save(self, file: Path) -> None:
        file.write_bytes(save({"ids": self.ids, "counts": self.counts}))

    @classmethod
    def load(cls, file: Path, titles: int, languages: Sequence[str]) -> "TitleTerms":
        return cls(**load_file(file), titles=titles, languages=languages)
