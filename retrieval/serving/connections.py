"""Clients that connect and then stall must not use up the process's open files."""

import asyncio
import resource
from contextlib import suppress

from uvicorn.protocols.http.h11_impl import H11Protocol

from retrieval.serving import limits

_OWN_FILES = 256  # for the index, the journal and the store


def most_connections() -> int:
    """Raise the limit on open files as far as is needed and allowed. A connection may hold a picture's file too."""
    wanted, (soft, hard) = 2 * limits.CONNECTIONS + _OWN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with suppress(ValueError):  # macOS has a ceiling of its own
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard >= 0 else wanted, hard))
        return max(16, (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - _OWN_FILES) // 2)
    return limits.CONNECTIONS


def bounded_protocol(most: int) -> type[H11Protocol]:
    """HTTP through h11, as the faster parser has no limit on headers. Past `most` connections, a new one takes the
    place of that which has kept the server waiting longest."""

    class Bounded(H11Protocol):
        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            connections[self] = None
            if len(connections) > most:
                stalled = next(connection for connection in connections if connection.waits_for_client())
                del connections[stalled]
                stalled.transport.abort()

        def data_received(self, data: bytes) -> None:
            connections[self] = connections.pop(self, None)
            super().data_received(data)

        def connection_lost(self, exc: Exception | None) -> None:
            connections.pop(self, None)
            super().connection_lost(exc)

        def waits_for_client(self) -> bool:
            cycle = self.cycle
            return cycle is None or cycle.response_complete or cycle.more_body or self.flow.write_paused

    connections: dict[Bounded, None] = {}  # in the order in which they were last heard from
    return Bounded
