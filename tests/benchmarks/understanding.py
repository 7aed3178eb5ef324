"""Queries as people type them, and where results end. Run it after `quality`."""

import numpy as np
import polars as pl

from retrieval import Index
from retrieval.search.requests import SearchRequest
from retrieval.terms.words import terms
from tests.benchmarks.baseline import timed
from tests.benchmarks.wordings import dev_judgments
from tests.benchmarks.workspace import clicksight, main, show

EXPORTS = ("magento.csv", "shopify.csv", "woocommerce.csv", "merchant.xml")


def by_kind(label, at, file):
    result = clicksight("eval", file, "--index", at).output
    kinds = {name[6:]: group["ndcg@10"] for name, group in result["groups"].items() if name.startswith("kind: ")}
    show(label, ndcg=result["ndcg@10"], **kinds, **result["match"])


def shops(space, name="catalog"):
    yield "untrained", space.fashion(name, True)
    yield "trained", space.fashion(name, True, "--model", space.kept / "fashion")


def development_queries(space, name):
    """Generated ones, on which settings are chosen; none has the terms of a query that is reported on."""
    files = [space.data / f"fashion/{own}.tsv" for own in ("catalog-typed", "catalog-judgments", "new-judgments")]
    reported = {
        frozenset(terms(text)) for file in files for text in pl.read_csv(file, separator="\t")["query"].unique()
    }
    judged = dev_judgments(pl.read_csv(space.data / f"fashion/{name}.csv"), 150)
    fresh = [text for text in judged["query"].unique() if frozenset(terms(text)) not in reported]
    return judged.filter(pl.col("query").is_in(fresh))


def development(space):
    for name in ("catalog", "new"):
        development_queries(space, name).write_csv(space.scratch / "dev.csv")
        for label, at in shops(space, name):
            by_kind(f"development, {name}, {label}", at, space.scratch / "dev.csv")


def fashion(space):
    absent = (space.data / "fashion/catalog-absent.txt").read_text().splitlines()
    for label, at in shops(space):
        by_kind(f"typed, {label}", at, space.data / "fashion/catalog-typed.tsv")
        by_kind(f"judgments, {label}", at, space.data / "fashion/catalog-judgments.tsv")
        matched = [text for text, answer in zip(absent, Index.open(at).answers(absent), strict=True) if answer.total]
        show(f"not sold, {label}", queries=len(absent), with_a_match=matched)


def luma(space):
    for export in EXPORTS:
        at = space.index("luma/pictures", "--catalog", space.data / "luma" / export)
        by_kind(export, at, space.data / "luma/judgments.tsv")


def understanding_time(space):
    """Of each query for the first time."""
    searcher = Index.open(space.fashion("catalog", True, "--model", space.kept / "fashion")).searcher()
    searcher.warm()
    texts = pl.read_csv(space.data / "fashion/catalog-typed.tsv", separator="\t")["query"].unique(maintain_order=True)
    times = 1000 * np.array([timed(searcher.understand, SearchRequest(text)) for text in texts])
    show("understanding", median_ms=float(np.median(times)), p99_ms=float(np.quantile(times, 0.99)))


if __name__ == "__main__":
    main(development, fashion, luma, understanding_time)
