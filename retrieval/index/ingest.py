"""Gives picture files their content keys and their features."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.folders import Skipped, stamp
from retrieval.catalog.items import UPLOADED, Picture
from retrieval.encoders.backbones import Backbone
from retrieval.encoders.encoder import bulk_encoder
from retrieval.encoders.sessions import CORES
from retrieval.errors import InputError
from retrieval.index.features import FeatureStore, file_key
from retrieval.index.files import file_of
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.progress import progress


def complete_features(generation: Generation, backbone: Backbone) -> FeatureStore:
    """The features of a generation's pictures under this backbone, encoding any that are lacking."""
    return complete(generation.folder, generation.catalog, generation.record.source, backbone)


def complete(folder: IndexFolder, catalog: Catalog, source: str, backbone: Backbone) -> FeatureStore:
    features, rows = folder.picture_features(backbone), catalog.rows
    lacking = rows.picture_items[features.missing_points(rows.picture_points) & catalog.alive[rows.picture_items]]
    pictures = {own for row in set(lacking.tolist()) for own in catalog.item(row).pictures if own.key}
    if skipped := ingest(
        sorted(pictures, key=lambda own: own.id), partial(file_of, folder, source), backbone, features
    )[2]:
        raise InputError(
            f"{skipped[0].id} is not as it was when indexed ({skipped[0].reason}); run `clicksight index` first."
        )
    return features


def ingest(
    pictures: Sequence[Picture],
    locate: Callable[[Picture], Path],
    backbone: Backbone,
    features: FeatureStore,
    ray: str | None = None,
) -> tuple[dict[str, Picture], int, list[Skipped]]:
    """Give every picture a key with a stored feature; those that cannot have one are dropped and listed.

    Also returns how many were encoded.
    """
    keys = [picture.key for picture in pictures]
    failed: dict[int, str] = {}

    def read_keys(rows: list[int]) -> int:
        for row in rows:
            try:
                keys[row] = file_key(locate(pictures[row]))
            except OSError as error:
                failed[row] = error.strerror or "cannot be read"
        return len(rows)

    unread = [row for row, key in enumerate(keys) if not key]
    with ThreadPoolExecutor(min(8, 2 * CORES)) as pool, progress("Reading files", len(unread), "files") as advance:
        for count in pool.map(read_keys, (unread[start : start + 32] for start in range(0, len(unread), 32))):
            advance(count)

    rows = [row for row in range(len(keys)) if row not in failed]
    copies: dict[str, list[int]] = {}
    for at in np.flatnonzero(features.missing([keys[row] for row in rows])):
        copies.setdefault(keys[rows[at]], []).append(rows[at])
    encoded = 0
    if copies:
        results = bulk_encoder(backbone, ray).pictures([locate(pictures[same[0]]) for same in copies.values()])
        with (
            closing(results),
            features.adding() as add,
            progress("Encoding pictures", len(copies), "pictures") as advance,
        ):
            for (key, same), result in zip(copies.items(), results, strict=True):
                if not isinstance(result, np.ndarray):
                    failed |= dict.fromkeys(same, str(result))
                elif not _still(
                    locate(pictures[same[0]]), pictures[same[0]].stamp
                ):  # the feature may not be that of the key
                    failed |= dict.fromkeys(same, "changed while it was read; the next run takes it")
                else:
                    add(key, result)
                    encoded += 1
                advance(1)
    ready = {
        picture.id: picture if picture.key else Picture(picture.id, key, picture.stamp)
        for row, (picture, key) in enumerate(zip(pictures, keys, strict=True))
        if row not in failed
    }
    return ready, encoded, [Skipped(pictures[row].id, reason) for row, reason in failed.items()]


def _still(path: Path, expected: str) -> bool:
    try:
        return expected in (UPLOADED, stamp(path.stat()))
    except OSError:
        return False
