"""The `report` command."""

from retrieval.commands.console import IndexOption, JsonOption, print_json, print_table
from retrieval.evaluation.overview import whole_report
from retrieval.evaluation.traffic import Figures
from retrieval.index.generation import Generation
from retrieval.search.index import Index

_PRINTED = 10  # queries of each kind
_HEADER = ("searches", "click rate", "no match")


def report(*, days: int = 30, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Say how search is doing: by day, its top, failing and rising queries, and its models.

    Args:
        days: How many, today included; 30 unless given.
    """
    found = whole_report(Generation.live(Index.open(at).folder), days)
    if as_json:
        print_json(found)
        return
    busy = [day for day in found["days"] if day["searches"] or day["purchases"]]
    if not busy:
        print(f"No search has been recorded in the last {days} days; `clicksight serve` records them.")
    else:
        rows = [(own.get("day", "all"), *_cells(own), f"{own['purchases']:,}") for own in (*busy, found["total"])]
        print_table(["day (UTC)", *_HEADER, "purchases"], rows)
    for kind in ("top", "failing", "rising"):
        if found[kind]:
            print()
            print_table([f"{kind} queries", *_HEADER], [(own["query"], *_cells(own)) for own in found[kind][:_PRINTED]])
    print()
    models = [
        (own["model"], own["role"], own["since"] or "", own["report"].get("reason", "")) for own in found["models"]
    ]
    print_table(["model", "role", "since", ""], models)
    if found["experiment"]:
        print(f"\n{found['experiment']['summary']}")
    judged, skipped = found["judgments"]["queries"], found["skipped"]["count"]
    print(
        f"\n{judged:,} queries are judged, {len(found['rules']):,} rules apply, and {skipped:,} pictures were skipped."
    )


def _cells(figures: Figures) -> list[str]:
    rates = (figures["click_rate"], figures["no_match_rate"])
    return [f"{figures['searches']:,}", *("" if rate is None else f"{rate:.1%}" for rate in rates)]
