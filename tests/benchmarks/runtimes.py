"""The CPU runtimes beside the baseline, in processor time on one core; and the query tower's cost in quality."""

import os
import time
from functools import partial

import numpy as np
import polars as pl

from retrieval.encoders.accelerated import TorchEncoder
from retrieval.encoders.backbones import DEFAULT, find_backbone, runtime_folder
from retrieval.encoders.encoder import CpuEncoder
from retrieval.encoders.openvino_tower import OPENVINO_FILE, OpenVinoTower
from retrieval.encoders.sessions import open_session
from retrieval.files.keys import content_key
from retrieval.files.pictures import read_pixels
from retrieval.index.features import FeatureStore
from tests.benchmarks.baseline import Baseline
from tests.benchmarks.workspace import main, show

CAPTIONS = int(os.environ.get("CAPTIONS", 1000))  # of each language; torch takes a minute for a thousand


def table(file):
    return pl.read_csv(file, separator="\t", quote_char=None)


def race(label, runners, inputs):
    """In turns, so that all meet the same noise."""
    seconds = {name: [] for name in runners}
    for one in inputs:
        for name, run in runners.items():
            started = time.process_time()
            run(one[None])
            seconds[name].append(time.process_time() - started)
    for name, own in seconds.items():
        show(f"{label}, {name}", ms=1000 * np.median(own), ratio=np.median(seconds["baseline"]) / np.median(own))


def one_core(space):
    def runner(file, name="input"):
        return partial(lambda session, x: session.run(None, {name: x}), open_session(file, threads=1))

    encoder = Baseline(space.kept).encoder
    folder, plain = runtime_folder(encoder.backbone), runner(space.kept / "baseline-visual.onnx", "x")
    runners = {
        "baseline": lambda pixels: plain(pixels.transpose(0, 3, 1, 2).astype(np.float32) / 127.5 - 1),
        "ONNX Runtime": runner(folder / "pictures.onnx"),
    }
    if (folder / OPENVINO_FILE).exists():
        runners["OpenVINO"] = OpenVinoTower(folder / OPENVINO_FILE, threads=1)
    files = sorted((space.data / "flickr8k/dev").iterdir())[:30]
    race("a picture", runners, [read_pixels(file, encoder.backbone.framing) for file in files])
    runners = {"baseline": runner(space.kept / "baseline-text.onnx", "x"), "ours": runner(folder / "texts.onnx")}
    for label, texts in (
        ("a shop's query", table(space.data / "fashion/catalog-judgments.tsv")["query"]),
        ("a caption", table(space.data / "flickr8k/dev.tsv")["caption"]),
    ):
        race(label, runners, encoder.tokenizers["texts"](texts.unique().sort().sample(60, seed=0)))


def query_quality(space):
    """By the pictures alone, from the features that the other benchmarks have stored."""
    backbone = find_backbone(DEFAULT)
    store = FeatureStore(space.kept / "features" / backbone.picture_fingerprint / "pictures", backbone.dimensions)
    encoders = {"torch": TorchEncoder(backbone, "cpu"), "ours": CpuEncoder(backbone)}

    def rankings(pictures, texts):
        files = sorted((space.data / pictures).iterdir())
        features, names = (
            store.get([content_key(file.read_bytes()) for file in files]),
            np.array([f.name for f in files]),
        )
        return {name: names[np.argsort(-own.texts(texts) @ features.T)[:, :10]] for name, own in encoders.items()}

    judged = table(space.data / "fashion/catalog-judgments.tsv").partition_by("query", as_dict=True)
    grades, discount = [dict(own.select("image", "relevance").rows()) for own in judged.values()], np.log2(range(2, 12))

    def ndcg(found, grade):
        best = np.array(sorted([*grade.values(), *[0] * 10])[::-1][:10])
        return (np.array([grade.get(name, 0) for name in found]) / discount).sum() / (best / discount).sum()

    found = rankings("fashion/catalog", [query for (query,) in judged])
    show("fashion nDCG@10", **{name: np.mean(list(map(ndcg, own, grades))) for name, own in found.items()})
    for language in ("", ".de", ".fr", ".cs", ".zh"):
        captions = table(space.data / f"flickr8k/dev{language}.tsv").unique("image", keep="first", maintain_order=True)
        found, right = rankings("flickr8k/dev", captions["caption"][:CAPTIONS].to_list()), captions["image"][:CAPTIONS]
        show(
            f"Flickr8k{language} R@1",
            **{name: 100 * np.mean(own[:, 0] == right.to_numpy()) for name, own in found.items()},
        )


if __name__ == "__main__":
    main(one_core, query_quality)
