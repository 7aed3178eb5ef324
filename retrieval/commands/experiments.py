"""The `experiment` commands."""

from retrieval.commands.console import IndexOption, JsonOption, print_json
from retrieval.errors import InputError
from retrieval.events import experiments
from retrieval.search.index import Index


def start(generation: int, *, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Interleave a generation's model with the live one, on every server of the index.

    Args:
        generation: One that `train --no-publish` made, or an earlier one; `clicksight status` lists them.
    """
    folder = Index.open(at).folder
    experiments.start(folder, generation)
    _show(experiments.status(folder), as_json)


def status(*, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Say who wins. A clear result ends the experiment, and a candidate that has won goes live."""
    _show(experiments.conclude(Index.open(at).folder), as_json)


def stop(*, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """End the experiment. The live model stays, unless the candidate has clearly won."""
    _show(experiments.conclude(Index.open(at).folder, stop=True), as_json)


def _show(found: experiments.Status | None, as_json: bool) -> None:
    if found is None:
        raise InputError("There has been no experiment; start one with `clicksight experiment start GENERATION`.")
    if as_json:
        print_json(found)
    elif found.running:
        print(found.summary, f"The evidence stands at {found.evidence:.3g}, and 20 decides.")
    else:
        print(found.summary, "It is live now." if found.published else "The experiment is over.")
