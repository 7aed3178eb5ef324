"""Encodes the queries of concurrent requests together, and remembers their features."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
from cachetools import LRUCache

from retrieval.batching import Batcher
from retrieval.encoders.encoder import CpuEncoder
from retrieval.encoders.sessions import CORES

_REMEMBERED = 10_000


class QueryEncoder:
    """A lone query gets every core at once. Those that arrive meanwhile go next, as one batch."""

    def __init__(self, encoder: CpuEncoder) -> None:
        self.encoder = encoder
        self._features: LRUCache[str, Future[np.ndarray]] = LRUCache(_REMEMBERED)
        self._batcher, self._asking = Batcher(self._encode, self._batch_size), threading.Lock()

    def features(self, texts: Sequence[str]) -> np.ndarray:
        with self._asking:
            for text in dict.fromkeys(texts):
                if (known := self._features.get(text)) is None or (known.done() and known.exception()):
                    self._features[text] = self._batcher.submit(text)
            wanted = [self._features[text] for text in texts]
        return np.array(list(map(self._batcher.result, wanted)))

    def remember(self, texts: Sequence[str], features: np.ndarray) -> None:
        """Features that were stored earlier."""
        with self._asking:
            for text, feature in zip(texts, features.astype(np.float32), strict=True):
                self._features[text] = known = Future[np.ndarray]()
                known.set_result(feature)

    def _encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        return list(self.encoder.texts(texts).astype(np.float16).astype(np.float32))  # as stored ones would be

    def _batch_size(self, waiting: int) -> int:
        count = min(waiting, 4 * CORES * self.encoder.text_batch)
        return count - count % CORES if count > CORES else count  # so that no core idles at the end
