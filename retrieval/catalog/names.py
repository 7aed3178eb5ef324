"""Matches the names that tables give pictures and items to the rows of an index's table."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from retrieval.errors import InputError
from retrieval.progress import log

if TYPE_CHECKING:
    import polars as pl

RELATIVE_COLUMN = "file_name"  # in Hugging Face's metadata, its paths start from that file's folder
_SEVERAL = -1


class Names:
    """A row goes by its picture's id, its item's or a variant's, or by its file name or stem where that is unique.

    Each row is one picture of one item. An item's id means its first row, as does a picture that items share.
    """

    def __init__(
        self, ids: Sequence[str | None], variant_ids: Iterable[tuple[str, int]] = (), items: Sequence[str] = ()
    ) -> None:
        self.ids, self.items = ids, items or ids
        self._exact = {name: row for row, name in reversed(list(enumerate(ids))) if name}
        self._variant_ids = variant_ids

    def rows(self, names: Sequence[str]) -> list[int | None]:
        """The row of each name, or None if it names none, or several."""
        rows = [self._exact.get(name) for name in names]
        rows = [self._first_rows.get(name) if row is None else row for name, row in zip(names, rows, strict=True)]
        if None not in rows:
            return rows
        # "12" may be one picture's stem and another's catalogue id: go by what most of the table uses.
        loose = {i: _plain(name) for i, name in enumerate(names) if name not in self._exact}
        ways = sorted(self._ways, key=lambda way: -sum(way(name) is not None for name in loose.values()))
        for i, name in loose.items():
            row = next((row for way in ways if (row := way(name)) is not None), None)
            rows[i] = self._first_rows.get(names[i]) if row == _SEVERAL else row
        return rows

    def relative_to(self, table: Path, name: str) -> str:
        """The id of the picture that lies at this path from the table's folder; else the name as it is."""
        path = os.path.normpath(os.path.join(os.path.abspath(table.parent), name.replace("\\", "/")))
        return next((end for end in endings(path) if end in self._exact), name)

    def attach(self, path: Path, table: "pl.DataFrame") -> tuple["pl.DataFrame", int]:
        """Turn `image` into `picture`, a row of the index, null where unknown. Also return how many are unknown."""
        import polars as pl

        names = table["image"].drop_nulls().unique(maintain_order=True)
        rows = pl.Series(self.rows(names.to_list()), dtype=pl.Int64)
        known = pl.DataFrame({"image": names, "picture": rows})
        table = table.join(known, on="image", how="left", maintain_order="left")
        unknown = table.filter(pl.col("picture").is_null())["image"]
        self.report(path, len(unknown), len(table), next(iter(unknown.drop_nulls().head(1)), ""))
        return table.drop("image"), len(unknown)

    def report(self, path: Path | str, unknown: int, total: int, example: str) -> None:
        """Some unknown names are worth a notice. If all are, the table is about something else."""
        if total and unknown == total:
            raise InputError(
                f"No row of {path} names a picture of the index: it has {example!r}, the index has "
                f"{next(filter(None, self.ids), '')!r}; name pictures by their path below the folder, "
                "a unique file name or the catalogue's id."
            )
        if unknown:
            log.warning(
                f"{path}: {unknown:,} of {total:,} rows name no picture of the index, or several, such as {example!r}."
            )

    def identify(self, path: Path, table: "pl.DataFrame") -> "pl.DataFrame":
        """Turn `image` into the id of its item; unknown names stay as they are."""
        import polars as pl

        rows = self.attach(path, table.select("image"))[0]["picture"]
        return table.with_columns(image=pl.Series(self.items).gather(rows).fill_null(table["image"]))

    @cached_property
    def _first_rows(self) -> dict[str | None, int]:
        return {name: row for row, name in reversed(list(enumerate(self.items)))}

    @cached_property
    def _ways(self) -> list[Callable[[str], int | None]]:
        plain = [(_plain(name), row) for name, row in self._exact.items()]
        paths, short = _unique(plain), _unique((form, row) for name, row in plain for form in _short_forms(name))
        items = _unique((_plain(name), row) for name, row in self._first_rows.items() if name)
        variants = _unique((_plain(name), row) for name, row in self._variant_ids)

        def by_ending(name: str) -> int | None:
            return next((paths[end] for end in endings(name) if end in paths), None)

        def by_file_name(name: str) -> int | None:  # a shop's CDN has folders of its own
            return short.get(endings(name)[-1]) if "://" in name else None

        return [by_ending, items.get, variants.get, short.get, by_file_name]


def endings(name: str) -> list[str]:
    """The ids that a longer path, or a URL with its query, may end in; the longest first."""
    forms = [name, unquote(name.partition("#")[0].partition("?")[0])] if "?" in name or "://" in name else [name]
    parts = [form.replace("\\", "/").split("/") for form in forms]
    return ["/".join(own[start:]) for own in parts for start in range(len(own))]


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
