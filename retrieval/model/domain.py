"""The domain gate: how near a query is to the texts that a model was trained on, in the backbone's own space.

A typo, a filler word or another language moves a query's feature little, and another subject moves it far.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from retrieval.encoders.encoder import unit

_ANCHORS, _AXES = 2048, 128  # few enough to compare with every query
_RAMP = 0.12  # of nearness, from no trust to full


def domain_tensors(
    sets: Sequence[np.ndarray], general: np.ndarray, random: np.random.Generator
) -> dict[str, np.ndarray]:
    """From the features of each set of training texts, and of texts on all subjects: what those share says nothing."""
    centre = general.astype(np.float32).mean(axis=0)
    drawn = [texts[random.permutation(len(texts))[: _ANCHORS // len(sets)]] for texts in sets]
    anchors = unit(np.concatenate(drawn) - centre)
    axes = np.linalg.eigh(anchors.T @ anchors).eigenvectors[:, -_AXES:]
    return {"domain.centre": centre, "domain.axes": np.ascontiguousarray(axes), "domain.anchors": unit(anchors @ axes)}


def nearness(features: np.ndarray, tensors: Mapping[str, np.ndarray]) -> np.ndarray:
    """Each feature's cosine to the nearest anchor."""
    return (unit(features - tensors["domain.centre"]) @ tensors["domain.axes"] @ tensors["domain.anchors"].T).max(1)


def domain_trust(features: np.ndarray, tensors: Mapping[str, np.ndarray]) -> np.ndarray:
    if "domain.edge" not in tensors:
        return np.zeros(len(features))
    return ((nearness(features, tensors) - tensors["domain.edge"]) / _RAMP).clip(0, 1)
