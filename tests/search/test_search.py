import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datagen.examples import gather
from datagen.scores import Scorer
from retrieval import InputError
from retrieval.catalog.catalog import Catalog
from retrieval.catalog.filters import conditions_of, passing_variants
from retrieval.catalog.items import Item, Variant
from retrieval.events.logs import read_logs
from retrieval.files.amounts import amount, notation_of
from retrieval.search.requests import clean_query
from retrieval.terms.words import terms
from tests.shop import ids
from training.data import load_data, split_examples


def test_untrained_and_without_titles_the_score_is_the_cosine(index, shop):
    index.update(catalog="none")
    encoder, files = index.searcher().encoder, sorted(shop.pictures.iterdir())
    cosines = np.stack(list(encoder.pictures(files))) @ encoder.texts(["a red ball"])[0]
    hits = index.search("a red ball", 1000)
    assert {hit.id: hit.score for hit in hits} == pytest.approx(
        {f.name: c for f, c in zip(files, cosines, strict=True)}, abs=1e-3
    )
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_json_hits_and_filters(run, built):
    where = ["--where", "colour=RED", "--where", "Colour=blue", "--where", "id=sku4"]
    code, answer, _ = run("search", "dynamo stripe", *where, "--index", built.folder.path, "--json")
    assert (code, answer["query"]) == (0, "dynamo stripe")
    assert [hit | {"score": 0} for hit in answer["hits"]] == [
        {
            "id": "004.png",
            "item": "sku4",
            "score": 0,
            "match": False,
            "title": "Borealis red circle KX-4",
            "fields": {"id": "sku4", "colour": "red", "shape": "circle", "brand": "borealis"}
            | {"width": "48", "height": "48", "orientation": "square"},
        }
    ]
    assert len(built.search("ball", 1000, where={"colour": ["red", "blue"], "shape": "circle"})) == 24


@pytest.mark.parametrize("code", ["KX-204", "kx204", "kx 204", "sku204", "SKU-204", "red ball KX-204"])
def test_a_product_code_is_found_however_it_is_typed(trained, code):
    assert trained[0].search(code)[0].id == "204.png"


def test_by_picture_and_by_both(built, shop):
    for like in ("sku40", "040.png", shop.pictures / "040.png"):
        first = built.search(like=like)[0]
        assert (first.id, first.score) == ("040.png", pytest.approx(1, abs=2e-3))
    both = ids(built.search("stripe", like="040.png"))
    assert both not in (ids(built.search("stripe")), ids(built.search(like="040.png")))


def test_a_batch_answers_like_single_searches(run, built, tmp_path):
    (tmp_path / "queries.txt").write_text("red ball\r\n\r\n青い箱\r\nof the\r\n", "utf-8-sig")
    answers = run("search", "--batch", tmp_path / "queries.txt", "-k", 3, "--index", built.folder.path, "--json")[1]
    assert [answer["query"] for answer in answers] == ["red ball", "青い箱", "of the"]
    assert all([hit["id"] for hit in a["hits"]] == ids(built.search(a["query"], 3)) for a in answers)


def test_a_long_query_is_cut_and_still_answered(run, built):
    code, answer, notice = run("search", "a very red ball " * 5000, "--index", built.folder.path, "--json")
    assert (code, len(answer["hits"])) == (0, 10) and "only its start" in notice


def test_pictures_without_titles_are_not_buried(trained, index, shop, tmp_path):
    half = (
        pl.read_csv(shop.catalog)
        .select("image", "title")
        .with_columns(title=pl.when(pl.int_range(pl.len()) % 2 == 0).then("title"))
    )
    half.write_csv(tmp_path / "half.csv")
    index.update(catalog=tmp_path / "half.csv", model=trained[2], force=True)
    hits = [hit for colour in ("red", "green", "blue", "black") for hit in index.search(f"{colour} ball", 8)]
    assert 0.3 < np.mean([hit.title is None for hit in hits]) < 0.7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", "--sort", "-size"], "no field 'size'; sort by one of"),
        (["search", "a", "-k", "0"], "1 to 10,000"),
        (["search", "a", "-k", "many"], "many"),
        (["search", "a", "--where", "size=L"], "no field 'size'; filter on one of brand, colour"),
        (["search", "a", "--where", "size"], "FIELD=VALUE"),
        (["search", "--like", "nowhere.jpg"], "nowhere.jpg"),
        (["search", "--like", __file__], "not a picture"),
        (["search", "--batch", "nowhere.txt"], "nowhere.txt"),
        (["index", "nowhere"], "not a folder"),
        (["train", "--log", "nowhere.csv"], "nowhere.csv"),
        (["train", "--since", "last week"], "2026-09-30"),
        (["train", "--query-rule", "some"], "not-all"),
        (["triplets", "--out", "a.doc"], ".jsonl"),
        (["eval"], "judgments"),
    ],
)
def test_a_mistake_is_one_sentence_and_exit_2(run, built, arguments, message):
    code, out, err = run(*arguments, "--index", built.folder.path)
    assert (code, out, err.count("\n")) == (2, "", 1) and message in err


