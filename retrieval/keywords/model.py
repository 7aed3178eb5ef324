"""A keyword model: what was changed in the twins, each language's vocabulary, and how the evidence is weighed."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from retrieval.encoders.tokens import Tokenising
from retrieval.keywords.vocabulary import Examples, Vocabulary
from retrieval.model.folder import ModelKind

KEYWORD_MODEL = ModelKind("clicksight_keywords_format", 1, "clicksight keywords train --out")
DEFAULT_BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ITEM, KEYWORD = "item", "keyword"  # the twins
TOWER = "twin"  # the name of an exported one
SCALE, SHIFT = 10.0, -5.0  # from their cosine to a logit


@dataclass(frozen=True)
class Base:
    """The sentence transformer that both twins start from."""

    name: str
    revision: str | None
    fingerprint: str
    context: int
    pad: int


def tokenising(base: Base) -> Tokenising:
    return Tokenising(base.context, "lower", base.pad, padded=False)


@dataclass(frozen=True)
class Blend:
    """Logistic weights for the columns of `Vocabulary.evidence`, with the constant last."""

    known: list[float]  # for keywords that were trained on,
    new: list[float]  # and for the rest, which have only the first columns
    thresholds: dict[str, float] = field(default_factory=dict)  # by language
    new_threshold: float = 0.5  # for any other language


TWINS_ALONE = Blend([SCALE, 0, 0, 0, 0, SHIFT], [SCALE, 0, 0, SHIFT])


@dataclass(frozen=True, eq=False)
class KeywordModel:
    base: Base
    changes: dict[str, np.ndarray]  # the trained weights, as TWIN.PARAMETER
    vocabularies: dict[str, Vocabulary]  # the language with most items first
    blend: Blend

    def twin(self, name: str) -> dict[str, np.ndarray]:
        return {key.removeprefix(f"{name}."): w for key, w in self.changes.items() if key.startswith(f"{name}.")}

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {
            name: KEYWORD_MODEL.digest({"base": self.base.fingerprint}, self.twin(name)) for name in (ITEM, KEYWORD)
        }

    def save(self, folder: Path) -> None:
        tensors = {f"twins.{name}": weight for name, weight in self.changes.items()}
        for number, vocabulary in enumerate(self.vocabularies.values()):
            assert vocabulary.examples
            parts = {"keywords": vocabulary.vectors, "items": vocabulary.examples.vectors}
            tensors |= {f"{number}.{name}": vectors.astype(np.float16) for name, vectors in parts.items()}
            for name, matrix in (("labels", vocabulary.examples.labels), ("tokens", vocabulary.examples.tokens)):
                tensors[f"{number}.{name}"] = np.array(matrix.nonzero(), np.int32)
        keywords = {language: vocabulary.keywords for language, vocabulary in self.vocabularies.items()}
        settings: dict[str, Any] = {"base": vars(self.base), "blend": vars(self.blend), "keywords": keywords}
        KEYWORD_MODEL.write(folder, settings, tensors, b"")

    @classmethod
    def load(cls, folder: Path) -> "KeywordModel":
        with KEYWORD_MODEL.reading(folder) as (settings, tensors):
            vocabularies = {}
            for number, (language, keywords) in enumerate(settings["keywords"].items()):
                items = tensors[f"{number}.items"].astype(np.float32)
                labels, tokens = (tensors[f"{number}.{name}"] for name in ("labels", "tokens"))
                examples = Examples(
                    items, _ones(labels, len(items), len(keywords)), _ones(tokens, len(items), tokens[1].max() + 1)
                )
                vocabularies[language] = Vocabulary(
                    keywords, tensors[f"{number}.keywords"].astype(np.float32), examples
                )
            changes = {name.removeprefix("twins."): w for name, w in tensors.items() if name.startswith("twins.")}
            return cls(Base(**settings["base"]), changes, vocabularies, Blend(**settings["blend"]))


def _ones(places: np.ndarray, *shape: int) -> Any:
    from scipy import sparse  # a server without keywords goes without it

    return sparse.csr_array((np.ones(places.shape[1], np.float32), tuple(places)), shape)
