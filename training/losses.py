"""Losses on unit vectors. `d` is squared distance; each returns one value per text."""

import torch
from torch import Tensor


def positive_aware_triplet(
    texts: Tensor, positives: Tensor, negatives: Tensor, valid: Tensor | None = None, eta: float = 1.2
) -> Tensor:
    """`d(text, positive) + sum(max(0, eta - d(text, negative)))`.

    texts and positives: [batch, width]. negatives: [batch, count, width], of which those marked `valid` count.
    """
    return _distance(texts, positives) + _sum(eta - _distance(texts[:, None], negatives), valid)


def triplet(
    texts: Tensor, positives: Tensor, negatives: Tensor, valid: Tensor | None = None, margin: float = 0.2
) -> Tensor:
    """`sum(max(0, margin + d(text, positive) - d(text, negative)))`: blind to both distances growing together."""
    return _sum(margin + _distance(texts, positives)[:, None] - _distance(texts[:, None], negatives), valid)


def info_nce(
    texts: Tensor, positives: Tensor, candidates: Tensor, allowed: Tensor, temperature: float = 0.07
) -> Tensor:
    """Cross-entropy of the positive against the allowed ones, [batch, n], of the candidates, [n, width]."""
    right = (texts * positives).sum(dim=1, keepdim=True)
    wrong = (texts @ candidates.T).masked_fill(~allowed, -torch.inf)
    return -(torch.cat([right, wrong], dim=1) / temperature).log_softmax(dim=1)[:, 0]


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().sum(dim=-1)


def _sum(excess: Tensor, valid: Tensor | None) -> Tensor:
    return (excess.relu() * (1 if valid is None else valid)).sum(dim=1)
