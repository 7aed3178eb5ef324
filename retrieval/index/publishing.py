"""Writes generations, makes them live, and clears away old ones. The caller holds the index's lock."""

import json
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from retrieval.errors import InputError
from retrieval.files.amounts import notation_of
from retrieval.files.durable import discard, staged
from retrieval.index.features import FeatureStore
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import RECORD, TABLE, TITLE_TERMS, Generation, Record
from retrieval.index.stores.contract import PartMissing, Point, Store
from retrieval.index.stores.embedded import EmbeddedStore
from retrieval.model.matching import TitleTerms, title_vector
from retrieval.model.model import Model
from retrieval.progress import progress
from retrieval.search.ranking import Ranker, payload

KEPT = 5  # generations to roll back to, the live one included; and as many of the newest, live or not
CONTENT = ("id", "key", "title", "title_language", "rows")  # all that a picture's point is made from
_MOST_CHANGES, _MOST_CHANGED_SHARE = 5000, 0.1  # beyond either, all points are written afresh
_FEATURES_AT_ONCE, _POINTS_AT_ONCE = 65_536, 1024


def write_generation(
    folder: IndexFolder, table: pl.DataFrame, model: Model, source: str, qdrant: str | None, after: Generation | None
) -> Generation:
    """Write a generation without making it live. Where few have changed, it shares the points of `after`, which
    must be whole and in the same store."""
    store, features = folder.store(qdrant), folder.picture_features(model.backbone)
    name = model.digest()
    if not folder.model_path(name).exists():
        model.save(folder.model_path(name))
    table = table.drop("point", strict=False)
    fields, hidden = _values_by_field(table), None
    notations = {field: notation for field, values in fields.items() if (notation := notation_of(values))}
    if after and store.layered and (after.record.model, after.record.notations) == (name, notations):
        earlier = after.table.select(*CONTENT, "point")
        table = table.join(earlier, on=CONTENT, how="left", nulls_equal=True, maintain_order="left")
        gone = np.setdiff1d(np.arange(after.record.base_size), table["point"].drop_nulls().to_numpy())
        if len(gone) + table["point"].null_count() <= min(_MOST_CHANGES, _MOST_CHANGED_SHARE * len(table)):
            hidden = gone.tolist()
    if after and hidden is not None:
        new = table.filter(pl.col("point").is_null())
        base, size, changes = (
            after.record.base,
            after.record.base_size,
            write_part(store, new, model, features, notations) if len(new) else None,
        )
    else:
        table = table.with_columns(point=pl.int_range(pl.len()))
        base, size, changes = write_part(store, table, model, features, notations), len(table), None

    titled = table.filter(pl.col("title").is_not_null())
    record = Record(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        model=name,
        source=source,
        qdrant=qdrant,
        pictures=len(table),
        titles=len(titled),
        languages=sorted(titled["title_language"].unique()),
        fields=sorted(fields),
        base=base,
        base_size=size,
        hidden=hidden or [],
        changes=changes,
        notations=notations,
    )
    ids, counts = np.unique(titled["terms"].explode().drop_nulls().to_numpy(), return_counts=True)
    newest = max(folder.generation_numbers(), default=0) + 1
    with staged(folder.generation_path(newest)) as draft:
        draft.mkdir()
        table.write_parquet(draft / TABLE)
        TitleTerms(ids, counts, record.titles, record.languages).save(draft / TITLE_TERMS)
        (draft / RECORD).write_text(json.dumps(asdict(record)))
    return Generation(folder, newest)


def _values_by_field(table: pl.DataFrame) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    for cells in table["rows"].explode().drop_nulls().unique():
        for field, value in json.loads(cells).items():
            values.setdefault(field, set()).add(value)
    return values


def with_model(generation: Generation, model: Model) -> Generation:
    """Write the same pictures afresh under this model, from their stored features."""
    record = generation.record
    if generation.table.is_empty():
        raise InputError("Every picture has been removed; add some with `clicksight index`.")
    return write_generation(generation.folder, generation.table, model, record.source, record.qdrant, None)


