"""Searchers for models that are not live, on today's items, to set beside the live one."""

import threading
from contextlib import suppress

from cachetools import LRUCache

from retrieval.errors import InputError
from retrieval.index.generation import Generation
from retrieval.model.model import Model
from retrieval.search.searcher import Searcher

UNTRAINED = "untrained"
MOST_IN_MEMORY = 100_000  # pictures, for a model whose vectors are not stored
_KEPT, _IDLE = 3, 600  # searchers, and the seconds for which they outlast their use


class Contenders:
    """They take memory and keep generations from being cleared away, so they are dropped when nobody looks."""

    def __init__(self) -> None:
        self._searchers: LRUCache[tuple[int, str], Searcher] = LRUCache(_KEPT)
        self._loading, self._expiry = threading.Lock(), threading.Timer(0, self._forget)

    def searcher(self, live: Searcher, name: str) -> Searcher:
        """`name` is that of a kept model, or UNTRAINED."""
        if name == live.generation.record.model or (name == UNTRAINED and not live.model.trained):
            return live
        with self._loading:
            self._expiry.cancel()
            self._expiry = threading.Timer(_IDLE, self._forget)
            self._expiry.daemon = True
            self._expiry.start()
            key = live.generation.number, name
            self._searchers[key] = (self._searchers.get(key) or _open(live, name)).refreshed()
            return self._searchers[key]

    def _forget(self) -> None:
        with self._loading:
            self._searchers.clear()


def _open(live: Searcher, name: str) -> Searcher:
    folder, record = live.generation.folder, live.generation.record
    if name not in (UNTRAINED, *(path.name for path in folder.model_path("").iterdir())):
        raise InputError(f"The index keeps no model {name[:40]!r} any more; choose another.")
    model = live.model.untrained() if name == UNTRAINED else Model.load(folder.model_path(name))
    candidates, wanted = folder.manifest().candidates, (record.catalog, model.digest())
    for number in reversed(folder.generation_numbers()):
        with suppress(InputError):
            kept = Generation(folder, number)
            is_stored = not kept.record.qdrant or number in candidates
            if is_stored and (kept.record.catalog, kept.record.model) == wanted:
                kept.hold()
                return Searcher(kept, queries=live.queries)
    if live.catalog.picture_count > MOST_IN_MEMORY:
        raise InputError(
            f"That model has no stored vectors for today's items, and there are over {MOST_IN_MEMORY:,} pictures; "
            "compare it with `clicksight eval --against`."
        )
    return Searcher(live.generation, model, live.queries)
