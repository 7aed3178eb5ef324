"""The optimisation loop that the heads and the keyword twins share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from retrieval.progress import progress

_PATIENCE = 3  # checks without a gain


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    decay: float
    checks: int


def optimise(
    weights: Mapping[str, Tensor],
    losses: Iterator[Tensor],
    schedule: Schedule,
    judge: Callable[[dict[str, np.ndarray]], float] | None,
) -> dict[str, np.ndarray]:
    """Take a step on each loss. Return the weights that `judge` scored highest, stopping once it sees no more gain."""
    learned, steps = [weight for weight in weights.values() if weight.requires_grad], schedule.steps
    optimiser = torch.optim.AdamW(learned, weight_decay=schedule.decay, fused=learned[0].device.type != "mps")
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, schedule.rate, steps, pct_start=0.1)
    best: dict[str, np.ndarray] = {}
    best_score, stale = -np.inf, 0
    with progress("Training", steps, "steps") as advance:
        for step in range(1, steps + 1):
            optimiser.zero_grad()
            next(losses).backward()
            optimiser.step()
            rates.step()
            advance(1)
            if (steps - step) % max(1, steps // schedule.checks) == 0:
                now = {name: weight.detach().cpu().numpy().copy() for name, weight in weights.items()}
                score = judge(now) if judge else step
                best, best_score, stale = (now, score, 0) if score > best_score else (best, best_score, stale + 1)
                if stale == _PATIENCE:
                    break
    return best
