"""Low-rank adapters (LoRA) on a tower's top layers."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from retrieval.errors import InputError
from training.frozen import RememberingTower

LAYERS, RANK = 2, 16


class _LowRank(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(RANK, weight.shape[1]).to(weight) / weight.shape[1] ** 0.5)
        self.up = nn.Parameter(weight.new_zeros(len(weight), RANK))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.up @ self.down


class AdaptedTower(RememberingTower):
    """`weights` are named after the parameters of `clip` that they change."""

    def __init__(self, tower: nn.Module, clip: nn.Module, visual: bool) -> None:
        stacks = [
            (name, module)
            for name, module in clip.named_modules()
            if name.startswith("visual.") == visual and name.endswith(("transformer.resblocks", "trunk.blocks"))
        ]
        if not stacks:
            raise InputError("--deep needs a backbone whose towers are plain transformers; train this one without it.")
        prefix, blocks = stacks[0][0], list(stacks[0][1].children())
        self.weights: dict[str, Tensor] = {}
        for depth in range(len(blocks))[-LAYERS:]:
            for name, weight in list(blocks[depth].named_parameters()):
                if weight.ndim == 2:
                    (owner, _, attribute), change = name.rpartition("."), _LowRank(weight)
                    parametrize.register_parametrization(blocks[depth].get_submodule(owner), attribute, change)
                    self.weights |= {f"{prefix}.{depth}.{name}.{part}": w for part, w in change.named_parameters()}
        super().__init__(tower, blocks[:-LAYERS])
