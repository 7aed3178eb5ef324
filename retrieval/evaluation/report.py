"""A comparison as one page that needs no other file."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from retrieval.errors import NotIndexed
from retrieval.evaluation.comparison import Comparison, Result
from retrieval.evaluation.metrics import METRICS, NDCG
from retrieval.files.durable import staged
from retrieval.files.pictures import Unreadable, read_preview
from retrieval.index.files import open_indexed

_QUERIES, _HITS, _SIDE = 6, 5, 224


def write_report(comparison: Comparison, title: str, path: Path) -> None:
    """The queries shown are those that differ most from the first other system or, with none, the best and worst."""
    results = [comparison.subject, *comparison.others[:1]]
    changes = results[0].values[NDCG] - (results[1].values[NDCG] if comparison.others else 0)
    order = np.argsort(changes, stable=True)
    lost, gained = order[:_QUERIES], order[::-1][:_QUERIES]
    if comparison.others:
        lost, gained = lost[changes[lost] < 0], gained[changes[gained] > 0]
    headings = ("Gained most", "Lost most") if comparison.others else ("Best queries", "Worst queries")
    summary = comparison.to_json()
    template = jinja2.Template(
        files("retrieval.evaluation").joinpath("report.html").read_text("utf-8"), autoescape=True
    )
    page = template.render(
        title=title,
        summary=summary,
        systems=[summary, *summary["against"]],
        metrics=METRICS,
        curve=np.quantile(changes, np.linspace(1, 0, min(len(changes), 200))).tolist(),
        counts={"better": int((changes > 0).sum()), "worse": int((changes < 0).sum())},
        sections={
            heading: [_example(comparison, results, row) for row in rows]
            for heading, rows in zip(headings, (gained, lost), strict=True)
        },
    )
    with staged(path) as draft:
        draft.write_text(page, "utf-8")


def _example(comparison: Comparison, results: list[Result], row: int) -> dict[str, Any]:
    query = comparison.queries[row]
    sides = [
        {
            "system": result.system.name,
            "ndcg": result.values[NDCG][row],
            "hits": [
                {"id": picture, "grade": query.grades.get(picture, 0), "data": _thumbnail(result, picture)}
                for picture, _ in result.hits[row][:_HITS]
            ],
        }
        for result in reversed(results)
    ]
    return {"text": query.text, "sides": sides}


def _thumbnail(result: Result, item: str) -> str | None:
    generation = result.system.generation
    if (row := generation.catalog.find(item)) is None:  # a run file can name any path
        return None
    try:
        picture = next(own for own in generation.catalog.item(row).pictures if own.key)
        with open_indexed(generation.folder, generation.record.source, picture) as file:
            return base64.b64encode(read_preview(file, _SIDE)).decode()
    except (StopIteration, NotIndexed, Unreadable):
        return None
