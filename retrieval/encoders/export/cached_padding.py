"""Chooses the positions of a text tower that need computing, and fits the others' keys and values to theirs."""

from dataclasses import dataclass

import torch
from torch import Tensor

_RIDGE = 1e-3


@dataclass(frozen=True)
class CachedPadding:
    """In each layer, `slopes @ keys + offsets` predicts every position's keys from the live ones; values likewise."""

    live: Tensor  # bool [positions]
    slopes: Tensor  # [layers, keys and values, positions, positions], zero in the columns that are not live
    offsets: Tensor  # [layers, keys and values, positions, width]


def fit_padding(states: Tensor, gradients: Tensor, count: int) -> CachedPadding:
    """Leave `count` positions live, among them the last, which is read.

    One position after another is dropped: that whose loss adds least to the regression's errors, each weighted by how
    much the feature depends on it. Both tensors are [layers, keys and values, texts, positions, width].
    """
    means, positions = states.mean(dim=2), states.shape[3]
    deviations = (states - means[:, :, None]).transpose(2, 3).flatten(3)
    gram, importance = (deviations @ deviations.mT).double(), gradients.square().mean(dim=(2, 4)).double()
    ridge = _RIDGE * gram.diagonal(dim1=2, dim2=3).mean(dim=2)[..., None, None] + 1e-12
    live = list(range(positions))
    while True:
        inverse = torch.linalg.inv(gram[:, :, live][..., live] + ridge * torch.eye(len(live)))
        coefficients = inverse @ gram[:, :, live]  # [layers, keys and values, live, positions]
        if len(live) <= count:
            break
        harm = (coefficients.square() * importance[:, :, None]).sum(dim=3) / inverse.diagonal(dim1=2, dim2=3)
        live.pop(int(harm.sum(dim=(0, 1))[:-1].argmin()))
    slopes = torch.zeros(gram.shape).index_copy(3, torch.tensor(live), coefficients.mT.float())
    return CachedPadding(torch.isin(torch.arange(positions), torch.tensor(live)), slopes, means - slopes @ means)
