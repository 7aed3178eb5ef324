"""Draws precision against recall for each language."""

import math
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from retrieval.errors import InputError
from retrieval.files.durable import staged

_FORMATS = (".png", ".svg", ".pdf")


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS or path.is_dir():
        raise InputError(f"{path} does not name a picture; end it in {', '.join(_FORMATS)}.")


def write_plot(trained: dict[str, Any], untrained: dict[str, Any], path: Path) -> None:
    """The dot marks the threshold in use."""
    across = min(4, len(trained["languages"]))
    down = math.ceil(len(trained["languages"]) / across)
    figure = Figure((max(4.0, 2.9 * across), 0.8 + 2.6 * down), layout="constrained")
    for place, (language, after) in enumerate(trained["languages"].items(), 1):
        axes, before = figure.add_subplot(down, across, place), untrained["languages"][language]
        for label, colour, figures in (("untrained", "#8a8f98", before), ("trained", "#2457d6", after)):
            axes.plot(figures["curve"]["recall"], figures["curve"]["precision"], color=colour, label=label)
        axes.plot(after["recall"], after["precision"], "o", color="#2457d6", label="threshold")
        axes.set(xlim=(0, 1), ylim=(0, 1.02))
        axes.set_title(f"{language}, {after['items']:,} items", parse_math=False)
        axes.grid(alpha=0.25)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel("recall")
    figure.supylabel("precision")
    with staged(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=110)
