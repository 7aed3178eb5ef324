"""Commands for building, searching and managing an index."""

from dataclasses import astuple, fields
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from retrieval.catalog.filters import parse_conditions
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
from retrieval.search.index import GenerationStatus, Index, location
from retrieval.search.ranking import Hit

_BATCH = 256


def index(
    pictures: Path | None = None,
    /,
    *,
    catalog: str | None = None,
    model: str | None = None,
    qdrant: str | None = None,
    reencode: bool = False,
    ray: str | None = None,
    columns: ColumnOption = None,
    at: IndexOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring the index up to date with a folder of pictures, and publish it. Settings are remembered.

    Args:
        pictures: The folder. Only new or changed pictures are encoded.
        catalog: A table with `image`, and optionally `title` and columns to filter on; `none` to stop using one.
        model: `default`, `fast`, an open_clip name such as ViT-B-32/laion2b_s34b_b79k, or a model folder.
        qdrant: A Qdrant server's URL, with its key in QDRANT_API_KEY; `none` for the embedded engine.
        reencode: Change over to --model even if it has another backbone, which encodes every picture again.
        ray: A Ray cluster's address, to encode on; its machines must see the pictures at the same path.
    """
    if pictures and not pictures.is_dir():
        raise InputError(f"{pictures} is not a folder; give the folder that holds the pictures.")
    folder = IndexFolder.create(location(at)) if pictures else IndexFolder(location(at))
    update = Index(folder).update(
        pictures, catalog=catalog, model=model, qdrant=qdrant, reencode=reencode, columns=column_names(columns), ray=ray
    )
    if as_json:
        print_json(update)
        return
    for item in update.skipped:
        print(printable(f"Skipped {item.id}: {item.reason}"))
    print(
        f"Generation {update.generation} is live with {update.pictures:,} pictures: {update.encoded:,} encoded, "
        f"{update.removed:,} removed, {len(update.skipped):,} skipped."
    )


def search(
    text: str = "",
    /,
    *,
    k: Annotated[int, Parameter(name="-k")] = 10,
    where: list[str] | None = None,
    like: str | None = None,
    batch: Path | None = None,
    at: IndexOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find pictures by text, by picture, or both.

    Args:
        text: What to look for, in any language.
        k: How many hits; 10 unless given.
        where: FIELD=VALUE on a catalogue column; repeat a field to accept any of its values. Or a bound, such as
            price<=20.
        like: A picture file, or a picture of the index.
        batch: A file with a query on each line.
    """
    opened, filters = Index.open(at), parse_conditions(where or [])
    if batch is None:
        _print_hits(text, opened.search(text, k, where=filters, like=like), as_json)
        return
    if text:
        raise InputError("A query and --batch were both given; give one of them.")
    from retrieval.files.rows import open_text

    with open_text(batch) as lines:
        queries = [line.strip() for line in lines if line.strip()]
    for start in range(0, len(queries), _BATCH):
        texts = queries[start : start + _BATCH]
        for query, hits in zip(texts, opened.search_batch(texts, k, where=filters, like=like), strict=True):
            if not as_json:
                print(f"\n{printable(query)}")
            _print_hits(query, hits, as_json)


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
        generation: Its number, from `status`; the newest unless given.
    """
    _print_live(Index.open(at).publish(generation), as_json)


def rollback(*, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Go back to the generation that was live before this one."""
    _print_live(Index.open(at).rollback(), as_json)


def remove(*pictures: str, undo: bool = False, at: IndexOption = None, as_json: JsonOption = False) -> None:
    """Take pictures down. They stay down through rollbacks, rebuilds and renames.

    Args:
        pictures: Their ids.
        undo: Let them back.
    """
    if not pictures:
        raise InputError("No picture was named; give ids, as in `clicksight remove shoes/17.jpg`.")
    opened = Index.open(at)
    if undo:
        opened.restore(*pictures)
        print_json({"restored": pictures}) if as_json else print(
            "Undone; `clicksight index` brings back any it dropped."
        )
        return
    takedown = opened.remove(*pictures)
    if as_json:
        print_json(takedown)
        return
    for picture in takedown.removed:
        print(printable(f"Removed {picture}"))
    for picture in takedown.copies:
        print(printable(f"{picture} is a copy, and stays up unless you remove it too."))


def _print_hits(query: str, hits: list[Hit], as_json: bool) -> None:
    if as_json:
        print_json({"query": query, "hits": hits})
    elif hits:
        titled = any(hit.title for hit in hits)
        print_table(["score", "id", "title" * titled], [(hit.score, hit.id, hit.title or "") for hit in hits])
    else:
        print("No picture passes the filters.")


def _print_live(generation: int, as_json: bool) -> None:
    if as_json:
        print_json({"generation": generation})
    else:
        print(f"Generation {generation} is live.")
