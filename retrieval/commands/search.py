"""The `search` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from retrieval.commands.console import IndexOption, JsonOption, print_json, print_table, printable
from retrieval.errors import InputError
from retrieval.search.index import Index
from retrieval.search.requests import Answer, ExplainedHit


def search(
    text: str = "",
    /,
    *,
    k: Annotated[int, Parameter(name="-k")] = 10,
    offset: int = 0,
    where: list[str] | None = None,
    like: str | None = None,
    sort: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    counts: list[str] | None = None,
    matches: bool = False,
    collapse: bool = False,
    explain: bool = False,
    literal: bool = False,
    batch: Path | None = None,
    at: IndexOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find items by text, by picture, or both; with neither, browse them.

    Args:
        text: What to look for, in any language.
        k: How many hits; 10 unless given.
        offset: How many to pass over.
        where: FIELD=VALUE on a catalogue column; repeat a field to accept any of its values. Or colour!=red, or a
            bound, such as price<=20.
        like: A picture file, or a picture or an item of the index.
        sort: A field to order the matches by; -FIELD for the highest first.
        counts: A field whose values to count among the matches; may be repeated.
        matches: Only hits that answer the query.
        collapse: Show only the first of several copies of a picture.
        explain: Show the parts of each score.
        literal: Take the text as typed, with nothing corrected or made a filter.
        batch: A file with a query on each line.
    """
    if text and batch:
        raise InputError("A query and --batch were both given; give one of them.")
    opened, texts = Index.open(at), _lines(batch) if batch else [text]
    switches = {"matches": matches, "collapse": collapse, "explain": explain, "literal": literal}
    answers = opened.answers(
        texts, k, where=where, like=like, offset=offset, sort=sort, counts=counts or (), **switches
    )
    for query, answer in zip(texts, answers, strict=True):
        if as_json:
            print_json({"query": query} | answer.to_json())
            continue
        if batch:
            print(f"\n{printable(query)}")
        _print(query, answer)


def _lines(file: Path) -> list[str]:
    from retrieval.files.text import open_text

    with open_text(file) as lines:
        return [line.strip() for line in lines if line.strip()]


def _print(query: str, answer: Answer) -> None:
    understood, hits = answer.understood, answer.hits
    parts = [repr(understood.text), *understood.where, *(f"without {phrase}" for phrase in understood.without)]
    changed = len(parts) > 1 or understood.text.split() != query.split()
    print(
        printable(f"{answer.total:,} match{'es' * (answer.total != 1)}{' for ' * changed}{', '.join(parts) * changed}.")
    )
    columns: dict[str, list[object]] = {
        "score": [hit.score for hit in hits],
        "id": [hit.id or "" for hit in hits],
        "item": [hit.item * (hit.item != hit.id) for hit in hits],
        "match": ["yes" if hit.match else "no" for hit in hits],
        "title": [hit.title or "" for hit in hits],
        "why": [_why(hit) if isinstance(hit, ExplainedHit) else "" for hit in hits],
    }
    if shown := {name: cells for name, cells in columns.items() if any(cell != "" for cell in cells)}:
        print_table(list(shown), zip(*shown.values(), strict=True))
    for name, counts in answer.counts.items():
        print(printable(f"{name}: {', '.join(f'{own.value} {own.count:,}' for own in counts)}"))


def _why(hit: ExplainedHit) -> str:
    return ", ".join(f"{name} {part:+.3f}" for name, part in hit.explain.items())
