"""Keeps a snapshot of whatever generation is live, loading the next one beside the one in use."""

import threading
from collections.abc import Callable, Sequence

from retrieval.catalog.filters import Filters
from retrieval.errors import InputError
from retrieval.progress import log
from retrieval.search.index import Index
from retrieval.serving.encoding import QueryEncoder
from retrieval.serving.snapshot import PUBLIC, Question, Snapshot

_EVERY = 0.25  # seconds between looks at the index


class Reloader:
    def __init__(self, index: Index, fields: Sequence[str]) -> None:
        self.index, self._fields = index, fields
        self.snapshot = self._load(None)
        known = self.snapshot.generation.record.fields
        allowed = {name.casefold() for name in (*known, *PUBLIC, "title")}
        if unknown := [name for name in fields if name.strip().casefold() not in allowed]:
            columns = f"one of {', '.join(known)}" if known else "a column of a catalogue given to `index`"
            raise InputError(f"The index has no field {unknown[0]!r}; give --field {columns}.")

    def follow(self, stop: threading.Event, chore: Callable[[], None]) -> None:
        """Run until stopped. Whatever goes wrong, the snapshot in use goes on answering."""
        complaints: dict[object, str] = {}
        while not stop.wait(_EVERY):
            for step in (self._refresh, chore):
                try:
                    step()
                    complaints.pop(step, None)
                except Exception as error:
                    if complaints.get(step) != str(error):
                        log.error("Generation %d stays in use: %s", self.snapshot.generation.number, error)
                    complaints[step] = str(error)

    def _refresh(self) -> None:
        before = self.snapshot
        if self.index.current()[0] is not before.ranker:
            self.snapshot = self._load(before)
            log.info(
                "Serving generation %d, with %s pictures.", self.snapshot.generation.number, self.snapshot.pictures
            )

    def _load(self, before: Snapshot | None) -> Snapshot:
        ranker, encoder = self.index.current()
        queries = before.queries if before and before.queries.encoder is encoder else QueryEncoder(encoder)
        if not before or queries is not before.queries:
            for tokenizer in encoder.tokenizers.values():
                tokenizer.load()
            encoder.texts(["warm"] * (encoder.text_batch + 1))  # opens what a batch runs on
        snapshot = Snapshot(ranker, queries, self._fields)
        snapshot.rank(Question("warm", None, Filters(), False), 1)
        return snapshot
