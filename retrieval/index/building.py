"""Brings an index up to date with a folder of pictures and a catalogue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from retrieval.catalog.assembly import assemble, resolve_pictures, with_languages
from retrieval.catalog.feeds import Feed, read_feed
from retrieval.catalog.folders import Listing, Skipped, list_pictures
from retrieval.catalog.items import UPLOADED, Item, Picture
from retrieval.catalog.names import RELATIVE_COLUMN
from retrieval.encoders.backbones import DEFAULT, find_backbone, full_name, is_name_of, runtime_folder
from retrieval.errors import Damaged, InputError
from retrieval.files.durable import discard
from retrieval.files.tables import naming
from retrieval.index.files import file_of
from retrieval.index.folder import IndexFolder, Manifest
from retrieval.index.generation import Generation
from retrieval.index.ingest import ingest
from retrieval.index.migration import migrate
from retrieval.index.overrides import overridden, put_rows, still_valid, with_writes
from retrieval.index.publishing import make_live, pair, publishing
from retrieval.index.skipped import note_skipped
from retrieval.index.versions import Draft, Notes, read_catalog
from retrieval.index.writes import WriteLog
from retrieval.model.model import Model

_REMEMBERED = ("pictures", "catalog", "qdrant", "columns", "searchable")  # in the manifest
FORGET = "none"  # given as the catalogue, the server or a searchable column, to stop using what is remembered


@dataclass(frozen=True)
class Update:
    pictures: int
    encoded: int
    removed: int
    skipped: list[Skipped]
    generation: int
    items: int


@dataclass(frozen=True)
class Options:
    """What is not given stays as it was."""

    pictures: str | Path | None = None
    catalog: str | Path | None = None
    model: str | Path | None = None
    qdrant: str | None = None
    reencode: bool = False
    columns: Mapping[str, str] | None = None
    searchable: Sequence[str] | None = None
    ray: str | None = None


def update(folder: IndexFolder, options: Options) -> Update:
    with folder.indexing():
        migrate(folder)
        settings = _settings(folder.manifest(), options)
        folder.store(settings.qdrant).check()
        live = Generation.live(folder) if settings.history else None
        before = list(live.stored) if live else []
        with naming(settings.columns):
            feed = read_feed(Path(settings.catalog)) if settings.catalog else Feed([], False, {}, ())
        source = settings.pictures or ""
        known = {own.id: own for item in before for own in item.pictures if own.key and own.stamp != UPLOADED}
        listing = list_pictures(Path(source), known)
        files = _files(listing, known)
        _require_pictures(files, source, listing)

        notes = (
            with_writes(live.notes, live.stored, *WriteLog(folder.path).read(live.notes.position)) if live else Notes()
        )
        relative = feed.columns.get("image") == RELATIVE_COLUMN
        ids = resolve_pictures(feed.rows, files.keys() | notes.pictures.keys(), settings.catalog, relative)
        ids |= resolve_pictures(
            [row for own in put_rows(notes).values() for row in own], {*files, *notes.pictures}, None
        )
        wanted = set(ids.values()) if feed.has_items else files
        model = _choose_model(options.model, live, options.reencode)
        take = partial(
            ingest,
            locate=partial(file_of, folder, source),
            backbone=model.backbone,
            features=folder.picture_features(model.backbone),
            ray=options.ray,
        )
        pictures, encoded, skipped = take([own for name, own in files.items() if name in wanted])
        listing.skipped += skipped
        if wanted:
            _require_pictures(pictures, source, listing)

        notes = still_valid(notes, feed.rows, ids, {name: own.key for name, own in pictures.items()})
        put = put_rows(notes)
        rows = [*(row for row in feed.rows if row.item not in put), *(row for own in put.values() for row in own)]
        items = overridden(assemble(rows, feed.has_items, ids, pictures | notes.uploads), notes)
        languages = {item.title: item.language for item in before if item.title}
        searchable = _searchable(feed, settings, options)
        draft = Draft(with_languages(list(items.values()), languages), feed.has_items, searchable, notes)
        catalog = _publish(folder, draft, None if live and model is live.model else model, settings).catalog
        removed = _pictures_of(before) - _pictures_of(draft.items)
        skipped = sorted(listing.skipped, key=lambda item: item.id)
        note_skipped(folder, skipped)
        return Update(catalog.picture_count, encoded, len(removed), skipped, folder.live(), len(catalog))


def _publish(folder: IndexFolder, draft: Draft, model: Model | None, settings: Manifest) -> Generation:
    """With no model, the one that is live by now: `train` may have published meanwhile."""
    if not _is_written(folder, draft):
        draft.catalog  # noqa: B018  (compiled before others have to wait)
    with publishing(folder) as manifest:
        if not _is_written(folder, draft):
            discard(folder.catalog_path(draft.name))
            draft.write(folder)
        model = model or Model.load(folder.model_path(manifest.models[-1]))
        generation = pair(folder, draft.name, model, settings.pictures or "", settings.qdrant)
        return make_live(generation, replace(manifest, **{name: getattr(settings, name) for name in _REMEMBERED}))


def _is_written(folder: IndexFolder, draft: Draft) -> bool:
    try:
        return read_catalog(path := folder.catalog_path(draft.name)) is not None and Notes.read(path) is not None
    except Damaged:
        return False


def _settings(manifest: Manifest, options: Options) -> Manifest:
    def setting(given: str | Path | None, remembered: str | None, path: bool = False) -> str | None:
        if given is None:
            return remembered
        return None if given == FORGET else str(Path(given).absolute() if path else given)

    source, catalog = (
        setting(options.pictures, manifest.pictures, True),
        setting(options.catalog, manifest.catalog, True),
    )
    if source is None:
        raise InputError("This index has no folder of pictures yet; give one, as in `clicksight index photos`.")
    named = [name.strip().lower() for name in options.searchable or manifest.searchable if name != FORGET]
    return replace(
        manifest,
        pictures=source,
        catalog=catalog,
        qdrant=setting(options.qdrant, manifest.qdrant),
        columns=dict(options.columns or (manifest.columns if catalog == manifest.catalog else {})),
        searchable=named,
    )


def _searchable(feed: Feed, settings: Manifest, options: Options) -> set[str]:
    for name in settings.searchable if options.searchable else ():
        if not any(name in row.fields for row in feed.rows):
            raise InputError(f"The catalogue has no column {name!r} to search; check --searchable against its header.")
    return {*settings.searchable, *feed.options}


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


def _require_pictures(pictures: Mapping[str, Picture], source: str, listing: Listing) -> None:
    if not pictures:
        example = f" ({listing.skipped[0].id}: {listing.skipped[0].reason})" if listing.skipped else ""
        raise InputError(
            f"{source} holds no picture that can be read{example}, so the index is unchanged; "
            "check the path, and that the drive is mounted."
        )


def _files(listing: Listing, known: Mapping[str, Picture]) -> dict[str, Picture]:
    """By id. Those that have not changed have their keys, and those in a folder that cannot be read are not gone."""
    waiting = {name: own for name, own in known.items() if name.startswith(tuple(listing.closed))}
    listed = {
        name: own if (own := known.get(name)) and own.stamp == stamp else Picture(name, "", stamp)
        for name, stamp in listing.files.items()
    }
    return dict(sorted((waiting | listed).items()))


def _pictures_of(items: Sequence[Item]) -> set[str]:
    return {own.id for item in items for own in item.pictures if own.key}
