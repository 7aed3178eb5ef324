"""Brings an index up to date with a folder of pictures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from retrieval.catalog.folders import Listing, Skipped, list_pictures
from retrieval.catalog.names import Names
from retrieval.catalog.titles import CATALOGUE_SCHEMA, read_catalogue
from retrieval.encoders.backbones import DEFAULT, find_backbone, full_name
from retrieval.errors import InputError
from retrieval.files.tables import naming
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.ingest import ingest
from retrieval.index.publishing import clear_old, is_whole, publish, write_generation
from retrieval.index.removals import is_down
from retrieval.model.matching import title_term_ids
from retrieval.model.model import Model
from retrieval.terms.languages import fill_languages

FORGET = "none"  # given as the catalogue or the server, to stop using the remembered one


@dataclass(frozen=True)
class Update:
    pictures: int
    encoded: int
    removed: int
    skipped: list[Skipped]
    generation: int


def update(
    folder: IndexFolder,
    pictures: str | Path | None,
    catalog: str | Path | None,
    model: str | Path | None,
    qdrant: str | None,
    reencode: bool,
    columns: Mapping[str, str] | None,
    ray: str | None,
) -> Update:
    with folder.writing():
        manifest = folder.manifest()
        source = _setting(pictures, manifest.pictures, path=True)
        if source is None:
            raise InputError("This index has no folder of pictures yet; give one, as in `clicksight index photos`.")
        catalog, qdrant = _setting(catalog, manifest.catalog, path=True), _setting(qdrant, manifest.qdrant)
        columns = dict(columns or (manifest.columns if catalog == manifest.catalog else {}))
        live = Generation(folder, folder.live()) if manifest.history else None
        folder.store(qdrant).check()

        listing = list_pictures(Path(source), set(live.table["id"]) if live else set())
        table = _known_files(listing, live)
        _require_pictures(table, source, listing)
        with naming(columns):
            table = _with_catalogue(table, catalog, live)
        chosen = _choose_model(model, live, reencode)
        table, encoded, skipped = ingest(
            table, Path(source), chosen.backbone, folder.picture_features(chosen.backbone), ray
        )
        listing.skipped += skipped
        table = table.filter(~is_down(folder.removals.read()))
        _require_pictures(table, source, listing)

        removed = len(live.table.join(table, on="id", how="anti")) if live else 0
        whole = live if live and live.record.qdrant == qdrant and is_whole(live) else None
        if whole and whole.record.notations is None:  # of format 1
            whole = None
        same = whole and (whole.record.model, whole.record.source) == (chosen.digest(), source)
        if not (whole and same and table.equals(whole.columns(*table.columns))):
            publish(write_generation(folder, table, chosen, source, qdrant, whole))
        else:
            clear_old(folder)
        folder.save(replace(folder.manifest(), pictures=source, catalog=catalog, qdrant=qdrant, columns=columns))
        return Update(len(table), encoded, removed, sorted(listing.skipped, key=lambda item: item.id), folder.live())


def _setting(given: str | Path | None, remembered: str | None, path: bool = False) -> str | None:
    if given is None:
        return remembered
    return None if given == FORGET else str(Path(given).absolute() if path else given)


def _choose_model(wanted: str | Path | None, live: Generation | None, reencode: bool) -> Model:
    if wanted is None:
        return live.model if live else Model(find_backbone(DEFAULT))
    is_folder = isinstance(wanted, Path) or Model.is_at(Path(wanted))
    name = full_name(str(wanted))
    if live and not is_folder and not reencode and name == live.model.backbone.name:
        return live.model  # a nightly job that repeats its options keeps what was learned
    model = Model.load(Path(wanted)) if is_folder else Model(find_backbone(name))
    if live and not reencode:
        model.require_fit(live.model.backbone, str(wanted), "use another --index, or add --reencode to change over")
    return model


def _require_pictures(table: pl.DataFrame, source: str, listing: Listing) -> None:
    if table.is_empty():
        example = f" ({listing.skipped[0].id}: {listing.skipped[0].reason})" if listing.skipped else ""
        raise InputError(
            f"{source} holds no picture that can be read{example}, so the index is unchanged; "
            "check the path, and that the drive is mounted."
        )


def _known_files(listing: Listing, live: Generation | None) -> pl.DataFrame:
    """Return id, stamp and, for files that have not changed, key."""
    table = pl.DataFrame(
        {"id": list(listing.files), "stamp": list(listing.files.values())}, {"id": pl.String, "stamp": pl.String}
    )
    if live is None:
        return table.with_columns(key=pl.lit(None, pl.String)).sort("id")
    before = live.table.select("id", "stamp", "key")
    # Pictures in a folder that cannot be read just now are not gone.
    waiting = [before.filter(pl.col("id").str.starts_with(prefix)) for prefix in listing.closed]
    return pl.concat([table.join(before, on=["id", "stamp"], how="left"), *waiting]).sort("id")


def _with_catalogue(table: pl.DataFrame, catalog: str | None, live: Generation | None) -> pl.DataFrame:
    names = Names(table["id"].to_list())
    entries = read_catalogue(Path(catalog), names) if catalog else pl.DataFrame(schema=CATALOGUE_SCHEMA)
    table = table.with_columns(picture=pl.int_range(pl.len())).join(
        entries, on="picture", how="left", maintain_order="left"
    )
    text, schema = ["title", "language"], {"title_language": pl.String(), "terms": pl.List(pl.UInt32)}
    titles = table.select(text).drop_nulls("title").unique(maintain_order=True)
    before = (
        live.table.select(*text, *schema).unique(text) if live else titles.clear().hstack(pl.DataFrame(schema=schema))
    )
    titles = titles.join(before, on=text, how="left", nulls_equal=True, maintain_order="left")
    if titles["title_language"].has_nulls():
        labels = titles["title_language"].fill_null(titles["language"]).to_list()
        languages = fill_languages(titles["title"].to_list(), labels)
        ids = [
            title_term_ids(title, language) if known is None else known
            for title, language, known in zip(titles["title"], languages, titles["terms"].to_list(), strict=True)
        ]
        titles = titles.select(text).hstack(pl.DataFrame({"title_language": languages, "terms": ids}, schema))
    return table.drop("picture").join(titles, on=text, how="left", nulls_equal=True, maintain_order="left")
