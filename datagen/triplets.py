"""The training set as a table, for a person to read or another trainer to use."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from datagen.examples import Examples
from datagen.negatives import Negatives, Rule
from datagen.sets import Pairs, divide
from retrieval.encoding.encoder import bulk_encoder
from retrieval.errors import InputError
from retrieval.indexing.features import text_features
from retrieval.indexing.generation import Generation
from retrieval.progress import progress
from retrieval.writing import check_table_path, write_table

NEGATIVES = 3
_CELLS = 4_000_000  # of texts by pictures, scored at once


def write_triplets(generation: Generation, examples: Examples, rules: dict[str, Rule], out: Path) -> int:
    """Write a row for each text and positive, with the negatives that the live model finds nearest the text."""
    check_table_path(out)
    sets = [pairs for pairs in (examples.queries, examples.titles) if len(pairs)]
    if not sets:
        raise InputError("There are no clicks or titles to make triplets of; give --log or --titles.")
    model, keys, ids = generation.model, examples.pictures["key"].to_list(), examples.pictures["id"].to_list()
    pictures = model.pictures(generation.folder.picture_features(model.backbone).get(keys))
    negatives, tables = Negatives(sets), []
    for pairs in sets:
        store = generation.folder.text_features(model.backbone)
        features = text_features(store, lambda: bulk_encoder(model.backbone), pairs.texts)
        nearest = [
            [ids[picture] for picture in row]
            for row in _nearest(pairs, model.queries(features, pairs.texts)[0], pictures, negatives, rules[pairs.task])
        ]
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
    pairs: Pairs, texts: np.ndarray, pictures: np.ndarray, negatives: Negatives, rule: Rule
) -> Iterator[np.ndarray]:
    everything, step = np.arange(len(pictures)), max(16, _CELLS // len(pictures))
    with progress("Mining negatives", len(pairs), "texts") as advance:
        for start in range(0, len(pairs), step):
            rows = np.arange(start, min(start + step, len(pairs)))
            distances = np.where(
                negatives.allowed(pairs.task, rule, rows, everything), -texts[rows] @ pictures.T, np.inf
            )
            for row in distances:
                best = np.argpartition(row, min(NEGATIVES, len(row)) - 1)[:NEGATIVES]
                yield best[np.argsort(row[best])][: np.isfinite(row[best]).sum()]
            advance(len(rows))
