"""Keeps a `Searcher` for whatever generation is live, loading the next one beside the one in use."""

from collections.abc import Sequence

from retrieval.errors import InputError
from retrieval.progress import log
from retrieval.search.index import Index
from retrieval.search.interleave import Interleaver
from retrieval.search.requests import SearchRequest
from retrieval.search.searcher import Searcher
from retrieval.serving.chores import Chore
from retrieval.terms.words import can_segment_japanese

PUBLIC = ("id", "url")  # the catalogue's columns that need no naming
_EVERY, _PROBE_EVERY = 0.2, 1.0  # seconds between looks at the index, and at a Qdrant server
_PASSING = 1.5  # seconds; a failure that is over by then does not show in the server's health


class Reloader:
    """A request keeps to one searcher, so it never mixes two models."""

    def __init__(self, index: Index, fields: Sequence[str]) -> None:
        self.index, self.public = index, frozenset(name.strip().lower() for name in (*PUBLIC, *fields))
        self.searcher = index.searcher()
        known = self.searcher.fields(None)
        if unknown := [name for name in fields if name.strip().lower() not in (*known, *PUBLIC, "title")]:
            columns = f"one of {', '.join(known)}" if known else "a column of a catalogue given to `index`"
            raise InputError(f"The index has no field {unknown[0]!r}; give --field {columns}.")
        if "ja" in self.searcher.catalog.schema.languages and not can_segment_japanese():
            raise InputError(
                'The catalogue has Japanese text; in the clone, run `pip install "./docker/server[japanese]"`.'
            )
        self._warm(self.searcher)
        self._following = Chore("The index cannot be followed, so its last state stays in use", self._refresh, _EVERY)
        self._probing = Chore("The store does not answer", self._probe, _PROBE_EVERY)
        self._interleaver: Interleaver | None = None
        experiment = Chore("The experiment cannot be followed", self._follow_experiment, _EVERY)
        self.chores = [self._following, self._probing, experiment]

    def interleaver(self, searcher: Searcher) -> Interleaver | None:
        """During an experiment; and only while it knows of every write and takedown that this searcher does."""
        interleaver = self._interleaver
        return interleaver if interleaver and interleaver.live is searcher else None

    def trouble(self) -> str | None:
        """Why this server should get no traffic, in words that give nothing away."""
        if self._following.has_failed_for(_PASSING):
            return "stale"
        return "store-down" if self._probing.has_failed_for(_PASSING) else None

    def _refresh(self) -> None:
        """Whatever goes wrong, the searcher in use goes on answering, and takedowns still reach it."""
        try:
            searcher = self.index.searcher()
            if searcher.generation.number != self.searcher.generation.number:
                self._warm(searcher)
                log.info("Serving generation %d, with %s items.", searcher.generation.number, len(searcher.catalog))
        except Exception:
            self.searcher = self.searcher.refreshed()
            raise
        self.searcher = searcher

    def _follow_experiment(self) -> None:
        self._interleaver = Interleaver.of(self.searcher, self._interleaver)

    def _probe(self) -> None:
        if self.searcher.generation.record.qdrant:
            self.searcher.vectors.check()

    def _warm(self, searcher: Searcher) -> None:
        """Load what the first requests would otherwise wait for."""
        for tokenizer in searcher.encoder.tokenizers.values():
            tokenizer.load()
        searcher.encoder.texts(["warm"] * (searcher.encoder.text_batch + 1))  # opens what a batch runs on
        counted = tuple(name for name in searcher.fields(self.public) if name not in PUBLIC)
        searcher.search(SearchRequest("warm", counts=counted))
        searcher.warm()
