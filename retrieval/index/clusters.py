"""Groups a large index's pictures by their looks, so that a filtered search need not score all that pass.

The store's graph is of little use when the pictures near a query fail the filter. Then only those that pass in the
clusters nearest to the query are scored. Clusters are made of features, so they serve every model.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from retrieval.encoders.vectors import unit
from retrieval.files.durable import staged
from retrieval.index.features import FeatureStore
from retrieval.index.stores.contract import EXACT_UP_TO
from retrieval.model.model import Model

_PER_CENTRE, _ROUNDS = 25, 6  # pictures that k-means is fitted on, and its rounds
_AT_ONCE, _BLOCK = 131_072, 4096
# Of the pictures that pass a filter. On 11,000 real ones, a fifth holds 98% of a text's best ten.
LEAST_SCORED, _SHARE, _MOST_SCORED = 5000, 0.2, 25_000


@dataclass(frozen=True)
class Clusters:
    centres: np.ndarray  # [clusters, dimensions], of unit length
    points: np.ndarray  # ascending
    labels: np.ndarray  # each point's cluster

    @classmethod
    def read(cls, features: FeatureStore) -> "Clusters | None":
        try:
            return cls(**load_file(features.folder.with_name("clusters.safetensors")))
        except (FileNotFoundError, SafetensorError):  # searches are then slower, until the next `index`
            return None

    def labels_of(self, points: np.ndarray) -> np.ndarray:
        """-1 for one that has come since."""
        places = self.points.searchsorted(points).clip(max=len(self.points) - 1)
        return np.where(self.points[places] == points, self.labels[places], -1).astype(np.int16)


def update_clusters(features: FeatureStore, points: np.ndarray) -> None:
    """Give a cluster to each of these points, which are ascending. The centres are found again if most are new."""
    if len(points) <= EXACT_UP_TO:
        return
    known = Clusters.read(features)
    labels = known.labels_of(points) if known else np.full(len(points), -1, np.int16)
    if labels.min() >= 0:
        return
    count = round(2 * len(points) ** 0.5)
    if known and 2 * np.count_nonzero(labels < 0) < len(points) and count < 1.5 * len(known.centres):
        centres = known.centres
    else:  # points are hashes, so the first are a fair sample
        centres, labels[:] = _k_means(features.of_points(points[: _PER_CENTRE * count]).astype(np.float32), count), -1
    for rows in _chunks(np.flatnonzero(labels < 0), _AT_ONCE):
        labels[rows] = _nearest_centres(features.of_points(points[rows]), centres)
    with staged(features.folder.with_name("clusters.safetensors")) as draft:
        draft.write_bytes(save({"centres": centres, "points": points, "labels": labels}))


class Shortcut:
    """The clusters under one model, for one version of the catalogue and the writes to it."""

    def __init__(self, clusters: Clusters, model: Model) -> None:
        self._clusters, self._centres = clusters, model.pictures(clusters.centres)
        self._labels = np.zeros(0, np.int16)

    def promising(self, query: np.ndarray, points: np.ndarray, rows: np.ndarray, wanted: int) -> np.ndarray:
        """Those rows that may hold the `wanted` best. `points` has one for every row; writes only add to it."""
        labels = self._labels
        if len(labels) < len(points):
            labels = self._labels = np.concatenate([labels, self._clusters.labels_of(points[len(labels) :])])
        labels, order = labels[rows], np.argsort(-(self._centres @ query))
        room = max(min(_SHARE * len(rows), _MOST_SCORED), LEAST_SCORED, 10 * wanted)
        sizes = np.bincount(labels + 1, minlength=len(order) + 1)[1:][order]
        chosen = np.ones(len(order) + 1, bool)  # the last is for those without a cluster
        chosen[order[sizes.cumsum() - sizes >= room]] = False
        return rows[chosen[labels]]


def _k_means(sample: np.ndarray, count: int) -> np.ndarray:
    centres = sample[:count]
    for _ in range(_ROUNDS):
        labels = _nearest_centres(sample, centres)
        order = np.argsort(labels)
        centres = unit(np.add.reduceat(sample[order], np.unique(labels[order], return_index=True)[1]))
    return centres


def _nearest_centres(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.concatenate([(own.astype(np.float32) @ centres.T).argmax(axis=1) for own in _chunks(features, _BLOCK)])


def _chunks(array: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (array[start : start + size] for start in range(0, len(array), size))
