"""Starts the server, and stops it gracefully."""

import signal
import socket
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import uvicorn

from retrieval.environment import count_from
from retrieval.errors import InputError
from retrieval.events.journal import Journal
from retrieval.events.retention import DEFAULT_MEGABYTES, thin
from retrieval.keywords.items import Item
from retrieval.keywords.suggesting import Keywords
from retrieval.progress import log
from retrieval.search.index import Index
from retrieval.serving import limits
from retrieval.serving.chores import Chore
from retrieval.serving.connections import bounded_protocol, most_connections
from retrieval.serving.guard import Access, is_loopback
from retrieval.serving.reloader import Reloader
from retrieval.serving.routes import make_app
from retrieval.serving.service import Service

_GRACE = 10  # seconds that requests under way get to finish
_FLUSH_EVERY, _THIN_EVERY = 0.2, 300  # seconds


@dataclass(frozen=True)
class Offer:
    """What the server shows and keeps."""

    fields: Sequence[str]
    originals: bool
    record: bool
    keywords: Keywords | None
    root_path: str


def run_server(index: Index, host: str, port: int, access: Access, offer: Offer) -> None:
    """Serve until SIGINT or SIGTERM."""
    with _bind(host, port, access) as listener:
        journal = _journal(index) if offer.record else None
        recording = _chores_of(journal, index) if journal else []
        reloader = Reloader(index, offer.fields)
        if offer.keywords:
            next(offer.keywords.suggest_batch([Item("warm")]))
        service = Service(reloader, journal, offer.keywords)
        root_path = f"/{offer.root_path.strip('/')}".rstrip("/")
        server = uvicorn.Server(
            uvicorn.Config(
                make_app(service, access, root_path, offer.originals),
                http=bounded_protocol(most_connections()),
                h11_max_incomplete_event_size=limits.HEAD_BYTES,
                ws="none",
                lifespan="off",
                access_log=False,  # it would hold addresses and queries
                log_level="error",
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=75,  # longer than a proxy's, so that it is the proxy that closes
                timeout_graceful_shutdown=_GRACE,
            )
        )
        for stopping in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again once it has stopped
            signal.signal(stopping, server.handle_exit)
        stop = threading.Event()
        listener.listen(2048)
        threads = [chore.start(stop) for chore in (*reloader.chores, *recording)]
        address, port = listener.getsockname()[:2]
        shown = f"[{address}]" if ":" in address else address
        log.info(f"Serving {len(reloader.searcher.catalog):,} items at http://{shown}:{port}/ (Ctrl-C stops).")
        if access.admin_key:
            log.info(f"The console is at http://{shown}:{port}/admin")
        try:
            server.run([listener])
        finally:
            stop.set()
            for thread in threads:
                thread.join(_GRACE)
            if journal:
                journal.close()


def _bind(host: str, port: int, access: Access) -> socket.socket:
    """Bind at once, to fail before the model is loaded; nothing connects until it listens."""
    try:
        if not 0 <= port < 65536:
            raise OverflowError("no such port")
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, kind, protocol, _, address = min(found, key=lambda entry: entry[0])  # IPv4 first
        if not access.key and not is_loopback(str(address[0])):
            raise InputError(f"Other machines could reach {host or 'this'}; set CLICKSIGHT_API_KEY to a long secret.")
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        return listener
    except (OSError, OverflowError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"The server cannot listen on {host}:{port} ({cause}); give another --host or --port."
        ) from None


def _journal(index: Index) -> Journal:
    try:
        return Journal(index.folder.path)
    except OSError as error:
        raise InputError(
            f"Clicks cannot be recorded in {index.folder.path} ({error.strerror}); allow that, or add --no-record."
        ) from None


def _chores_of(journal: Journal, index: Index) -> list[Chore]:
    most = (count_from("CLICKSIGHT_SEARCHES_MB") or DEFAULT_MEGABYTES) * 10**6
    return [
        Chore("Searches cannot be written to the disk", journal.flush, _FLUSH_EVERY),
        Chore("Old searches cannot be dropped", lambda: thin(index.folder.path, most), _THIN_EVERY),
    ]
