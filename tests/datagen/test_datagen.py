import csv
import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datagen.click_model import weigh_clicks
from datagen.negatives import RULES, Negatives, allows
from datagen.phrases import phrase_set
from datagen.sessions import hold_out_later, once_per_search, popular_queries
from datagen.sets import divide, query_set, title_set
from datagen.splits import Split
from retrieval.events.logs import SCHEMA, read_logs
from retrieval.terms.words import terms

WORDS = ["man", "woman", "dog", "red", "bike", "beach"]
texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)


def titles(rows, pictures):
    return title_set(pl.DataFrame(rows, ["picture", "text", "language"], orient="row"), pictures)


def log(rows):
    usual = {"language": "en", "clicked": True, "impressions": 1, "filtered": False}
    return pl.DataFrame([usual | {"clicks": float(row.get("clicked", 1))} | row for row in rows], SCHEMA)


@pytest.fixture(scope="module")
def searches(shop, built):
    return read_logs([shop.log], built.searcher().generation.names).rows


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        ("a cat asleep", set(RULES)),
        ("woman on a motorbike", {"not-all", "at-most-one"}),
        ("old men and a man riding motorbikes", set()),
    ],
)
def test_who_may_be_a_negative_for_a_man_on_a_motorbike(candidate, expected):
    assert {rule for rule in RULES if allows(rule, terms("man on a motorbike"), terms(candidate))} == expected


@given(st.sets(st.sampled_from(WORDS)), st.sets(st.sampled_from(WORDS)))
def test_rules_follow_their_definitions(text, picture):
    lacks_one = bool(text - picture)
    assert allows("not-all", text, picture) == lacks_one
    assert allows("at-most-one", text, picture) == (lacks_one and len(text & picture) <= 1)
    assert allows("disjoint", text, picture) == (lacks_one and not text & picture)


@given(st.lists(st.tuples(st.integers(0, 5), texts, st.sampled_from(["en", "de"])), min_size=1), st.sampled_from(RULES))
def test_matrices_match_a_naive_loop(rows, rule):
    pairs = titles(rows, 6)
    allowed = Negatives([pairs]).allowed("title", rule, np.arange(len(pairs)), np.arange(6))
    for i, (text, language) in enumerate(zip(pairs.texts, pairs.languages, strict=True)):
        for picture in range(6):
            own = [term for p, t, code in rows if (p, code) == (picture, language) for term in terms(t, language)]
            positive = any((p, t) == (picture, text) for p, t, _ in rows)
            assert allowed[i, picture] == (bool(own) and not positive and allows(rule, terms(text, language), own))


def test_a_translation_is_never_a_negative():
    queries = query_set(
        log([{"query": "hund", "language": "de", "picture": 0}, {"query": "katze", "language": "de", "picture": 2}]), 3
    )
    negatives = Negatives([queries, titles([(0, "dog", "en"), (1, "dog", "en"), (2, "cat", "en")], 3)])
    assert negatives.allowed("query", "disjoint", np.array([0]), np.arange(3)).tolist() == [[False, False, True]]


def test_memory_grows_with_the_pairs_not_their_square():
    def peak(count):
        pairs = titles([(i, f"shirt w{i % 50} w{i}", "xx") for i in range(count)], count)
        tracemalloc.start()
        Negatives([pairs]).allowed("title", "not-all", np.arange(64), np.arange(64))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(8000) < 6 * peak(2000)


def test_held_out_queries_are_the_same_tomorrow_and_never_trained_on(searches):
    def parts(rows):
        return {split: {frozenset(t) for t in pairs.terms} for split, pairs in divide(query_set(rows, 360), []).items()}

    yesterday, tonight = parts(searches.head(3000)), parts(searches.reverse())
    assert yesterday[Split.CHECK] and yesterday[Split.TUNE]
    for held in (Split.TUNE, Split.CHECK):
        assert not tonight[held] & (yesterday[Split.TRAIN] | tonight[Split.TRAIN])


