"""The `keywords train` command."""

from dataclasses import astuple
from pathlib import Path

from retrieval.commands.console import ColumnOption, JsonOption, column_names, print_json, print_table
from retrieval.files.rows import open_text
from training.keywords.job import train_keywords
from training.keywords.settings import KeywordSettings


def train(
    file: Path,
    /,
    *,
    out: Path,
    min_count: int = KeywordSettings.min_count,
    top: int = KeywordSettings.top,
    creators: Path | None = None,
    passes: int = KeywordSettings.passes,
    base: str = KeywordSettings.base,
    seed: int = KeywordSettings.seed,
    columns: ColumnOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn to suggest keywords from items that have them.

    Args:
        file: A table with `title`, `keywords` and `language`, and optionally `text` and `creator`.
        out: The model folder to write.
        min_count: The uses that a keyword needs, by two creators or more; 30 unless given.
        top: How many keywords to keep in each language; 1,000 unless given.
        creators: A file with a trusted creator on each line; other items are left out.
        passes: Over the items; 3 unless given.
        base: The sentence-transformers model to start from: its name on the hub, or a folder.
        seed: For the random draws of training.
    """
    trusted = None
    if creators:
        with open_text(creators) as lines:
            trusted = [name for line in lines if (name := line.strip().strip('"'))]
    settings = KeywordSettings(base, min_count, top, passes, seed)
    report = train_keywords(file, out, creators=trusted, columns=column_names(columns), settings=settings)
    if as_json:
        print_json(report)
        return
    dropped = report.dropped
    print(
        f"Trained on {report.trained_on:,} items and validated on {report.held_out:,}. Left out: {dropped.untrusted:,} "
        f"by other creators, {dropped.without_words:,} without words, "
        f"{dropped.without_keywords:,} without a kept keyword.\n"
    )
    print_table(
        ["language", "items", "keywords", "too rare", "one creator", "past the top", "recall@10", "threshold"],
        [
            (language, *astuple(counts), report.recall.get(language, ""), report.thresholds.get(language, ""))
            for language, counts in report.languages.items()
        ],
    )
    print(f'\nTry it: clicksight keywords suggest "a title" --model {out}')
