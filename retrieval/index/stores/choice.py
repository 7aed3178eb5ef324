"""Which store an index uses. Each one's library is imported only if it is needed."""

from pathlib import Path

from retrieval.index.stores.contract import Store


def open_store(folder: Path, identity: str, url: str | None) -> Store:
    if url:
        from retrieval.index.stores.server import ServerStore

        return ServerStore(url, identity)
    from retrieval.index.stores.embedded import EmbeddedStore

    return EmbeddedStore(folder)