def test_a_model_that_cannot_be_downloaded_is_explained(photos, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "CLICKSIGHT_CACHE": str(tmp_path / "cache")}
    command = [
        sys.executable,
        "-c",
        "from retrieval.cli import main; exit(main())",
        "index",
        photos,
        "--index",
        tmp_path / "index",
    ]
    result = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert "timm/ViT-B-16-SigLIP2 could not be downloaded" in result.stderr


@pytest.mark.parametrize("text", ["the of and", "🐕🏖️", "كلب على الشاطئ", "!!!", "\ud800 ball", "a\x00b", "İ" * 500])
def test_any_text_gets_an_answer(trained, text):
    assert np.isfinite([hit.score for hit in trained[0].search(text)]).sum() == 10


def test_capitals_and_spacing_change_nothing(trained):
    assert trained[0].search(" RED\u00a0\tBall\n") == trained[0].search("red ball")


@given(st.text(st.sampled_from("aBÉe\u0301ß1 -&;\t\n\x01\u00a0犬כ🐕"), min_size=1).filter(clean_query))
def test_a_query_is_tokenised_the_same_from_a_log_and_when_served(built, tmp_path_factory, text):
    (log := tmp_path_factory.getbasetemp() / "one.jsonl").write_text(json.dumps({"query": text, "image": "000.png"}))
    generation, encoder = built.searcher().generation, built.searcher().encoder
    (trained_on,) = read_logs([log], generation.names).rows["query"]
    assert np.array_equal(*encoder.tokenizers["texts"]([trained_on, clean_query(text)]))
    assert terms(trained_on) == terms(clean_query(text))


def test_a_model_folder_gives_the_same_vectors_in_a_new_process(trained):
    script = """import sys, pathlib, numpy
from retrieval.model.model import Model
model, features = Model.load(pathlib.Path(sys.argv[1])), numpy.eye(64)[:2]
print([model.pictures(features).tolist(), model.queries(features, ["red ball", "x"])[0].tolist()])"""
    model, features = trained[0].searcher().model, np.eye(64)[:2]
    expected = [model.pictures(features), model.queries(features, ["red ball", "x"])[0]]
    assert json.loads(subprocess.check_output([sys.executable, "-c", script, trained[2]])) == pytest.approx(
        np.array(expected), abs=1e-6
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        *(
            (cells.split("|"), [1299.5, -5.25, 12000])
            for cells in (
                "1299.5|-5.25|12000",
                "1.2995E+03|−5.25|12,000",
                "1.299,50|5,25-|12.000",
                "$1,299.50|($5.25)|$12,000",
                "1\u00a0299,5 €|-5,25 €|12 000 €",
                "CHF 1'299.50|-5.25|12’000",
            )
        ),
        *(
            (cells.split("|"), [32 * 86400, 86400 * 13])
            for cells in (
                "1970-02-02|1970/01/14",
                "2/2/1970|14/01/1970",
                "2/2/1970|1/14/1970",
                "2 Feb 1970|Jan 14, 1970",
            )
        ),
        (["1.299 €", "500 €"], [1299, 500]),
        (["1.299", "0.125", "XL", "nan", "10-12", "9" * 400], [1.299, 0.125, None, None, None, None]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_numbers_and_dates_as_catalogues_write_them(cells, expected):
    assert [amount(cell, notation_of(cells)) for cell in cells] == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1.299|500", "two ways"),
        ("01/02/2026|03/02/2026", "two ways"),
        ("46095|46096", "not a number"),
        ("S|M", "no numbers"),
    ],
)
def test_a_bound_that_could_be_misread_is_refused(cells, message):
    catalog = Catalog.of([Item(cell, variants=(Variant({"x": cell}),)) for cell in cells.split("|")])
    with pytest.raises(InputError, match=message):
        passing_variants(catalog, conditions_of({"x<=": "2026-02-01"}))


def test_validation_scores_untitled_pictures_as_search_does(trained, index, shop, tmp_path):
    pl.read_csv(shop.catalog).select("image", "title").with_columns(
        title=pl.when(pl.int_range(pl.len()) % 2 == 0).then("title")
    ).write_csv(tmp_path / "half.csv")
    index.update(catalog=tmp_path / "half.csv", model=trained[2], force=True)
    generation = index.searcher().generation
    examples = gather(generation, shop.log)
    data = load_data(Scorer(generation, generation.model.backbone), examples, *split_examples(examples, ("query",)))
    evaluator = data.check["query"]
    scores = (
        evaluator._scores(generation.model, evaluator.pairs.texts, evaluator._features, titles=True).topk(10).values
    )
    found = index.search_batch(evaluator.pairs.texts, 50, explain=True, literal=True)
    served = [
        sorted((hit.explain["picture"] + hit.explain.get("text", 0) for hit in hits), reverse=True)[:10]
        for hits in found
    ]
    assert scores.numpy() == pytest.approx(np.array(served), abs=2e-3)
