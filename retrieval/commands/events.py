"""The `clicks` commands."""

import math
from pathlib import Path

import polars as pl

from retrieval.commands.console import IndexOption, JsonOption, print_json
from retrieval.errors import InputError
from retrieval.events.erasure import erase_older, erase_user
from retrieval.events.recorded import empty_log, log_rows
from retrieval.files.writing import check_output, check_table_path, write_parts
from retrieval.index.generation import Generation
from retrieval.search.index import Index


def export(*, out: Path, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Write the recorded searches and clicks as a search log, with a row for each result shown.

    Args:
        out: The table to write: .csv, .tsv, .jsonl or .parquet.
    """
    check_table_path(out)
    folder = Index.open(at).folder
    check_output(out, folder.manifest().catalog)
    generation, counts = Generation.live(folder), {"rows": 0, "clicks": 0}

    def counted(part: pl.DataFrame) -> pl.DataFrame:
        counts["rows"] += len(part)
        counts["clicks"] += int(part["clicked"].sum())
        moment = pl.from_epoch((pl.col("time").cast(pl.Float64) * 1000).round().cast(pl.Int64), "ms")
        return part.drop("picture").with_columns(time=moment.dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"))

    write_parts(map(counted, log_rows(generation, everything=True)), empty_log().drop("picture").schema, out)
    print_json(counts) if as_json else print(f"Wrote {counts['rows']:,} results with {counts['clicks']:,} clicks.")


def erase(
    *,
    user: list[str] | None = None,
    older_than: float | None = None,
    at: IndexOption = None,
    as_json: JsonOption = False,
) -> None:
    """Erase a user's recorded searches and clicks, or old ones. Servers may go on running.

    Args:
        user: The id that the site sent as `user`; may be repeated.
        older_than: An age in days; 0 erases everything.
    """
    if bool(user) == (older_than is not None) or not 0 <= (older_than or 0) < math.inf:
        raise InputError("Say what to erase: either --user ID, or --older-than DAYS with a number from 0.")
    index = Index.open(at).folder.path
    erased = sum(erase_user(index, name) for name in user) if user else erase_older(index, older_than or 0)
    print_json({"erased": erased}) if as_json else print(f"Erased {erased:,} searches and clicks.")
