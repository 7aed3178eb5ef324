"""Brings an index up to date with a catalogue and its pictures."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from retrieval.catalog.feeds import Feed, read_feed
from retrieval.catalog.folders import Exclusions, Skipped
from retrieval.catalog.items import UPLOADED, Item, point_of
from retrieval.catalog.losses import is_cut_off, large_losses, lost_pictures, picture_ids, whole_size
from retrieval.catalog.sources.contract import Found
from retrieval.catalog.sources.ledger import Ledger
from retrieval.catalog.sources.library import Library
from retrieval.encoders.backbones import DEFAULT, find_backbone, full_name, is_name_of, runtime_folder
from retrieval.errors import Damaged, InputError
from retrieval.files.durable import discard
from retrieval.files.tables import naming
from retrieval.index import interim
from retrieval.index.drafting import Drafter
from retrieval.index.folder import IndexFolder, Manifest
from retrieval.index.generation import Generation
from retrieval.index.ingest import Ingest
from retrieval.index.migration import migrate
from retrieval.index.options import FORGET, REMEMBERED, Options
from retrieval.index.overrides import with_writes
from retrieval.index.publishing import make_live, pair, publishing
from retrieval.index.skipped import note_skipped
from retrieval.index.versions import Draft, Notes, read_catalog
from retrieval.index.writes import WriteLog
from retrieval.model.model import Model
from retrieval.progress import log


@dataclass(frozen=True)
class Update:
    pictures: int
    encoded: int
    removed: int
    skipped: list[Skipped]
    generation: int
    items: int


def update(folder: IndexFolder, options: Options) -> Update:
    with folder.indexing():
        migrate(folder)
        settings = options.over(folder.manifest())
        folder.store(settings.qdrant).check()
        live = Generation.live(folder) if settings.history else None
        is_first, before = settings.unfinished or not live, list(live.stored) if live else []
        feed, settings = _read_feed(settings, options.force)
        indexed = [own for item in before for own in item.pictures if own.key and own.stamp != UPLOADED]
        ledger = Ledger(folder.path / "pictures.jsonl")
        library = Library(settings.pictures, ledger, folder.copies, indexed, settings.exclude, settings.fetch_from)
        if settings.pictures and not library.listing.files and not (feed.has_items and feed.has_urls):
            raise _no_pictures(settings, library.listing.skipped)

        notes = with_writes(live.notes, live.stored, *WriteLog(folder.path).read(live.notes.position)) if live else None
        drafter = Drafter(feed, library.listing.files, notes or Notes(), before, settings)
        drafter.check_searchable(settings.searchable if options.searchable else ())
        model = _choose_model(options.model, live, options.reencode)
        publisher = _Publisher(folder, None if live and model is live.model else model, settings)
        ingest = Ingest(folder, settings.pictures or "", model.backbone, options.ray)
        with _searchable_meanwhile(library, drafter, ingest, publisher) if is_first else nullcontext():
            ingest.take(library.read(drafter.wanted), len(drafter.wanted))

        ready = {own.id: own for own in ingest.arrived if own.key and own.id not in ingest.failed}
        problems = {own.id: own.problem for own in ingest.arrived if own.problem} | ingest.failed
        skipped = [Skipped(name, why + "; its last version stays" * (name in ready)) for name, why in problems.items()]
        skipped = sorted(library.listing.skipped + skipped, key=lambda item: item.id)
        if drafter.wanted and not ready:
            raise _no_pictures(settings, skipped)
        draft = drafter.draft(ready, ingest.features)
        if live and not is_first and not options.force and draft.name != live.record.catalog:
            _refuse_losses(live, before, draft.items, options, settings)
        catalog = publisher.publish(draft, unfinished=False).catalog
        ledger.keep_only(set(drafter.wanted))
        _clear_copies(folder)
        note_skipped(folder, skipped)
        removed = picture_ids(before) - picture_ids(draft.items)
        return Update(catalog.picture_count, ingest.encoded, len(removed), skipped, folder.live(), len(catalog))


class _Publisher:
    def __init__(self, folder: IndexFolder, model: Model | None, settings: Manifest) -> None:
        """With no model, the one that is live by then: `train` may publish meanwhile."""
        self._folder, self._model, self._settings = folder, model, settings

    def publish(self, draft: Draft, unfinished: bool) -> Generation:
        folder, settings = self._folder, replace(self._settings, unfinished=unfinished)
        if not _is_written(folder, draft):
            draft.catalog  # noqa: B018  (compiled before others have to wait)
        with publishing(folder) as manifest:
            if not _is_written(folder, draft):
                discard(folder.catalog_path(draft.name))
                draft.write(folder)
            model = self._model or Model.load(folder.model_path(manifest.models[-1]))
            generation = pair(folder, draft.name, model, settings.pictures or "", settings.qdrant)
            if manifest.unfinished:  # nobody wants to roll back to half an index
                manifest = replace(manifest, history=[], catalogs=[])
            make_live(generation, replace(manifest, **{name: getattr(settings, name) for name in REMEMBERED}))
        self._model = None
        return generation


def _searchable_meanwhile(
    library: Library, drafter: Drafter, ingest: Ingest, publisher: _Publisher
) -> AbstractContextManager[None]:
    earlier = [own for name in drafter.wanted if (own := library.known(name))]  # from a run that was stopped
    to_do = set(drafter.wanted) - ingest.with_features(earlier).keys()

    def publish() -> None:
        found = {own.id: own for own in (*earlier, *ingest.arrived[:])}
        ready = ingest.with_features(list(found.values()))
        waiting = {name: found.get(name) or Found(name) for name in drafter.wanted if name not in ready}
        if (draft := drafter.draft(ready, ingest.features, waiting)).items:
            publisher.publish(draft, unfinished=True)
            log.info(f"Searchable so far: {len(draft.items):,} items, with {len(ready):,} pictures.")

    is_long = len(to_do) >= interim.LONG or any(map(library.is_remote, to_do))
    return interim.now_and_then(publish) if is_long else nullcontext()


def _read_feed(settings: Manifest, force: bool) -> tuple[Feed, Manifest]:
    """Also the settings, with what is to be remembered of this file."""
    if not settings.catalog:
        return Feed([], False, {}, ()), settings
    path = Path(settings.catalog)
    if not force and is_cut_off(path, settings.catalog_size):
        raise InputError(
            f"{path} has become shorter and ends in the middle of a line, so its last row and any below would be "
            "wrong or lost; the index is unchanged. Export it again or, if it is whole, add --force."
        )
    with naming(settings.columns):
        size, feed = whole_size(path), read_feed(path, settings.meanings)
    return feed, replace(settings, meanings=feed.columns, catalog_size=size)


def _refuse_losses(
    live: Generation, stored: Sequence[Item], after: Sequence[Item], options: Options, settings: Manifest
) -> None:
    """What was deleted by a write, taken down or excluded is gone on purpose."""
    before = stored if live.catalog is live.stored else list(live.catalog)
    compare = lost_pictures if options.catalog == FORGET else large_losses
    if losses := list(compare(before, after, Exclusions(settings.exclude).covers)):
        raise InputError(
            f"This update would lose {', '.join(losses[:6])}, so the index is unchanged. Check that the catalogue is "
            "whole and has its usual columns, and that every drive is mounted; if the loss is meant, add --force."
        )


def _clear_copies(folder: IndexFolder) -> None:
    if folder.copies.folder.exists():
        with suppress(Damaged):  # what such a version needs is unknown
            versions = map(read_catalog, folder.catalog_path("").glob("[!.]*"))
            points = {point for catalog in versions for point in catalog.rows.picture_points.tolist()}
            folder.copies.keep_only(lambda key: point_of(key) in points)


def _is_written(folder: IndexFolder, draft: Draft) -> bool:
    try:
        return read_catalog(path := folder.catalog_path(draft.name)) is not None and Notes.read(path) is not None
    except Damaged:
        return False


def _choose_model(wanted: str | Path | None, live: Generation | None, reencode: bool) -> Model:
    if wanted is None:
        return _prepared(live.model) if live else Model(find_backbone(DEFAULT))
    is_folder = isinstance(wanted, Path) or Model.is_at(Path(wanted))
    name = full_name(str(wanted))
    if live and not is_folder and not reencode and name == live.model.backbone.name:
        return _prepared(live.model)  # a nightly job that repeats its options keeps what was learned
    remedy = "use another --index, or add --reencode to change over"
    if live and not is_folder and not reencode and not is_name_of(name, live.model.backbone):  # before any download
        raise InputError(
            f"The model {wanted} is not {live.model.backbone.name}, whose features the index holds; {remedy}."
        )
    model = Model.load(Path(wanted)) if is_folder else Model(find_backbone(name))
    if live and not reencode:
        model.require_fit(live.model.backbone, str(wanted), remedy)
    return _prepared(model)


def _prepared(model: Model) -> Model:
    """Even if no picture is new: a server's installation cannot prepare a backbone, as after an upgrade it must be."""
    runtime_folder(model.backbone)
    return model


def _no_pictures(settings: Manifest, skipped: Sequence[Skipped]) -> InputError:
    example = f" ({skipped[0].id}: {skipped[0].reason})" if skipped else ""
    if not settings.pictures:
        return InputError(f"No picture of {settings.catalog} can be fetched{example}; check its URLs and the network.")
    return InputError(
        f"{settings.pictures} holds no picture that can be read{example}, so the index is unchanged; "
        "check the path, and that the drive is mounted."
    )
