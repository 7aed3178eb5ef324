"""What every source of pictures does."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

S3 = "s3://"
FETCHED = "fetched"  # the stamp of a picture that is read from its copy in the index
LARGEST_DOWNLOAD = 100_000_000  # bytes


@dataclass(frozen=True, slots=True)
class Found:
    """A picture as it is now or, with a `problem`, as it last was. `key` is empty if it never could be read."""

    id: str
    key: str = ""
    stamp: str = ""
    cells: dict[str, str] = field(default_factory=dict)  # what it says about itself
    problem: str | None = None


class Source(Protocol):
    def known(self, name: str) -> Found | None:
        """As it was when last read, without asking the source; None if it never was, or is known to have changed."""

    def read(self, names: Sequence[str]) -> Generator[Found]:
        """Each of these, in any order. A picture that has not changed is not read again."""
