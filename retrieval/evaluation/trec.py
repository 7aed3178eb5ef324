"""Qrels, topics and runs, as TREC and BEIR write them. Spaces in picture ids are written as %20."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from retrieval.errors import InputError
from retrieval.files.durable import staged
from retrieval.files.tables import RESULTS, SYNONYMS, Layout, read_table, tidy
from retrieval.files.text import open_text
from retrieval.files.values import numbers

_TOPIC = re.compile(r"<num>\s*(?:Number:)?\s*([^\s<]+).*?<title>\s*(?:Topic:)?([^<]*)", re.DOTALL | re.IGNORECASE)
_XML_TOPIC = re.compile(r'<topic number="([^"]+)"[^>]*>\s*<query>([^<]*)')
_LINE = re.compile(r"(?:^|\r) *([^\s,;]+)[\t ,;]+(\S[^\t\r\n]*)", re.MULTILINE)
_IDS = {"search": "query_id qid topic_id topic number id"}
_TOPICS = Layout(
    "a file of topics",
    ("search", "query"),
    ("language", "kind"),
    synonyms=_IDS | {"query": f"{SYNONYMS['query']} text title"},
)
QRELS = Layout("a file of qrels", ("search", "image", "relevance"), synonyms=RESULTS | {"search": "query_id qid topic"})


def read_qrels(path: Path, topics: Path) -> pl.DataFrame:
    """Return search, image, relevance, query, language and kind."""
    if QRELS.is_in(path):
        table = read_table(path, QRELS)
        table = table.select("search", "image", relevance=numbers(path, table, "relevance")).drop_nulls()
    else:
        table = _scored(path, "topic, 0, picture and grade", 4, 3).rename({"value": "relevance"})
    texts = _topics(topics).with_columns(tidy("query")).drop_nulls("query").unique(_unpadded(), keep="last")
    table = table.join(texts, on=_unpadded(), how="left", maintain_order="left")
    if len(lacking := table.filter(pl.col("query").is_null())["search"].sort()):
        raise InputError(f"{topics} has no topic {lacking[0]!r}, which {path} judges; add a line with its id and text.")
    return table.drop("search_right")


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


def _topics(path: Path) -> pl.DataFrame:
    if _TOPICS.is_in(path):
        return read_table(path, _TOPICS).select(_TOPICS.required + _TOPICS.optional)
    with open_text(path) as stream:
        text = stream.read()
    topics = _TOPIC.findall(text) or _XML_TOPIC.findall(text) or _LINE.findall(text)
    table = pl.DataFrame(topics, dict.fromkeys(_TOPICS.required, pl.String), orient="row")
    return table.with_columns(pl.lit(None, pl.String).alias(name) for name in _TOPICS.optional)


def _unpadded() -> pl.Expr:
    """TREC's topic 051 is 51 in its qrels."""
    return pl.col("search").str.replace(r"^0+(\d+)$", "$1")
