"""Progress and notices, on stderr. Silent unless the `clicksight` logger is at INFO, as commands set it."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("clicksight")


@contextmanager
def progress(doing: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. Quick jobs show none, and a log file gets few lines."""
    with tqdm(
        desc=doing,
        total=total,
        unit=f" {unit}",
        delay=1,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        maxinterval=60,
        smoothing=0.05,
        disable=not log.isEnabledFor(logging.INFO),
    ) as bar:
        yield bar.update
