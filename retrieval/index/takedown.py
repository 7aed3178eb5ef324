"""Takes pictures down, and lets them back."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from retrieval.errors import InputError
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.index.removals import Removal


@dataclass(frozen=True)
class Takedown:
    removed: list[str]
    copies: list[str]  # other pictures with the same content, which stay up


def take_down(folder: IndexFolder, pictures: Sequence[str]) -> Takedown:
    """All or none. A picture that only an older generation has counts too, since a rollback would bring it back."""
    live = Generation(folder, folder.live())
    tables = [Generation(folder, n).columns("id", "key") for n in (live.number, *folder.generation_numbers()[::-1])]
    exact = {name for table in tables for name in table.filter(pl.col("id").is_in(list(pictures)))["id"]}
    with folder.removals.editing() as removed:
        wanted = [name if name in exact or name in removed else _id_of(name, live) for name in dict.fromkeys(pictures)]
        for table in tables:
            if lacking := [picture for picture in wanted if picture not in removed]:
                found = table.filter(pl.col("id").is_in(lacking))
                same = table.join(found, on="key", how="semi").select("key", "id").rows_by_key("key")
                for picture, key in found.iter_rows():
                    removed[picture] = Removal(key, [other for (other,) in same[key] if other != picture])
        if unknown := [picture for picture in wanted if picture not in removed]:
            raise InputError(f"{unknown[0]!r} is not the id of one picture, so nothing was removed; see `search`.")
        return Takedown(wanted, sorted({copy for picture in wanted for copy in removed[picture].copies} - set(removed)))


def let_back(folder: IndexFolder, pictures: Sequence[str]) -> None:
    with folder.removals.editing() as removed:
        for picture in dict.fromkeys(pictures):
            if removed.pop(picture, None) is None:
                raise InputError(f"{picture!r} was not removed; give its id as `remove` printed it.")


def _id_of(name: str, live: Generation) -> str:
    """A file name, stem or catalogue id will do. A path must be exact: dogs/a.jpg is not a.jpg."""
    if "/" in name or "\\" in name:
        return name
    (row,) = live.names.rows([name])
    return name if row is None else live.names.ids[row]
