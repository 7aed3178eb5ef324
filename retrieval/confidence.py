"""Whether a query's nearest pictures answer it, or are merely the nearest.

Cosines have no common scale: they differ between backbones, and some pictures are near every text. So a picture's
cosine to the query is set against its cosines to the general probe texts, in standard deviations.
"""

from collections.abc import Sequence

import numpy as np

from retrieval.encoding.backbones import PROBES, Backbone, runtime_folder
from retrieval.ranking import Hit, Ranker

TOP = 3  # hits that are looked at
# A logistic fit to queries with and without an answer, half of each; tests/benchmarks/serving.py makes it.
_MIDPOINT, _SLOPE = 2.7, 4.0
_WHOLE_TITLE = 0.8  # of a query's terms, by rarity: such a title answers it, whatever the picture shows
_SURE = 0.9


def standing_out(text_feature: np.ndarray, pictures: np.ndarray, probes: np.ndarray) -> float:
    """By how many deviations the query beats the probes, on the picture where it does best."""
    usual = pictures @ probes.T
    return float(((pictures @ text_feature - usual.mean(axis=1)) / usual.std(axis=1).clip(min=1e-6)).max())


def chance_of(deviations: float | np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(_SLOPE * (deviations - _MIDPOINT) / 2)


def probe_features(backbone: Backbone) -> np.ndarray:
    return np.load(runtime_folder(backbone) / PROBES)


def confidence(ranker: Ranker, probes: np.ndarray, text: str, feature: np.ndarray, hits: Sequence[Hit]) -> float:
    """The chance that the first hits answer the text; under a half, they are weak."""
    if not hits:
        return 0.0
    chance = float(chance_of(standing_out(feature, ranker.features([hit.id for hit in hits[:TOP]]), probes)))
    if ranker.model.has_seen(text) or any(ranker.title_match(text, hit.title) >= _WHOLE_TITLE for hit in hits[:TOP]):
        return max(chance, _SURE)
    return chance
