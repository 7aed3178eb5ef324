"""The owner's rules, as they are stored. They lie outside the generations, so they survive rebuilds and rollbacks."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, get_args

from retrieval.errors import InputError
from retrieval.files.durable import file_version, write_json
from retrieval.files.sharing import shared_lock

Action = Literal["pin", "boost", "bury", "hide", "synonym", "nothing"]
ACTIONS: tuple[Action, ...] = get_args(Action)
MOST_RULES = 50_000


@dataclass(frozen=True)
class Rule:
    query: str  # empty for every query
    action: Action
    item: str = ""
    value: str = ""  # a pin's position, a boost's strength, or the synonym
    identity: int | None = None  # of the item, so that a picture can be moved


class RuleFile:
    def __init__(self, index: Path) -> None:
        self._file = index / "rules.json"

    def version(self) -> tuple[int, ...]:
        return file_version(self._file)

    def read(self) -> list[Rule]:
        try:
            return [Rule(**rule) for rule in json.loads(self._file.read_text())]
        except FileNotFoundError:
            return []
        except (ValueError, TypeError):
            raise InputError(f"{self._file} is damaged; restore it, or run `clicksight rules import`.") from None

    def write(self, rules: Sequence[Rule]) -> None:
        with self.editing(afresh=True) as own:
            own += rules

    @contextmanager
    def editing(self, afresh: bool = False) -> Iterator[list[Rule]]:
        with shared_lock(self._file.with_suffix(".lock")):
            rules = [] if afresh else self.read()
            yield rules
            if len(rules) > MOST_RULES:
                raise InputError(f"There are {len(rules):,} rules; keep to {MOST_RULES:,}.")
            write_json(self._file, [asdict(rule) for rule in dict.fromkeys(rules)])
