"""Turns an index of format 1 or 2 into format 3. It encodes nothing, and can be stopped and run again at any point.

Until a writer has done so, readers convert what they need in memory.
"""

import json
from contextlib import suppress
from dataclasses import asdict, replace

from retrieval.errors import Damaged
from retrieval.files.durable import discard, write_json
from retrieval.index.folder import FORMAT, IndexFolder
from retrieval.index.generation import RECORD, Generation
from retrieval.index.old_formats import TABLE, old_items
from retrieval.index.segments import Segments
from retrieval.index.versions import Draft, Notes
from retrieval.progress import log

OLD_PICTURES = "clicks/pictures.json"  # the content that each picture's name had; old clicks hold only the name


def migrate(folder: IndexFolder) -> None:
    if folder.manifest().format == FORMAT:
        return
    with folder.publishing():
        manifest = folder.manifest()
        if manifest.format == FORMAT:
            return
        log.info("Upgrading the index to format %d; nothing is encoded.", FORMAT)
        generations, keys = {}, dict[str, str]()
        for number in sorted(folder.generation_numbers(), key=lambda number: [number] == manifest.history[-1:]):
            with suppress(Damaged):
                generations[number] = generation = _converted(
                    Generation(folder, number), manifest.history[-1:] == [number]
                )
                keys |= {item.id: item.pictures[0].key for item in generation.stored}
        if (folder.path / OLD_PICTURES).parent.exists():
            write_json(folder.path / OLD_PICTURES, keys)
        records = [generations[number].record for number in manifest.history if number in generations]
        folder.save(
            replace(
                manifest,
                format=FORMAT,
                models=list(dict.fromkeys(record.model for record in reversed(records)))[::-1],
                catalogs=list(dict.fromkeys(record.catalog for record in reversed(records)))[::-1],
                candidates=[number for number in generations if number > max(manifest.history, default=0)],
            )
        )
        for generation in generations.values():
            for name in (TABLE, "titles.safetensors"):
                discard(generation.path / name)


def _converted(generation: Generation, is_live: bool) -> Generation:
    """Only the live one gets its vectors now; another gets them if it is published."""
    folder, record = generation.folder, generation.record
    if record.catalog:
        return generation
    draft, segments = Draft(old_items(generation.path), False, (), Notes()), Segments(folder)
    if not folder.catalog_path(draft.name).exists():
        draft.write(folder)
    old = json.loads((generation.path / RECORD).read_text())
    for name in filter(None, (old["base"], old["changes"])):
        segments.note_unused(name, record.qdrant)
    names = segments.covering(draft.catalog, generation.model, record.qdrant) if is_live else []
    write_json(generation.path / RECORD, asdict(replace(record, catalog=draft.name, segments=names)))
    return Generation(folder, generation.number)
