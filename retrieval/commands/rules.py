"""The `rules` commands."""

import sys
from pathlib import Path

from retrieval.commands.console import IndexOption, JsonOption, print_json
from retrieval.files.writing import check_output, for_spreadsheets, write_table
from retrieval.index.generation import Generation
from retrieval.index.rule_tables import read_rules, rules_table
from retrieval.search.index import Index


def import_rules(file: Path, /, *, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Replace the rules with those of a table. Running servers follow within a second.

    Args:
        file: A table with `query`, `action` (pin, boost, bury, hide, synonym or nothing), `item` and `value`.
    """
    folder = Index.open(at).folder
    rules = read_rules(file, Generation.live(folder))
    folder.rules.write(rules)
    print_json({"rules": len(rules)}) if as_json else print(f"{len(rules):,} rules apply.")


def export(*, out: Path | None = None, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Write the rules as a table, to edit and import again.

    Args:
        out: The table to write: .csv, .tsv, .jsonl or .parquet. Without it, CSV is printed.
    """
    folder = Index.open(at).folder
    table = rules_table(folder.rules.read(), Generation.live(folder))
    if out:
        check_output(out, folder.manifest().catalog)
        write_table(table, out)
    if as_json:
        print_json({"rules": table.to_dicts()})
    else:
        sys.stdout.write(f"Wrote {len(table):,} rules.\n" if out else for_spreadsheets(table).write_csv())
