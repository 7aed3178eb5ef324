"""Whether a query's nearest pictures answer it, or are merely the nearest.

Scores move with titles and training, but the backbone's own cosine keeps its scale, and can be calibrated.
"""

from collections.abc import Sequence

import numpy as np

from retrieval.encoders.backbones import DEFAULT, FAST
from retrieval.search.ranking import Hit, Ranker

# The cosine at which an answer is as likely as none, and the slope there: a logistic fit to as many queries with an
# answer as without, by tests/benchmarks/confidence.py.
CALIBRATION = {DEFAULT: (0.098, 77.0), FAST: (0.254, 68.0)}
_TOP = 3  # hits that are looked at
_WHOLE_TITLE = 0.8  # of a query's terms, by rarity: such a title answers it, whatever the picture shows
_SURE = 0.9


def chance_of(cosines: np.ndarray, backbone: str) -> np.ndarray:
    midpoint, slope = CALIBRATION[backbone]
    return 0.5 + 0.5 * np.tanh(slope * (cosines - midpoint) / 2)


def confidence(ranker: Ranker, text: str, feature: np.ndarray, hits: Sequence[Hit]) -> float | None:
    """The chance that the first hits answer the text; None for a backbone that has not been calibrated."""
    if (backbone := ranker.model.backbone.name) not in CALIBRATION:
        return None
    if not hits:
        return 0.0
    chance = float(chance_of(ranker.features([hit.id for hit in hits[:_TOP]]) @ feature, backbone).max())
    if ranker.model.has_seen(text) or any(ranker.title_match(text, hit.title) >= _WHOLE_TITLE for hit in hits[:_TOP]):
        return max(chance, _SURE)
    return chance
