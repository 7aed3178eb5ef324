"""The things that `eval` can score: generations, models, baselines and other engines' runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from retrieval.errors import InputError
from retrieval.evaluation.judgments import Judged
from retrieval.evaluation.metrics import DEPTH
from retrieval.evaluation.trec import read_run
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.ingest import complete_features
from retrieval.model.model import Model
from retrieval.progress import progress
from retrieval.search.requests import SearchRequest, clean_query
from retrieval.search.searcher import Searcher
from retrieval.terms.folding import title_term_ids

Hits = list[tuple[str, float]]  # items, with their scores
_BATCH = 2048  # queries


@dataclass(frozen=True)
class Run:
    hits: list[Hits]
    matches: list[tuple[int, set[str]]] | None = None  # how many items answer each query, and the judged ones of those


@dataclass(frozen=True)
class System:
    name: str
    generation: Generation  # whose items it ranks
    model: Model | None = None
    run_file: Path | None = None  # with neither, it is BM25

    def run(self, queries: Sequence[Judged]) -> Run:
        if self.model:
            return _searched(self.generation, self.model, queries)
        return Run(
            _from_file(self.generation, self.run_file, queries) if self.run_file else _bm25(self.generation, queries)
        )


def find_system(name: str, base: Generation, on_base: bool = False) -> System:
    """`live`, `previous`, a generation's number, `untrained`, `bm25`, a model folder or a TREC run.

    A generation ranks its own items, unless `on_base`; everything else ranks those of `base`.
    """
    folder = base.folder
    if name == "live" or name.isdecimal():
        number = int(name) if name.isdecimal() else folder.live()
        generation = base if number == base.number else Generation(folder, number)
        return System(f"generation {number}", base if on_base else generation, generation.model)
    if name == "previous":
        if (earlier := previous_model(folder)) is None:
            raise InputError("No model was live before this one; compare with `untrained` instead.")
        return System("previous model", base, Model.load(folder.model_path(earlier)))
    if name == "untrained":
        return System(name, base, base.model.untrained())
    if name == "bm25":
        return System(name, base)
    if Path(name).is_file():
        return System(name, base, run_file=Path(name))
    if not Path(name).is_dir():
        raise InputError(
            f"{name!r} is nothing to evaluate; give live, previous, a generation's number, untrained, bm25, "
            "a model folder or a TREC run."
        )
    model = Model.load(Path(name))
    model.require_fit(base.model.backbone, name, "evaluate it on an index built with --model")
    return System(name, base, model)


def previous_model(folder: IndexFolder) -> str | None:
    manifest = folder.manifest()
    newest_first = reversed(manifest.models or [Generation(folder, number).record.model for number in manifest.history])
    return next(iter(list(dict.fromkeys(newest_first))[1:]), None)


def _searched(generation: Generation, model: Model, queries: Sequence[Judged]) -> Run:
    if model.backbone != generation.model.backbone:
        complete_features(generation, model.backbone)
    searcher = Searcher(generation, model)
    rows = dict(generation.table.select("item", "row").iter_rows())
    hits, matches = [], []
    with progress("Searching", len(queries), "queries") as advance:
        for start in range(0, len(queries), _BATCH):
            batch = queries[start : start + _BATCH]
            requests = [SearchRequest(clean_query(query.text), DEPTH) for query in batch]
            searcher.prepare(requests)
            for query, request in zip(batch, requests, strict=True):
                hits.append([(hit.item, hit.score) for hit in searcher.search(request).hits])
                found = set(searcher.matches(request).tolist())
                matches.append((len(found), {item for item in query.grades if rows.get(item) in found}))
                advance(1)
    return Run(hits, matches)


def _bm25(generation: Generation, queries: Sequence[Judged]) -> list[Hits]:
    import bm25s

    titled = generation.table.filter(pl.col("terms").list.len() > 0).unique("item", maintain_order=True)
    if titled.is_empty():
        raise InputError("The bm25 baseline needs titles; give `index` a --catalog with a `title` column.")
    engine, ids = bm25s.BM25(), titled["item"].to_list()
    engine.index(titled["terms"].cast(pl.List(pl.String)).to_list(), show_progress=False)
    run = []
    for query in queries:
        words = list(map(str, title_term_ids(query.text, query.language)))
        scores = engine.get_scores(words) if words else np.zeros(len(ids))
        matches = np.flatnonzero(scores > 0)
        run.append(
            [(ids[row], float(scores[row])) for row in matches[np.argsort(-scores[matches], stable=True)[:DEPTH]]]
        )
    return run


def _from_file(generation: Generation, path: Path, queries: Sequence[Judged]) -> list[Hits]:
    table = read_run(path)
    if not {query.id for query in queries} & set(table["search"]):
        raise InputError(
            f"{path} answers none of the queries; give them the ids of the judgments, such as {queries[0].id!r} "
            f"for {queries[0].text!r}."
        )
    table = generation.names.identify(path, table).unique(["search", "image"], keep="first", maintain_order=True)
    found = table.rows_by_key("search")
    return [found.get(query.id, [])[:DEPTH] for query in queries]
