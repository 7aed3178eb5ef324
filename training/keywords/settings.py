"""What can be varied in training the keyword twins."""

from dataclasses import dataclass
from typing import Literal

from retrieval.keywords.model import DEFAULT_BASE


@dataclass(frozen=True)
class KeywordSettings:
    base: str = DEFAULT_BASE
    min_count: int = 30
    top: int = 1000
    passes: int = 3
    seed: int = 0
    layers: int = 6  # trained, from the top; the word embeddings and the layers below stay as they are
    batch: int = 64
    rate: float = 5e-4
    loss: Literal["asymmetric", "cross-entropy"] = "asymmetric"
    mixed_batches: bool = False
