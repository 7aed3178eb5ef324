"""TREC's qrels, topics and runs. Spaces in picture ids are written as %20."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from retrieval.errors import InputError
from retrieval.files.durable import staged
from retrieval.files.rows import open_text

_TOPIC = re.compile(r"<num>\s*(?:Number:)?\s*([^\s<]+).*?<title>\s*(?:Topic:)?([^<]*)", re.DOTALL | re.IGNORECASE)


def read_qrels(path: Path, topics: Path) -> pl.DataFrame:
    """Return search, image, relevance, query and language."""
    texts = _topics(topics)
    table = _scored(path, "topic, 0, picture and grade", 4, 3)
    if lacking := sorted(set(table["search"]) - texts.keys()):
        raise InputError(f"{topics} has no topic {lacking[0]!r}, which {path} judges; add a line with its id and text.")
    return table.rename({"value": "relevance"}).with_columns(
        query=pl.col("search").replace_strict(texts, return_dtype=pl.String), language=pl.lit(None, pl.String)
    )


def read_run(path: Path) -> pl.DataFrame:
    """Return search, image and value, best first."""
    table = _scored(path, "topic, Q0, picture, rank, score and name", 6, 4)
    return table.sort("value", "image", descending=True)  # trec_eval's order, ties included


def write_run(path: Path, run: Mapping[str, Sequence[tuple[str, float]]]) -> None:
    with staged(path) as draft, draft.open("w", encoding="utf-8") as file:
        for topic, hits in run.items():
            for rank, (picture, score) in enumerate(hits, 1):
                file.write(f"{_escaped(topic)} Q0 {_escaped(picture)} {rank} {score:.8f} clicksight\n")


def _escaped(name: str) -> str:
    return re.sub(r"[\s%]", lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), name)


def _scored(path: Path, expected: str, width: int, value: int) -> pl.DataFrame:
    def rows() -> Iterator[tuple[str, str, float]]:
        with open_text(path) as lines:
            for line, cells in enumerate(map(str.split, lines), 1):
                if len(cells) == width and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", cells[value]):
                    yield unquote(cells[0]), unquote(cells[2]), float(cells[value])
                elif cells:
                    raise InputError(f"{path}, line {line}: expected {expected}, with spaces between; mend the line.")

    return pl.DataFrame(list(rows()), {"search": pl.String, "image": pl.String, "value": pl.Float64}, orient="row")


def _topics(path: Path) -> dict[str, str]:
    with open_text(path) as stream:
        text = stream.read()
    topics = _TOPIC.findall(text) or re.findall(r"^ *([^\s,;]+)[\t ,;]+(\S.*)", text, re.MULTILINE)
    return {name: " ".join(query.split()) for name, query in topics}
