"""The score of the first stage, for serving and for validation:

    backbone cosine + trust * (strength * learned cosine - hubs * hubness) + text match

All but the text match is one dot product, `visual`, of `Model.queries` with `Model.pictures`.
"""

import numpy as np

from retrieval.model.model import TITLE_WEIGHT, FusionWeights

ORDINARY = 0.8  # the quantile of the pictures' scores that says nothing yet
_PEERS, _NEIGHBOURS = 100, 3  # items with text that an item without is compared with; and the nearest of them
_UNSEEN = 0.8  # of the way from the worst picture to the best, for an item without one whose text has every term


def text_score(
    own: np.ndarray, expanded: np.ndarray | float, trust: np.ndarray | float, mix: FusionWeights
) -> np.ndarray:
    """From the match of the query's own terms, and that of the terms that clicks have linked to them."""
    return (TITLE_WEIGHT + trust * (mix.titles - TITLE_WEIGHT)) * own + trust * mix.links * expanded


def fill_text(visual: np.ndarray, text: np.ndarray, has_text: np.ndarray) -> np.ndarray:
    """For one query. An item without text gets the text score of those with text that look as right as it does."""
    if has_text.all() or not has_text.any():
        return text
    peers = np.flatnonzero(has_text)
    peers = peers[np.argsort(-visual[peers], stable=True)[:_PEERS]][::-1]
    padded = np.pad(text[peers], _NEIGHBOURS // 2, "reflect")
    usual = np.convolve(padded, np.full(_NEIGHBOURS, 1 / _NEIGHBOURS), "valid")
    return np.where(has_text, text, np.interp(visual, visual[peers], usual, left=0))


def fill_visual(visual: np.ndarray, own: np.ndarray, low: float, high: float) -> np.ndarray:
    """For one query. An item without a picture, NaN here, is taken to look about as right as its text reads."""
    return np.where(np.isnan(visual), low + _UNSEEN * own.clip(0, 1) * (high - low), visual)
