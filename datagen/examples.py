"""Everything that there is to learn from for one generation of an index."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from datagen.embedded import embedded_texts
from datagen.robots import without_robots
from datagen.sets import Pairs, query_set, title_set
from retrieval.catalog.titles import read_titles
from retrieval.events.logs import read_logs
from retrieval.events.recorded import clicked_searches
from retrieval.files.tables import naming
from retrieval.index.generation import Generation
from retrieval.progress import log

Files = Sequence[str | Path] | str | Path


@dataclass(frozen=True)
class Counts:
    clicks: int
    robot_clicks: int  # left out
    queries: int
    titles: int
    unknown_rows: int  # left out, as they name no picture of the index


@dataclass(frozen=True)
class Examples:
    pictures: pl.DataFrame  # a row for each distinct content: key, id, stamp, its item's row and its title's terms
    queries: Pairs
    titles: Pairs
    counts: Counts
    until: float | None  # the time of the last search


def gather(
    generation: Generation,
    logs: Files = (),
    titles: Files = (),
    since: float | None = None,
    until: float | None = None,
    columns: Mapping[str, str] | None = None,
) -> Examples:
    table = generation.table.with_columns(content=pl.col("key").rank("dense").cast(pl.Int64) - 1)
    pictures = (
        table.drop_nulls("key")
        .sort("content", pl.col("title").is_null(), "id")
        .unique("content", keep="first", maintain_order=True)
    )

    def by_content(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(picture=table["content"].gather(rows["picture"])).drop_nulls("picture")

    with naming(columns):
        recorded = clicked_searches(generation)
        searches = read_logs(_paths(logs), generation.names, since, until, recorded)
        title_files = [read_titles(path, generation.names) for path in _paths(titles)]
    rows, robot_clicks = without_robots(by_content(searches.rows))
    if robot_clicks:
        log.warning(f"{robot_clicks:,} clicks repeat like a robot's, and are left out.")
    texts = [table.select(picture="content", text="title", language="title_language").drop_nulls(["picture", "text"])]
    texts.append(by_content(embedded_texts(generation)))
    unknown = searches.unknown
    for more, strays in title_files:
        texts.append(by_content(more))
        unknown += strays
    queries, captions = query_set(rows, len(pictures)), title_set(pl.concat(texts), len(pictures))
    counts = Counts(int(rows["clicked"].sum()), robot_clicks, len(queries), captions.positives.nnz, unknown)
    return Examples(
        pictures.select("key", "id", "stamp", "row", "terms"),
        queries,
        captions,
        counts,
        rows.select(pl.max("time")).item(),
    )


def _paths(files: Files) -> list[Path]:
    named = [files] if isinstance(files, str | Path) else files
    return list({Path(file).resolve(): Path(file) for file in named}.values())  # a file given twice counts once
