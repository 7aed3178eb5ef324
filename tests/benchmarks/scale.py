"""Time and memory on large inputs, grown as `grown` describes. Run it on an idle machine, after `quality`."""

import os
import shutil
import time

import numpy as np
import polars as pl
import psutil

from retrieval import Index
from retrieval.encoders.samples import probe_texts
from retrieval.index.features import content_key, text_features
from tests.benchmarks import grown
from tests.benchmarks.baseline import Baseline, timed
from tests.benchmarks.speed import captions
from tests.benchmarks.workspace import clicksight, main, show
from tests.server import serving


def fresh(space, root):
    at = space.scratch / f"index-{time.monotonic_ns()}"
    return shutil.copytree(root / "index", at, copy_function=os.link)


def indexed(space, count, *options):
    root = grown.folder_of(space, count)
    at = fresh(space, root)
    return root, at, clicksight("index", root / "pictures", "--catalog", root / "catalog.csv", "--index", at, *options)


def rebuilding(space):
    for count in (10_000, 100_000):
        root, at, run = indexed(space, count)
        show(f"index {count:,} from stored features", seconds=run.seconds, gigabytes=run.gigabytes)
    show("nothing changed", seconds=clicksight("index", "--index", at).seconds)
    added = root / "pictures/added"
    shutil.copytree(space.data / "flickr8k/dev", added, ignore=lambda _, names: sorted(names)[100:])
    try:
        run = clicksight("index", "--index", at)
        encoder = Index.open(at).searcher().encoder
        encoding = timed(list, encoder.pictures(sorted(added.iterdir())))
        show("100 added", encoded=run.output["encoded"], seconds=run.seconds, beyond_encoding=run.seconds - encoding)
    finally:
        shutil.rmtree(added)
    run = clicksight("index", "--index", at, "--model", space.kept / "fashion")
    theirs = count / Baseline(space.kept).pictures_a_second()
    show("a new model", seconds=run.seconds, gigabytes=run.gigabytes, baseline=theirs, ratio=theirs / run.seconds)
    shutil.rmtree(space.kept / "grown-served", ignore_errors=True)
    shutil.move(at, space.kept / "grown-served")


def million(space):
    started, at = time.perf_counter(), grown.index_of(space, 1_000_000)
    size = sum(file.stat().st_blocks for file in at.rglob("*") if file.is_file()) * 512 / 1e9
    show("growing and publishing, unless kept", minutes=(time.perf_counter() - started) / 60, disk_gigabytes=size)
    ranker, encoder = Index.open(at).current()
    judged = pl.read_csv(space.data / "fashion/new-judgments.tsv", separator="\t")["query"].unique(maintain_order=True)
    texts, table = [*captions(space)[::33][:150], *judged[:150]], ranker.generation.table
    features, store = encoder.texts(texts), ranker.generation.folder.picture_features(encoder.backbone)
    exact = np.hstack(
        [
            features @ store.get(part.to_list()).T.astype(np.float32)
            for part in (chunk["key"] for chunk in table.iter_slices(100_000))
        ]
    )
    cell = {
        name: table["rows"].list.first().str.json_path_match(f"$.{name}")
        for name in ("third", "tenth", "kind", "price")
    }
    price = cell["price"].cast(int)
    filters = {
        "none": ({}, price >= 0),
        "a third": ({"third": 0}, cell["third"] == "0"),
        "a tenth": ({"tenth": 0}, cell["tenth"] == "0"),
        "products, whatever the query": ({"kind": "product"}, cell["kind"] == "product"),
        "two fields": ({"third": 0, "tenth": 0}, (cell["third"] == "0") & (cell["tenth"] == "0")),
        "a range": ({"price<": 200}, price < 200),
    }
    for label, (where, passing) in filters.items():
        rows, times, found = np.flatnonzero(passing), [], []
        for _ in range(2):  # the first round brings the pages into memory
            times, found = [], []
            for text, feature, scores in zip(texts, features, exact, strict=True):
                started = time.perf_counter()
                (hits,) = ranker.rank([text], feature[None], 10, ranker.filters(where))
                times.append(1000 * (time.perf_counter() - started))
                found.append((hits, scores))
        best = (rows[np.argpartition(-scores[rows], 10)[:10]] for _, scores in found)
        recall = np.mean(
            [
                np.isin([int(hit.id[:8]) for hit in hits], own).sum() / 10
                for (hits, _), own in zip(found, best, strict=True)
            ]
        )
        show(
            f"filter: {label}",
            recall=float(recall),
            median_ms=float(np.median(times)),
            p99_ms=float(np.quantile(times, 0.99)),
        )
    del ranker, exact
    with serving(at, "--field", "third", "--no-record") as server:
        for number, text in enumerate(texts):
            server.search(text, where=["third=0"] * (number % 2))
        memory = psutil.Process(server.process.pid).memory_info()
        show("the server", gigabytes=memory.rss / 1e9, less_mapped_files=(memory.rss - memory.shared) / 1e9)


def learning(space):
    """The texts' features are grown too, so this leaves out their encoding, which is linear."""
    source = Index.open(space.fashion("catalog", True))
    encoder = source.searcher().encoder
    titles = source.searcher().generation.table["title"].to_list()
    seeds = text_features(source.folder.text_features(encoder.backbone), lambda: encoder, [*titles, *probe_texts()])
    for count in (10_000, 100_000):
        root, at, _ = indexed(space, count)
        log, texts = grown.log_of(root, 10 * count, count, 4)
        store = Index.open(at).folder.text_features(encoder.backbone)
        grown.grow(store, [content_key(text.encode()) for text in {*texts, *titles, *probe_texts()}], seeds)
        before = sorted(store.folder.iterdir())
        for command in (["triplets", "--out", space.scratch / "triplets.parquet"], ["train", "--minutes", 0]):
            run = clicksight(*command, "--log", log, "--index", at)
            label = f"{command[0]}: {count:,} pictures and queries, {10 * count:,} clicks"
            show(
                label,
                seconds=run.seconds,
                gigabytes=run.gigabytes,
                no_text_encoded=before == sorted(store.folder.iterdir()),
            )
        log.unlink()


if __name__ == "__main__":
    main(rebuilding, million, learning)
