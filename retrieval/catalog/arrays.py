"""The few array structures that a catalogue is compiled to."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from safetensors import safe_open

Arrays = Mapping[str, np.ndarray]


class StoredArrays(Mapping[str, np.ndarray]):
    """Each is read when it is asked for, so a search pays only for the columns that it uses."""

    def __init__(self, file: Path) -> None:
        self._file: Any = safe_open(file, "numpy")

    def __getitem__(self, name: str) -> np.ndarray:
        return self._file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._file.keys())

    def __len__(self) -> int:
        return len(self._file.keys())


@dataclass(frozen=True)
class Multimap:
    """Sorted keys, each with any number of rows of values. What is added later lies in a second, small level."""

    levels: tuple[tuple[np.ndarray, ...], ...]  # each: the keys, then the columns of values

    @classmethod
    def of(cls, *columns: np.ndarray) -> "Multimap":
        order = np.argsort(columns[0], stable=True)
        return cls((tuple(column[order] for column in columns),))

    @classmethod
    def read(cls, arrays: Arrays, name: str, width: int) -> "Multimap":
        keys, *values = (arrays[f"{name}.{number}"] for number in range(width))
        return cls(((keys.view(f"S{keys.shape[1]}")[:, 0] if keys.ndim == 2 else keys, *values),))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        ((keys, *values),) = self.levels
        keys = keys.view(np.uint8).reshape(-1, keys.itemsize) if keys.dtype.kind == "S" else keys
        return {f"{name}.{number}": column for number, column in enumerate((keys, *values))}

    def plus(self, other: "Multimap") -> "Multimap":
        recent = map(np.concatenate, zip(*self.levels[1:], *other.levels, strict=True))
        return Multimap((self.levels[0], *Multimap.of(*recent).levels))

    def between(self, first: Any, last: Any) -> tuple[np.ndarray, ...]:
        """The keys from `first` to `last`, and their values."""
        found = []
        for level in self.levels:
            keys, kind = level[0], level[0].dtype.type  # a Python number would have every key converted
            span = slice(keys.searchsorted(kind(first)), keys.searchsorted(kind(last), "right"))
            found.append(tuple([column[span] for column in level]))
        return found[0] if len(found) == 1 else tuple(map(np.concatenate, zip(*found, strict=True)))

    def get(self, key: Any) -> tuple[np.ndarray, ...]:
        return self.between(key, key)[1:]

    def counts(self, keys: np.ndarray) -> np.ndarray:
        return sum(held.searchsorted(keys, "right") - held.searchsorted(keys) for held, *_ in self.levels)  # type: ignore[return-value]

    def join(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each entry with one of these keys: the key's place among them, and the first value."""
        places, values = [], []
        for held, column, *_ in self.levels:
            first = held.searchsorted(keys)
            own, entries = spans(first, held.searchsorted(keys, "right"))
            places.append(own)
            values.append(column[entries])
        return np.concatenate(places), np.concatenate(values)


def spans(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every number of every range: which range it is in, and the number."""
    sizes = ends - starts
    own = np.repeat(np.arange(len(sizes)), sizes)
    return own, np.arange(len(own)) + (starts - sizes.cumsum() + sizes)[own]


def distinct(*arrays: np.ndarray) -> np.ndarray:
    """Ascending. For some hundreds of numbers, sorting is several times as fast as numpy's `unique`, which hashes."""
    values = np.sort(np.concatenate(arrays))
    return values.compress(run_starts(values))


def run_starts(values: np.ndarray) -> np.ndarray:
    """A mask of the values that differ from the one before."""
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def is_among(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return ascending.searchsorted(values, "right") > ascending.searchsorted(values)


def columns_of(rows: Sequence[tuple[Any, ...]], *types: Any) -> list[np.ndarray]:
    return [np.array([row[place] for row in rows], kind) for place, kind in enumerate(types)]


def packed(value: object) -> np.ndarray:
    return np.frombuffer(orjson.dumps(value), np.uint8)


def unpacked(array: np.ndarray) -> Any:
    return orjson.loads(array.data)


def hash_of(text: str) -> int:
    """63 bits, the same in every process and release."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()) >> 1


def then(earlier: Callable[[], dict[Any, Any]], later: Mapping[Any, Any]) -> Callable[[], dict[Any, Any]]:
    """A lazy table with more entries. The entries are added in place, so that tables do not chain."""
    table = earlier()
    table.update({key: value for key, value in later.items() if key not in table})
    return lambda: table
