"""Tells copies of a picture, resized or saved again, from other pictures.

Features alone cannot: two colours of one shirt are as near as a photo and its thumbnail. So they only name the
suspects, whose pixels are then compared.
"""

import threading

import numpy as np
from cachetools import LRUCache

from retrieval.catalog.items import Picture, point_of
from retrieval.errors import NotIndexed
from retrieval.files.pictures import Framing, Unreadable, read_pixels
from retrieval.index.files import open_indexed
from retrieval.index.generation import Generation
from retrieval.index.vectors import Vectors

_SUSPECT, _MOST_SUSPECTS = 0.7, 4  # a cosine; and how many of the nearest earlier hits are compared
_SMALL = Framing(64, 64, "squash", "box")  # and then averaged to 16 x 16; JPEG's own shrinking is too rough
_MEAN_DIFFERENCE, _MOST_DIFFERENCE = 4, 24  # of 255: in any one channel, and in any one pixel
_COMPARED = 2000  # pictures at the head of a list; further down, only identical files are copies


class Copies:
    def __init__(self) -> None:
        self._pixels: LRUCache[str, np.ndarray | None] = LRUCache(20_000)
        self._remembering = threading.Lock()

    def find(self, pictures: list[Picture | None], generation: Generation, vectors: Vectors) -> np.ndarray:
        """A mask of those that are a copy of an earlier one."""
        is_copy, first = np.zeros(len(pictures), bool), dict[str, tuple[int, Picture]]()
        for place, picture in enumerate(pictures):
            is_copy[place] = picture is not None and first.setdefault(picture.key, (place, picture))[0] != place
        distinct = list(first.values())[:_COMPARED]
        points = np.array([point_of(picture.key) for _, picture in distinct], np.int64)
        features = vectors.of_points(points)[:, : vectors.model.backbone.dimensions]
        for row, cosines in enumerate(np.tril(features @ features.T, -1)):
            suspects = (other for other in np.argsort(-cosines)[:_MOST_SUSPECTS] if cosines[other] > _SUSPECT)
            place, picture = distinct[row]
            is_copy[place] = any(self._look_alike(picture, distinct[other][1], generation) for other in suspects)
        return is_copy

    def _look_alike(self, one: Picture, other: Picture, generation: Generation) -> bool:
        first, second = self._small(one, generation), self._small(other, generation)
        if first is None or second is None:
            return False
        difference = np.abs(first - second)
        return difference.mean(axis=(0, 1)).max() <= _MEAN_DIFFERENCE and difference.max() <= _MOST_DIFFERENCE

    def _small(self, picture: Picture, generation: Generation) -> np.ndarray | None:
        with self._remembering:
            if picture.key in self._pixels:
                return self._pixels[picture.key]
        try:
            with open_indexed(generation.folder, generation.record.source, picture) as file:
                pixels = read_pixels(file, _SMALL).reshape(16, 4, 16, 4, 3).mean(axis=(1, 3)).astype(np.int16)
        except (NotIndexed, Unreadable):
            pixels = None
        with self._remembering:
            self._pixels[picture.key] = pixels
        return pixels
