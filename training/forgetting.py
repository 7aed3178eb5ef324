"""After an erasure: takes away the models that learned from the erased clicks, and the features of their queries."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from datagen.scores import Scorer
from retrieval.errors import InputError
from retrieval.events.erasure import erasures
from retrieval.events.journal import CLICKS
from retrieval.files.durable import discard, write_json
from retrieval.files.keys import content_key
from retrieval.index.cleanup import clear_old
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.publishing import publishing
from retrieval.model.model import Model

_FORGOTTEN = "forgotten"  # a file with the number of erasures that have been dealt with


def holds_erased(model: Model, erasure: int) -> bool:
    """A model of format 1 does not say where its clicks came from."""
    known = 0 if model.trained_until and not model.data_digest else model.erasures
    return known is not None and known < erasure


def forget(folder: IndexFolder, erasure: int, used: Iterable[Scorer]) -> None:
    """Of the texts' features, only those that these scorers have used stay."""
    # Clicks may expire every night, which must not take away every rollback. A server may still hold a model tonight.
    if of_user := erasures(folder.path, of_users=True):
        _drop_models(folder, of_user)
    note = folder.path / CLICKS / _FORGOTTEN
    if erasure <= (int(note.read_text()) if note.exists() else 0):
        return
    stores = {(store := folder.text_features(own.backbone)).folder: (store, own.encoded) for own in used}
    for path in folder.path.glob("features/*/texts"):
        if path in stores:
            stores[path][0].keep_only([content_key(text.encode()) for text in stores[path][1]])
        else:
            discard(path)
    write_json(note, erasure)


def _drop_models(folder: IndexFolder, erasure: int) -> None:
    with publishing(folder) as manifest:
        stale = set()
        for path in folder.model_path("").glob("[!.]*"):
            with suppress(InputError):  # a damaged one cannot be served either
                if path.name != manifest.models[-1] and holds_erased(Model.load(path), erasure):
                    stale.add(path.name)
        gone = {number for number in folder.generation_numbers() if Generation(folder, number).record.model in stale}
        folder.save(
            replace(
                manifest,
                models=[name for name in manifest.models if name not in stale],
                history=[number for number in manifest.history if number not in gone],
                candidates=[number for number in manifest.candidates if number not in gone],
            )
        )
        clear_old(folder)
