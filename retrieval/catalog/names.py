"""Matches the names that tables give pictures to the pictures of an index."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import polars as pl

from retrieval.errors import InputError
from retrieval.progress import log

_SEVERAL = -1


class Names:
    """A picture goes by its id, by the catalogue's id, or by its file name or stem where that is unique."""

    def __init__(self, ids: Sequence[str], catalogue_ids: Iterable[tuple[str, int]] = ()) -> None:
        self.ids = ids
        self._exact = {name: row for row, name in enumerate(ids)}
        self._catalogue_ids = catalogue_ids

    def rows(self, names: Sequence[str]) -> list[int | None]:
        """The row of each name's picture, or None if it names none, or several."""
        rows = [self._exact.get(name) for name in names]
        loose = {i: _plain(names[i]) for i, row in enumerate(rows) if row is None}
        if loose:
            # "12" may be one picture's stem and another's catalogue id: go by what most of the table uses.
            ways = sorted(self._ways, key=lambda way: -sum(way(name) is not None for name in loose.values()))
            for i, name in loose.items():
                row = next((row for way in ways if (row := way(name)) is not None), None)
                rows[i] = None if row == _SEVERAL else row
        return rows

    def exact(self, ids: pl.Series) -> pl.Series:
        """The row of each id, or null."""
        return pl.Series([self._exact.get(name) for name in ids.cast(pl.String)], dtype=pl.Int64)

    def attach(self, path: Path, table: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """Turn `image` into `picture`, a row of the index, null where unknown. Also return how many are unknown."""
        names = table["image"].drop_nulls().unique(maintain_order=True)
        rows = pl.Series(self.rows(names.to_list()), dtype=pl.Int64)
        known = pl.DataFrame({"image": names, "picture": rows})
        table = table.join(known, on="image", how="left", maintain_order="left")
        unknown = table.filter(pl.col("picture").is_null())["image"]
        example = repr(next(iter(unknown.drop_nulls().head(1)), ""))
        if len(table) and len(unknown) == len(table):
            own = next(iter(self.ids), "")
            raise InputError(
                f"No row of {path} names a picture of the index: it has {example}, the index has {own!r}; "
                "name pictures by their path below the folder, a unique file name or the catalogue's id."
            )
        if len(unknown):
            log.warning(
                f"{path}: {len(unknown):,} of {len(table):,} rows name no picture of the index, or several, "
                f"such as {example}."
            )
        return table.drop("image"), len(unknown)

    def identify(self, path: Path, table: pl.DataFrame) -> pl.DataFrame:
        """Spell `image` as the index does; unknown names stay as they are."""
        rows = self.attach(path, table.select("image"))[0]["picture"]
        return table.with_columns(image=pl.Series(self.ids).gather(rows).fill_null(table["image"]))

    @cached_property
    def _ways(self) -> list[Callable[[str], int | None]]:
        plain = [_plain(name) for name in self.ids]
        paths = _unique((name, row) for row, name in enumerate(plain))
        short = _unique((form, row) for row, name in enumerate(plain) for form in _short_forms(name))
        catalogue = _unique((_plain(name), row) for name, row in self._catalogue_ids)

        def by_ending(name: str) -> int | None:  # a longer path, or a URL
            parts = name.split("/")
            return next((paths[end] for i in range(len(parts)) if (end := "/".join(parts[i:])) in paths), None)

        return [by_ending, catalogue.get, short.get]


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFC", name).replace("\\", "/").casefold()
    return name.removesuffix(".0") if name[:-2].isdigit() else name  # an id that passed through a float


def _short_forms(path: str) -> Iterator[str]:
    file = path.rpartition("/")[2]
    yield from (file, file.rpartition(".")[0], path.rpartition(".")[0])


def _unique(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    rows: dict[str, int] = {}
    for name, row in pairs:
        if rows.setdefault(name, row) != row:
            rows[name] = _SEVERAL
    return rows
