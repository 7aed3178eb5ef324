import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from retrieval import Index, InputError
from retrieval.encoders.encoder import Encoder
from retrieval.model.model import Model, known_ids
from tests.shop import QUICK, ids
from training import deep, stages, train


def ndcg(run, index, shop, *more):
    return run("eval", shop.judgments, "--index", index.folder.path, "--json", *more)[1]["ndcg@10"]


def test_clicks_make_search_better(run, trained, built, shop):
    index, report, _ = trained
    queries = report.table[0]
    assert (report.published, report.generation, queries.group) == (True, 2, "queries")
    assert queries.after > queries.before == queries.untrained
    assert (report.chosen["loss"], report.data.titles) == ("positive-aware", 360)
    assert ndcg(run, index, shop) > max(0.9, ndcg(run, built, shop) + 0.2)


def test_the_model_folder_serves_other_pictures_without_titles(run, trained, index, shop):
    index.update(catalog="none")
    before = ndcg(run, index, shop)
    assert index.update(model=trained[2]).encoded == 0
    assert ndcg(run, index, shop) > before + 0.4


def test_clicks_link_users_words_to_the_titles(trained):
    from retrieval.terms.folding import term_ids

    links = Model.load(trained[2]).linked("ball")
    assert [max(links, key=links.get)] == term_ids(["circl"])


@pytest.mark.parametrize("query", ["a lighthouse in a storm", "roter Kreis", "红色的球", "tall giraffe"])
def test_queries_unlike_the_training_data_rank_as_before(trained, built, query):
    after, before = trained[0].search(query), built.search(query)
    assert [hit.score for hit in after] == pytest.approx([hit.score for hit in before], abs=1e-5)
    assert ids(after) == ids(before)


@pytest.mark.parametrize(("query", "is_new"), [("red kurtas", True), ("men belts", True), ("roter Kreis", False)])
def test_a_right_word_that_training_never_met_closes_the_domain_gate(trained, query, is_new):
    model = Model.load(trained[2])
    known = np.union1d(model.tensors["known_terms"], known_ids(["men"], "en"))
    wide_open = replace(model, tensors=model.tensors | {"domain.edge": np.array([-2.0]), "known_terms": known})
    assert wide_open.familiarity(trained[0].searcher().encoder.texts([query]), [query]) == [0 if is_new else 1]


def test_training_is_seeded_encodes_no_picture_and_can_wait_to_publish(trained, index, shop, monkeypatch):
    monkeypatch.setattr(Encoder, "pictures", None)
    report = train(index, shop.log, publish=False, settings=QUICK)
    assert (report.published, report.generation, index.folder.live()) == (False, 2, 1)
    assert index.status()[1].model == trained[0].status()[1].model
    index.publish()
    assert index.search("red ball") == trained[0].search("red ball")


def test_a_trained_model_stays_until_one_beats_it(trained, shop, tiny, tmp_path):
    index = Index.open(shutil.copytree(trained[0].folder.path, tmp_path / "copy"))
    assert "not clearly better" in train(index, shop.log, out=tmp_path / "won", settings=QUICK).reason
    assert not train(index, settings=QUICK).published
    assert index.update(model=tiny).generation == 2
    assert Model.load(tmp_path / "won").digest() == index.status()[1].model


def test_either_set_is_enough(index, shop, tmp_path):
    index.update(catalog="none")
    captions = pl.read_csv(shop.catalog).select(
        "image",
        caption=pl.concat_list(pl.format(f"{word} {{}} {{}}", "Colour", "shape") for word in ("one", "big", "plain")),
    )
    captions.explode("caption").write_csv(tmp_path / "captions.csv")
    table = train(index, titles=tmp_path / "captions.csv", settings=QUICK).table
    assert [row.group for row in table] == ["titles", "short phrases"]
    assert index.status()[-1].trained
    report = train(index, shop.log, settings=QUICK)
    assert report.published and report.table[0].group == "queries" and report.data.titles == 0


def test_too_little_data_changes_nothing(run, index, tmp_path):
    index.update(catalog="none")
    (tmp_path / "log.csv").write_text("query,image\nred ball,000.png\nred ball,gone.png")
    arguments = ["--log", tmp_path / "log.csv", "--out", tmp_path / "model", "--index", index.folder.path, "--json"]
    code, report, notice = run("train", *arguments)
    assert (code, report["published"], report["data"]["unknown_rows"]) == (0, False, 1)
    assert "too few" in report["reason"] and "1 of 2 rows" in notice
    assert index.folder.generation_numbers() == [1, 2] and not Model.load(tmp_path / "model").trained


def test_clicks_that_mean_nothing_publish_nothing(index, shop, tmp_path):
    index.update(catalog="none")
    log = pl.read_csv(shop.log)
    log.with_columns(pl.col("image").shuffle(0)).write_csv(tmp_path / "noise.csv")
    assert not train(index, tmp_path / "noise.csv", settings=QUICK).published


def test_a_model_that_forgets_is_not_published(index, shop):
    report = train(index, shop.log, settings=replace(QUICK, mix={"strength": 5, "tolerance": 1000}))
    assert report.table[0].after > report.table[0].before
    assert not report.published and "General queries" in report.reason


def test_more_recipes_are_tried_while_time_lasts_but_never_against_a_choice(index, shop):
    settings = replace(QUICK, minutes=60, recipe=QUICK.recipe | {"steps": 16})
    chosen = train(index, shop.log, query_rule="disjoint", settings=settings).chosen
    assert (chosen["recipes_tried"], chosen["query_rule"]) == (4, "disjoint")


def test_out_never_overwrites_other_things(index, photos):
    with pytest.raises(InputError, match="other things"):
        train(index, out=photos)
    assert len(list(photos.iterdir())) == 12


def test_deep_training_resumes_exactly_and_gives_an_ordinary_model(run, index, shop, photos, tmp_path, monkeypatch):
    settings = replace(QUICK, deep=True, deep_steps=14, minutes=60)
    adapters, steps, loss, tune = [], [], deep.batch_loss, deep.tune_backbone

    def interrupted_once(*arguments):
        steps.append(1)
        if len(steps) == 15:
            raise KeyboardInterrupt
        return loss(*arguments)

    def twice(*arguments):
        *others, checkpoint, deadline = arguments
        adapters.append(tune(*arguments))
        resumed = len(steps)
        adapters.append(tune(*others, checkpoint.with_name("uninterrupted"), deadline))
        assert (resumed, len(steps)) == (29, 57)  # two tasks a step; only the broken batch was done again
        return adapters[0]

    monkeypatch.setattr(deep, "_SAVE_EVERY", -1)
    monkeypatch.setattr(deep, "batch_loss", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        train(index, shop.log, settings=settings)
    monkeypatch.setattr(deep, "tune_backbone", twice)
    models, best = [], stages.best_model
    monkeypatch.setattr(stages, "best_model", lambda *arguments: models.append(best(*arguments)) or models[-1])
    report = train(index, shop.log, settings=settings)
    assert adapters[0] == adapters[1]
    assert report.published and report.chosen["deep"] == (models[1][3] > models[0][3])

    models[1][0].save(tmp_path / "deep")
    plain = index.rollback() and index.search(like="000.png")
    index.update(model=tmp_path / "deep")
    assert ndcg(run, index, shop) > 0.9
    assert not np.allclose([hit.score for hit in index.search(like="000.png")], [hit.score for hit in plain], atol=1e-5)
    assert Index.build(photos, tmp_path / "elsewhere", model=tmp_path / "deep").search("red ball")[0].id == "000.png"
