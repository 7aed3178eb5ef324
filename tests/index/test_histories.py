"""The model and the catalogue change apart, and clicks stay with their items."""

import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

from datagen.examples import gather
from retrieval import Index
from retrieval.evaluation.comparison import Comparison
from retrieval.events.journal import Journal
from retrieval.events.recorded import log_rows
from retrieval.search.requests import SearchRequest, search_event
from tests.shop import QUICK, draw, ids
from training import job, train


def reprice(index, shop, folder, price, rows=360):
    pl.read_csv(shop.catalog).head(rows).with_columns(price=price).write_csv(folder / "c.csv")
    index.update(catalog=folder / "c.csv")


def state(index):
    searcher = index.searcher()
    return searcher.model.trained, index.search(k=1)[0].fields.get("price"), len(searcher.catalog)


def test_each_rollback_changes_one_thing(index, trained, shop, tmp_path):
    index.update(model=trained[2])
    for price in range(1, 9):
        reprice(index, shop, tmp_path, price, 360 - price)
    index.rollback(catalog=True)
    assert state(index) == (True, "7", 353)
    index.rollback()
    assert state(index) == (False, "7", 353) and not index.searcher().vectors.lost


def test_index_runs_while_train_does_and_a_rolled_back_model_stays_down(index, shop, tmp_path, monkeypatch):
    publish = job.publish_model

    def after_an_update(*arguments, **options):
        reprice(index, shop, tmp_path, 5)
        return publish(*arguments, **options)

    monkeypatch.setattr(job, "publish_model", after_an_update)
    assert train(index, shop.log, settings=QUICK).published and state(index) == (True, "5", 360)
    index.rollback()
    again = train(index, shop.log, settings=QUICK)
    assert not again.published and "rolled back" in again.reason


def test_a_candidate_is_published_on_todays_catalogue(index, trained, shop, tmp_path):
    candidate = job.publish_model(index.folder, trained[0].searcher().model, live=False).number
    reprice(index, shop, tmp_path, 5)
    index.publish(candidate)
    assert state(index) == (True, "5", 360)


def test_the_gate_compares_models_and_a_crash_is_no_regression(run, index, trained, shop, tmp_path, monkeypatch):
    index.update(model=trained[2])
    reprice(index, shop, tmp_path, 5, rows=300)
    gate = ["eval", shop.judgments, "--fail-on-regression", "--index", index.folder.path]
    assert run(*gate)[0] == 0
    monkeypatch.setattr(Comparison, "of", None)
    assert run(*gate)[0] not in (0, 1)


@pytest.mark.parametrize("catalog", [None, "image,id\n000.png,a\n030.png,b\n"])
def test_clicks_follow_their_item(photos, tiny, tmp_path, file, catalog):
    index = Index.build(photos, tmp_path / "index", model=tiny, catalog=catalog and file(catalog))
    journal, request, searcher = Journal(index.folder.path), SearchRequest("dog", 12), index.searcher()
    search = journal.search(search_event(searcher.generation, request, searcher.search(request)))
    for picture in ("000.png", "030.png"):
        journal.click(search, picture)
    (photos / "000.png").rename(photos / "moved.png")
    draw("navy", "circle", np.random.default_rng(0)).save(photos / "030.png")
    index.update(catalog=catalog and file(catalog.replace("000", "moved")))
    generation = index.searcher().generation
    (rows,) = log_rows(generation, everything=False)
    kept = sorted(rows.filter("clicked").drop_nulls("picture")["image"])
    assert kept == ["030.png"] * bool(catalog) + ["moved.png"] and gather(generation).counts.clicks == len(kept)
    assert set(rows["model"]) == {generation.record.model}


def test_many_numeric_columns_add_no_files(index, shop, tmp_path):
    before = len(list(index.folder.path.rglob("*")))
    pl.read_csv(shop.catalog).with_columns(**{f"n{n}": pl.int_range(pl.len()) * n for n in range(300)}).write_csv(
        tmp_path / "c.csv"
    )
    index.update(catalog=tmp_path / "c.csv")
    assert len(list(index.folder.path.rglob("*"))) < before + 10
    assert ids(index.search(where={"n299>": 299 * 358})) == ["359.png"]


def test_eval_works_on_an_index_that_cannot_be_written(run, index, shop, tmp_path):
    shutil.rmtree(index.folder.path / "readers", ignore_errors=True)
    with read_only(index.folder.path):
        assert run("eval", shop.judgments, "--index", index.folder.path, "--json")[1]["queries"] == 30


@contextmanager
def read_only(folder):
    """Permissions do not bind root, so it is mounted so."""
    if subprocess.run(["mount", "--bind", "-o", "ro", folder, folder], capture_output=True).returncode:
        pytest.skip("mounting a folder needs root on Linux")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
