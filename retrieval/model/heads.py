"""The head on each tower. It is written with operators alone, so training runs it in torch and search in numpy."""

from collections.abc import Callable, Mapping
from typing import Any

WEIGHTS = ("mean", "skip", "inner", "bias", "outer")


def head(features: Any, weights: Mapping[str, Any], dropout: Callable[[Any], Any] = lambda x: x) -> Any:
    """[n, backbone dimensions] to unit vectors in the learned space."""
    x = dropout(features - weights["mean"])
    y = x @ weights["skip"] + dropout((x @ weights["inner"] + weights["bias"]).clip(0)) @ weights["outer"]
    return y / ((y * y).sum(-1)[..., None] + 1e-12) ** 0.5
