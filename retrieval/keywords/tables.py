"""Suggestions for many items, or for every picture of an index, as a table."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from retrieval.keywords.items import Item
from retrieval.keywords.suggesting import Keywords, Suggestions
from retrieval.progress import progress
from retrieval.search.index import Index

SCHEMA = pl.Schema(
    dict.fromkeys(("id", "title", "language"), pl.String())
    | {"keywords": pl.List(pl.String), "probabilities": pl.List(pl.Float64)}
)
_BATCH = 4096


def as_table(items: Sequence[Item], answers: Iterable[Suggestions]) -> pl.DataFrame:
    rows = [
        (
            *(item.id, item.title, answer.language),
            [found.keyword for found in answer.keywords],
            [round(found.probability, 3) for found in answer.keywords],
        )
        for item, answer in zip(items, answers, strict=True)
    ]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def for_catalogue(
    keywords: Keywords, index: Index, language: str | None, k: int, threshold: float | None
) -> Iterator[pl.DataFrame]:
    """From each picture's stored feature and its title, in the title's language if that has keywords."""
    searcher = index.searcher()
    table, store = searcher.generation.table, index.folder.picture_features(searcher.model.backbone)
    table = table.drop_nulls("id").unique("id", keep="first", maintain_order=True)
    with progress("Suggesting keywords", len(table), "pictures") as advance:
        for part in table.iter_slices(_BATCH):
            items = [
                Item(title or "", language=language or (own if own in keywords.languages else None), id=picture)
                for picture, title, own in part.select("id", "title", "title_language").iter_rows()
            ]
            seen = [keywords.seeing(searcher, feature) for feature in store.get(part["key"].to_list())]
            yield as_table(items, keywords.suggest_batch(items, k, threshold, seen))
            advance(len(part))
