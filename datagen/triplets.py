"""The training set as a table, for a person to read or another trainer to use."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from datagen.examples import Examples
from datagen.negatives import Negatives, Rule
from datagen.sets import Pairs, divide
from retrieval.encoders.encoder import bulk_encoder
from retrieval.errors import InputError
from retrieval.files.writing import check_table_path, write_table
from retrieval.index.features import text_features
from retrieval.index.generation import Generation
from retrieval.model.model import Model
from retrieval.progress import progress

NEGATIVES = 3
POOL = 10_000  # pictures that a text's negatives are chosen from, so that time grows with the texts alone
_CELLS = 4_000_000  # of texts by pictures, scored at once


def write_triplets(generation: Generation, examples: Examples, rules: dict[str, Rule], out: Path) -> int:
    """Write a row for each text and positive, with the negatives that the live model finds nearest the text."""
    check_table_path(out)
    sets = [pairs for pairs in (examples.queries, examples.titles) if len(pairs)]
    if not sets:
        raise InputError("There are no clicks or titles to make triplets of; give --log or --titles.")
    model, keys, ids = generation.model, examples.pictures["key"].to_list(), examples.pictures["id"].to_list()
    pictures = generation.folder.picture_features(model.backbone).get(keys)
    negatives, tables = Negatives(sets), []
    for pairs in sets:
        store = generation.folder.text_features(model.backbone)
        features = text_features(store, lambda: bulk_encoder(model.backbone), pairs.texts)
        found = _nearest(model, pairs, features, pictures, negatives, rules[pairs.task])
        nearest = {row: [ids[picture] for picture in own] for row, own in found}
        splits = {
            (part.texts[row], picture): split.name.lower()
            for split, part in divide(pairs, keys).items()
            for row, picture in zip(*part.positives.nonzero(), strict=True)
        }
        cells = pairs.positives.tocoo()
        columns = {
            "task": pairs.task,
            "text": [pairs.texts[row] for row in cells.row],
            "positive": [ids[picture] for picture in cells.col],
            "negatives": pl.Series([nearest[row] for row in cells.row], dtype=pl.List(pl.String)),
            "weight": cells.data.astype(float).round(3),
            "language": [pairs.languages[row] for row in cells.row],
            "split": [
                splits.get((pairs.texts[row], col), "unused") for row, col in zip(cells.row, cells.col, strict=True)
            ],
        }
        tables.append(pl.DataFrame(columns))
    table = pl.concat(tables).sort("task", "text", "language", "positive")
    write_table(table, out)
    return len(table)


def _nearest(
    model: Model, pairs: Pairs, texts: np.ndarray, pictures: np.ndarray, negatives: Negatives, rule: Rule
) -> Iterator[tuple[int, np.ndarray]]:
    """Each text's row and its negatives. Texts and pictures, given as features, are dealt into as many pools."""
    pools = -(-len(pictures) // POOL)
    with progress("Mining negatives", len(pairs), "texts") as advance:
        for number in range(min(pools, len(pairs))):
            own, pool = np.arange(number, len(pairs), pools), np.arange(number, len(pictures), pools)
            vectors, step = model.pictures(pictures[pool]), _CELLS // len(pool)
            for rows in np.split(own, range(step, len(own), step)):
                queries = model.queries(texts[rows], [pairs.texts[row] for row in rows])[0]
                distances = np.where(negatives.allowed(pairs.task, rule, rows, pool), -queries @ vectors.T, np.inf)
                for row, distance in zip(rows.tolist(), distances, strict=True):
                    best = np.argpartition(distance, min(NEGATIVES, len(pool)) - 1)[:NEGATIVES]
                    yield row, pool[best[np.argsort(distance[best])][: np.isfinite(distance[best]).sum()]]
                advance(len(rows))
