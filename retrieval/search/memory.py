"""What is remembered between requests, so that a popular one is worked out once."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

Value = TypeVar("Value")


class Memory(Generic[Value]):
    """Keeps the values last used, up to so many bytes by `size`. Nothing is kept under the key None."""

    def __init__(self, most: int, size: Callable[[Value], int]) -> None:
        self._values = LRUCache[Hashable, Value](most, lambda value: min(size(value), most))
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Value | None:
        with self._lock:
            return self._values.get(key)

    def keep(self, key: Hashable, value: Value) -> Value:
        if key is not None:
            with self._lock:
                self._values[key] = value
        return value
