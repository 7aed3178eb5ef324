"""The pretrained backbones, end to end. The first run downloads them."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import Index, Keywords
from retrieval.cli import main
from retrieval.encoders.backbones import DEFAULT, FAST, find_backbone, runtime_folder
from retrieval.encoders.encoder import CpuEncoder, bulk_encoder
from retrieval.encoders.lazy_tokenizer import lazy_tokenizer_for
from retrieval.encoders.samples import probe_texts
from retrieval.keywords.items import read_items
from retrieval.keywords.scoring import score
from tests import scores
from tests.server import serving
from tests.shop import ids
from training import KeywordSettings, train_keywords

COMMITTED = json.loads(scores.FILE.read_text())


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    at = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--model", "fast", "--index", str(at)]) == 0
    return Index.open(at)


@pytest.fixture(scope="module")
def default():
    return CpuEncoder(find_backbone("default"))


def test_the_demo_learns_its_users_words(demo):
    first, *_, last = demo.status()
    assert (first.trained, last.trained, last.live) == (False, True, True)
    assert scores.precision(demo) >= COMMITTED["demo"] - 0.02  # one hit of the 65


def test_a_query_that_nothing_answers_is_marked_weak(demo):
    answered, unanswered = ["a yellow banana", "orchard pick", "wrench"], ["a skyscraper at night in the fog"]
    with serving(demo.folder.path) as server:
        answers = [server.search(query) for query in answered + unanswered]
    assert [(answer["weak"], len(answer["hits"])) for answer in answers] == [(False, 10)] * 3 + [(True, 10)]


def test_the_default_keyword_twins_learn_from_public_items(data, tmp_path):
    for name, count in (("train", 250), ("dev", 80)):
        (tmp_path / name).write_text("\n".join((data / f"keywords/{name}.jsonl").read_text().splitlines()[:count]))
    train_keywords(tmp_path / "train", tmp_path / "model", settings=KeywordSettings(min_count=3, layers=1))
    keywords, dev = Keywords.open(tmp_path / "model"), read_items(tmp_path / "dev", labelled=True)
    assert score(keywords, dev)["recall@10"] > score(keywords.untrained(), dev)["recall@10"] + 0.05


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


@pytest.mark.parametrize("name", scores.BACKBONES)
def test_every_runtime_gives_the_committed_scores(demo, name):
    """Right and wrong pictures lie about 0.05 apart."""
    from retrieval.encoders.accelerated import TorchEncoder

    backbone, committed = find_backbone(name), np.array(COMMITTED[name])
    exact_texts, exact_pictures = scores.features(TorchEncoder(backbone, "cpu"), demo)
    assert exact_texts @ exact_pictures.T == pytest.approx(committed, abs=2e-4)
    for encoder in (CpuEncoder(backbone), bulk_encoder(backbone)):
        texts, pictures = scores.features(encoder, demo)
        assert texts @ exact_pictures.T == pytest.approx(committed, abs=0.01)
        assert exact_texts @ pictures.T == pytest.approx(committed, abs=0.01)
        assert np.abs(texts @ pictures.T - committed).mean() < 0.003
        assert ((texts @ pictures.T).argmax(axis=1) == committed.argmax(axis=1))[:5].all()  # those with one answer


def test_the_tokenizers_read_as_open_clips(default):
    import torch
    from open_clip.tokenizer import HFTokenizer

    from retrieval.encoders.vocabulary import misread_text
    from retrieval.encoders.weights import fetch

    texts = [*probe_texts()[100:], "MEN'S t_shirt, 50% off!", "🐕", "kx240", " ".join(probe_texts()[70:90])]
    stock = HFTokenizer(str(fetch(default.backbone.name).folder), 64, "canonicalize", pad_token="<pad>")
    assert torch.equal(torch.from_numpy(default.tokenizers["texts"](texts)), stock(texts))
    for weights in map(fetch, (DEFAULT, FAST)):
        assert misread_text(weights.config["model_cfg"]["text_cfg"], weights.tokenizer) is None


@given(
    st.text(max_size=40) | st.lists(st.sampled_from([*probe_texts(), "<eos>", "\n", "<b>"]), max_size=3).map("".join)
)
def test_the_lazy_tokenizer_reads_as_the_whole(default, text):
    file = runtime_folder(default.backbone) / "texts.json"
    whole, lazy = (
        default.tokenizers["texts"].load().encode(text).ids,
        lazy_tokenizer_for(text, file).encode(text).ids,
    )
    assert lazy[: min(len(whole), 63)] == whole[:63]


@pytest.mark.parametrize("kind", ["colour", "grey", "transparent", "orientation"])
def test_awkward_files_embed_like_their_reference(default, data, kind):
    files = sorted(path for path in (data / "formats" / kind).iterdir() if path.suffix)
    reference = next((i for i, path in enumerate(files) if path.stem == "reference"), 0)
    features = np.stack(list(default.pictures(files)))
    assert (features @ features[reference]).min() > 0.9
