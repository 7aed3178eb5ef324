"""Keeps a `Searcher` for whatever generation is live, loading the next one beside the one in use."""

import threading
from collections.abc import Callable, Sequence

from retrieval.errors import InputError
from retrieval.progress import log
from retrieval.search.index import Index
from retrieval.search.requests import SearchRequest
from retrieval.search.searcher import Searcher

PUBLIC = ("id", "url")  # the catalogue's columns that need no naming
_EVERY = 0.2  # seconds between looks at the index


class Reloader:
    """A request keeps to one searcher, so it never mixes two models."""

    def __init__(self, index: Index, fields: Sequence[str]) -> None:
        self.index, self.public = index, frozenset(name.strip().lower() for name in (*PUBLIC, *fields))
        self.searcher = index.searcher()
        known = self.searcher.fields(None)
        if unknown := [name for name in fields if name.strip().lower() not in (*known, *PUBLIC, "title")]:
            columns = f"one of {', '.join(known)}" if known else "a column of a catalogue given to `index`"
            raise InputError(f"The index has no field {unknown[0]!r}; give --field {columns}.")
        self._warm(self.searcher)

    def follow(self, stop: threading.Event, chore: Callable[[], None]) -> None:
        """Run until stopped. Whatever goes wrong, the searcher in use goes on answering."""
        complaints: dict[object, str] = {}
        while not stop.wait(_EVERY):
            for step in (self._refresh, chore):
                try:
                    step()
                    complaints.pop(step, None)
                except Exception as error:
                    if complaints.get(step) != str(error):
                        log.error("Generation %d stays in use: %s", self.searcher.generation.number, error)
                    complaints[step] = str(error)

    def _refresh(self) -> None:
        searcher = self.index.searcher()
        if searcher.generation.number != self.searcher.generation.number:
            self._warm(searcher)
            log.info("Serving generation %d, with %s items.", searcher.generation.number, len(searcher.catalog))
        self.searcher = searcher

    def _warm(self, searcher: Searcher) -> None:
        """Load what the first requests would otherwise wait for."""
        for tokenizer in searcher.encoder.tokenizers.values():
            tokenizer.load()
        searcher.encoder.texts(["warm"] * (searcher.encoder.text_batch + 1))  # opens what a batch runs on
        counted = tuple(name for name in searcher.fields(self.public) if name not in PUBLIC)
        searcher.search(SearchRequest("warm", counts=counted))
        searcher.warm()
