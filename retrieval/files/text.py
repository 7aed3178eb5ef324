"""Text files, gzipped or not, in the encodings that Excel saves."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

from retrieval.errors import InputError
from retrieval.progress import log

LONGEST_TEXT = 256_000_000  # characters of a line or a JSON document, and bytes of a workbook, unpacked
BLOCK = 6_000_000  # characters that are parsed at a time
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252")
_SAMPLE, _SAMPLES = 1 << 16, 1000  # bytes, and how many such parts are searched for one that is not ASCII


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Faults met while reading the file become errors that name it."""
    opener: Any = gzip.open if first_bytes(path).startswith(b"\x1f\x8b") else open
    try:
        with opener(path, "rb") as file:
            encoding = _encoding(path, file)
            file.seek(0)
            yield io.TextIOWrapper(file, encoding, newline="")
    except UnicodeError:
        raise InputError(
            f"{path} is not text in one encoding; save it as UTF-8 (in Excel, as CSV UTF-8 or xlsx)."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path} is cut short or damaged; copy or compress it again.") from None


def first_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from None


def read_lines(path: Path, stream: IO[str], at_least: int = 0) -> str:
    """The next whole lines that make up so many characters; the next line by default, and nothing at the end."""
    start, end = stream.read(at_least), stream.readline(LONGEST_TEXT)
    return start + within_limit(path, end)


def split_lines(text: str) -> list[str]:
    return re.findall(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", text)  # `splitlines` also splits at form feeds and the like


def within_limit(path: Path, text: str) -> str:
    if len(text) >= LONGEST_TEXT:
        raise InputError(f"{path} has a line or JSON document of {LONGEST_TEXT:,} characters; save it as JSON Lines.")
    return text


def _encoding(path: Path, file: IO[bytes]) -> str:
    import chardet  # slow to import, and most commands read no text file

    parts = (file.read(_SAMPLE) for _ in range(_SAMPLES))
    sample = next((part + (file.read(_SAMPLE) or b"\n") for part in parts if not part.isascii()), b"")
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    if not encoding.lower().startswith("utf"):
        _tell_once(f"{path} is not UTF-8, so it is read as {encoding}; if letters come out wrong, save it as UTF-8.")
    return encoding


@cache
def _tell_once(notice: str) -> None:
    log.warning(notice)
