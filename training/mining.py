"""Hard negatives: the nearest candidates that the rule allows."""

import torch
from torch import Tensor


@torch.no_grad()
def hardest(anchors: Tensor, candidates: Tensor, allowed: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return [batch, count] rows of `candidates`, nearest first, and which are valid: there may be too few."""
    similarity = (anchors @ candidates.T).masked_fill(~allowed, -torch.inf)
    best, rows = similarity.topk(min(count, len(candidates)), dim=1)
    return rows, best.isfinite()
