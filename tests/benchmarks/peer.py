"""Beside LanceDB's hybrid search, on the same items, queries and backbone features. It needs `pip install lancedb`.

Run it on an idle machine, after `scale`. Neither side encodes a query, and each answers in a process of its own.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
import psutil

from retrieval import Index
from retrieval.evaluation.judgments import read_judged
from retrieval.evaluation.metrics import NDCG, score
from retrieval.index.features import text_features
from retrieval.search.requests import SearchRequest
from tests.benchmarks.workspace import main, show

_INDEXED_FROM = 100_000  # rows, from which its manual advises a vector index


def fill_lancedb(generation, folder):
    import lancedb

    table = generation.table
    features = generation.folder.picture_features(generation.model.backbone).get(table["key"].to_list())
    rows = table.select("item", "title", vector=pl.Series(features.astype(np.float32)))
    stored = lancedb.connect(folder).create_table("items", rows.to_arrow(compat_level=pl.CompatLevel.oldest()))
    stored.create_fts_index("title")
    if len(rows) >= _INDEXED_FROM:
        stored.create_index(metric="cosine")


def lancedb_search(folder, features):
    import lancedb

    table = lancedb.connect(folder).open_table("items")

    def search(text):
        query = table.search(query_type="hybrid").vector(features[text]).text(text).distance_type("cosine")
        return query.select(["item", "title"]).limit(10).to_arrow()["item"].to_pylist()

    return search


def clicksight_search(at, features):
    searcher = Index.open(at).searcher()
    searcher.queries.remember(list(features), np.stack(list(features.values())))
    searcher.warm()
    return lambda text: [hit.item for hit in searcher.search(SearchRequest(text)).hits]


def answer(opener, folder, features, texts):
    """The first twenty answers warm it up, and are not timed."""
    search, found, times = opener(folder, features), [], []
    for text in texts:
        started = time.perf_counter()
        found.append(search(text))
        times.append(1000 * (time.perf_counter() - started))
    return found, np.quantile(times[20:], [0.5, 0.99]), psutil.Process().memory_info().rss / 1e9


def side_by_side(space, label, indexes, judged):
    texts = list(dict.fromkeys(query.text for queries in judged.values() for query in queries))
    searchers = [Index.open(at).searcher() for at in indexes.values()]
    needed = [*texts, *(own for searcher in searchers for own in searcher.texts_of(list(map(SearchRequest, texts))))]
    generation, encoder = searchers[0].generation, searchers[0].encoder
    stored = text_features(generation.folder.text_features(encoder.backbone), lambda: encoder, needed)
    features = dict(zip(needed, stored.astype(np.float32), strict=True))
    fill_lancedb(generation, folder := space.scratch / label)
    sides = {"LanceDB": (lancedb_search, folder)} | {name: (clicksight_search, at) for name, at in indexes.items()}
    for name, side in sides.items():
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            found, (median, slowest), gigabytes = process.submit(answer, *side, features, texts).result()
        hits = dict(zip(texts, found, strict=True))
        quality = {
            kind: float(score([hits[own.text] for own in queries], [own.grades for own in queries])[NDCG].mean())
            for kind, queries in judged.items()
            if label == "fashion"  # nobody has judged the grown items
        }
        show(f"{label}, {name}", **quality, median_ms=float(median), p99_ms=float(slowest), gigabytes=gigabytes)


def hybrid(space):
    shops = {
        "untrained": space.fashion("catalog", True),
        "trained": space.fashion("catalog", True, "--model", space.kept / "fashion"),
    }
    names, files = Index.open(shops["trained"]).searcher().generation.names, {"plain": "judgments", "typed": "typed"}
    judged = {
        kind: read_judged([space.data / f"fashion/catalog-{name}.tsv"], names, None, None)
        for kind, name in files.items()
    }
    side_by_side(space, "fashion", shops, judged)
    side_by_side(space, "grown", {"trained": space.kept / "grown-served"}, judged)


if __name__ == "__main__":
    main(hybrid)
