"""Writes generations and makes them live. The model and the catalogue each have a history of their own."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import TypeVar

from retrieval.errors import Damaged, InputError
from retrieval.files.durable import staged
from retrieval.index.cleanup import KEPT, clear_old
from retrieval.index.folder import IndexFolder, Manifest
from retrieval.index.generation import RECORD, Generation, Record
from retrieval.index.ingest import complete
from retrieval.index.migration import migrate
from retrieval.index.segments import Segments
from retrieval.index.versions import LiveCatalog, Notes, read_catalog
from retrieval.model.model import Model

Entry = TypeVar("Entry")
_MODEL_CHANGES = 400  # whose times are kept: over a year of nightly training


@contextmanager
def publishing(folder: IndexFolder) -> Iterator[Manifest]:
    """Everything else here is called within this, but for the functions that say that they publish."""
    migrate(folder)
    with folder.publishing():
        yield folder.manifest()


def pair(folder: IndexFolder, catalog: str, model: Model, source: str, qdrant: str | None) -> Generation:
    """The generation of this version and this model, written if none is kept. It is not made live."""
    name, path = model.digest(), folder.catalog_path(catalog)
    if not folder.model_path(name).exists():
        model.save(folder.model_path(name))
    stored = read_catalog(path)
    for needed in dict.fromkeys([stored, LiveCatalog.of(stored, Notes.read(path)).refreshed(folder).written]):
        complete(folder, needed, source, model.backbone)
    segments = Segments(folder).covering(stored, model, qdrant)
    record = Record(_now(), catalog, name, source, qdrant, segments)
    for number in reversed(numbers := folder.generation_numbers()):
        with suppress(Damaged):
            if replace((kept := Generation(folder, number)).record, created=record.created) == record:
                return kept
    newest = max(numbers + folder.manifest().history, default=0) + 1
    with staged(folder.generation_path(newest)) as draft:
        draft.mkdir()
        (draft / RECORD).write_text(json.dumps(asdict(record)))
    return Generation(folder, newest)


def make_live(generation: Generation, manifest: Manifest) -> Generation:
    """`manifest` has the histories to go on from, and the settings to remember."""
    folder, record = generation.folder, generation.record
    if record.segments:
        folder.store(record.qdrant).announce(record.segments[0])
    same_model = manifest.models[-1:] == [record.model]
    live = replace(
        manifest,
        history=_ending_in(manifest.history, generation.number),
        models=_ending_in(manifest.models, record.model),
        catalogs=_ending_in(manifest.catalogs, record.catalog),
        candidates=manifest.candidates if same_model else [],
    )
    saved = folder.manifest()
    if saved.models[-1:] != [record.model]:
        live = replace(live, went_live=[*manifest.went_live, [_now(), record.model]][-_MODEL_CHANGES:])
    if live != saved:
        folder.save(live)
    clear_old(folder)
    return generation


def publish_model(folder: IndexFolder, model: Model, live: bool = True) -> Generation:
    """Publish a model on today's catalogue or, if not `live`, keep it as a candidate."""
    with publishing(folder) as manifest:
        generation = _on_live_catalog(folder, model)
        if live:
            return make_live(generation, manifest)
        folder.save(replace(manifest, candidates=_ending_in(manifest.candidates, generation.number)))
        clear_old(folder)
        return generation


def publish(folder: IndexFolder, number: int | None) -> Generation:
    """Publish a generation. A candidate brings only its model, since the catalogue may have moved on meanwhile."""
    with publishing(folder) as manifest:
        number = (manifest.candidates or folder.generation_numbers())[-1] if number is None else number
        chosen = Generation(folder, number)
        if number in manifest.candidates:
            return make_live(_on_live_catalog(folder, chosen.model), manifest)
        record = chosen.record
        return make_live(pair(folder, record.catalog, chosen.model, record.source, record.qdrant), manifest)


def roll_back_model(folder: IndexFolder) -> Generation:
    """Publish the previous model on today's catalogue."""
    with publishing(folder) as manifest:
        if len(manifest.models) < 2:
            raise InputError("No model was live before this one; `rollback --catalog` goes back on the catalogue.")
        *earlier, bad = manifest.models
        rejected = manifest.rejected
        with suppress(InputError):  # it may be rolled back for being damaged
            rejected = [*rejected, *filter(None, [Model.load(folder.model_path(bad)).data_digest])][-10 * KEPT :]
        generation = _on_live_catalog(folder, Model.load(folder.model_path(earlier[-1])))
        return make_live(generation, replace(manifest, models=earlier, rejected=rejected, candidates=[]))


def roll_back_catalog(folder: IndexFolder) -> Generation:
    """Publish the previous catalogue with today's model."""
    with publishing(folder) as manifest:
        if len(manifest.catalogs) < 2:
            raise InputError("No catalogue is kept from before this one; `clicksight status` lists what there is.")
        earlier, source = manifest.catalogs[:-1], manifest.pictures or ""
        for number in folder.generation_numbers():
            with suppress(Damaged):
                record = Generation(folder, number).record
                source = record.source if record.catalog == earlier[-1] else source
        model = Model.load(folder.model_path(manifest.models[-1]))
        generation = pair(folder, earlier[-1], model, source, manifest.qdrant)
        return make_live(generation, replace(manifest, catalogs=earlier))


def _on_live_catalog(folder: IndexFolder, model: Model) -> Generation:
    record = Generation(folder, folder.live()).record
    return pair(folder, record.catalog, model, record.source, record.qdrant)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _ending_in(history: list[Entry], last: Entry) -> list[Entry]:
    return [*(entry for entry in history if entry != last), last][-KEPT:]
