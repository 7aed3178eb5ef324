"""The user's cache of exported towers. Anything in it can be made again from the weights."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from retrieval.errors import InputError
from retrieval.files.durable import discard, discard_unfinished, is_intact, seal, staged
from retrieval.files.sharing import CACHE_MARK, shared_lock

EXPORT_VERSION = 5  # raise when exports change; features stay valid, as each export is checked against torch


def runtimes() -> Path:
    cache = Path(os.environ.get("CLICKSIGHT_CACHE") or user_cache_path("clicksight"))
    return cache / f"export-{EXPORT_VERSION}"  # not by the runtime's version, which a server may have another of


def prepared(fingerprint: str, export: Callable[[Path], None]) -> Path:
    """Return the folder of this name, first having `export` fill it if it is missing or damaged."""
    folder = runtimes() / fingerprint
    if not is_intact(folder):
        with shared_lock(runtimes().parent / CACHE_MARK):
            discard_unfinished(folder.parent)
            if not is_intact(folder):
                discard(folder)
                with needing_torch(str(folder)), staged(folder) as draft:
                    draft.mkdir()
                    export(draft)
                    seal(draft)
    return folder


@contextmanager
def needing_torch(name: str) -> Iterator[None]:
    """Explain that a server's installation cannot prepare anything."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{name} must be prepared, which needs {error.name}; run `clicksight index` from a full "
            "installation that shares this CLICKSIGHT_CACHE."
        ) from None
