"""What is dropped from a log as a script's, and what must not be."""

import polars as pl
import pytest

from datagen.examples import gather
from retrieval.events.event import Search
from retrieval.events.journal import Journal

WRONG = "005.png"  # a red circle


@pytest.fixture(scope="module")
def honest(shop):
    return pl.read_csv(shop.log).filter(pl.col("search") < 1500)


@pytest.fixture(scope="module")
def read(built, honest, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("robots")

    def examples(more, users=True):
        rows = pl.concat([honest, pl.DataFrame(more)], how="diagonal_relaxed") if more else honest
        (rows if users else rows.drop("user")).write_csv(tmp_path / "log.csv")
        return gather(built.searcher().generation, tmp_path / "log.csv")

    return examples


@pytest.fixture(scope="module")
def unforged(read):
    return read([])


def clicks(queries, count, image=WRONG, user="new{}", position=1, every=1, first=0):
    """A search for each, of which one in `every` has a click."""
    return [
        {"search": f"more{n}", "user": user.format(n), "query": queries[n % len(queries)], "image": image}
        | {
            "position": position,
            "clicked": int(n % every == 0),
            "time": f"2026-03-09T12:{n // 60 % 60:02}:{n % 60:02}Z",
        }
        for n in range(first, first + count)
    ]


def queries_for(examples, image):
    column = examples.queries.positives[:, [examples.pictures["id"].index_of(image)]]
    return {examples.queries.texts[row] for row in column.nonzero()[0]}


@pytest.mark.parametrize(("spread", "count"), [(1, 5000), (119, 595)])
@pytest.mark.parametrize(("user", "users"), [("robot", True), ("new{}", True), ("", False)])
def test_forged_clicks_teach_nothing(read, unforged, honest, spread, count, user, users):
    others = honest.filter(~pl.col("query").str.contains("red"))["query"].unique(maintain_order=True)
    examples = read(clicks(others[:spread].to_list(), count, user=user), users)
    assert count <= examples.counts.robot_clicks < count + 25  # the picture's own few clicks may go with them
    assert queries_for(examples, WRONG) <= queries_for(unforged, WRONG)


def test_clicks_where_nobody_looks_are_forged_even_for_one_query(read):
    assert read(clicks(["blue box"], 40, position=150)).counts.robot_clicks >= 40


@pytest.mark.parametrize("users", [True, False])
@pytest.mark.parametrize(
    ("queries", "count", "every"),
    [
        (["red ball"], 6000, 2),  # a popular query's favourite
        (["Borealis red circle KX-5"], 31, 1),
        (["Borealis red circle KX-5"], 3000, 1),  # its exact name
        (["red ball", "borealis circle", "borealis red", "red circle"], 3000, 1),
    ],
)
def test_best_sellers_are_kept(read, queries, count, every, users):
    examples = read(clicks(queries, count, every=every), users)
    assert examples.counts.robot_clicks == 0 and {query.lower() for query in queries} <= queries_for(examples, WRONG)


def test_narrowed_searches_do_not_teach_the_plain_query(read):
    filtered = [row | {"filter": "colour=red"} for row in clicks(["ball"], 30)]
    examples = read(filtered + clicks(["ball not blue"], 20, user="other{}", first=30))
    assert examples.counts.filtered_clicks == 50 and "ball" not in examples.queries.texts


def test_queries_are_learned_as_a_search_understands_them(read, unforged):
    assert queries_for(read(clicks(["borealis red cirlce"], 2)), WRONG) - queries_for(unforged, WRONG) == {
        "borealis red circle"
    }


def test_a_filter_that_the_site_always_adds_narrows_nothing_and_searches_without_a_click_are_bounded(index):
    generation, journal = index.searcher().generation, Journal(index.folder.path)
    rows = generation.table["id", "item", "identity"].rows()

    def search(n, *where):
        return journal.search(Search(f"circle {n}", *([name] for name in rows[n]), where=["in_stock=true", *where]))

    for n in range(30):
        journal.click(search(n, *["colour=red"] * (n >= 25)), rows[n][0])
    for _ in range(500):
        search(0)
    examples = gather(generation)
    assert (examples.counts.clicks, examples.counts.filtered_clicks) == (25, 5)
    assert 25 < len(examples.searches) < 50
