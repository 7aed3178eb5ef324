"""Learns one text and picture space from clicks and titles, and keyword suggestion from items."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from training.job import Report, train
    from training.keywords.job import train_keywords
    from training.keywords.settings import KeywordSettings
    from training.settings import Settings

__all__ = ["KeywordSettings", "Report", "Settings", "train", "train_keywords"]
_HOMES = {"Settings": "settings", "KeywordSettings": "keywords.settings", "train_keywords": "keywords.job"}


def __getattr__(name: str) -> Any:
    """Import on first use: torch takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module 'training' has no attribute {name!r}")
    return getattr(import_module(f"training.{_HOMES.get(name, 'job')}"), name)
