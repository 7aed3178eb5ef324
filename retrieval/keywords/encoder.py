"""One of the twins, on the CPU runtime."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from retrieval.encoders.cache import prepared
from retrieval.encoders.encoder import encode_texts
from retrieval.encoders.sessions import Sessions
from retrieval.encoders.tokens import Tokenizer
from retrieval.keywords.model import TOWER, KeywordModel, tokenising


class TwinEncoder:
    """It is exported on first use, so the keyword twin only if there is a new vocabulary to encode."""

    def __init__(self, model: KeywordModel, twin: str) -> None:
        self._model, self._twin = model, twin
        self._sessions = Sessions(lambda: self.folder)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        return encode_texts(texts, self.tokenizer, partial(self._sessions.run, TOWER), batch=1)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.folder / "tokenizer.json", tokenising(self._model.base))

    @cached_property
    def folder(self) -> Path:
        def export(draft: Path) -> None:
            from retrieval.keywords.twins import export_twin  # imports torch

            export_twin(self._model.base, self._model.twin(self._twin), draft)

        return prepared(f"twin-{self._model.fingerprints[self._twin]}", export)
