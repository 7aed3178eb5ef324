"""A file's content key: the same for the same bytes, wherever they lie."""

import hashlib
from io import BufferedReader, BytesIO
from pathlib import Path


def file_key(path: Path) -> str:
    with path.open("rb") as file:
        return stream_key(file)


def content_key(content: bytes) -> str:
    return stream_key(BytesIO(content))


def stream_key(file: BufferedReader | BytesIO) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:32]