def write_part(
    store: Store, table: pl.DataFrame, model: Model, features: FeatureStore, notations: Mapping[str, str]
) -> str:
    def batches() -> Iterator[list[Point]]:
        with progress("Writing vectors", len(table), "pictures") as advance:
            for chunk in table.with_row_index("place").iter_slices(_FEATURES_AT_ONCE):
                stored = features.get(chunk["key"].to_list())
                for start in range(0, len(chunk), _POINTS_AT_ONCE):
                    rows = chunk.slice(start, _POINTS_AT_ONCE).select("place", "id", "title", "terms", "rows")
                    vectors = model.pictures(stored[start : start + _POINTS_AT_ONCE])
                    yield [
                        Point(place, vector, title_vector(terms or []), payload(picture, title, cells or [], notations))
                        for (place, picture, title, terms, cells), vector in zip(rows.iter_rows(), vectors, strict=True)
                    ]
                    advance(len(rows))

    name = uuid.uuid4().hex[:12]
    store.write(name, model.width, len(table), batches())
    return name


def private_ranker(generation: Generation) -> Ranker:
    """For a reader that misses its vectors. It may hold an old copy of the index, so it changes nothing."""
    scratch, model = Path(tempfile.mkdtemp(prefix="clicksight-")), generation.model
    store, features = EmbeddedStore(scratch), generation.folder.picture_features(model.backbone)
    table = generation.columns().sort(pl.col("point").is_null(), "point", maintain_order=True)
    generation.points = generation.points.drop("point", "part").join(
        table.select("id", point=pl.int_range(pl.len()), part=0), on="id", maintain_order="left"
    )
    part = write_part(store, table, model, features, generation.record.notations or {})
    ranker = Ranker(generation, model, [store.open(part, generation.down(0))])
    weakref.finalize(ranker, shutil.rmtree, scratch, ignore_errors=True)
    return ranker


def is_whole(generation: Generation) -> bool:
    record = generation.record
    try:
        for part in filter(None, (record.base, record.changes)):
            generation.folder.store(record.qdrant).open(part)
    except PartMissing:
        return False
    return True


def republish(generation: Generation, history: list[int]) -> Generation:
    """Make a generation from earlier live, after those in `history`. If its points are lost, a copy goes live."""
    earlier = [number for number in history if number != generation.number]
    return publish(generation if is_whole(generation) else with_model(generation, generation.model), earlier)


def publish(generation: Generation, history: list[int] | None = None) -> Generation:
    folder = generation.folder
    earlier = folder.manifest().history if history is None else history
    folder.store(generation.record.qdrant).announce(generation.record.base)
    folder.save(replace(folder.manifest(), history=[*earlier, generation.number][-KEPT:]))
    clear_old(folder)
    return generation


def roll_back(folder: IndexFolder) -> Generation:
    *earlier, live = folder.manifest().history or [folder.live()]
    if not earlier:
        raise InputError(f"No generation is kept from before {live}; `clicksight status` lists those there are.")
    return republish(Generation(folder, earlier[-1]), earlier[:-1])


def clear_old(folder: IndexFolder) -> None:
    """A generation that a process still reads is left for the next time."""
    numbers = folder.generation_numbers()
    keep, records, kept = {*folder.manifest().history, *numbers[-KEPT:]}, [], []
    for old in numbers:
        try:
            generation = Generation(folder, old)
        except InputError:
            if old in keep:
                return  # it may yet be restored, and what it uses is unknown
            discard(folder.generation_path(old))
            continue
        records.append(generation.record)
        if old in keep or not generation.discard_unless_held():
            kept.append(generation.record)
    for model in folder.model_path("").glob("[!.]*"):
        if all(record.model != model.name for record in kept):
            discard(model)
    for url in {record.qdrant for record in records}:
        with suppress(InputError):  # a server that is no longer used may be gone
            folder.store(url).keep_only({part for r in kept for part in (r.base, r.changes) if part})
