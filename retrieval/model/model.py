"""A model: a backbone, and what was learned on top of it.

The learned space is stored beside the backbone's instead of replacing it. `trust` falls to zero for a query that is
unlike those of training, and such a query then ranks exactly as it did untrained.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from retrieval.encoders.backbones import Backbone
from retrieval.errors import InputError
from retrieval.model.behaviour import PREFIX as BEHAVIOUR
from retrieval.model.behaviour import Behaviour
from retrieval.model.domain import domain_trust
from retrieval.model.folder import ADAPTER, SETTINGS, ModelKind
from retrieval.model.heads import WEIGHTS, head
from retrieval.terms.folding import term_ids
from retrieval.terms.lexicon import frequency_in_any, seems_foreign
from retrieval.terms.words import terms, word_count, words_of

SEARCH_MODEL = ModelKind("clicksight_model_format", 2, "clicksight train --out")
TITLE_WEIGHT = 0.12  # of a title with all of a query's terms, in cosine, until clicks say otherwise
HUB_TEXTS, _BEFORE_REFIT = "hub_texts.", "before_refit."  # what the names of tensors start with
_HUB_NEIGHBOURS, _HUB_GROUPS = 8, 256
_FOREIGN = 0.75  # the share of unknown terms from which a query is in none of the trained languages
_NEW_WORDS = (0.2, 0.25)  # shares of them between which the domain gate closes
_NOTES = ("data_digest", "popular_queries", "erasures", "report")  # settings that format 1 lacks


@dataclass(frozen=True)
class FusionWeights:
    """How much each part of the score counts. Training chooses these on held-out data."""

    strength: float = 0
    hubs: float = 0
    titles: float = TITLE_WEIGHT
    links: float = 0
    tolerance: float = 0.2  # the share of unknown terms from which trust rests on the domain gate alone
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
    erasures: int | None = None  # how many there had been, if it learned from recorded clicks
    report: Mapping[str, Any] = field(default_factory=dict)  # from `train`: reason, data, table, agreement and chosen

    @property
    def trained(self) -> bool:
        return bool(self.tensors)

    @property
    def has_heads(self) -> bool:
        """A few clicks make a second stage, but no learned space."""
        return "text.skip" in self.tensors

    @property
    def main_language(self) -> str:
        return self.languages[0] if self.languages else "en"

    @cached_property
    def behaviour(self) -> Behaviour | None:
        return Behaviour.of(self.tensors)

    def untrained(self) -> "Model":
        return Model(self.backbone.untuned())

    def without(self, *prefixes: str) -> "Model":
        return replace(self, tensors={name: t for name, t in self.tensors.items() if not name.startswith(prefixes)})

    def first_stage(self) -> "Model":
        return self.without(BEHAVIOUR)

    def refitted(self, tensors: Mapping[str, np.ndarray]) -> "Model":
        """With tensors fitted on everything. Those that they replace are kept for `before_refit`."""
        earlier = {_BEFORE_REFIT + name: self.tensors[name] for name in tensors}
        return replace(self, tensors={**self.tensors, **tensors, **earlier})

    def before_refit(self) -> "Model":
        """The first stage as it was checked. It has met no held-out text, so it can be compared and started from."""
        kept = {n.removeprefix(_BEFORE_REFIT): t for n, t in self.tensors.items() if n.startswith(_BEFORE_REFIT)}
        return replace(self, tensors=self.without(BEHAVIOUR, _BEFORE_REFIT).tensors | kept)

    @property
    def width(self) -> int:
        learned = self.tensors["text.skip"].shape[1] + 2 * self._hub_languages if self.has_heads else 0
        return self.backbone.dimensions + learned

    def pictures(self, features: np.ndarray) -> np.ndarray:
        """[n, width]: the feature, the learned vector, and the hubness in both spaces for each main language."""
        features = features.astype(np.float32)
        if not self.has_heads:
            return features
        spaces = (features, self.learned("picture", features))
        hubs = [_hubness(*pair) for texts in self._hub_texts for pair in zip(spaces, texts, strict=True)]
        return np.column_stack([*spaces, *hubs])

    def queries(
        self, features: np.ndarray, texts: Sequence[str], familiarity: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """[n, width], and the trust in each. A caller that has their `familiarity` already gives it."""
        features = features.astype(np.float32)
        if not self.has_heads:
            return features, np.zeros(len(texts))
        trust = self.familiarity(features, texts) if familiarity is None else familiarity
        if self.mix.brief < 1:
            trust = trust * np.interp([word_count(text) for text in texts], (2, 8), (self.mix.brief, 1))
        unknown, languages = np.array([self._reading(text)[:2] for text in texts]).reshape(-1, 2).T
        own = (languages[:, None] == np.arange(self._hub_languages)) & (unknown[:, None] < _FOREIGN)
        hubs = np.kron(own, [-self.mix.hubs, -self.mix.hubs * self.mix.strength])
        learned = np.column_stack([self.mix.strength * self.learned("text", features), hubs])
        return np.column_stack([features, trust[:, None] * learned]).astype(np.float32), trust

    def familiarity(self, features: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """From 0 to 1: how far each query is like those of training, in its terms or else in its meaning."""
        if not self.trained:
            return np.zeros(len(texts))
        trust = (1 - np.array([self._reading(text)[0] for text in texts]) / self.mix.tolerance).clip(0, 1)
        if (unsure := trust < 1).any():
            near = domain_trust(features[unsure], self.tensors)
            for place, row in zip(np.flatnonzero(near), np.flatnonzero(unsure)[near > 0], strict=True):
                trust[row] = max(trust[row], near[place] * np.interp(self._new_words(texts[row]), _NEW_WORDS, (1, 0)))
        return trust

    def _new_words(self, text: str) -> float:
        """The share of a text's terms that are right words of the main language, and that training never met.

        "Black watches" lies near "black wallets", yet a model that has seen no watch would spoil it.
        """
        language = self.main_language
        words = {word: own for word in words_of(text, language) if (own := known_ids(terms(word, language), language))}
        unknown = [word for word, own in words.items() if own[0] not in self._known]
        new = [word for word in unknown if frequency_in_any(word, [language])]
        return len(new) / len(words) if new and not seems_foreign(unknown, [language]) else 0

    def knows(self, text: str) -> bool:
        """Whether training met every term of this text."""
        return self.trained and self._reading(text)[0] == 0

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
            notes = {name: settings[name] for name in _NOTES if name in settings}
            return cls(backbone, FusionWeights(**settings["mix"]), tensors, *learned, **notes)

    def _settings(self) -> dict[str, Any]:
        notes = {name: note for name in _NOTES if (note := getattr(self, name)) not in (None, {})}
        return notes | {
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
    def _hub_languages(self) -> int:
        return sum(name.startswith(HUB_TEXTS) for name in self.tensors)

    @cached_property
    def _hub_texts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        features = (self.tensors[f"{HUB_TEXTS}{number}"].astype(np.float32) for number in range(self._hub_languages))
        return [(texts, self.learned("text", texts)) for texts in features]


def _hubness(pictures: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """A hub is near many texts, so it turns up for queries that it does not answer."""
    count, step, found = min(_HUB_NEIGHBOURS, len(texts)), 512, []
    padded = np.full((step, -(-len(texts) // _HUB_GROUPS) * _HUB_GROUPS), -np.inf, np.float32)
    for start in range(0, len(pictures), step):
        block = padded[: len(pictures) - start]
        np.matmul(pictures[start : start + step], texts.T, out=block[:, : len(texts)])
        # The nearest texts lie in the groups with the highest maxima, which is far less to sort.
        groups = block.reshape(len(block), -1, _HUB_GROUPS)
        best = np.argpartition(groups.max(axis=1), -count)[:, None, -count:]
        nearest = np.take_along_axis(groups, best, axis=2).reshape(len(block), -1)
        found.append(np.partition(nearest, -count)[:, -count:].mean(axis=1))
    return np.concatenate(found or [np.zeros(0, np.float32)])


def known_ids(words: Sequence[str], language: str) -> list[int]:
    """Ids of query terms. German "Rock" is not English "rock"."""
    return term_ids(f"{language} {word}" for word in words)


def text_id(words: Sequence[str]) -> int:
    return int.from_bytes(hashlib.sha256(" ".join(sorted(words)).encode()).digest()[:7])
