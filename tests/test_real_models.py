"""The pretrained backbones, end to end. The first run downloads them."""

import numpy as np
import polars as pl
import pytest

from retrieval import Index
from retrieval.cli import main
from retrieval.encoding.backbones import find_backbone
from retrieval.encoding.encoder import CpuEncoder
from retrieval.encoding.samples import probe_texts
from tests.shop import ids


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    at = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--model", "fast", "--index", str(at)]) == 0
    return Index.open(at)


@pytest.fixture(scope="module")
def default():
    return CpuEncoder(find_backbone("default"))


def test_the_demo_learns_its_users_words(demo):
    assert [(row.trained, row.live) for row in demo.status()] == [(False, False), (True, True)]
    wanted = {"orchard pick": "food-fruit", "daily commute": "transport-ground", "thirst quencher": "drink"}
    assert np.mean([hit.fields["group"] == wanted[query] for query in wanted for hit in demo.search(query, 5)]) >= 0.8


@pytest.mark.parametrize("query", ["a yellow banana", "eine gelbe Banane zum Essen", "香蕉", "банан"])
def test_fast_answers_other_languages(demo, query):
    assert "banana.png" in ids(demo.search(query, 3))


def test_the_default_backbone_finds_by_looks_in_any_language_and_by_product_code(demo, tmp_path):
    names = ["banana.png", "dog.png", "bike.png", "pizza.png", "penguin.png", "hammer.png"]
    (tmp_path / "photos").mkdir()
    for name in names:
        (tmp_path / "photos" / name).symlink_to(demo.folder.path / "samples/pictures" / name)
    pl.DataFrame({"image": names, "title": [f"Item ZX-{n}40" for n in range(6)]}).write_csv(tmp_path / "catalog.csv")
    index = Index.build(tmp_path / "photos", tmp_path / "index", catalog=tmp_path / "catalog.csv")
    queries = ["a banana", "ein Hund", "un vélo", "пицца", "ペンギン", "zx540"]
    assert [hits[0].id for hits in index.search_batch(queries, 1)] == names


def test_the_default_runtime_agrees_with_open_clip(default, demo):
    import torch
    from open_clip.tokenizer import HFTokenizer

    from retrieval.encoding.accelerated import TorchEncoder
    from retrieval.encoding.weights import fetch

    texts = [*probe_texts()[100:], "MEN'S t_shirt, 50% off!", "🐕", "kx240", " ".join(probe_texts()[70:90])]
    stock = HFTokenizer(str(fetch(default.backbone.name).folder), 64, "canonicalize")
    assert torch.equal(torch.from_numpy(default.tokenizers["texts"](texts)), stock(texts))
    files, exact = (
        sorted((demo.folder.path / "samples/pictures").iterdir())[::40],
        TorchEncoder(default.backbone, "cpu"),
    )
    assert (default.texts(texts) * exact.texts(texts)).sum(axis=1).min() > 0.99
    assert (np.stack(list(default.pictures(files))) * np.stack(list(exact.pictures(files)))).sum(axis=1).min() > 0.99


@pytest.mark.parametrize("kind", ["colour", "grey", "transparent", "orientation"])
def test_awkward_files_embed_like_their_reference(default, data, kind):
    files = sorted(path for path in (data / "formats" / kind).iterdir() if path.suffix)
    reference = next((i for i, path in enumerate(files) if path.stem == "reference"), 0)
    features = np.stack(list(default.pictures(files)))
    assert (features @ features[reference]).min() > 0.9
