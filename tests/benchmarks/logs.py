"""Time and memory for reading a simulated log of ten results a search, over 100,000 pictures and as many queries.

python -m tests.benchmarks.logs --rows 10000000 --only csv parquet
"""

import argparse
import sys
import tempfile
from pathlib import Path

import polars as pl

from retrieval.files.writing import write_parts
from tests.benchmarks.workspace import measured, show

PICTURES = QUERIES = 100_000
READING = f"""
import json, pathlib, sys, time
from retrieval.catalog.names import Names
from retrieval.events.logs import read_logs
rows = read_logs([pathlib.Path(sys.argv[1])], Names([f"{{n}}.jpg" for n in range({PICTURES})])).rows
print(json.dumps([len(rows), int(rows["clicked"].sum()), time.process_time()]))
"""


def shown(start, stop):
    """A row for each result. Queries are skewed, and one in fifty needs quotes."""
    row = pl.int_range(start, stop)
    search = row // 10
    query = (QUERIES ** (search.hash(1) / 2**64)).cast(int)
    comma = pl.when(query % 50 == 0).then(pl.lit(",")).fill_null("")
    return pl.select(
        time=pl.from_epoch(1_767_225_600 + search).dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        user=pl.format("u{}", search.hash(2) % 200_000),
        search=search,
        query=pl.format("Men's{} café shirt {}", comma, query),
        image=pl.format("{}.jpg", row.hash(3) % PICTURES),
        position=row % 10 + 1,
        clicked=(row % 10 == search.hash(4) % 10).cast(int),
        language=pl.lit("en"),
    )


def events(table):
    """A row for each impression, and another for each click."""
    rows = [table.with_columns(event=pl.lit("impression")), table.filter(clicked=1).with_columns(event=pl.lit("click"))]
    return pl.concat(rows).drop("clicked").sort("search", maintain_order=True)


def dated(table):
    """As a spreadsheet keeps it: no ids, and times to the minute."""
    time = pl.from_epoch(1_767_225_600 + pl.col("search") * 30).dt.strftime("%d.%m.%Y %H:%M")
    return table.with_columns(time=time).drop("search", "user")


FORMS = {
    "csv": ("log.csv", lambda table: table),
    "gzip": ("log.csv.gz", lambda table: table),
    "parquet": ("log.parquet", lambda table: table),
    "jsonl": ("log.jsonl", lambda table: table),
    "dated": ("log.csv", dated),
    "events": ("log.csv", events),
}


def write(folder, form, rows):
    name, shape = FORMS[form]
    parts = (shape(shown(start, min(start + 500_000, rows))) for start in range(0, rows, 500_000))
    write_parts(parts, shape(shown(0, 10)).schema, folder / name)
    return folder / name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--only", nargs="+", choices=FORMS, default=["csv"])
    arguments = parser.parse_args()
    for form in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            log = write(Path(folder), form, arguments.rows)
            run = measured(sys.executable, "-c", READING, log)
            rows, clicks, processor = run.output
            show(
                f"{form}, {rows:,} results and {clicks:,} clicks",
                file_gigabytes=log.stat().st_size / 1e9,
                seconds=run.seconds,
                processor_seconds=processor,
                gigabytes=run.gigabytes,
            )
