"""What the owner should judge next: queries from traffic or from the catalogue, and each one's pooled results."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from retrieval.catalog.arrays import hash_of
from retrieval.catalog.catalog import Catalog
from retrieval.catalog.items import Item
from retrieval.catalog.matching import is_stop_word
from retrieval.evaluation.grades import plain_query, read_grades
from retrieval.evaluation.traffic import Figures, traffic
from retrieval.index.generation import Generation
from retrieval.search.requests import Hit, SearchRequest
from retrieval.search.searcher import Searcher
from retrieval.terms.folding import fold

_OFFERED = 25  # queries that have no grades yet
_DAYS, _DRAWN_FROM = 90, 5000  # of traffic, and its commonest queries
_ITEMS_TRIED = 500
_KINDS = ("type", "product_type", "category", "categories", "tags", "keywords")
_COLOURS = ("color", "colour")
_NAME, _SENTENCE = 8, 6  # words: a longer title is a caption, of which so many make a query


@dataclass(frozen=True)
class Topic:
    query: str
    source: Literal["traffic", "catalogue", "judged"]
    grades: int = 0


def topics(generation: Generation) -> list[Topic]:
    """Those to judge, then those that have grades. The draw is the same each time, so the list does not jump about."""
    grades = read_grades(generation.folder)
    seen, fresh = {query.lower() for query in grades}, list[Topic]()
    for topic in _drawn(generation):
        if topic.query and topic.query.lower() not in seen:
            seen.add(topic.query.lower())
            fresh.append(topic)
        if len(fresh) == _OFFERED:
            break
    return fresh + [Topic(query, "judged", len(own)) for query, own in reversed(grades.items())]


def pool(searchers: Iterable[Searcher], request: SearchRequest) -> list[Hit]:
    """Every model's first hits, in an order that does not tell the judge which model found them."""
    hits: dict[str, Hit] = {}
    for searcher in searchers:
        hits = {hit.item: hit for hit in searcher.search(request).hits} | hits
    return sorted(hits.values(), key=lambda hit: hash_of(f"{request.text} {hit.item}"))


def _drawn(generation: Generation) -> Iterator[Topic]:
    """A query's chance grows with its searches, so that a score on the judgments is what users would meet."""

    def arrival(figures: Figures) -> float:  # Efraimidis and Spirakis's weighted sampling
        return -math.log((hash_of(figures["query"]) + 1) / 2**63) / figures["searches"]

    for figures in sorted(traffic(generation.folder.path, _DAYS, _DRAWN_FROM).top, key=arrival):
        yield Topic(plain_query(figures["query"]), "traffic")
    catalog = generation.catalog
    rows = np.flatnonzero(catalog.alive)
    for turn, row in enumerate(rows[np.argsort(catalog.rows.identities[rows])[:_ITEMS_TRIED]].tolist()):
        if wordings := _wordings(catalog, catalog.item(row)):
            yield Topic(plain_query(wordings[turn % len(wordings)].lower()), "catalogue")


def _wordings(catalog: Catalog, item: Item) -> list[str]:
    """How someone might ask for this item: by its kind, with its colour, or by the end of its name."""
    fields = item.variants[0].fields

    def cell(names: Iterable[str]) -> str:
        name = next((name for name in names if name in fields), None)
        values = catalog.schema.fields[name].values(fields[name]) if name else []
        return re.split("[>/]", values[0])[-1].strip() if values else ""

    words = [
        word for word in re.sub(r"\(.*?\)|[,.;:!?\"]", " ", item.title or "").split() if not re.search(r"\d", word)
    ]
    words = words[:_SENTENCE] if (is_caption := len(words) > _NAME) else words[-3:]
    while words and is_stop_word(catalog, fold(words[-1])):
        words.pop()
    kind, colour = cell(_KINDS) or ("" if is_caption else " ".join(words[-1:])), cell(_COLOURS)
    return [text for text in (kind and colour and f"{colour} {kind}", kind, " ".join(words)) if text]
