"""Gives picture files their content keys and their features."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from retrieval.catalog.folders import Skipped, stamp
from retrieval.encoders.backbones import Backbone
from retrieval.encoders.encoder import bulk_encoder
from retrieval.encoders.sessions import CORES
from retrieval.errors import InputError
from retrieval.index.features import FeatureStore, file_key
from retrieval.index.generation import Generation
from retrieval.progress import progress


def complete_features(generation: Generation, backbone: Backbone) -> FeatureStore:
    """The features of a generation's pictures under this backbone, encoding any that are lacking."""
    features = generation.folder.picture_features(backbone)
    skipped = ingest(generation.table, Path(generation.record.source), backbone, features)[2]
    if skipped:
        raise InputError(
            f"{skipped[0].id} is not as it was when indexed ({skipped[0].reason}); run `clicksight index` first."
        )
    return features


def ingest(
    table: pl.DataFrame, root: Path, backbone: Backbone, features: FeatureStore, ray: str | None = None
) -> tuple[pl.DataFrame, int, list[Skipped]]:
    """Give every picture a key with a stored feature; those that cannot have one are dropped and listed.

    Also returns how many were encoded.
    """
    ids, stamps, keys = (table[name].to_list() for name in ("id", "stamp", "key"))
    failed: dict[int, str] = {}

    def read_keys(rows: list[int]) -> int:
        for row in rows:
            try:
                keys[row] = file_key(root / ids[row])
            except OSError as error:
                failed[row] = error.strerror or "cannot be read"
        return len(rows)

    unread = [row for row, key in enumerate(keys) if key is None]
    with ThreadPoolExecutor(min(8, 2 * CORES)) as pool, progress("Reading files", len(unread), "files") as advance:
        for count in pool.map(read_keys, (unread[start : start + 32] for start in range(0, len(unread), 32))):
            advance(count)

    rows = [row for row in range(len(ids)) if row not in failed]
    copies: dict[str, list[int]] = {}
    for at in np.flatnonzero(features.missing([keys[row] for row in rows])):
        copies.setdefault(keys[rows[at]], []).append(rows[at])
    encoded = 0
    if copies:
        results = bulk_encoder(backbone, ray).pictures([root / ids[same[0]] for same in copies.values()])
        with (
            closing(results),
            features.adding() as add,
            progress("Encoding pictures", len(copies), "pictures") as advance,
        ):
            for (key, same), result in zip(copies.items(), results, strict=True):
                if not isinstance(result, np.ndarray):
                    failed |= dict.fromkeys(same, str(result))
                elif not _still(root / ids[same[0]], stamps[same[0]]):  # the feature may not be that of the key
                    failed |= dict.fromkeys(same, "changed while it was read; the next run takes it")
                else:
                    add(key, result)
                    encoded += 1
                advance(1)
    skipped = [Skipped(ids[row], reason) for row, reason in failed.items()]
    table = table.with_columns(key=pl.Series(keys, dtype=pl.String))
    return table.filter(~pl.int_range(pl.len()).is_in(list(failed))), encoded, skipped


def _still(path: Path, expected: str) -> bool:
    try:
        return stamp(path.stat()) == expected
    except OSError:
        return False
