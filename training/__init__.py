"""Learns one text and picture space from clicks and titles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from training.job import Report, train
    from training.settings import Settings

__all__ = ["Report", "Settings", "train"]


def __getattr__(name: str) -> Any:
    """Import on first use: torch takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module 'training' has no attribute {name!r}")
    return getattr(import_module("training.settings" if name == "Settings" else "training.job"), name)
