"""Whether a query's nearest pictures answer it, or are merely the nearest.

Scores move with titles and training, but the backbone's own cosine keeps its scale, and can be calibrated.
"""

import numpy as np

from retrieval.encoders.backbones import DEFAULT, FAST

# The cosine at which an answer is as likely as none, and the slope there: a logistic fit to as many queries with an
# answer as without, by tests/benchmarks/confidence.py.
CALIBRATION = {DEFAULT: (0.098, 77.0), FAST: (0.254, 68.0)}


def chance_of(cosines: np.ndarray, backbone: str) -> np.ndarray:
    midpoint, slope = CALIBRATION[backbone]
    return 0.5 + 0.5 * np.tanh(slope * (cosines - midpoint) / 2)
