"""What can be varied in training. Left alone, validation chooses."""

from dataclasses import dataclass, field
from typing import Any, Literal

from datagen.negatives import DEFAULT_RULE, Rule
from datagen.sets import QUERY, TITLE


@dataclass(frozen=True)
class Recipe:
    """One way to fit the heads."""

    query_rule: Rule = DEFAULT_RULE
    title_rule: Rule = DEFAULT_RULE
    loss: Literal["positive-aware", "triplet", "info-nce"] = "positive-aware"
    eta: float = 1.2
    info_nce: float = 0.5  # the weight of InfoNCE as an added term
    mine_near: Literal["text", "picture"] = "text"
    negatives: int = 3
    batch: int = 384
    steps: int | None = None  # by default, four passes over the larger set; more over a small one
    rate: float = 2e-3
    dropout: float = 0.1  # 0.25 for titles alone
    width: int = 256
    hidden: int = 512
    decay: float = 0.05
    temperature: float = 0.07

    def rule(self, task: str) -> Rule:
        return self.query_rule if task == QUERY else self.title_rule


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    minutes: float | None = None  # from the job's start: 5, or 480 with `deep`. The first recipe is always finished.
    deep: bool = False
    deep_steps: int | None = None  # by default, four passes over the data
    tasks: tuple[str, ...] = (QUERY, TITLE)
    recipe: dict[str, Any] = field(default_factory=dict)  # fields of Recipe to fix
    mix: dict[str, float] = field(default_factory=dict)  # fields of retrieval.model.model.FusionWeights to fix
