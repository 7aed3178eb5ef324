"""The things that `eval` can score: generations, models, baselines and other engines' runs."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from retrieval.encoders.encoder import CpuEncoder
from retrieval.errors import InputError
from retrieval.evaluation.judgments import Judged
from retrieval.evaluation.metrics import DEPTH
from retrieval.evaluation.trec import read_run
from retrieval.index.features import text_features
from retrieval.index.generation import Generation
from retrieval.index.ingest import complete_features
from retrieval.index.publishing import write_part
from retrieval.index.stores.contract import PartMissing
from retrieval.index.stores.embedded import EmbeddedStore
from retrieval.model.matching import term_ids
from retrieval.model.model import Model
from retrieval.progress import progress
from retrieval.search.ranking import Ranker
from retrieval.terms.words import terms

Hits = list[tuple[str, float]]


@dataclass(frozen=True)
class System:
    name: str
    generation: Generation  # whose pictures it ranks
    model: Model | None = None
    run_file: Path | None = None  # with neither, it is BM25

    def run(self, queries: Sequence[Judged]) -> list[Hits]:
        if self.model:
            return _ranked(self.generation, self.model, [query.text for query in queries])
        return _from_file(self.generation, self.run_file, queries) if self.run_file else _bm25(self.generation, queries)


def find_system(name: str, base: Generation) -> System:
    """`live`, `previous`, a generation's number, `untrained`, `bm25`, a model folder or a TREC run."""
    folder = base.folder
    if name in ("live", "previous") or name.isdecimal():
        history = folder.manifest().history
        if name == "previous" and len(history) < 2:
            raise InputError("No generation was live before this one; compare with `untrained` instead.")
        generation = Generation(folder, int(name) if name.isdecimal() else history[-1 if name == "live" else -2])
        return System(f"generation {generation.number}", generation, generation.model)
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


def _ranked(generation: Generation, model: Model, texts: list[str]) -> list[Hits]:
    folder, backbone = generation.folder, model.backbone
    features = text_features(folder.text_features(backbone), partial(CpuEncoder, backbone), texts)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            ranker = Ranker(generation) if model.digest() == generation.record.model else None
        except PartMissing:
            ranker = None
        if ranker is None:  # the same engine and the same code as a published generation, in a scratch folder
            store = EmbeddedStore(Path(scratch))
            part = write_part(store, generation.table, model, complete_features(generation, backbone), {})
            ranker = Ranker(generation, model, [store.open(part)])
        run: list[Hits] = []
        with progress("Searching", len(texts), "queries") as advance:
            for start in range(0, len(texts), 256):
                found = ranker.rank(texts[start : start + 256], features[start : start + 256], DEPTH)
                run += [[(hit.id, hit.score) for hit in hits] for hits in found]
                advance(len(found))
        del ranker  # closes the shard while its folder is still there
    return run


def _bm25(generation: Generation, queries: Sequence[Judged]) -> list[Hits]:
    import bm25s

    titled = generation.table.filter(pl.col("terms").list.len() > 0)
    if titled.is_empty():
        raise InputError("The bm25 baseline needs titles; give `index` a --catalog with a `title` column.")
    engine, ids = bm25s.BM25(), titled["id"].to_list()
    engine.index(titled["terms"].cast(pl.List(pl.String)).to_list(), show_progress=False)
    run = []
    for query in queries:
        words = list(map(str, term_ids(terms(query.text, query.language))))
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
