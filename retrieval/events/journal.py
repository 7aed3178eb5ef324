"""Records searches and clicks in the index, as JSON Lines.

Each process appends to a file of its own, a new one each day and whenever it is full. A search's id says where its
line is, so any process that shares the index can check a click against it. Erasing a line overwrites it with spaces;
lines move only when an old file is thinned.
"""

import errno
import hmac
import json
import os
import re
import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock

from retrieval.errors import InputError
from retrieval.events.event import Action, Search
from retrieval.files.durable import staged, sync, sync_descriptor
from retrieval.files.sharing import make_folder, share, shared_lock

CLICKS = "clicks"  # the folder, in the index
FILE_BYTES = 64 << 20
THINNED = b'{"thinned": '  # how a thinned file begins
_REPEATED = ("search", "time", "query", "language", "user", "where", "sort", "model", "generation")
_SEARCH_ID = re.compile(r"([0-9]{8}-[0-9a-f]{8})-([0-9a-f]{1,12})-[0-9a-f]{16}")  # file, offset, secret


class UnknownClick(InputError):
    """The click is on no recorded search, or on none of its hits."""


class Journal:
    def __init__(self, index: Path) -> None:
        self._folder, self._writing = index / CLICKS, threading.Lock()
        make_folder(self._folder)
        if not os.access(self._folder, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), self._folder)
        self._salt = salt(index)
        self._name, self._descriptor, self._size, self._unsynced = "", -1, 0, False

    def search(self, event: Search) -> str:
        """Return the search's id."""
        fields = vars(event) | {"user": hashed_user(self._salt, event.user) if event.user else None}
        if event.items == event.hits:
            del fields["items"]
        if not event.experiment:
            del fields["experiment"], fields["teams"]
        with self._writing:
            self._open()
            search = f"{self._name}-{self._size:x}-{secrets.token_hex(8)}"
            self._append({"search": search, "time": round(time.time(), 3)} | fields)
        return search

    def click(
        self,
        search_id: str,
        picture: str | None = None,
        item: str | None = None,
        action: Action = "click",
        value: float | None = None,
        position: int | None = None,
    ) -> None:
        """Once this returns, the click is on the disk. Its line repeats the search's, and so stands alone.

        The position is the recorded one; a given one only tells apart hits that share a picture.
        """
        search = self._find(search_id)
        hits = list(zip(search["hits"], search.get("items", search["hits"]), strict=True))
        places = [
            place for place, hit in enumerate(hits) if (hit[1] == item if item else picture and hit[0] == picture)
        ]
        if not places:
            raise UnknownClick("That was not among the hits of that search; send the `id` or `item` of one that was.")
        place = min(places, key=lambda place: search["offset"] + place + 1 != position)
        line = {name: search[name] for name in _REPEATED if name in search} | {
            "click": hits[place][0],
            "item": hits[place][1],
            "identity": search["identities"][place] if "identities" in search else None,
            "position": search["offset"] + place + 1,
            "action": action,
            "value": value,
            "pinned": place in search.get("pinned", ()),
        }
        if "experiment" in search:
            line |= {"experiment": search["experiment"], "team": search["teams"][place]}
        with self._writing:
            self._open()
            self._append(line)
            own = os.dup(self._descriptor)
        _sync_and_close(own)

    def flush(self) -> None:
        """Searches reach the disk, and other hosts, when this is called."""
        with self._writing:
            if not self._unsynced or not self._name:
                return
            own, self._unsynced = os.dup(self._descriptor), False
        _sync_and_close(own)

    def close(self) -> None:
        with self._writing:
            self._close()

    def _find(self, search_id: str) -> dict[str, Any]:
        if place := _SEARCH_ID.fullmatch(search_id):
            with suppress(FileNotFoundError, ValueError), (self._folder / f"{place[1]}.jsonl").open("rb") as file:
                start = f'{{"search": "{search_id}"'.encode()
                if file.read(len(THINNED)) == THINNED:
                    for line in file:
                        if hmac.compare_digest(line[: len(start)], start) and "hits" in (found := json.loads(line)):
                            return found
                    raise UnknownClick("That search is no longer kept, as it is old and had no click.")
                file.seek(int(place[2], 16))
                if hmac.compare_digest(file.read(len(start)), start):
                    return json.loads(start + file.readline())
        raise UnknownClick("No such search is recorded; send the `search_id` of an answer from /search.")

    def _open(self) -> None:
        today = time.strftime("%Y%m%d", time.gmtime())
        if not self._name.startswith(today) or self._size >= FILE_BYTES or not os.fstat(self._descriptor).st_nlink:
            self._close()
            file = self._folder / f"{today}-{secrets.token_hex(4)}.jsonl"
            self._descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            self._name, self._size = file.stem, 0
            share([file], self._folder)
            sync(self._folder)

    def _append(self, record: dict[str, Any]) -> None:
        """A line that a full disk cuts short is overwritten by the next."""
        line, written = json.dumps(record).encode() + b"\n", 0
        while written < len(line):
            written += os.pwrite(self._descriptor, line[written:], self._size + written)
        self._size, self._unsynced = self._size + written, True

    def _close(self) -> None:
        if self._name:
            self._name = ""
            _sync_and_close(self._descriptor)


def salt(index: Path) -> bytes:
    """The secret under which user ids are hashed, made on first use."""
    file = index / CLICKS / "salt"
    if not file.exists():
        with shared_lock(file.with_suffix(".lock")):
            if not file.exists():
                with staged(file) as draft:
                    draft.write_text(secrets.token_hex(32))
    return file.read_bytes()


def editing(index: Path, blocking: bool = True) -> BaseFileLock:
    """Held to erase or to thin, so that thinning never brings back what is being erased."""
    return shared_lock(index / CLICKS / "editing.lock", blocking)


def hashed_user(secret: bytes, user: str) -> str:
    return hmac.new(secret, user.encode(errors="replace"), "sha256").hexdigest()[:24]


def _sync_and_close(descriptor: int) -> None:
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)
