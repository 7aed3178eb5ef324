"""Keyword suggestion, from reading items to the tables and curves."""

import json
import math
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from datagen.keywords import Dropped, LanguageCounts, hold_out, keyword_set, one_pass
from retrieval import InputError, Keywords
from retrieval.keywords.items import Item, read_items
from retrieval.keywords.model import ITEM, KEYWORD
from retrieval.keywords.scoring import Answers
from retrieval.search.index import feature_of
from tests.files.test_tables import delimited, workbook
from training import KeywordSettings
from training.keywords.twins import Twins
from training.losses import asymmetric

LOGITS, LABELS = arrays(np.float64, (3, 5), elements=st.floats(-15, 15)), arrays(bool, (3, 5))


@pytest.fixture(scope="module")
def keywords(keyword_model):
    return Keywords.open(keyword_model[0])


def words(answer):
    return [found.keyword for found in answer.keywords]


@given(LOGITS, LABELS)
def test_the_asymmetric_loss_equals_a_naive_loop(logits, labels):
    def cost(logit, label):
        p = 1 / (1 + math.exp(-logit))
        shifted = max(p - 0.05, 0)
        return -(1 - p) * math.log(p) if label else -(shifted**4) * math.log(1 - shifted)

    ours = asymmetric(torch.tensor(logits), torch.tensor(labels))
    assert ours.tolist() == pytest.approx([sum(map(cost, *row)) for row in zip(logits, labels, strict=True)], abs=1e-8)


@given(LOGITS, LABELS)
def test_without_focus_or_shift_it_is_cross_entropy(logits, labels):
    logits, labels = torch.tensor(logits, requires_grad=True), torch.tensor(labels)
    theirs = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels.double(), reduction="sum")
    ours = asymmetric(logits, labels, 0, 0, 0).sum()
    assert ours.item() == pytest.approx(theirs.item())
    assert torch.allclose(*(torch.autograd.grad(loss, logits)[0] for loss in (ours, theirs)))


def test_each_filter_says_what_it_dropped():
    def item(creator, *tags, title="t"):
        return Item(title, "", "en", tags, creator)

    items = [item("ann", "Dog", "dog", "mine", "cat")] * 2 + [item("Bo", "Dog", "cat"), item("bo", "DOG", "rare")]
    items += [item("spammer", "mine"), item("bo", "dog", title=""), item("ann", "mine")]
    data = keyword_set(items, ["Ann", "bo"], min_count=2, top=1)
    assert (list(data.vocabularies["en"]), data.dropped) == (["dog"], Dropped(1, 1, 1))
    assert data.languages["en"] == LanguageCounts(items=5, kept=1, too_rare=1, one_creator=1, past_top=1)
    assert "raise --top" in data.advice[0]
    assert list(keyword_set([item(None, "Mine")] * 2, None, 2, 9).vocabularies["en"].values()) == ["Mine"]
    with pytest.raises(InputError, match="lower --min-count from 30"):
        keyword_set(items, None, 30, 1000)


@given(
    st.lists(st.tuples(st.sampled_from(["de", "en", "ja"]), st.sets(st.sampled_from("abcdef"), min_size=1))),
    st.integers(1, 9),
)
def test_a_pass_has_each_item_once_in_batches_of_one_language(drawn, size):
    items = [Item(str(n), "", language, sorted(tags)) for n, (language, tags) in enumerate(drawn)]
    batches = list(one_pass(items, size, np.random.default_rng(0)))
    assert sorted(int(text) for batch in batches for text in batch.texts) == list(range(len(items)))
    for batch in batches:
        own = [items[int(text)] for text in batch.texts]
        assert len(own) <= size and len({item.language for item in own}) == 1 and batch.labels.any(axis=0).all()
        assert [list(np.array(batch.keywords)[row]) for row in batch.labels] == [item.keywords for item in own]


def test_languages_take_turns_and_translations_are_held_out_together(keyword_model):
    items = read_items(keyword_model[2], labelled=True)
    language = {item.words: item.language for item in items}
    order = [language[batch.texts[0]] for batch in one_pass(items, 16, np.random.default_rng(0))]
    assert sum(a != b for a, b in pairwise(order)) > len(order) / 4
    train, held_out = hold_out(items)
    assert len(held_out) == 58 and not {item.id for item in train} & {item.id for item in held_out}


