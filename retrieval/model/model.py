"""A model: a backbone, and what was learned on top of it.

The learned space is stored beside the backbone's instead of replacing it. `trust` falls to zero for a query whose
terms training never met, and such a query then ranks exactly as it did untrained.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from retrieval.encoders.backbones import Backbone
from retrieval.errors import InputError
from retrieval.model.folder import ADAPTER, SETTINGS, ModelKind
from retrieval.model.heads import WEIGHTS, head
from retrieval.terms.folding import term_ids
from retrieval.terms.words import terms, word_count

SEARCH_MODEL = ModelKind("clicksight_model_format", 1, "clicksight train --out")
TITLE_WEIGHT = 0.12  # of a title with all of a query's terms, in cosine, until clicks say otherwise
_HUB_NEIGHBOURS = 8


@dataclass(frozen=True)
class FusionWeights:
    """How much each part of the score counts. Training chooses these on held-out data."""

    strength: float = 0
    hubs: float = 0
    titles: float = TITLE_WEIGHT
    links: float = 0
    tolerance: float = 0.2  # the share of unknown terms at which trust reaches zero
    brief: float = 1  # trust in a query of two words, rising to full at eight; titles teach little about short ones


@dataclass(frozen=True, eq=False)
class Model:
    backbone: Backbone
    mix: FusionWeights = FusionWeights()
    tensors: dict[str, np.ndarray] = field(default_factory=dict)  # described in docs/storage.md
    languages: Sequence[str] = ()  # trained on, commonest first
    tasks: Sequence[str] = ()  # those that it was validated on
    trained_until: float | None = None  # the time of the last search trained on
    data_digest: str | None = None  # of what it was trained on
    popular_queries: Mapping[str, int] = field(default_factory=dict)  # that several users found useful

    @property
    def trained(self) -> bool:
        return bool(self.tensors)

    def untrained(self) -> "Model":
        return Model(self.backbone.untuned())

    @property
    def width(self) -> int:
        learned = self.tensors["text.skip"].shape[1] + 2 * len(self._hub_texts) if self.trained else 0
        return self.backbone.dimensions + learned

    def pictures(self, features: np.ndarray) -> np.ndarray:
        """[n, width]: the feature, the learned vector, and the hubness in both spaces for each main language."""
        features = features.astype(np.float32)
        if not self.trained:
            return features
        spaces = (features, self.learned("picture", features))
        hubs = [_hubness(*pair) for texts in self._hub_texts for pair in zip(spaces, texts, strict=True)]
        return np.column_stack([*spaces, *hubs])

    def queries(self, features: np.ndarray, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """[n, width], and the trust in each."""
        features = features.astype(np.float32)
        if not self.trained:
            return features, np.zeros(len(texts))
        unknown, languages = np.array([self._reading(text)[:2] for text in texts]).reshape(-1, 2).T
        trust = (1 - unknown / self.mix.tolerance).clip(0, 1)
        if self.mix.brief < 1:
            trust *= np.interp([word_count(text) for text in texts], (2, 8), (self.mix.brief, 1))
        own = languages[:, None] == np.arange(len(self._hub_texts))
        hubs = np.kron(own, [-self.mix.hubs, -self.mix.hubs * self.mix.strength])
        learned = np.column_stack([self.mix.strength * self.learned("text", features), hubs])
        return np.column_stack([features, trust[:, None] * learned]).astype(np.float32), trust

    def knows(self, text: str) -> bool:
        """Whether training met every term of this text."""
        return self._reading(text)[0] == 0

    def picture_query(self, feature: np.ndarray) -> np.ndarray:
        """Pictures are compared with each other as the backbone sees them."""
        return np.pad(feature.astype(np.float32), (0, self.width - len(feature)))

    def learned(self, tower: str, features: np.ndarray) -> np.ndarray:
        return head(features, {name: self.tensors[f"{tower}.{name}"] for name in WEIGHTS})

    def linked(self, text: str) -> dict[int, float]:
        links: dict[int, float] = {}
        sources, targets, weights = (self.tensors[f"links.{name}"] for name in ("query", "title", "weight"))
        ids = np.array(self._reading(text)[2], np.uint32)
        for start, end in zip(sources.searchsorted(ids), sources.searchsorted(ids, "right"), strict=True):
            for term, weight in zip(targets[start:end].tolist(), weights[start:end].tolist(), strict=True):
                links[term] = links.get(term, 0) + weight
        return links

    def has_seen(self, text: str) -> bool:
        """Whether a text with just these terms was trained on."""
        return self.trained and any(text_id(terms(text, language)) in self._seen for language in self.languages)

    def require_fit(self, backbone: Backbone, name: str, remedy: str) -> None:
        if self.backbone.untuned().fingerprint != backbone.untuned().fingerprint:
            raise InputError(
                f"The model {name} is for {self.backbone.name} ({self.backbone.fingerprint}), but the index holds "
                f"features of {backbone.name} ({backbone.fingerprint}); {remedy}."
            )

    def digest(self) -> str:
        return SEARCH_MODEL.digest(self._settings(), self.tensors)

    def save(self, folder: Path) -> None:
        SEARCH_MODEL.write(folder, self._settings(), self.tensors, self.backbone.adapter)

    @staticmethod
    def is_at(folder: Path) -> bool:
        return (folder / SETTINGS).is_file()

    @classmethod
    def load(cls, folder: Path) -> "Model":
        with SEARCH_MODEL.reading(folder) as (settings, tensors):
            backbone = Backbone.from_json(settings["backbone"])
            if backbone.base:
                backbone = backbone.tuned((folder / ADAPTER).read_bytes())
            learned = (settings[name] for name in ("languages", "tasks", "trained_until"))
            return cls(backbone, FusionWeights(**settings["mix"]), tensors, *learned)

    def _settings(self) -> dict[str, Any]:
        return {
            "backbone": self.backbone.to_json(),
            "mix": asdict(self.mix),
            "languages": list(self.languages),
            "tasks": list(self.tasks),
            "trained_until": self.trained_until,
        }

    def _reading(self, text: str) -> tuple[float, int, list[int]]:
        """The share of unknown terms, the language and the terms, in the trained language that knows most of them."""
        readings = [(1.0, 0, list[int]())]
        for number, language in enumerate(self.languages):
            if ids := known_ids(terms(text, language), language):
                readings.append((sum(term not in self._known for term in ids) / len(ids), number, ids))
        return min(readings)

    @cached_property
    def _known(self) -> frozenset[int]:
        return frozenset(self.tensors["known_terms"].tolist())

    @cached_property
    def _seen(self) -> frozenset[int]:
        return frozenset(self.tensors["seen_texts"].tolist())

    @cached_property
    def _hub_texts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        stored = (self.tensors.get(f"hub_texts.{number}") for number in range(len(self.languages)))
        features = [texts.astype(np.float32) for texts in stored if texts is not None]
        return [(texts, self.learned("text", texts)) for texts in features]


def _hubness(pictures: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """A hub is near many texts, so it turns up for queries that it does not answer."""
    count, step = min(_HUB_NEIGHBOURS, len(texts)), 1024
    blocks = (pictures[start : start + step] @ texts.T for start in range(0, len(pictures), step))
    return np.concatenate([np.partition(block, -count)[:, -count:].mean(axis=1) for block in blocks])


def known_ids(words: Sequence[str], language: str) -> list[int]:
    """Ids of query terms. German "Rock" is not English "rock"."""
    return term_ids(f"{language} {word}" for word in words)


def text_id(words: Sequence[str]) -> int:
    return int.from_bytes(hashlib.sha256(" ".join(sorted(words)).encode()).digest()[:7])
