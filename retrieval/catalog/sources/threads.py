"""Reading pictures in the background, while the caller encodes those that have come."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from retrieval.catalog.sources.contract import Found

_BATCH, _AHEAD = 16, 256  # pictures in a task, and tasks that may wait for the caller


def in_threads(read: Callable[[str], Found], names: Sequence[str], threads: int) -> Generator[Found]:
    size = max(1, min(_BATCH, len(names) // threads))
    pool, pending = ThreadPoolExecutor(threads), deque[Future[list[Found]]]()
    try:
        for start in range(0, len(names), size):
            pending.append(pool.submit(list, map(read, names[start : start + size])))
            if len(pending) > _AHEAD:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