TAGS = [["dog", "New York"], ["été"]]
SAVED = {
    "json lines": "\n".join(json.dumps({"title": "t", "keywords": tags, "language": "en"}) for tags in TAGS),
    **{
        f"cut by {cut!r}": delimited(
            [["Title", "Tags", "Lang"], *(["t", cut.join(tags), "EN-us"] for tags in TAGS)], ";"
        )
        for cut in (",", ", ", ";", " | ", "\n")
    },
    "as pandas writes lists": delimited(
        [["title", "keywords", "language"], *(["t", repr(tags), "en"] for tags in TAGS)]
    ),
    "xlsx": workbook([["name", "keywords", "language"], *(["t.", ", ".join(tags) + ",", "English"] for tags in TAGS)]),
}


@pytest.mark.parametrize("form", SAVED)
def test_items_read_the_same_however_they_were_saved(tmp_path, form):
    (tmp_path / "items").write_bytes(SAVED[form] if form == "xlsx" else SAVED[form].encode())
    assert [(i.keywords, i.language) for i in read_items(tmp_path / "items", True)] == [(tags, "en") for tags in TAGS]


def test_both_twins_are_trained_and_served_as_they_are_in_torch(keywords):
    model, texts = keywords.model, ["acme red circle", "ding", "a much longer title about a blue stripe by cinder"] * 4
    twins = Twins(KeywordSettings(model.base.name, layers=2))
    start = twins.vectors(ITEM, texts)
    assert start == pytest.approx(twins.vectors(KEYWORD, texts[::-1])[::-1], abs=1e-3)
    with torch.no_grad():
        for name, weight in model.changes.items():
            twins.weights[name].copy_(torch.from_numpy(weight))
    item, keyword = (twins.vectors(twin, texts) for twin in (ITEM, KEYWORD))
    assert max((a * b).sum(axis=1).min() for a, b in ((start, item), (start, keyword), (item, keyword))) < 0.9
    assert (keywords.encode(texts) * item).sum(axis=1).min() > 0.99


def test_it_suggests_in_the_language_given_or_detected(run, keyword_model, keywords):
    assert set(words(keywords.suggest("dynamo blue square"))) == {"blue", "box", "cold"}
    assert set(words(keywords.suggest("", "acme grün kreis"))) == {"Grün", "Ding"}
    options = ["--model", keyword_model[0], "--language", "DE-at", "-k", 4, "--threshold", 0, "--json"]
    found = run("keywords", "suggest", "acme rot kreis", *options)[1]["keywords"]
    chances = [entry["probability"] for entry in found]
    assert len(found) == 4 and chances == sorted(chances, reverse=True)
    assert chances[1] >= keyword_model[1].thresholds["de"] > chances[2]


def test_a_new_vocabulary_needs_no_training_and_gives_one_spelling_of_each(keyword_model):
    vocabulary = {
        "en": ["Ball", "box", "T-shirt", "tshirt", "t shirt", "café", "Cafe", "ball"],
        "fr": ["rouge", "ball"],
    }
    keywords = Keywords.open(keyword_model[0], vocabulary)
    found = words(keywords.suggest("acme red circle", language="en", threshold=0))
    assert found[0] == "Ball" and len(found) == 4
    assert words(keywords.suggest("acme red circle", language="fr", threshold=0)) == ["ball", "rouge"]


def test_training_search_does_not_change_a_pictures_keywords(keyword_model, built, trained, shop):
    """Search is trained on some of these words and not on the others, which once decided their order."""
    vocabulary = ["red ball", "blue box", "green band", "black ball", "dog", "beach", "wedding"]
    keywords, searcher = Keywords.open(keyword_model[0], {"fr": vocabulary}), built.searcher()
    for picture in ("000.png", "085.png", shop.pictures / "062.png"):
        before, after = (keywords.suggest(picture=picture, index=own, threshold=0) for own in (built, trained[0]))
        cosines = searcher.encoder.texts(vocabulary) @ feature_of(picture, searcher)
        assert words(before) == words(after) and words(after)[0] == vocabulary[cosines.argmax()]
        assert [own.probability for own in after.keywords] == pytest.approx(
            [own.probability for own in before.keywords], abs=0.01
        )
    alone, both = (
        keywords.suggest("thing", threshold=0, picture=p, index=trained[0], language="fr") for p in (None, picture)
    )
    assert words(both).index(words(after)[0]) <= words(alone).index(words(after)[0]) and both != alone


