"""One language's keywords, and the evidence that each of them suits an item."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from retrieval.keywords.items import keyword_key

if TYPE_CHECKING:
    from scipy import sparse

EVIDENCE = ("twins", "quoted", "spelled", "neighbours", "tokens")
WITHOUT_EXAMPLES = 3  # the first so many need no training items
_SHARPNESS, _DOUBT = 15, 0.05  # how fast a neighbour's vote falls with its cosine; the weight of an empty vote


@dataclass(frozen=True, eq=False)
class Examples:
    """Training items, without their texts."""

    vectors: np.ndarray
    labels: sparse.csr_array  # [items, keywords]
    tokens: sparse.csr_array  # [items, token ids]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    keywords: list[str]
    vectors: np.ndarray  # from the keyword twin
    examples: Examples | None = None

    def evidence(self, text: str, vector: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Return [keywords, EVIDENCE]:

        the twins' cosine; whether the text quotes the keyword; the share of its letter triples in the text;
        its vote among the nearest training items; and how often it went with the text's most telling token.
        """
        text, found = keyword_key(text), np.zeros((len(self.keywords), len(EVIDENCE)), np.float32)
        found[:, 0] = self.vectors @ vector
        found[:, 1] = [key in text for key in self.keys]
        owners, sizes = self._triples
        shared = [row for triple in _triples(text) for row in owners.get(triple, ())]
        found[:, 2] = (np.bincount(np.array(shared, int), minlength=len(sizes)) / sizes) ** 2
        if self.examples:
            votes = np.exp(_SHARPNESS * (self.examples.vectors @ vector - 1))
            found[:, 3] = np.log(self._voters @ votes / (votes.sum() + _DOUBT) + 0.01)
            links = self._links
            for token in tokens[tokens < links.shape[0]].tolist():
                span = slice(*links.indptr[token : token + 2])
                found[links.indices[span], 4] = np.maximum(found[links.indices[span], 4], links.data[span])
        return found

    def replaced(self, keywords: list[str], vectors: np.ndarray) -> Vocabulary:
        """Other keywords; those that this vocabulary has keep their examples."""
        if not self.examples:
            return Vocabulary(keywords, vectors)
        places = np.array([self.place.get(keyword_key(keyword), -1) for keyword in keywords])
        labels = self.examples.labels[:, places].multiply(places >= 0).tocsr()
        labels.eliminate_zeros()
        return Vocabulary(keywords, vectors, Examples(self.examples.vectors, labels, self.examples.tokens))

    def best(self, chances: np.ndarray, k: int) -> list[int]:
        """The likeliest, with one spelling of each."""
        chosen: dict[str, int] = {}
        for row in np.argsort(-chances, stable=True):
            chosen.setdefault(self._sounds[row], int(row))
            if len(chosen) == k:
                break
        return list(chosen.values())

    @cached_property
    def keys(self) -> list[str]:
        return list(map(keyword_key, self.keywords))

    @cached_property
    def place(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self.keys)}

    @cached_property
    def uses(self) -> np.ndarray:
        return self.examples.labels.sum(axis=0) if self.examples else np.zeros(len(self.keywords))

    @cached_property
    def token_counts(self) -> np.ndarray:
        return self.examples.tokens.sum(axis=0) if self.examples else np.zeros(0)

    @cached_property
    def _voters(self) -> sparse.csr_array:
        assert self.examples
        return self.examples.labels.T.tocsr()

    @cached_property
    def _links(self) -> sparse.csr_array:
        assert self.examples
        together = self.examples.tokens.T @ self.examples.labels
        return together.multiply(1 / (self.token_counts[:, None] + 1)).tocsr()

    @cached_property
    def _triples(self) -> tuple[dict[str, list[int]], np.ndarray]:
        owners: dict[str, list[int]] = {}
        for row, key in enumerate(self.keys):
            for triple in _triples(key):
                owners.setdefault(triple, []).append(row)
        return owners, np.array([len(_triples(key)) for key in self.keys])

    @cached_property
    def _sounds(self) -> list[str]:
        """T-shirt and tshirt are one keyword, as are café and cafe."""
        bare = (re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", key)) for key in self.keys)
        return [re.sub(r"[\s_'’‐-]|(?<!\d)\.", "", key) or key for key in bare]


def logits_of(evidence: np.ndarray, weights: Sequence[float]) -> np.ndarray:
    return evidence[..., : len(weights) - 1] @ np.array(weights[:-1], np.float32) + weights[-1]


def _triples(key: str) -> set[str]:
    return {f" {key} "[start : start + 3] for start in range(len(key))}
