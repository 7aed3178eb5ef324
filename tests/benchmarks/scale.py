"""Time and memory on large inputs, grown as `grown` describes. Run it on an idle machine, after `quality`."""

import os
import shutil
import time

import numpy as np
import polars as pl
import psutil

from retrieval import Index
from retrieval.catalog.filters import conditions_of, passing_variants
from retrieval.encoders.samples import probe_texts
from retrieval.files.keys import content_key
from retrieval.index.features import text_features
from retrieval.search.requests import SearchRequest
from retrieval.search.retrieve import best_of
from retrieval.search.searcher import Searcher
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


def served(space):
    """The index that `serving` and `peer` ask: 100,000 items, trained on the shop's log."""
    root, at, _ = indexed(space, 100_000)
    shutil.copytree(
        space.kept / "features", at / "features", ignore=shutil.ignore_patterns("pictures"), dirs_exist_ok=True
    )
    run = clicksight("train", "--index", at, "--log", grown.shop_log_of(space, root), "--minutes", 0)
    show("train on 30,000 searches", seconds=run.seconds, gigabytes=run.gigabytes, published=run.output["published"])
    shutil.rmtree(space.kept / "grown-served", ignore_errors=True)
    shutil.move(at, space.kept / "grown-served")


def million(space):
    started, at = time.perf_counter(), grown.index_of(space, 1_000_000)
    size = sum(file.stat().st_blocks for file in at.rglob("*") if file.is_file()) * 512 / 1e9
    show("growing and publishing, unless kept", minutes=(time.perf_counter() - started) / 60, disk_gigabytes=size)
    searcher = Index.open(at).searcher()
    judged = pl.read_csv(space.data / "fashion/new-judgments.tsv", separator="\t")["query"].unique(maintain_order=True)
    texts, catalog = [*captions(space)[::33][:150], *judged[:150]], searcher.catalog
    features = searcher.queries.features(texts)
    store = searcher.generation.folder.picture_features(searcher.encoder.backbone)
    parts = np.array_split(catalog.rows.picture_points, 10)  # the nth item has the nth picture
    exact = np.hstack([features @ store.of_points(part).T.astype(np.float32) for part in parts])
    filters = {
        "none": [],
        "a third": ["third=0"],
        "a tenth": ["tenth=0"],
        "products, whatever the query": ["kind=product"],
        "a range": ["price<200"],
        "two fields": ["third=0", "tenth=0"],
        "a field and a range": ["kind=product", "price<200"],
    }
    for label, where in filters.items():
        conditions, times, recalls = conditions_of(where), [], []
        rows = np.flatnonzero(catalog.items_with(passing_variants(catalog, conditions)))
        searcher = Searcher(searcher.generation, queries=searcher.queries)  # one that remembers no answer
        for text in probe_texts():  # a store that has just been opened reads its pages from disk
            searcher.search(SearchRequest(text, where=conditions, literal=True))
        for text, scores in zip(texts, exact, strict=True):
            started = time.perf_counter()
            hits = searcher.search(SearchRequest(text, where=conditions, literal=True)).hits
            times.append(1000 * (time.perf_counter() - started))
            recalls.append(np.isin([int(hit.id[:8]) for hit in hits], best_of(rows, scores, 10)).sum() / 10)
        median, slowest = np.quantile(times, [0.5, 0.99]).tolist()
        show(f"filter: {label}", recall=float(np.mean(recalls)), median_ms=median, p99_ms=slowest)
    del searcher, exact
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
    main(rebuilding, served, million, learning)