def test_the_next_best_are_offered_when_nothing_is_likely(keyword_model):
    keywords = Keywords.open(keyword_model[0])
    everything, none = (keywords.suggest("acme red circle", language="en", threshold=least) for least in (0, 1))
    assert not none.keywords and none.next_best == everything.keywords[:6]
    two = keywords.suggest("acme red circle", language="en", k=2)
    assert two.keywords + two.next_best == everything.keywords[:8]


def test_a_short_title_is_in_the_usual_language_unless_it_is_clearly_not(keyword_model):
    keywords = Keywords.open(keyword_model[0])

    def language(title, *usual):
        return keywords.suggest_one(Item(title), 5, None, None, usual).language

    assert [language("orange", "fr", usual) for usual in ("de", "en")] == ["de", "en"]
    assert language("schwarz grün kreis", "en") == "de"


def test_batches_and_whole_catalogues(run, keyword_model, index, tmp_path):
    (tmp_path / "items.csv").write_text("title,language\n=red circle,en\nblau quadrat,\n")
    command = ["keywords", "suggest", "--model", keyword_model[0], "--json"]
    assert [line["language"] for line in run(*command, "--batch", tmp_path / "items.csv")[1]] == ["en", "de"]
    run(*command, "--batch", tmp_path / "items.csv", "--out", tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["title"][0] == "'=red circle"
    run(*command, "--all", "--threshold", 0, "-k", 3, "--index", index.folder.path, "--out", tmp_path / "all.parquet")
    table = pl.read_parquet(tmp_path / "all.parquet")
    assert len(table) == 360 and Counter(table["keywords"].explode())["ball"] == pytest.approx(120, abs=20)


def test_eval_gives_curves_before_and_after(run, keyword_model, tmp_path):
    model, _, items = keyword_model
    result = run("keywords", "eval", items, "--model", model, "--plot", tmp_path / "curves.png", "--json")[1]
    after, before = (own["languages"]["en"] for own in (result, result["untrained"]))
    assert after["precision"] > 0.9 > before["precision"] and after["recall@10"] > before["recall@10"]
    assert after["curve"]["recall"] == sorted(after["curve"]["recall"], reverse=True)
    assert Image.open(tmp_path / "curves.png").width > 400


def test_precision_and_recall_by_hand():
    chances = np.array([0.9, 0.6, 0.2])
    answers = Answers.of([(chances, [0, 1, 2], {0, 2}), (chances, [0, 1], {1, 2, 3, 4})])
    assert (answers.recall, answers.at(0.5), answers.at(0.7)) == (0.625, (0.5, 2 / 6), (0.5, 1 / 6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["  "], "title is empty"),
        (["red", "--language", "fr"], "name one of en, de"),
        (["большая рыжая собака бежит по берегу моря"], "'ru'"),
        (["red", "--vocabulary", "empty.csv"], "is empty"),
        (["--batch", "gap.csv"], "line 3: `title` is empty"),
        (["--batch", "gap.csv", "--out", "gap.csv"], "an input"),
        (["red", "--threshold", "2"], "from 0 to 1"),
        (["--all"], "--out"),
    ],
)
def test_a_mistake_is_explained(run, keyword_model, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.csv").write_text("keyword,language\n")
    (tmp_path / "gap.csv").write_text("title,language\nred,en\n,en\n")
    code, out, said = run("keywords", "suggest", *arguments, "--model", keyword_model[0])
    assert (code, out) == (2, "") and message in said


def test_one_kind_of_model_never_replaces_another(run, keyword_model, trained, index, tmp_path):
    search, twins = (
        shutil.copytree(folder, tmp_path / name) for folder, name in ((trained[2], "a"), (keyword_model[0], "b"))
    )
    assert "other things" in run("keywords", "train", keyword_model[2], "--out", search)[2]
    assert "other things" in run("train", "--out", twins, "--index", index.folder.path)[2]
    assert "keywords train --out" in run("keywords", "suggest", "a", "--model", search)[2]


def test_a_copied_model_answers_the_same_in_a_new_process_without_torch(keywords, keyword_model, tmp_path):
    script = """import sys, retrieval
print(retrieval.Keywords.open(sys.argv[1]).suggest("red circle"), "torch" in sys.modules)"""
    command = [sys.executable, "-c", script, shutil.copytree(keyword_model[0], tmp_path / "copy")]
    assert subprocess.check_output(command, text=True) == f"{keywords.suggest('red circle')} False\n"
