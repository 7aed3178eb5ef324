"""What a server does again and again beside its requests. Each has a thread, so one that hangs holds up no other."""

import threading
import time
from collections.abc import Callable

from retrieval.progress import log


class Chore:
    def __init__(self, failure: str, step: Callable[[], object], every: float) -> None:
        """`failure` says in the log what it means if the step raises. `every` is in seconds."""
        self._failure, self._step, self._every = failure, step, every
        self._complaint: str | None = None
        self._succeeded = time.monotonic()

    def start(self, stop: threading.Event) -> threading.Thread:
        self._succeeded = time.monotonic()
        thread = threading.Thread(target=self._repeat, args=(stop,), daemon=True)
        thread.start()
        return thread

    def has_failed_for(self, seconds: float) -> bool:
        return self._complaint is not None and time.monotonic() - self._succeeded > seconds

    def _repeat(self, stop: threading.Event) -> None:
        while not stop.wait(self._every):
            try:
                self._step()
                self._complaint, self._succeeded = None, time.monotonic()
            except Exception as error:
                if self._complaint != str(error):
                    log.error("%s: %s", self._failure, error)
                self._complaint = str(error)
