"""Which examples are held out. A hash decides, so the answer is the same every night, whatever else is in the data."""

import hashlib
from collections.abc import Iterable
from enum import IntEnum

SHARE = 0.06  # of each held-out part


class Split(IntEnum):
    TRAIN = 0
    TUNE = 1  # stops training and chooses settings
    CHECK = 2  # decides on publishing, and is what the report shows


def split_of_text(terms: Iterable[str], text: str = "") -> Split:
    """Texts with the same terms stay together: "Red shoes" and "shoe, red" are one query."""
    return _split(" ".join(sorted(terms)) or text)


def split_of_picture(content_key: str) -> Split:
    """Copies of a picture stay together, and a rename changes nothing."""
    return _split(content_key)


def _split(name: str) -> Split:
    draw = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) / 2**64
    return Split.CHECK if draw < SHARE else Split.TUNE if draw < 2 * SHARE else Split.TRAIN
