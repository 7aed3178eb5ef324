"""The `train` and `demo` commands."""

import os
import secrets
import shlex
import sys
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from datagen.commands import Data
from retrieval.commands.console import IndexOption, JsonOption, column_names, print_json, print_table
from retrieval.commands.serve import serve
from retrieval.search.index import Index
from training.settings import Settings

if TYPE_CHECKING:
    from training.job import Report


def train(
    *,
    data: Data = Data(),
    out: Path | None = None,
    no_publish: bool = False,
    experiment: bool = False,
    deep: bool = False,
    minutes: float | None = None,
    seed: int = Settings.seed,
    at: IndexOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn from search logs and titles, and publish the model if held-out data ranks better.

    Args:
        out: Write the model that won to this folder, for `index --model`.
        no_publish: Keep a better model as a generation that is not live.
        experiment: Interleave a better model with the live one, and let users decide.
        deep: Tune the backbone's top layers too. Slow without a GPU; run it again to resume.
        minutes: Try no further settings, or take no further deep steps, after this long; 5, or 480 with --deep.
        seed: For the random draws of training.
    """
    opened = Index.open(at)
    from training import job

    report = job.train(
        opened,
        data.log or [],
        data.titles or [],
        out=out,
        query_rule=data.query_rule,
        title_rule=data.title_rule,
        since=data.since,
        until=data.until,
        publish=not no_publish,
        experiment=experiment,
        columns=column_names(data.columns),
        settings=Settings(seed=seed, minutes=minutes, deep=deep),
    )
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def demo(
    *,
    at: Annotated[Path, Parameter(name="--index", help="The demo's folder; ./clicksight-demo.")] = Path(
        "clicksight-demo"
    ),
    model: Annotated[str, Parameter(help="The backbone; `fast` is quicker.")] = "default",
    as_json: JsonOption = False,
) -> None:
    """Index sample pictures, learn from simulated shoppers night after night, and show the gain."""
    from training.demo import CREDIT, FIELDS, run_demo

    shown = run_demo(at, model)
    if as_json:
        print_json({"simulated": True} | vars(shown))
        return
    print(f"{CREDIT}\nThe clicks are simulated: made-up users search by kind and colour.\n")
    _print_report(shown.report)
    print("\nThe users then searched this index, which recorded their clicks and was trained each night.\n")
    print_table(["learned from", "share of possible clicks"], shown.shares.items())
    print("\nSome queries; + marks what the simulated users want.")
    for example in shown.examples:
        print(f"\n{example.query!r}")
        print_table(["  before", "after"], [(f"  {a}", b) for a, b in zip(example.before, example.after, strict=True)])
    where = f"--index {shlex.quote(str(at))}"
    print(f'\nTry your own: clicksight search "something to eat at a birthday party" {where}')
    command, key = f"clicksight serve {where} --field {' --field '.join(FIELDS)}", secrets.token_hex(8)
    print(f"Or in the search page, with the owner's console at /admin: CLICKSIGHT_ADMIN_KEY={key} {command}")
    if sys.stdin.isatty() and sys.stdout.isatty():
        print("Start both now? [Y/n] ", end="", flush=True)
        if sys.stdin.readline()[:1].lower() in ("\n", "y"):
            os.environ["CLICKSIGHT_ADMIN_KEY"] = key
            print(f"The console asks for this key: {key}", flush=True)
            serve(field=list(FIELDS), at=at)


def _print_report(report: "Report") -> None:
    data = report.data
    print(f"Read {data.clicks:,} clicks on {data.queries:,} queries, and {data.titles:,} titles.")
    if data.filtered_clicks:
        print(f"{data.filtered_clicks:,} more clicks came under a filter, a sort or a pin, and are left out.")
    if report.table:
        print()
        print_table(["held-out nDCG", "texts", "untrained", "before", "after"], map(astuple, report.table))
    if report.agreement is not None:
        print(f"\nGeneral queries keep {report.agreement:.0%} of their untrained top results.")
    if report.published:
        outcome = f"Generation {report.generation} is live."
    elif report.experiment:
        outcome = f"Generation {report.generation} is now tried on users; see `clicksight experiment status`."
    elif report.generation:
        outcome = f"`clicksight publish {report.generation}` makes it live."
    else:
        outcome = "The index is unchanged."
    print(report.reason, outcome)
