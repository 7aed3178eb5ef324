"""Clears away what no kept generation needs. The caller holds the lock for publishing."""

import time
from contextlib import suppress

from retrieval.errors import Damaged
from retrieval.files.durable import discard
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.segments import Segments
from retrieval.index.versions import Notes
from retrieval.index.writes import WriteLog

KEPT = 5  # of generations, of models and of the catalogue's versions, the live one included
_UPLOADING = 3600  # seconds for which an upload may still be on its way into the log


def clear_old(folder: IndexFolder) -> None:
    """A generation that a process still reads is left for the next time."""
    manifest, kept, in_use = folder.manifest(), list[Generation](), list[Generation]()
    for number in folder.generation_numbers():
        wanted = number in (*manifest.history, *manifest.candidates)
        try:
            generation = Generation(folder, number)
        except Damaged:
            if not wanted:
                discard(folder.generation_path(number))
            continue
        if number in (*manifest.history[-1:], *manifest.candidates) or generation.is_held():
            in_use.append(generation)
        if wanted or generation in in_use:
            kept.append(generation)
        else:
            discard(generation.path)
    models = {*manifest.models, *(generation.record.model for generation in kept)}
    catalogs = {*manifest.catalogs, *(generation.record.catalog for generation in kept)}
    for parent, names in ((folder.model_path(""), models), (folder.catalog_path(""), catalogs)):
        for path in parent.glob("[!.]*"):
            if path.name not in names:
                discard(path)
    _clear_segments(folder, kept, in_use, manifest.models[-2:-1])
    with suppress(Damaged):  # what such a version needs is unknown
        _clear_writes(folder, [Notes.read(folder.catalog_path(name)) for name in catalogs])


def _clear_segments(folder: IndexFolder, kept: list[Generation], in_use: list[Generation], previous: list[str]) -> None:
    """A server holds every collection in memory, so there only those in use stay. On disk, those for rollbacks do."""
    segments = Segments(folder)
    names = {name for own in kept if own in in_use or not own.record.qdrant for name in own.record.segments}
    earlier = [entry for entry in segments.entries() if [entry.model] == previous and not entry.qdrant]
    segments.keep_only(names | {entry.name for entry in earlier[-2:]})


def _clear_writes(folder: IndexFolder, versions: list[Notes]) -> None:
    log = WriteLog(folder.path)
    log.forget_before(min((notes.position for notes in versions), default=0))
    if uploads := list(folder.upload_path("").glob("[!.]*")):
        keys = {own.key for notes in versions for own in notes.uploads.values()} | {w.key for w in log.read(0)[0]}
        for file in uploads:
            if file.name not in keys and time.time() - file.stat().st_mtime > _UPLOADING:
                discard(file)
