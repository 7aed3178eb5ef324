"""What is recorded of a search. A click repeats its search's line, with the hit that was chosen."""

from dataclasses import dataclass, field
from typing import Literal, get_args

Action = Literal["click", "cart", "download", "purchase"]  # weakest first; a result counts with its strongest
ACTIONS: tuple[Action, ...] = get_args(Action)
WORTH = {"click": 1.0, "cart": 2.0, "download": 2.0, "purchase": 5.0}  # in clicks


@dataclass(frozen=True)
class Search:
    query: str | None  # None for a search by picture, or browsing, which teach nothing about words
    hits: list[str | None]  # the pictures shown,
    items: list[str]  # their items,
    identities: list[int]  # and what those are known by when a picture has been moved or replaced
    offset: int = 0
    language: str | None = None
    user: str | None = None  # as the site sent it; only a keyed hash is stored
    where: list[str] = field(default_factory=list)  # those that were set; what was typed is in `query`
    sort: str | None = None
    model: str | None = None
    generation: int | None = None
    total: int | None = None
    pinned: list[int] = field(default_factory=list)  # places among the hits
    experiment: str | None = None
    teams: list[int] = field(default_factory=list)  # who put each hit there: 1 the candidate, -1 the live model, 0 both
