"""Texts to token ids, as open_clip makes them, without importing it."""

import html
import string
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import ftfy
import numpy as np
import tokenizers

_NO_PUNCTUATION = str.maketrans("_", " ", string.punctuation.replace("_", ""))
_LONGEST_TOKEN = 64  # characters; a text is cut to this times the context before any other work


@dataclass(frozen=True)
class Tokenising:
    context: int
    clean: str  # open_clip's name for the cleaning: canonicalize, lower or whitespace
    pad: int
    padded: bool  # whether the tower needs the whole context, or only the longest text of a batch


class Tokenizer:
    def __init__(self, file: Path, settings: Tokenising) -> None:
        self.settings = settings
        self._tokenizer = tokenizers.Tokenizer.from_file(str(file))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(settings.context)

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

    def cuts(self, text: str) -> bool:
        """Whether the text is longer than the tower can read."""
        return bool(self._encode(text).overflowing)

    def _encode(self, text: str) -> tokenizers.Encoding:
        text = ftfy.fix_text(text[: _LONGEST_TOKEN * self.settings.context])
        text = html.unescape(html.unescape(text))
        if self.settings.clean == "canonicalize":
            text = text.translate(_NO_PUNCTUATION)
        if self.settings.clean in ("canonicalize", "lower"):
            text = text.lower()
        return self._tokenizer.encode(" ".join(text.split()))
