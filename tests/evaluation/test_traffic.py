"""The reports on recorded searches, and the owner's judgments."""

import json
import os
import random
import time
from collections import defaultdict
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from retrieval.evaluation.grades import plain_query, read_grades, set_grades
from retrieval.evaluation.judging import topics
from retrieval.evaluation.judgments import read_judged
from retrieval.evaluation.traffic import traffic
from retrieval.events import visits
from retrieval.events.erasure import erase_older, erase_user
from retrieval.events.event import Search
from retrieval.events.journal import Journal
from retrieval.events.recorded import journal_files
from retrieval.events.retention import thin
from retrieval.index.generation import Generation

DAY = 86_400
TODAY = time.time() // DAY * DAY


@pytest.fixture
def visit(index, monkeypatch):
    """Record a search some days ago, and actions on it through another server."""
    journal, other, gmtime = Journal(index.folder.path), Journal(index.folder.path), time.gmtime
    monkeypatch.setattr("retrieval.events.journal.sync_descriptor", lambda _: None)

    def record(query, ago=0, actions=(), total=3, **more):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: TODAY - ago * DAY + 1)
            patch.setattr(time, "gmtime", lambda *_: gmtime(time.time()))
            search = journal.search(Search(query, ["000.png"], ["sku0"], [1], total=total, **more))
            for action in actions:
                other.click(search, item="sku0", action=action, value=2.5 if action == "purchase" else None)

    return record


def sums(found):
    return [(day["searches"], day["clicked"], day["unmatched"], day["purchases"]) for day in found.days]


def test_days_agree_with_a_plain_count_also_after_thinning(index, visit):
    draw, seen, purchases = random.Random(0), defaultdict(list), defaultdict(int)
    for ago in sorted((draw.choice([0, 1, 1, 2, 5, 9]) for _ in range(600)), reverse=True):
        query = draw.choices(["Red ball", "red ball", '"hits": [], "offset": ', "plaid", None], [8, 3, 1, 2, 3])[0]
        user, total = f"u{draw.randrange(40)}", 0 if query == "plaid" else 7
        actions = draw.choices([(), ["click"], ["click", "purchase", "purchase"]], [7, 2, 1])[0]
        visit(query, ago, actions, total, user=user, offset=draw.choice([0, 0, 48]))
        purchases[ago] += "purchase" in actions
        if query:
            seen[ago, user, query.lower()] += actions
    expected = []
    for ago in reversed(range(7)):
        own = {key: actions for key, actions in seen.items() if key[0] == ago}
        expected.append((len(own), sum(map(bool, own.values())), sum(key[2] == "plaid" for key in own), purchases[ago]))
    found = traffic(index.folder.path, 7)
    assert sums(found) == expected and found.total["revenue"] == 2.5 * found.total["purchases"]
    assert found.days[-1]["day"] == str(datetime.now(UTC).date()) and found.days[0]["click_rate"] is None
    assert [own["query"] for own in found.top] == ["red ball", "plaid", '"hits": [], "offset": ']

    for file in journal_files(index.folder.path):
        os.utime(file, (TODAY - DAY,) * 2)
    assert thin(index.folder.path, 1) > 0 and sums(traffic(index.folder.path, 7)) == expected


def test_failing_and_rising_queries(index, visit, run):
    for ago in reversed(range(8)):
        for _ in range(30 if ago < 2 else 10):  # everything is busier of late
            visit("steady", ago, ["click"])
        for _ in range(12 if ago < 2 else ago == 5):
            visit("new craze", ago, ["click"])
        visit("ignored", ago)
        visit("absent", ago, total=0)
    visit("once", 0)
    found = run("report", "--days", 8, "--index", index.folder.path, "--json")[1]
    failing = {own["query"]: own["problem"] for own in found["failing"]}
    assert failing == {"ignored": "few clicks", "absent": "no match"}
    assert [own["query"] for own in found["rising"]] == ["new craze"]
    assert [own["role"] for own in found["models"]] == ["live"] and len(found["model_changes"]) == 1
    assert "new craze" in run("report", "--index", index.folder.path)[1]
    assert run("report", "--days", 0, "--index", index.folder.path)[0] == 2


def test_a_file_is_read_once_and_nothing_erased_lives_on(index, visit, monkeypatch):
    at = index.folder.path
    visit("old", 3, user="u")
    visit("private", 1, ["click"], user="leaving")
    visit("public", 1, user="staying")
    first = traffic(at, 7)
    with monkeypatch.context() as patch:
        patch.setattr(visits, "records", None)
        assert traffic(at, 7) == first

    def kept():
        return {query for file in at.rglob("clicks/*/*") for query in pl.read_parquet(file)["query"]}

    assert kept() == {"old", "private", "public"}
    erase_user(at, "leaving")
    erase_older(at, 2)
    assert not kept() and [own["query"] for own in traffic(at, 7).top] == ["public"]


def test_lines_of_the_last_release_and_cut_ones(index):
    (index.folder.path / "clicks").mkdir(exist_ok=True)
    search = {"search": "a", "time": TODAY, "query": "hat", "language": None, "user": None}
    lines = [search | {"offset": 0, "hits": ["000.png"]}, search | {"click": "000.png", "position": 1}]
    text = "".join(json.dumps(line) + "\n" for line in lines) + '   \n{"search": "b", "ti'
    (index.folder.path / "clicks" / time.strftime("%Y%m%d-0.jsonl", time.gmtime(TODAY))).write_text(text)
    total = traffic(index.folder.path, 2).total
    assert (total["searches"], total["click_rate"], total["no_match_rate"]) == (1, 1, None)


def test_a_new_shop_judges_its_catalogue_and_then_its_traffic(index, visit, run):
    live = Generation.live(index.folder)
    assert run("report", "--index", index.folder.path)[0] == 0
    assert "judge some queries" in run("eval", "--index", index.folder.path)[2]
    offered = topics(live)
    assert {topic.source for topic in offered} == {"catalogue"} and len({topic.query for topic in offered}) == 25
    assert all(index.answer(topic.query).total for topic in offered) and offered == topics(live)
    visit("Red  Ball")
    set_grades(index.folder, offered[0].query, {"sku0": 2})
    now = topics(live)
    assert (now[0].query, now[0].source) == ("red ball", "traffic")
    assert [(topic.query, topic.grades) for topic in now if topic.query == offered[0].query] == [(now[-1].query, 1)]


AWKWARD = st.text("=-+@\"',;\t\n #|ä1aN/A{[", max_size=8) | st.sampled_from(["null", "query", "total", "-black"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.lists(AWKWARD.filter(lambda text: plain_query(text)[:1] not in ("", "'")), min_size=1, max_size=3))
def test_any_query_comes_back_from_the_judgments_as_it_was(index, queries):
    for query in queries:
        set_grades(index.folder, query, {"sku0": 0, "sku1": 1})
        set_grades(index.folder, query, {"sku0": 2})
    expected = {plain_query(query): {"sku0": 2, "sku1": 1} for query in queries}
    judged = read_judged([index.folder.judgments_path], Generation.live(index.folder).names, None, None)
    assert read_grades(index.folder) == expected == {own.text: own.grades for own in judged}
    assert not any(line[:1] in "=+-@" for line in index.folder.judgments_path.read_text().splitlines())
    for query in queries:
        set_grades(index.folder, query, {"sku0": None, "sku1": None})
    assert not index.folder.judgments_path.exists()
