"""What a picture itself says of each keyword, through the backbone's shared text and picture space."""

import threading

import numpy as np

from retrieval.encoders.encoder import CpuEncoder
from retrieval.index.features import text_features
from retrieval.index.folder import IndexFolder
from retrieval.keywords.vocabulary import Vocabulary

# Logistic weights, fitted to emoji by tests/benchmarks/keywords.py. Keyword items come without pictures, so
# `keywords train` cannot fit them.
_ALONE = (1.85, 1.12, -0.15)  # for standing out, the keyword's share of uses, and the constant
_WITH_TEXT = (0.87, 0.91, -1.74)  # for the text's logit, standing out, and the constant
PICTURE_THRESHOLD = 0.18


class ZeroShotTagger:
    """It uses the backbone's space alone. What search has learned suits the shop's own pictures and only some
    keywords, so it would lift those keywords above the rest for any upload."""

    def __init__(self, folder: IndexFolder, encoder: CpuEncoder) -> None:
        self._encoder, self._store = encoder, folder.text_features(encoder.backbone)
        self._queries: dict[Vocabulary, np.ndarray] = {}
        self._encoding = threading.Lock()

    def standing_out(self, feature: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
        """The picture's cosine with each keyword, in deviations from the vocabulary's mean."""
        with self._encoding:
            if vocabulary not in self._queries:
                features = text_features(self._store, lambda: self._encoder, vocabulary.keys)
                self._queries[vocabulary] = features.astype(np.float32)
        scores = self._queries[vocabulary] @ feature.astype(np.float32)
        return (scores - scores.mean()) / max(scores.std(), 1e-6)


def share_of_uses(vocabulary: Vocabulary) -> np.ndarray:
    """As a logarithm."""
    return np.log((vocabulary.uses + 3) / (vocabulary.uses + 3).sum())


def with_picture(from_text: np.ndarray | None, standing_out: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """Logits, from those of the text if there is one."""
    if from_text is None:
        return _ALONE[0] * standing_out + _ALONE[1] * share_of_uses(vocabulary) + _ALONE[2]
    return _WITH_TEXT[0] * from_text + _WITH_TEXT[1] * standing_out + _WITH_TEXT[2]
