"""Losses, each with one value per text. Vectors are of unit length, and `d` is squared distance."""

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


def asymmetric(
    logits: Tensor, labels: Tensor, positive_focus: float = 1, negative_focus: float = 4, shift: float = 0.05
) -> Tensor:
    """The asymmetric loss (Ridnik et al., 2021) of logits and bool labels, both [batch, keywords].

    With p the sigmoid, a positive costs `-(1 - p)^positive_focus log p`. A negative costs
    `-q^negative_focus log(1 - q)`, where `q = max(p - shift, 0)`: easy ones are free, and a missing label costs
    no more than `-log shift`. With all three at 0 it is binary cross-entropy.
    """
    p, not_p = logits.sigmoid(), (-logits).sigmoid()
    positive = not_p**positive_focus * torch.nn.functional.logsigmoid(logits)
    negative = (p - shift).clamp(min=0) ** negative_focus * (not_p + shift).clamp(1e-30, 1).log()
    return -torch.where(labels, positive, negative).sum(dim=1)


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).square().sum(dim=-1)


def _sum(excess: Tensor, valid: Tensor | None) -> Tensor:
    return (excess.relu() * (1 if valid is None else valid)).sum(dim=1)
