"""Texts to token ids, as open_clip makes them, without importing it."""

import html
import string
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import ftfy
import numpy as np
import tokenizers

from retrieval.encoders.lazy_tokenizer import lazy_tokenizer_for

CLEANINGS = ("canonicalize", "lower", "whitespace", "whitespace_underscore")  # by open_clip's names
_NO_PUNCTUATION = str.maketrans("_", " ", string.punctuation.replace("_", ""))
_LAZY_TEXTS = 8  # texts read before the whole tokenizer is loaded
_LONGEST_TOKEN = 64  # characters; a text is cut to this times the context before any other work


@dataclass(frozen=True)
class Tokenising:
    context: int
    clean: str  # one of CLEANINGS
    pad: int
    padded: bool  # whether the tower needs the whole context, or only the longest text of a batch


class Tokenizer:
    def __init__(self, file: Path, settings: Tokenising) -> None:
        self.settings, self._file, self._lazy_texts = settings, file, _LAZY_TEXTS
        self._whole: tokenizers.Tokenizer | None = None
        self._loading = threading.Lock()

    def load(self) -> tokenizers.Tokenizer:
        """The whole tokenizer. A server calls this as it starts, so that no request has to wait for it."""
        with self._loading:
            self._whole = self._whole or self._set_up(tokenizers.Tokenizer.from_file(str(self._file)))
            return self._whole

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return int64 [texts, length]."""
        rows = [self._encode(text).ids for text in texts]
        length = self.settings.context if self.settings.padded else max(map(len, rows))
        ids = np.full((len(rows), length), self.settings.pad, np.int64)
        for target, row in zip(ids, rows, strict=True):
            target[: len(row)] = row
        return ids

    def own_tokens(self, text: str) -> np.ndarray:
        """The distinct ids, less the marks of start and end."""
        encoding = self._encode(text)
        return np.unique(np.array(encoding.ids, int)[np.equal(encoding.special_tokens_mask, 0)])

    def count(self, text: str) -> int:
        encoding = self._encode(text)
        return len(encoding) + sum(map(len, encoding.overflowing))

    def is_truncated(self, text: str) -> bool:
        """Whether the text is longer than the tower can read."""
        return bool(self._encode(text).overflowing)

    def _encode(self, text: str) -> tokenizers.Encoding:
        text = ftfy.fix_text(text[: _LONGEST_TOKEN * self.settings.context])
        text = html.unescape(html.unescape(text))
        if self.settings.clean == "canonicalize":
            text = text.translate(_NO_PUNCTUATION)
        if self.settings.clean == "whitespace_underscore":
            text = text.replace("_", " ")
        if self.settings.clean in ("canonicalize", "lower"):
            text = text.lower()
        text = " ".join(text.split())
        if self._whole is None and self._lazy_texts > 0:
            self._lazy_texts -= 1
            if lazy := lazy_tokenizer_for(text, self._file):
                return self._set_up(lazy).encode(text)
        return self.load().encode(text)

    def _set_up(self, tokenizer: tokenizers.Tokenizer) -> tokenizers.Tokenizer:
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.settings.context)
        return tokenizer
