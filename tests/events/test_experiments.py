import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import Index
from retrieval.events import experiments
from retrieval.search.interleave import team_draft
from tests.server import serving, until
from tests.shop import COLOURS, QUICK, SHAPES
from training import train

rankings = st.lists(st.sampled_from("abcdefghijkl"), unique=True)


@given(rankings, rankings, st.text())
def test_a_draft_has_every_item_once_and_is_fair_in_every_prefix(live, candidate, seed):
    drafted = team_draft(live, candidate, seed, "")
    assert sorted(item for item, _ in drafted) == sorted({*live, *candidate})
    assert drafted == team_draft(live, candidate, seed, "")
    assert np.abs(np.cumsum([0, *(team for _, team in drafted)])).max() <= 1
    for team, own in ((-1, live), (1, candidate)):
        picks = [own.index(item) for item, picker in drafted if picker == team]
        assert picks == sorted(picks)


@given(st.permutations("abcdefghijkl"), st.integers(1, 5))
def test_pages_without_a_user_neither_repeat_nor_miss(candidate, k):
    pages = (team_draft("abcdefghijkl", candidate, None, "q", (at, at + k))[at : at + k] for at in range(0, 12, k))
    assert sorted(item for page in pages for item, _ in page) == list("abcdefghijkl")


def choices(teams, user="user{}", item="item{}", action="click"):
    about = {"search": "", "query": "q", "action": action}
    return [about | {"team": team, "user": user.format(n), "item": item.format(n)} for n, team in enumerate(teams)]


def test_equal_models_seldom_have_a_winner_however_often_one_looks():
    random = np.random.default_rng(0)
    runs = (choices(random.choice([-1, 1], 700).tolist()) for _ in range(100))
    assert sum(any(experiments.tally(own[:end]).winner for end in range(100, 800, 100)) for own in runs) <= 5


def test_purchases_outweigh_clicks_and_one_user_or_item_decides_nothing():
    assert (
        experiments.tally(choices([-1] * 100) + choices([1] * 80, "buyer{}", action="purchase")).winner == "candidate"
    )
    assert experiments.tally(choices([-1] * 100 + [1] * 40)).winner == "live"
    assert experiments.tally(choices([1] * 900, user="one")).winner is None
    assert experiments.tally(choices([1] * 900, item="one") + choices([1, -1] * 20, "other{}")).winner is None


def test_a_clear_winner_goes_live_and_a_loser_does_not(run, index, shop):
    at = ["--index", index.folder.path, "--json"]
    assert run("experiment", "status", *at)[0] == run("experiment", "start", 1, *at)[0] == 2
    report = train(index, shop.log, experiment=True, settings=QUICK)
    assert (report.experiment, report.published, index.folder.live()) == (True, False, 1)
    assert "still running" in train(index, shop.log, experiment=True, settings=QUICK).reason

    def shop_around(server):
        until(lambda: server.search("ball") and experiments.status(index.folder).searches)
        for n, (colour, shape) in enumerate([(colour, shape) for colour in COLOURS for shape in SHAPES] * 2):
            answer = server.search(query := f"{colour} {SHAPES[shape]}", user=f"user{n}")
            assert server.ids(query, user=f"user{n}", offset=5, k=5) == [hit["id"] for hit in answer["hits"][5:]]
            for hit in answer["hits"]:
                if f"{colour} {shape}" in hit["title"]:
                    server.click(answer, hit["id"]).raise_for_status()

    with serving(index.folder.path) as server:
        shop_around(server)
        assert experiments.status(index.folder).winner == "candidate" and index.folder.live() == 1
        assert not train(index, until="2020-01-01", settings=QUICK).published
        server.reaches(report.generation)
        status = run("experiment", "status", *at)[1]
        assert (status["winner"], status["running"], status["published"]) == ("candidate", False, True)

        assert run("experiment", "start", 1, *at)[1]["running"] and run("experiment", "start", 1, *at)[0] == 2
        shop_around(server)
        status = run("experiment", "status", *at)[1]
        assert (status["winner"], status["running"], index.folder.live()) == ("live", False, report.generation)


@pytest.mark.parametrize("end", [("experiment", "stop"), ("rollback",)])
def test_an_experiment_ends_when_stopped_or_when_another_model_goes_live(run, trained, tmp_path, end):
    folder = Index.open(shutil.copytree(trained[0].folder.path, tmp_path / "index")).folder
    experiments.start(folder, 1)
    assert run(*end, "--index", folder.path)[0] == 0
    assert experiments.running(folder) is None and not experiments.status(folder).running
