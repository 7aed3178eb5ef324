"""What every encoder does around its runtime: decoding, tokenising, batching and choosing a tower."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from retrieval.encoders.backbones import runtime_folder
from retrieval.encoders.description import OTHER_LANGUAGES, PICTURES, TEXTS, Backbone
from retrieval.encoders.sessions import CORES
from retrieval.encoders.tokens import Tokenizer
from retrieval.encoders.vectors import unit
from retrieval.files.pictures import Source, Unreadable, read_pixels
from retrieval.terms.languages import odds_against_english

Item = TypeVar("Item")
Result = TypeVar("Result")


class Encoder(ABC):
    picture_batch: int
    text_batch: int

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone

    @abstractmethod
    def run(self, tower: str, inputs: np.ndarray, alone: bool) -> np.ndarray:
        """Run one batch. `alone` says that no other batch is being run beside it."""

    def pictures(
        self, items: Sequence[Source], most_pixels: int | None = None
    ) -> Generator[np.ndarray | Unreadable, None, None]:
        """Yield each picture's feature, or why it has none, in order. Decoding overlaps inference."""

        def decode(item: Source) -> np.ndarray | Unreadable:
            try:
                return read_pixels(item, self.backbone.framing, most_pixels)
            except Unreadable as problem:
                return problem

        def encode(batch: Sequence[Source]) -> list[np.ndarray | Unreadable]:
            decoded = [decode(item) for item in batch]
            good = [pixels for pixels in decoded if isinstance(pixels, np.ndarray)]
            features = iter(unit(self.run(PICTURES, np.stack(good), len(items) == 1)) if good else ())
            return [next(features) if isinstance(pixels, np.ndarray) else pixels for pixels in decoded]

        for results in _side_by_side(encode, _batches(items, self.picture_batch)):
            yield from results

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return [texts, dimensions]."""
        towers = [self.tower_for(text) for text in texts]
        features = np.empty((len(texts), self.backbone.dimensions), np.float32)
        for tower in set(towers):
            rows = [row for row, chosen in enumerate(towers) if chosen == tower]
            own = [texts[row] for row in rows]
            features[rows] = encode_texts(own, self.tokenizers[tower], partial(self.run, tower), self.text_batch)
        return features

    def is_truncated(self, text: str) -> bool:
        """Whether only the start of this text is read."""
        if text.isascii() and all(len(text) < how.context - 2 for how in self.backbone.tokenising.values()):
            return False  # a token is at least a character
        return self.tokenizers[self.tower_for(text)].is_truncated(text)

    @cached_property
    def tokenizers(self) -> dict[str, Tokenizer]:
        folder = runtime_folder(self.backbone)
        return {tower: Tokenizer(folder / f"{tower}.json", how) for tower, how in self.backbone.tokenising.items()}

    def tower_for(self, text: str) -> str:
        """Two signs that a text is not English, each weak on short texts alone: its letters say so, and an English
        vocabulary spells it in more pieces than a multilingual one."""
        if len(self.tokenizers) == 1:
            return TEXTS
        extra_pieces = self.tokenizers[TEXTS].count(text) - self.tokenizers[OTHER_LANGUAGES].count(text)
        return OTHER_LANGUAGES if extra_pieces + odds_against_english(text) / 3 > 1 else TEXTS


def encode_texts(
    texts: Sequence[str], tokenizer: Tokenizer, run: Callable[[np.ndarray, bool], np.ndarray], batch: int
) -> np.ndarray:
    """Unit vectors of one or more texts, from one tower."""
    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))  # like lengths need little padding
    jobs = _batches([texts[row] for row in order], batch)
    encoded = _side_by_side(lambda job: run(tokenizer(job), len(jobs) == 1), jobs)
    return unit(np.concatenate(list(encoded))[np.argsort(order)])


def _batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _side_by_side(work: Callable[[Item], Result], jobs: Sequence[Item]) -> Iterable[Result]:
    """Map in order on a thread per core, running only a little ahead of the reader."""
    if len(jobs) < 2:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(CORES) as pool:
        running: deque[Future[Result]] = deque()
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > 3 * CORES:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
