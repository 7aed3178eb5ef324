"""Publishes what there is of a long first index, now and then, while its pictures are read and encoded."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from retrieval.errors import InputError
from retrieval.progress import log

LONG = 500  # pictures to encode, from which a run in a folder counts as long
FIRST, SOON = 8, 20  # seconds until the first time, and the least until each later one
_SHARE = 10  # so that publishing takes at most about a tenth of the time


@contextmanager
def now_and_then(publish: Callable[[], None]) -> Iterator[None]:
    """On leaving, waits for any publishing that is under way."""
    over = threading.Event()

    def repeat() -> None:
        begun, pause = time.monotonic(), float(FIRST)
        while not over.wait(pause):
            started = time.monotonic()
            try:
                publish()
            except (InputError, OSError) as error:  # the run itself may yet succeed
                log.warning("The unfinished index could not be published: %s", error)
            now = time.monotonic()
            pause = max(SOON, _SHARE * (now - started), (now - begun) / _SHARE)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
