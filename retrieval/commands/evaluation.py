"""The `eval` command."""

from pathlib import Path

from retrieval.commands.console import ColumnOption, IndexOption, JsonOption, column_names, print_json, print_table
from retrieval.errors import InputError
from retrieval.evaluation.comparison import Comparison
from retrieval.evaluation.judgments import read_judged
from retrieval.evaluation.metrics import METRICS, NDCG, Estimate
from retrieval.evaluation.report import write_report
from retrieval.evaluation.systems import find_system, previous_model
from retrieval.evaluation.trec import write_run
from retrieval.files.tables import naming
from retrieval.files.times import moment_of
from retrieval.files.writing import check_output
from retrieval.index.generation import Generation
from retrieval.search.index import Index


def evaluate(
    *files: Path,
    system: str = "live",
    against: list[str] | None = None,
    topics: Path | None = None,
    since: str | None = None,
    run_out: Path | None = None,
    report: Path | None = None,
    fail_on_regression: bool = False,
    columns: ColumnOption = None,
    at: IndexOption = None,
    as_json: JsonOption = False,
) -> int:
    """Score the index, through the code that serves users, and compare it with other systems.

    Args:
        files: Judgments, captions, TREC qrels, or search logs; by default, the judgments from the console.
        system: What to score: live (the default), previous, a generation's number, untrained, bm25,
            a model folder or a TREC run.
        against: A system to compare with; may be repeated.
        topics: The query texts for TREC qrels.
        since: For a log, the first date to score on; by default, just after the last search that was trained on.
        run_out: Write the ranking here as a TREC run.
        report: Write an HTML page here, with plots and pictures.
        fail_on_regression: Exit with 1 if nDCG@10 is significantly below that of a system compared with.
            Models are then compared on today's items.
    """
    folder = Index.open(at).folder
    if not files and not folder.judgments_path.exists():
        raise InputError(
            "There is nothing to score on; give a file of judgments, captions or searches, "
            "or judge some queries in the console."
        )
    files = files or (folder.judgments_path,)
    for out in filter(None, (run_out, report)):
        check_output(out, *files, topics, folder.manifest().catalog, system, *against or [])
    live = Generation.live(folder)
    subject = find_system(system, live, on_base=fail_on_regression)
    if fail_on_regression and not against:
        is_live = subject.name == f"generation {live.number}"
        against = ["live" if not is_live else "previous" if previous_model(folder) else "untrained"]
    systems = [subject, *(find_system(name, subject.generation, on_base=fail_on_regression) for name in against or [])]
    trained_until = max((s.model.trained_until or 0 for s in systems if s.model), default=0)
    start = moment_of(since) or (trained_until + 1e-3 if trained_until else None)
    with naming(column_names(columns)):
        judged = read_judged(files, subject.generation.names, topics, start)
    comparison = Comparison.of(judged, systems)
    if run_out:
        write_run(run_out, comparison.trec_run())
    if report:
        write_report(comparison, files[0].name, report)
    if as_json:
        print_json(comparison.to_json())
    else:
        _print(comparison)
    return int(fail_on_regression and comparison.regression)


def _print(comparison: Comparison) -> None:
    results = [comparison.subject, *comparison.others]
    names = [result.system.name for result in results]

    def cell(estimate: Estimate) -> str:
        return f"{estimate.mean:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"

    rows = [[metric, *(cell(Estimate.of_scores(result.values[metric])) for result in results)] for metric in METRICS]
    for name, label in (("f1", "F1 of matches"), ("none", "without a match")):
        rows.append([label, *(f"{result.matching[name]:.3f}" if result.matching else "" for result in results)])
    print_table([f"{len(comparison.queries):,} queries", *names], rows)
    print()
    groups = [
        [name, len(members), *(float(result.values[NDCG][members].mean()) for result in results)]
        for name, members in comparison.groups.items()
    ]
    print_table([f"{NDCG} by group", "queries", *names], groups)
    for other in comparison.others:
        gain = comparison.gain(other)
        verdict = "better" if gain.low > 0 else "WORSE" if gain.high < 0 else "no clear difference"
        figures = f"{gain.mean:+.3f} ({gain.low:+.3f} to {gain.high:+.3f}, p = {gain.p:.2g})"
        print(f"\nAgainst {other.system.name}: {verdict}; {NDCG} {figures}.")
