"""Everything that there is to learn from for one generation of an index."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from datagen.embedded import embedded_texts
from datagen.robots import without_robots
from datagen.scores import Scorer, with_content
from datagen.sessions import count_clicks, popular_queries
from datagen.sets import Pairs, query_set, title_set
from retrieval.catalog.arrays import hash_of
from retrieval.catalog.matching import languages_of
from retrieval.catalog.titles import read_titles
from retrieval.events.logs import read_logs
from retrieval.events.recorded import clicked_searches
from retrieval.files.tables import naming
from retrieval.index.generation import Generation
from retrieval.progress import log
from retrieval.search.rules import Rules
from retrieval.search.understand import understand
from retrieval.search.understand.spelling import Vocabulary

Files = Sequence[str | Path] | str | Path


@dataclass(frozen=True)
class Counts:
    clicks: int
    robot_clicks: int  # left out
    queries: int
    titles: int
    unknown_rows: int  # left out, as they name no picture of the index
    filtered_clicks: int  # left out, as a filter, a sort or a pin chose what was shown


@dataclass(frozen=True)
class Examples:
    pictures: pl.DataFrame  # a row for each distinct content: key, id, stamp, its item's row and its title's terms
    searches: pl.DataFrame  # a log's rows, where `picture` is a row of `pictures`, and `item` one of the catalogue
    queries: Pairs
    titles: Pairs
    counts: Counts
    until: float | None  # the time of the last search
    popular: dict[str, int]  # queries, with how many found them useful
    digest: str  # the same for the same clicks and titles
    scorer: Scorer  # in the live model's backbone, with the features that it has loaded

    def sets_for(self, tasks: Sequence[str]) -> list[Pairs]:
        """Those of these tasks that have any pairs; queries first."""
        return [pairs for pairs in (self.queries, self.titles) if pairs.task in tasks and len(pairs)]


def gather(
    generation: Generation,
    logs: Files = (),
    titles: Files = (),
    since: float | None = None,
    until: float | None = None,
    columns: Mapping[str, str] | None = None,
) -> Examples:
    table = with_content(generation.table)
    pictures = (
        table.drop_nulls("key")
        .sort("content", pl.col("title").is_null(), "id")
        .unique("content", keep="first", maintain_order=True)
    )
    with naming(columns):
        logged = read_logs(_paths(logs), generation.names, since, until, clicked_searches(generation))
        title_files = [read_titles(path, generation.names) for path in _paths(titles)]
    own_titles = table.with_row_index("picture").select(
        pl.col("picture").cast(pl.Int64), text="title", language="title_language"
    )
    texts = pl.concat([own_titles.drop_nulls("text"), embedded_texts(generation), *(more for more, _ in title_files)])
    clicks = logged.rows.filter("clicked").select("picture", "clicks", "time", text=pl.col("query").cast(pl.String))
    # Beside clicks, the catalogue's own titles do not make the data new: some change every day.
    digest = _digest(table["identity"], [clicks, *([more for more, _ in title_files] if len(clicks) else [texts])])

    rows = _understood(generation, logged.rows.filter(pl.col("clicked").any().over("query")))
    scorer = Scorer(generation, generation.model.backbone)
    rows, robot_clicks = without_robots(rows, scorer)
    if robot_clicks:
        log.warning(f"{robot_clicks:,} clicks look like a robot's, and are left out.")
    popular, filtered_clicks = popular_queries(rows), count_clicks(rows.filter("filtered"))
    rows = rows.filter(~pl.col("filtered"))
    rows = rows.with_columns(
        item=table["row"].gather(rows["picture"]), picture=table["content"].gather(rows["picture"])
    )
    texts = texts.with_columns(picture=table["content"].gather(texts["picture"])).drop_nulls("picture")
    queries, captions = query_set(rows, len(pictures)), title_set(texts, len(pictures))
    unknown = logged.unknown + sum(strays for _, strays in title_files)
    counts = Counts(count_clicks(rows), robot_clicks, len(queries), captions.positives.nnz, unknown, filtered_clicks)
    last = logged.rows.select(pl.max("time")).item()
    pictures = pictures.select("key", "id", "stamp", "row", "terms")
    return Examples(pictures, rows, queries, captions, counts, last, popular, digest, scorer)


def _understood(generation: Generation, rows: pl.DataFrame) -> pl.DataFrame:
    """Queries as the model gets them in a search. A typed price, size or negation is a filter like any other."""
    catalog, typed = generation.catalog, rows["query"].unique().cast(pl.String)
    owners_words = Rules(generation.folder.rules.read(), languages_of(catalog)[0]).words
    understood = rows
    for popular in (False, True) if len(rows) else ():  # spelling also goes by the words of the popular queries
        vocabulary = Vocabulary(catalog, popular_queries(understood) if popular else {}, owners_words)
        queries = [understand(text, vocabulary, catalog.schema.fields) for text in typed]
        texts, narrowed = [own.text.lower() for own in queries], [bool(own.where or own.without) for own in queries]
        understood = rows.with_columns(
            query=pl.col("query").cast(pl.String).replace_strict(typed, texts).cast(pl.Categorical),
            filtered=pl.col("filtered") | pl.col("query").cast(pl.String).replace_strict(typed, narrowed),
        ).filter(pl.col("query") != "")
    return understood


def _digest(identities: pl.Series, tables: list[pl.DataFrame]) -> str:
    rows = pl.concat(tables, how="diagonal").drop("language", strict=False)
    texts = rows["text"].unique().cast(pl.String)
    hashes = pl.Series(map(hash_of, texts), dtype=pl.Int64)
    rows = rows.with_columns(
        picture=identities.gather(rows["picture"]),
        text=pl.col("text").cast(pl.String).replace_strict(texts, hashes, default=0),
    )
    numbers = rows.select(pl.all().cast(pl.Float64).fill_null(0)).sort(pl.all()).to_numpy()
    return hashlib.sha256(numbers.tobytes()).hexdigest()[:16]


def _paths(files: Files) -> list[Path]:
    named = [files] if isinstance(files, str | Path) else files
    return list({Path(file).resolve(): Path(file) for file in named}.values())  # a file given twice counts once