def test_titles_give_away_neither_held_out_pictures_nor_held_out_queries():
    keys, words = [f"{i:032x}" for i in range(400)], [f"word{i}" for i in range(400)]
    captions = divide(titles([(i, f"{w} {end}", "en") for i, w in enumerate(words) for end in ("", "big")], 400), keys)
    queries = divide(query_set(log([{"query": w, "picture": i} for i, w in enumerate(words)]), 400), keys)
    for held in (Split.TUNE, Split.CHECK):
        assert len(captions[held]) and len(queries[held])
        assert not set(captions[held].positives.indices) & set(captions[Split.TRAIN].positives.indices)
        assert not set(queries[held].terms) & set(captions[Split.TRAIN].terms)


def test_a_click_low_on_the_page_says_more_and_a_pass_at_the_top_says_less(searches):
    cases = {"low click": (8, True), "top click": (1, True), "low pass": (8, False), "top pass": (1, False)}
    rows = [
        {"query": q, "picture": 0, "position": p, "clicked": c and n == 0}
        for q, (p, c) in cases.items()
        for n in range(4)
    ]
    chance = dict(weigh_clicks(pl.concat([searches, log(rows)])).select("query", "relevance").iter_rows())
    assert chance["low click"] > chance["top click"] > chance["top pass"]
    assert chance["low pass"] > chance["top pass"]


def test_a_slip_among_many_passes_is_no_positive(searches):
    shown = [(0, n < 15) for n in range(20)] + [(1, n < 1) for n in range(20)]
    rows = [{"query": "zebra", "picture": picture, "position": 1, "clicked": clicked} for picture, clicked in shown]
    pairs = query_set(pl.concat([searches, log(rows)]), 360)
    zebra = [pairs.texts.index("zebra")]
    assert (pairs.positives[zebra].indices.tolist(), pairs.skips[zebra].indices.tolist()) == ([0], [1])


def test_a_click_given_twice_counts_once(searches):
    assert once_per_search(pl.concat([searches, searches])).equals(once_per_search(searches))
    timed = [{"query": "dog", "picture": 0, "time": time} for time in (1.0, 1.0, 2.0)]
    assert len(once_per_search(log(timed))) == 2
    assert weigh_clicks(log([{"query": "dog", "picture": 0, "user": 1}] * 3))["clicks"].to_list() == [1]
    bought = [{"query": "dog", "picture": 0, "search": 1, "action": action} for action in ("click", "purchase", "cart")]
    assert once_per_search(log(bought))["action"].to_list() == ["purchase"]


@pytest.mark.parametrize("moment", [86_400.0, 86_400.0 - 19_800, 3660.0])
def test_a_date_or_a_minute_does_not_make_its_searches_one(moment):
    shown = [(0, n < 40) for n in range(50)] + [(1, n < 1) for n in range(50)]
    rows = [{"query": "dog", "picture": p, "position": p + 1, "clicked": c, "time": moment} for p, c in shown]
    pairs = query_set(once_per_search(log(rows)), 2)
    assert (pairs.positives.indices.tolist(), pairs.skips.indices.tolist()) == ([0], [1])


def test_counts_weigh_as_many_rows_would():
    counted = [(0, 5000, 9000), (1, 1, 9000)]
    rows = [{"query": "dog", "picture": p, "clicks": c, "impressions": n, "time": 5.0} for p, c, n in counted]
    pairs = query_set(once_per_search(log(rows)), 2)
    assert (pairs.positives.toarray().round(2).tolist(), pairs.skips.indices.tolist()) == ([[1, 0]], [1])
    earlier, later = hold_out_later(once_per_search(log(rows)))
    assert (
        later["clicks"].sum() == pytest.approx(1000, rel=0.1)
        and earlier["clicks"].sum() + later["clicks"].sum() == 5001
    )


