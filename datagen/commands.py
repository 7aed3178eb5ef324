"""The `triplets` command, and the options that it shares with `train`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from datagen.examples import gather
from datagen.negatives import DEFAULT_RULE, Rule
from datagen.sets import QUERY, TITLE
from datagen.triplets import write_triplets
from retrieval.commands.console import ColumnOption, IndexOption, JsonOption, column_names, print_json
from retrieval.files.times import moment_of
from retrieval.files.writing import check_output
from retrieval.index.generation import Generation
from retrieval.search.index import Index


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Data:
    """What to learn from, beside the catalogue's titles and the recorded clicks.

    Args:
        log: A search log; may be repeated.
        titles: A file of titles or captions; may be repeated.
        since: Use searches from this date on.
        until: Use searches before this date, to keep later ones for `eval`.
        query_rule: Which pictures may be negatives for a query.
        title_rule: Which pictures may be negatives for a title.
    """

    log: list[Path] | None = None
    titles: list[Path] | None = None
    since: str | None = None
    until: str | None = None
    query_rule: Rule | None = None
    title_rule: Rule | None = None
    columns: ColumnOption = None


def triplets(
    *,
    out: Annotated[Path, Parameter(help="The table to write: .csv, .tsv, .jsonl or .parquet.")],
    data: Data = Data(),
    at: IndexOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the training set: each text with its positive and its nearest allowed negatives."""
    logs, titles = data.log or [], data.titles or []
    folder = Index.open(at).folder
    check_output(out, *logs, *titles, folder.manifest().catalog)
    generation = Generation(folder, folder.live())
    examples = gather(
        generation, logs, titles, moment_of(data.since), moment_of(data.until), column_names(data.columns)
    )
    rules = {QUERY: data.query_rule or DEFAULT_RULE, TITLE: data.title_rule or DEFAULT_RULE}
    rows = write_triplets(generation, examples, rules, out)
    if as_json:
        print_json({"triplets": rows} | vars(examples.counts))
    else:
        counts = examples.counts
        print(f"Wrote {rows:,} triplets to {out}, from {counts.clicks:,} clicks and {counts.titles:,} titles.")
