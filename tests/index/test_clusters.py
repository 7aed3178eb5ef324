import numpy as np

from retrieval.catalog.items import point_of
from retrieval.encoders.vectors import unit
from retrieval.files.keys import content_key
from retrieval.index.clusters import Clusters, Shortcut, update_clusters
from retrieval.index.features import FeatureStore


def test_a_filtered_search_finds_the_best_in_a_fifth_of_what_passes(built, tmp_path):
    model, random = built.searcher().model, np.random.default_rng(0)
    size, keys = model.backbone.dimensions, [content_key(b"%d" % number) for number in range(45_000)]
    features = unit(random.normal(size=(len(keys), 8)) @ random.normal(size=(8, size))).astype(np.float32)
    store, points = FeatureStore(tmp_path / "pictures", size), np.array(list(map(point_of, keys)))
    with store.adding() as add:
        for key, feature in zip(keys, features, strict=True):
            add(key, feature)
    update_clusters(store, np.sort(points[:40_000]))
    centres = Clusters.read(store).centres
    update_clusters(store, np.sort(points[:44_990]))
    assert np.array_equal(Clusters.read(store).centres, centres)

    shortcut, passing, recalls = Shortcut(Clusters.read(store), model), np.flatnonzero(np.arange(len(keys)) % 3), []
    for query in unit(random.normal(size=(40, size))).astype(np.float32):
        rows = shortcut.promising(query, points, passing, 10)
        assert len(rows) < 0.21 * len(passing) and np.isin(rows, passing).all()
        assert np.isin(passing[passing >= 44_990], rows).all()  # written since
        recalls.append(np.isin(passing[np.argsort(-features[passing] @ query)[:10]], rows).mean())
    assert np.mean(recalls) > 0.99
