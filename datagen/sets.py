"""The query set and the title set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import sparse

from datagen.click_model import weigh_clicks
from datagen.splits import Split, split_of_picture, split_of_text
from retrieval.terms.languages import fill_languages
from retrieval.terms.words import terms

QUERY, TITLE = "query", "title"
_RIGHT, _WRONG = 0.5, 0.2  # relevance from which a clicked result is a positive, and up to which one is passed over


@dataclass(frozen=True)
class Pairs:
    """Texts and their pictures. Pictures are numbered by content, so copies are one picture."""

    task: str
    texts: list[str]
    languages: list[str]
    terms: list[tuple[str, ...]]
    positives: sparse.csr_array  # [texts, pictures], weights up to 1
    skips: sparse.csr_array  # [texts, pictures], shown to enough people who did not choose them
    clicked: sparse.csr_array  # [texts, pictures], for the query set: all clicks, however doubtful
    examinations: sparse.csr_array  # [texts, pictures], for the query set: how often each was looked at

    def __len__(self) -> int:
        return len(self.texts)

    def keep(self, texts: np.ndarray, pictures: np.ndarray | None = None) -> "Pairs":
        """The pairs of the texts and pictures in these masks, less the texts left without a positive."""
        positives = self.positives if pictures is None else sparse.csr_array(self.positives.multiply(pictures))
        positives.eliminate_zeros()
        rows = np.flatnonzero(texts & (np.diff(positives.indptr) > 0))
        return Pairs(
            self.task,
            [self.texts[row] for row in rows],
            [self.languages[row] for row in rows],
            [self.terms[row] for row in rows],
            positives[rows],
            self.skips[rows],
            self.clicked[rows],
            self.examinations[rows],
        )


def query_set(rows: pl.DataFrame, pictures: int) -> Pairs:
    """From the rows of a search log."""
    table = weigh_clicks(_with_languages(rows.drop_nulls("picture"), "query")).rename({"query": "text"})
    return _pairs(
        QUERY,
        table,
        pictures,
        positives=pl.col("relevance") * ((pl.col("clicks") > 0) & (pl.col("relevance") >= _RIGHT)),
        skips=pl.col("relevance") <= _WRONG,
        clicked=pl.col("clicks"),
        examinations=pl.col("examinations"),
    )


def title_set(rows: pl.DataFrame, pictures: int) -> Pairs:
    """From picture, text and language."""
    table = _with_languages(rows, "text").unique(maintain_order=True)
    nothing = pl.lit(0)
    return _pairs(TITLE, table, pictures, positives=pl.lit(1), skips=nothing, clicked=nothing, examinations=nothing)


def divide(pairs: Pairs, content_keys: Sequence[str]) -> dict[Split, Pairs]:
    """Queries are held out by their terms and titles by their picture.

    A title with the terms of a held-out query would give that query away, so it is not trained on either.
    """
    by_text = np.array([split_of_text(*both) for both in zip(pairs.terms, pairs.texts, strict=True)], int)
    if pairs.task == QUERY:
        return {split: pairs.keep(by_text == split) for split in Split}
    by_picture = np.array([split_of_picture(key) for key in content_keys], int)
    return {split: pairs.keep((by_text == split) | (split != Split.TRAIN), by_picture == split) for split in Split}


def _with_languages(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    texts = rows.select(column, "language").unique(maintain_order=True)
    codes = pl.Series(fill_languages(texts[column].to_list(), texts["language"].to_list()), dtype=pl.Categorical)
    joined = rows.join(texts.with_columns(code=codes), on=[column, "language"], nulls_equal=True, maintain_order="left")
    return joined.drop("language").rename({"code": "language"})


def _pairs(task: str, table: pl.DataFrame, pictures: int, **matrices: pl.Expr) -> Pairs:
    table = table.with_columns(pl.col("text", "language").cast(pl.String), **matrices)
    texts = table.select("text", "language").unique().sort("text", "language").with_row_index("row")
    table = table.join(texts, on=["text", "language"])
    built = {}
    for name in matrices:
        cells = table.select("row", "picture", pl.col(name).cast(pl.Float32)).filter(pl.col(name) > 0)
        places = cells["row"].to_numpy(), cells["picture"].to_numpy()
        built[name] = sparse.csr_array((cells[name].to_numpy(), places), shape=(len(texts), pictures))
    words = [terms(text, language) for _, text, language in texts.iter_rows()]
    pairs = Pairs(task, texts["text"].to_list(), texts["language"].to_list(), words, **built)
    return pairs.keep(np.ones(len(pairs), bool))
