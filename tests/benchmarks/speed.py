"""Speed beside the baseline in the same run, with the quality that it keeps. Run it on an idle machine."""

import shutil
import subprocess
import sys

import numpy as np
import polars as pl
from PIL import Image

from retrieval import Index
from retrieval.encoders.accelerated import TorchEncoder
from retrieval.encoders.backbones import DEFAULT
from retrieval.encoders.weights import fetch
from tests.benchmarks.baseline import Baseline, timed
from tests.benchmarks.quality import LOG
from tests.benchmarks.workspace import clicksight, main, measured, show
from tests.server import COMMAND


def captions(space):
    return (
        pl.read_csv(space.data / "flickr8k/dev.tsv", separator="\t", quote_char=None)["caption"]
        .unique(maintain_order=True)
        .to_list()
    )


def indexing(space):
    baseline, command = Baseline(space.kept), ["index", space.data / "flickr8k/dev", "--index", space.scratch / "dev"]
    before, run, after = baseline.pictures_a_second(), clicksight(*command), baseline.pictures_a_second()
    rate, theirs = run.output["encoded"] / run.seconds, (before + after) / 2
    show("index, 1,000 pictures", per_second=rate, baseline=theirs, ratio=rate / theirs)
    show("index again, nothing changed", seconds=clicksight(*command).seconds)


def large_photos(space):
    """Dev photos enlarged to 12 megapixels, with grain so that they weigh what a camera's do."""
    (folder := space.scratch / "large").mkdir()
    grain = np.random.default_rng(0).integers(-7, 8, (3000, 4000, 1), np.int16)
    for file in sorted((space.data / "flickr8k/dev").iterdir())[:120]:
        pixels = np.asarray(Image.open(file).convert("RGB").resize((4000, 3000))) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / file.name, quality=90)
    files = sorted(folder.iterdir())
    decoding = np.median([timed(lambda f: Image.open(f).convert("RGB").resize((224, 224)), f) for f in files[:12]])
    theirs, run = (
        1 / (1 / Baseline(space.kept).pictures_a_second() + decoding),
        clicksight("index", folder, "--index", folder / ".index"),
    )
    rate, megabytes = run.output["encoded"] / run.seconds, files[0].stat().st_size / 1e6
    show("index, 12 megapixels", megabytes=megabytes, per_second=rate, baseline=theirs, ratio=rate / theirs)


STOCK_SEARCH = """
import sys, numpy, open_clip, torch
clip = open_clip.create_model(f"local-dir:{sys.argv[1]}").eval()
tokens = open_clip.tokenizer.HFTokenizer(sys.argv[1], 64, "canonicalize", pad_token="<pad>")(["a dog on a beach"])
with torch.no_grad():
    print((numpy.load(sys.argv[2]) @ clip.encode_text(tokens)[0].numpy()).argsort()[-10:].tolist())
"""


def starting(space):
    np.save(space.scratch / "vectors.npy", np.zeros((1000, 768), np.float32))
    stock = [sys.executable, "-c", STOCK_SEARCH, fetch(DEFAULT).folder, space.scratch / "vectors.npy"]
    theirs = min(measured(*stock).seconds for _ in range(2))
    shop = space.fashion("catalog", True, "--model", space.kept / "fashion")
    for label, at in (("1,000 photos", space.index("flickr8k/dev")), ("3,000 products, titles, trained", shop)):
        ours = min(clicksight("search", "a dog on a beach", "--index", at).seconds for _ in range(3))
        show(f"`search` from a cold process, {label}", seconds=ours, stock=theirs, ratio=theirs / ours)
    show("--help", seconds=min(timed(subprocess.check_output, [COMMAND, "--help"]) for _ in range(3)))


def querying(space):
    baseline, texts = Baseline(space.kept), captions(space)
    for label, at in (
        ("1,000 photos", space.index("flickr8k/dev")),
        ("3,000 products, titles, trained", space.fashion("catalog", True, "--model", space.kept / "fashion")),
    ):
        index, ours, theirs = Index.open(at), [], []
        index.search("warm up")
        for start in range(0, 200, 40):  # in turns, so that both meet the same noise
            ours += [timed(index.search, text) for text in texts[start : start + 40]]
            theirs.append(baseline.query_seconds(texts[start : start + 40]))
        mine, base = np.median(ours), np.median(theirs)
        show(f"warm query, {label}", ms=1000 * mine, baseline_ms=1000 * base, ratio=base / mine)
        show(f"batch of 200, {label}", per_second=200 / timed(index.search_batch, texts[200:400]))


def parity(space):
    searcher = Index.open(space.index("flickr8k/dev")).searcher()
    encoder, generation = searcher.encoder, searcher.generation
    table, exact, texts = generation.table[::2], TorchEncoder(encoder.backbone, "cpu"), captions(space)[::16]
    stored = generation.folder.picture_features(encoder.backbone).get(table["key"].to_list())
    for label, cosines in (
        (
            "pictures",
            (np.stack(list(exact.pictures([space.data / "flickr8k/dev" / name for name in table["id"]]))) * stored).sum(
                1
            ),
        ),
        ("texts", (exact.texts(texts) * encoder.texts(texts)).sum(1)),
    ):
        show(
            f"cosine to torch, {label}",
            count=len(cosines),
            mean=float(cosines.mean()),
            worst=float(cosines.min()),
            under_99=int((cosines < 0.99).sum()),
        )


def quality_kept(space):
    """With the queries encoded afresh, whatever an earlier runtime left in the shared features."""
    for label, shared, file in (
        ("Flickr8k dev", space.index("flickr8k/dev"), "flickr8k/dev.tsv"),
        *(
            (
                f"fashion {name}, trained",
                space.fashion(name, True, "--model", space.kept / "fashion"),
                f"fashion/{name}-judgments.tsv",
            )
            for name in ("catalog", "new")
        ),
    ):
        at = shutil.copytree(shared, space.scratch / label, ignore=shutil.ignore_patterns("texts"))
        result = clicksight("eval", space.data / file, "--index", at).output
        show(label, recall_at_1=result["recall@1"], ndcg=result["ndcg@10"])


def training(space):
    """From stored picture features and no text features, then again as on the next night."""
    shared, at = space.fashion("catalog", True), space.scratch / "own"
    shutil.copytree(shared, at, ignore=shutil.ignore_patterns("texts"))
    pictures = set(at.glob("features/*/pictures/*"))
    for label, options in (("first", []), ("texts already encoded, one recipe", ["--minutes", 0])):
        run = clicksight("train", "--log", space.data / LOG, "--index", at, *options)
        untouched = pictures == set(at.glob("features/*/pictures/*"))
        figures = {"published": run.output["published"], "recipes": run.output["chosen"]["recipes_tried"]}
        show(f"train, {label}", seconds=run.seconds, gigabytes=run.gigabytes, no_picture_encoded=untouched, **figures)


if __name__ == "__main__":
    main(indexing, large_photos, starting, querying, parity, quality_kept, training)
