"""Encodes the queries of concurrent requests together, and remembers their features."""

import queue
import threading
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

    def feature(self, text: str) -> np.ndarray:
        with self._asking:
            if (feature := self._features.get(text)) is None:
                feature = self._features[text] = Future()
                self._waiting.put((text, feature))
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
                future.set_result(feature.copy())
        except Exception as error:
            with self._asking:
                for text, future in zip(texts, futures, strict=True):
                    self._features.pop(text, None)
                    future.set_exception(error)
