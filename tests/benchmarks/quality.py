"""Ranking quality with default settings, through the command line. The fashion log is simulated."""

from pathlib import Path

import numpy as np
import polars as pl

from retrieval import Index
from tests.benchmarks.workspace import clicksight, main, show

LOG = "fashion/search-log.csv.gz"
LANGUAGES = ("de", "fr", "cs", "zh")
# Five product types, with the words that titles and queries use for them.
LEFT_OUT = {
    "Watches": "watch",
    "Sunglasses": "sunglass|shades",
    "Kurtas": "kurta",
    "Belts": "belt",
    "Flip Flops": "flip.?flop|slipper",
}


def on_fashion(space, label, model):
    for name in ("catalog", "new"):
        for titles in (True, False):
            where = f"{label}, {name}, {'with titles' if titles else 'pictures only'}"
            space.compare(where, space.fashion(name, titles, "--model", model), f"fashion/{name}-judgments.tsv")


def fashion(space):
    model = space.train("fashion", space.fashion("catalog", True), "--log", space.data / LOG)
    logged = set(pl.read_csv(space.data / LOG)["query"].str.to_lowercase())
    on_fashion(space, "fashion", model)
    for name in ("catalog", "new"):
        judged = pl.read_csv(space.data / f"fashion/{name}-judgments.tsv", separator="\t")
        judged.filter(~pl.col("query").str.to_lowercase().is_in(logged)).write_csv(space.scratch / f"{name}-absent.csv")
        space.compare(
            f"fashion, {name}, queries absent from the log",
            space.fashion(name, True, "--model", model),
            space.scratch / f"{name}-absent.csv",
        )
    space.compare(
        "fashion model on Flickr8k", space.index("flickr8k/dev", "--model", model), "flickr8k/dev.tsv", "recall@1"
    )


def little_data(space):
    on_fashion(space, "titles only", space.train("titles", space.fashion("catalog", True)))
    log, few = pl.read_csv(space.data / LOG), space.scratch / "300.csv"
    log.filter(pl.col("search").is_in(log["search"].unique(maintain_order=True)[:300].to_list())).write_csv(few)
    for titles in (True, False):
        model = space.train("300", space.fashion("catalog", titles), "--log", few)
        on_fashion(space, f"300 searches {'and titles' if titles else 'alone'}", model)


def left_out_types(space):
    catalog, words = pl.read_csv(space.data / "fashion/catalog.csv"), "(?i)" + "|".join(LEFT_OUT.values())
    gone = pl.col("image").is_in(catalog.filter(pl.col("type").is_in(LEFT_OUT))["image"].to_list())
    catalog.select("image", title=pl.when(~gone & ~pl.col("title").str.contains(words)).then("title")).write_csv(
        space.scratch / "catalog.csv"
    )
    pl.read_csv(space.data / LOG).filter(~gone & ~pl.col("query").str.contains(words)).write_csv(
        space.scratch / "log.csv"
    )
    at = space.index("fashion/catalog", "--catalog", space.scratch / "catalog.csv")
    model = space.train("left-out", at, "--log", space.scratch / "log.csv")
    judged = pl.read_csv(space.data / "fashion/catalog-judgments.tsv", separator="\t")
    judged.filter(((pl.col("relevance") == 2) & gone).any().over("query")).write_csv(space.scratch / "judged.csv")
    for label, index in (
        ("their titles absent", at),
        ("their titles back", space.fashion("catalog", True, "--model", model)),
        ("pictures only", space.fashion("catalog", False, "--model", model)),
    ):
        space.compare(f"five types left out, {label}", index, space.scratch / "judged.csv")


def robot(space):
    """The picture at rank 30 for a common query, clicked 10,000 times in a log that names no users."""
    query, log = "men black casual shoes", pl.read_csv(space.data / LOG).drop("user")

    def ranking(name, rows):
        rows.write_csv(space.scratch / "log.csv")
        space.train(name, at := space.fashion("catalog", True), "--log", space.scratch / "log.csv", "--minutes", 0)
        return [hit.id for hit in Index.open(at).search(query, 3000)]

    target = ranking("no-robot", log)[29]
    row = {"time": log["time"][-1], "query": query, "image": target, "position": 1, "clicked": 1}
    flood = pl.DataFrame([row | {"search": f"robot{n}"} for n in range(10_000)]).select(log.columns)
    show("robot", rank_without=30, rank_with=ranking("robot", pl.concat([log, flood])).index(target) + 1)


def on_flickr(space, name, backbone, trained_on, judged_on):
    files = [word for code in trained_on for word in ("--titles", space.data / f"flickr8k/train{code}.tsv")]
    dev = space.index(
        "flickr8k/dev", "--model", space.train(name, space.index("flickr8k/train", "--model", backbone), *files)
    )
    for code in judged_on:
        space.compare(f"{name}, dev{code}", dev, f"flickr8k/dev{code}.tsv", "recall@1")


def flickr_fast(space):
    on_flickr(space, "flickr-fast", "fast", [""], ["", *(f".{code}" for code in LANGUAGES)])


def flickr(space):
    on_flickr(space, "flickr", "default", [""], ["", *(f".{code}" for code in LANGUAGES)])


def flickr_languages(space):
    every = ["", *(f".{code}" for code in LANGUAGES)]
    on_flickr(space, "flickr-five-languages", "default", every, every)


def contrast(space):
    """Whether a photo scores higher for a true text than for nearly the same words that are false of it.

    The pairs are model-labelled, from the photos and their captions. Run `flickr` first.
    """
    pairs = pl.read_csv(Path(__file__).with_name("contrast.tsv"), separator="\t")
    for model in ("default", space.kept / "flickr"):
        index = Index.open(space.index("flickr8k/dev", "--model", model))

        def scores(column, index=index):
            found = zip(index.search_batch(pairs[column].to_list(), 1000), pairs["image"], strict=True)
            return np.array([next(hit.score for hit in hits if hit.id == image) for hits, image in found])

        right = pairs.with_columns(right=scores("true") > scores("false")).group_by("kind", maintain_order=True)
        show(
            f"contrast, {Path(model).name}",
            **{kind: f"{part['right'].sum()} of {len(part)}" for (kind,), part in right},
        )


def deep(space):
    """`fast` on 500 products and the clicks on them: heads alone, then --deep for a few minutes."""
    catalog = pl.read_csv(space.data / "fashion/catalog.csv").head(500)
    (space.scratch / "some").mkdir()
    for name in catalog["image"]:
        (space.scratch / "some" / name).symlink_to(space.data / "fashion/catalog" / name)
    kept = pl.col("image").is_in(catalog["image"].to_list())
    pl.read_csv(space.data / LOG).head(80_000).filter(kept).write_csv(space.scratch / "log.csv")
    pl.read_csv(space.data / "fashion/catalog-judgments.tsv", separator="\t").filter(kept).write_csv(
        space.scratch / "judged.csv"
    )
    for name, options in (("heads", ["--minutes", 0]), ("deep", ["--deep", "--minutes", 3.5])):
        at = space.index(space.scratch / "some", "--model", "fast")
        run = clicksight(
            "train", "--index", at, "--log", space.scratch / "log.csv", "--out", space.kept / name, *options
        )
        show(f"train {name}", seconds=run.seconds, gigabytes=run.gigabytes, **run.output["chosen"])
        space.compare(f"{name}, those products", at, space.scratch / "judged.csv")


if __name__ == "__main__":
    main(fashion, little_data, left_out_types, robot, flickr_fast, flickr, flickr_languages, contrast, deep)
