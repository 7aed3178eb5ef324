"""Encodes the queries of concurrent requests together, and remembers their features."""

import queue
import threading
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np
from cachetools import LRUCache

from retrieval.encoders.encoder import CpuEncoder
from retrieval.encoders.sessions import CORES

_REMEMBERED = 10_000


class QueryEncoder:
    """A lone query gets every core at once. Those that arrive meanwhile go next, as one batch."""

    def __init__(self, encoder: CpuEncoder) -> None:
        self.encoder = encoder
        self._features: LRUCache[str, Future[np.ndarray]] = LRUCache(_REMEMBERED)
        self._waiting: queue.SimpleQueue[tuple[str, Future[np.ndarray]]] = queue.SimpleQueue()
        self._asking, self._turn = threading.Lock(), threading.Condition()
        self._running = False

    def features(self, texts: Sequence[str]) -> np.ndarray:
        with self._asking:
            for text in dict.fromkeys(texts):
                if text not in self._features:
                    self._features[text] = Future()
                    self._waiting.put((text, self._features[text]))
            wanted = [self._features[text] for text in texts]
        return np.array(list(map(self._await, wanted)))

    def remember(self, texts: Sequence[str], features: np.ndarray) -> None:
        """Features that were stored earlier."""
        with self._asking:
            for text, feature in zip(texts, features.astype(np.float32), strict=True):
                self._features[text] = known = Future[np.ndarray]()
                known.set_result(feature)

    def _await(self, feature: Future[np.ndarray]) -> np.ndarray:
        while True:  # whoever finds the encoder idle runs it, for everyone
            with self._turn:
                self._turn.wait_for(lambda: feature.done() or not self._running)
                if feature.done():
                    return feature.result()
                self._running = True
            try:
                self._encode_waiting()
            finally:
                with self._turn:
                    self._running = False
                    self._turn.notify_all()

    def _encode_waiting(self) -> None:
        count = min(self._waiting.qsize(), 4 * CORES * self.encoder.text_batch)
        if count > CORES:
            count -= count % CORES  # so that no core idles at the end
        texts, futures = zip(*(self._waiting.get() for _ in range(count)), strict=True)
        try:
            for future, feature in zip(futures, self.encoder.texts(texts), strict=True):
                future.set_result(feature.astype(np.float16).astype(np.float32))  # as a stored one would be
        except Exception as error:
            with self._asking:
                for text, future in zip(texts, futures, strict=True):
                    self._features.pop(text, None)
                    future.set_exception(error)
