"""The `keywords suggest` and `keywords eval` commands."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from cyclopts import Parameter

from retrieval.commands.console import (
    ColumnOption,
    IndexOption,
    JsonOption,
    column_names,
    print_json,
    print_table,
    printable,
)
from retrieval.errors import InputError
from retrieval.files.tables import naming
from retrieval.files.writing import check_output, check_table_path, write_parts
from retrieval.keywords.items import Item, read_items, read_vocabulary
from retrieval.keywords.scoring import score
from retrieval.keywords.sidecars import Sidecars
from retrieval.keywords.suggesting import Keywords, Suggestions
from retrieval.keywords.tables import SCHEMA, as_table, for_catalogue
from retrieval.search.index import Index

ModelOption = Annotated[Path, Parameter(help="A folder from `keywords train`.")]
VocabularyOption = Annotated[
    Path | None, Parameter(help="A table of `keyword` and `language`, to choose from instead.")
]


def suggest(
    text: str = "",
    /,
    *,
    model: ModelOption,
    language: str | None = None,
    k: Annotated[int, Parameter(name="-k")] = 10,
    threshold: float | None = None,
    vocabulary: VocabularyOption = None,
    picture: str | None = None,
    batch: Path | None = None,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    out: Path | None = None,
    sidecars: bool = False,
    columns: ColumnOption = None,
    at: IndexOption = None,
    as_json: JsonOption = False,
) -> None:
    """Suggest keywords for a title, a picture, both, a file of items, or the whole index.

    Args:
        text: The title, with any further text.
        language: Of the keywords; by default, that of the text.
        k: How many at most; 10 unless given.
        threshold: The least probability; by default, what validation chose for the language.
        picture: A picture file, or a picture of the index.
        batch: A table with `title`, and optionally `text`, `language` and `id`.
        everything: Every picture of the index, with its title; needs --out or --sidecars.
        out: Write a table: .csv, .tsv, .jsonl or .parquet.
        sidecars: With --all or --picture, add the keywords to an .xmp file beside each picture.
    """
    if bool(text or picture) + bool(batch) + everything > 1 or (everything and not (out or sidecars)):
        raise InputError("Give one of: a text or --picture; --batch FILE; or --all with --out FILE or --sidecars.")
    if sidecars and not (everything or picture):
        raise InputError("--sidecars writes beside pictures; give --all or --picture.")
    if out:
        check_table_path(out)
        check_output(out, batch, vocabulary, Index.open(at).folder.manifest().catalog if everything else None)
    with naming(column_names(columns)):
        items = read_items(batch, labelled=False) if batch else [Item(text, id=picture)]
        keywords = Keywords.open(model, vocabulary)
    answers: Iterable[Suggestions] = []
    if batch:
        answers = keywords.suggest_batch([replace(i, language=i.language or language) for i in items], k, threshold)
    elif not everything:
        index = Index.open(at) if picture else None
        answers = [keywords.suggest(text, language=language, k=k, threshold=threshold, picture=picture, index=index)]
    if out or sidecars:
        whole = for_catalogue(keywords, Index.open(at), language, k, threshold) if everything else None
        parts = whole or [as_table(items, answers)]
        _write(parts, out, Sidecars(Index.open(at).searcher().generation) if sidecars else None, as_json)
        return
    for item, answer in zip(items, answers, strict=True):
        if as_json:
            print_json(answer)
        elif batch:
            print(printable(f"{item.title}: {', '.join(found.keyword for found in answer.keywords)}"))
        elif answer.keywords:
            print_table(
                ["probability", f"keyword ({answer.language})"], [(s.probability, s.keyword) for s in answer.keywords]
            )
        else:
            nearest = ", ".join(found.keyword for found in answer.next_best)
            print(printable(f"No keyword is likely enough; the next best ({answer.language}) are {nearest}."))


def _write(parts: Iterable[pl.DataFrame], out: Path | None, sidecars: Sidecars | None, as_json: bool) -> None:
    parts = sidecars.adding(parts) if sidecars else parts
    write_parts(parts, SCHEMA, out) if out else deque(parts, 0)
    if sidecars and sidecars.failed and not sidecars.written:
        raise InputError("No sidecar could be written; the pictures must be in a folder that you may write to.")
    written = ({"out": str(out)} if out else {}) | ({"sidecars": sidecars.written} if sidecars else {})
    names = [*([str(out)] if out else []), *([f"{sidecars.written:,} sidecars"] if sidecars else [])]
    print_json(written) if as_json else print(f"Wrote {' and '.join(names)}.")


def evaluate(
    file: Path,
    /,
    *,
    model: ModelOption,
    vocabulary: VocabularyOption = None,
    plot: Path | None = None,
    columns: ColumnOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score suggestions per language, before and after training.

    Args:
        file: Items with their right keywords, which the model was not trained on.
        plot: Draw the precision and recall curves here: .png, .svg or .pdf.
    """
    if plot:
        from retrieval.keywords.plotting import check_plot_path, write_plot

        check_plot_path(plot)
    with naming(column_names(columns)):
        items, words = read_items(file, labelled=True), read_vocabulary(vocabulary) if vocabulary else None
    keywords = Keywords.open(model, words)
    after: Any = score(keywords, items)
    before: Any = score(keywords.untrained(), items)
    if plot:
        write_plot(after, before, plot)
    if as_json:
        print_json(after | {"untrained": before})
        return
    names = ("recall@10", "threshold", "precision", "recall")
    rows = [
        (language, own["items"], before["languages"][language]["recall@10"], *(own[name] for name in names))
        for language, own in after["languages"].items()
    ]
    mean = ("mean", after["items"], before["recall@10"], after["recall@10"], "", "", "")
    print_table(["language", "items", "untrained", *names], [*rows, mean])
    if left_out := len(items) - after["items"]:
        print(f"\n{left_out:,} items have no keyword of the vocabulary, and are not scored.")
