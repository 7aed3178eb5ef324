"""Takes writes to single items and pictures. It waits for neither `index` nor `train`."""

import io
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import orjson

from retrieval.batching import Batcher
from retrieval.catalog.feeds import rows_from
from retrieval.encoders.encoder import Encoder
from retrieval.errors import InputError
from retrieval.files.amounts import AMBIGUOUS, amount
from retrieval.files.durable import staged
from retrieval.files.keys import content_key
from retrieval.index.delta import Delta
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.migration import migrate
from retrieval.index.writes import Write, WriteLog

MOST_VARIANTS, MOST_COLUMNS, LONGEST_ID = 5000, 500, 2000
_NOT_AN_ID = re.compile(r"^/|/$|//|(^|/)\.\.?(/|$)|[\x00\\]")


def write_of(
    action: str,
    item: str,
    rows: Sequence[Mapping[str, Any]] | None = None,
    cells: Mapping[str, Any] | None = None,
    variant: str | None = None,
) -> Write:
    if action == "put":
        return _put(item, rows or [])
    if action == "patch":
        return _patch(item, cells or {}, variant)
    if action != "delete":
        raise InputError(f"{action[:40]!r} is not an action; write put, patch or delete.")
    return Write("delete", _checked(item))


def _put(item: str, rows: Sequence[Mapping[str, Any]]) -> Write:
    if not 1 <= len(rows) <= MOST_VARIANTS or max(map(len, rows)) > MOST_COLUMNS:
        raise InputError(f"An item has 1 to {MOST_VARIANTS:,} rows, of up to {MOST_COLUMNS} columns.")
    plain = _as_json(rows)
    rows_from(plain, _checked(item))
    return Write("put", item, rows=plain)


def _patch(item: str, cells: Mapping[str, Any], variant: str | None) -> Write:
    """None, or an empty text, empties a cell."""
    plain = _as_json(cells)
    (row,) = rows_from([plain], _checked(item))
    if not 1 <= len(cells) <= MOST_COLUMNS or row.own or (variant is None and "id" in row.fields):
        raise InputError("A patch names some fields, or `title`; for pictures and ids, put the item's rows.")
    emptied = {name.strip().lower(): None for name, cell in plain.items() if cell is None or not str(cell).strip()}
    return Write(
        "patch", item, cells=emptied | row.fields | ({"title": row.title} if row.title else {}), variant=variant
    )


def upload(folder: IndexFolder, encoder: Encoder, name: str, content: bytes, most_pixels: int | None = None) -> Write:
    """Stores the file and its feature; it is shown once the write is committed."""
    if _NOT_AN_ID.search(_checked(name)):
        raise InputError(f"{name[:60]!r} is not a picture's id; write it as a path below the folder, as shoes/17.jpg.")
    key, features = content_key(content), folder.picture_features(encoder.backbone)
    (feature,) = encoder.pictures([io.BytesIO(content)], most_pixels)
    if not isinstance(feature, np.ndarray):
        raise feature
    with features.adding() as add, staged(folder.upload_path(key)) as draft:
        draft.write_bytes(content)
        add(key, feature)
    return Write("upload", name, key=key)


class Writer:
    """Threads may share it. Requests that wait at the same time reach the disk together."""

    def __init__(self, folder: IndexFolder) -> None:
        self._folder, self._log = folder, WriteLog(folder.path)
        self._batcher = Batcher(self._commit)
        self._generation: Generation | None = None

    def commit(self, writes: Sequence[Write]) -> None:
        """All or none. Once this returns they survive a crash."""
        self._batcher.result(self._batcher.submit(writes))

    def _commit(self, requests: Sequence[Sequence[Write]]) -> list[InputError | None]:
        """Return each request's refusal, if any."""
        if self._generation is None:
            migrate(self._folder)
        with self._log.locked():
            if self._generation is None or self._generation.number != self._folder.live():
                self._generation = Generation(self._folder, self._folder.live())  # not held: it may idle for days
            self._generation = self._generation.refreshed()
            state, accepted, refusals = self._generation.state, list[Sequence[Write]](), list[InputError | None]()
            delta = Delta(state.written, state.uploads)
            for writes in requests:
                try:
                    for write in writes:
                        self._check_types(write)
                        delta.apply(write)
                    accepted.append(writes)
                    refusals.append(None)
                except InputError as refusal:
                    refusals.append(refusal)
                    delta = Delta(state.written, state.uploads)
                    for write in chain.from_iterable(accepted):
                        delta.apply(write)
            if accepted:
                self._log.append(accepted, state.position)
        return refusals

    def _check_types(self, write: Write) -> None:
        """A price that is no number would drop its item out of every range, unnoticed."""
        assert self._generation
        kind = self._generation.state.written.schema.fields.get("price")
        rows = [row.fields for row in rows_from(write.rows, write.id)] if write.rows else [write.cells or {}]
        for price in filter(None, (row.get("price") for row in rows)):
            if kind and kind.notation not in (None, AMBIGUOUS) and amount(price, kind.notation) is None:
                raise InputError(f"The price {price[:40]!r} is not a number; write it as 19.99.")


def _as_json(value: Any) -> Any:
    """As every reader will find it in the log."""
    try:
        return orjson.loads(orjson.dumps(value, default=str))
    except TypeError as error:
        raise InputError(f"The cells cannot be stored ({error}); give texts, numbers and lists of them.") from None


def _checked(name: str) -> str:
    if not name.strip() or len(name) > LONGEST_ID or name != name.encode(errors="replace").decode():
        raise InputError(f"An id is a text of 1 to {LONGEST_ID:,} characters.")
    return name