def test_the_searches_held_out_are_the_last_and_mostly_new(searches):
    earlier, later = hold_out_later(searches)
    assert earlier["time"].max() < later["time"].min() and len(later) == pytest.approx(len(searches) / 5, rel=0.25)
    earlier, later = hold_out_later(searches.with_columns(time=pl.lit(None, pl.Float64)))
    assert not set(earlier["search"]) & set(later["search"]) and len(earlier) + len(later) == len(searches)


def test_a_query_is_popular_once_several_people_found_it_useful():
    people = {"three": [1, 2, 3], "two": [1, 2] * 9, "five searches": [None] * 5, "four searches": [None] * 4}
    rows = [{"query": query, "picture": 0, "user": user} for query, users in people.items() for user in users]
    skipped = [{"query": "useless", "picture": 0, "user": user, "clicked": False} for user in range(9)]
    assert popular_queries(log(rows + skipped)) == {"five searches": 5, "three": 3}


def test_one_busy_user_has_a_bounded_say():
    people = [{"query": "dog", "picture": user, "user": user} for user in range(20)]
    busy = [{"query": f"q{n}", "picture": n, "user": 99} for n in range(1000)]
    assert weigh_clicks(log(people + busy))["clicks"].sum() == pytest.approx(20 + 10)


@pytest.mark.parametrize("rule", RULES)
def test_exported_negatives_obey_the_rule(run, index, shop, tmp_path, rule):
    out = tmp_path / "triplets.jsonl"
    code, summary, _ = run("triplets", "--title-rule", rule, "--out", out, "--index", index.folder.path, "--json")
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    title = dict(pl.read_csv(shop.catalog).select("image", "title").iter_rows())
    assert (code, summary["triplets"], len(rows)) == (0, 360, 360)
    for row in rows:
        assert (row["task"], row["text"], row["weight"], len(row["negatives"])) == (
            "title",
            title[row["positive"]],
            1,
            3,
        )
        assert all(allows(rule, terms(row["text"]), terms(title[name])) for name in row["negatives"])


def test_exported_negatives_are_the_nearest_and_formulas_stay_text(run, index, shop, tmp_path):
    index.update(catalog="none")
    lines = ["query,image", "=cmd(),000.png", *(f"word{n},{n:03}.png" for n in range(1, 360))]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    run("triplets", "--log", tmp_path / "log.csv", "--out", tmp_path / "out.csv", "--index", index.folder.path)
    first = next(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert first["text"] == "'=cmd()"
    assert json.loads(first["negatives"]) == [hit.id for hit in index.search("=cmd()", 4) if hit.id != "000.png"][:3]


def test_a_large_index_is_mined_in_pools_that_cover_it(run, index, shop, tmp_path, monkeypatch):
    monkeypatch.setattr("datagen.triplets.POOL", 100)
    run("triplets", "--out", tmp_path / "out.jsonl", "--index", index.folder.path)
    title = dict(pl.read_csv(shop.catalog).select("image", "title").iter_rows())
    rows, order = pl.read_ndjson(tmp_path / "out.jsonl"), index.searcher().generation.table.sort("key")["id"]
    pool, used = {name: place % 4 for place, name in enumerate(order)}, set()
    for text, negatives in rows.select("text", "negatives").iter_rows():
        assert len(negatives) == 3 and all(allows("not-all", terms(text), terms(title[name])) for name in negatives)
        (own,) = {pool[name] for name in negatives}
        used.add(own)
    assert (len(rows), used) == (360, {0, 1, 2, 3})


def test_phrases_are_answered_by_every_held_out_picture_with_their_terms():
    rows = [(n, f"{WORDS[n % 2]} with a {WORDS[2 + n % 4]} rare{n}", "en") for n in range(24)]
    held_out = titles(rows, 24)
    phrases = phrase_set(held_out, [held_out])
    assert set(phrases.texts) == {"man dog", "woman red", "man bike", "woman beach"}
    for row, words in enumerate(phrases.terms):
        assert phrases.positives[[row]].indices.tolist() == [n for n, text, _ in rows if set(words) <= set(terms(text))]
