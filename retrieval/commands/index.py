"""Commands for building and managing an index."""

from dataclasses import astuple, fields
from pathlib import Path

from retrieval.catalog.sources.contract import S3
from retrieval.commands.console import (
    ColumnOption,
    IndexOption,
    JsonOption,
    column_names,
    print_json,
    print_table,
    printable,
)
from retrieval.errors import InputError
from retrieval.index.folder import IndexFolder
from retrieval.index.status import GenerationStatus
from retrieval.search.index import Index, location


def index(
    pictures: str | None = None,
    /,
    *,
    catalog: str | None = None,
    model: str | None = None,
    qdrant: str | None = None,
    searchable: list[str] | None = None,
    exclude: list[str] | None = None,
    fetch_from: list[str] | None = None,
    force: bool = False,
    reencode: bool = False,
    ray: str | None = None,
    columns: ColumnOption = None,
    at: IndexOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring the index up to date with its pictures and catalogue, and publish it. Settings are remembered.

    Args:
        pictures: A folder or an s3:// address; not needed if the catalogue has URLs. Only changes are encoded.
        catalog: A shop's export, or a table with `image` and any of `item`, `title` and other columns;
            `none` to stop using one.
        model: `default`, `fast`, an open_clip name such as ViT-B-32/laion2b_s34b_b79k, or a model folder.
        qdrant: A Qdrant server's URL, with its key in QDRANT_API_KEY; `none` for the embedded engine.
        searchable: A further column to search as text; may be repeated. `none` forgets them.
        exclude: Files or folders to pass over, as a .gitignore pattern; may be repeated. `none` forgets them.
        fetch_from: A host to fetch pictures from although its address is private; may be repeated.
        force: Publish an update that was refused for losing too much.
        reencode: Change over to --model even if it has another backbone, which encodes every picture again.
        ray: A Ray cluster's address, to encode on; its machines must see the pictures at the same path.
    """
    is_folder = pictures is not None and Path(pictures).is_dir()
    if pictures and not is_folder and pictures != "none" and not pictures.startswith(S3):
        raise InputError(f"{pictures} is not a folder; give the folder that holds the pictures.")
    folder = IndexFolder.create(location(at)) if pictures or catalog else IndexFolder(location(at))
    update = Index(folder).update(
        Path(pictures) if pictures and is_folder else pictures,
        catalog=catalog,
        model=model,
        qdrant=qdrant,
        searchable=searchable,
        exclude=exclude,
        fetch_from=fetch_from,
        force=force,
        reencode=reencode,
        columns=column_names(columns),
        ray=ray,
    )
    if as_json:
        print_json(update)
        return
    for item in update.skipped:
        print(printable(f"Skipped {item.id}: {item.reason}"))
    print(
        f"Generation {update.generation} is live with {update.items:,} items and {update.pictures:,} pictures: "
        f"{update.encoded:,} encoded, "
        f"{update.removed:,} removed, {len(update.skipped):,} skipped."
    )


def status(*, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """List the generations that are kept, with their models and counts."""
    generations = Index.open(at).status()
    live = next(generation for generation in generations if generation.live)
    if as_json:
        print_json(vars(live) | {"generations": generations})
        return
    words = {True: "yes", False: "", None: "embedded"}
    rows = [
        [words[cell] if cell is None or isinstance(cell, bool) else cell for cell in astuple(row)]
        for row in generations
    ]
    print_table([field.name for field in fields(GenerationStatus)], rows)


def publish(generation: int | None = None, /, *, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Make a generation live.

    Args:
        generation: Its number, from `status`; the newest unless given. One from `train --no-publish` brings
            its model to today's catalogue.
    """
    _print_live(Index.open(at).publish(generation), as_json)


def rollback(*, catalog: bool = False, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Go back to the previous model, on today's catalogue.

    Args:
        catalog: Go back to the previous catalogue instead, with today's model.
    """
    _print_live(Index.open(at).rollback(catalog), as_json)


def remove(*pictures: str, undo: bool = False, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Take pictures or items down. They stay down through rollbacks, rebuilds and renames.

    Args:
        pictures: Their ids.
        undo: Let them back.
    """
    if not pictures:
        raise InputError("Nothing was named; give ids, as in `clicksight remove shoes/17.jpg`.")
    opened = Index.open(at)
    if undo:
        opened.restore(*pictures)
        print_json({"restored": pictures}) if as_json else print("Undone.")
        return
    takedown = opened.remove(*pictures)
    if as_json:
        print_json(takedown)
        return
    for picture in takedown.removed:
        print(printable(f"Removed {picture}"))
    for picture in takedown.copies:
        print(printable(f"{picture} is a copy, and stays up unless you remove it too."))


def _print_live(generation: int, as_json: bool) -> None:
    if as_json:
        print_json({"generation": generation})
    else:
        print(f"Generation {generation} is live.")
