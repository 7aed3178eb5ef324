"""Low-rank adapters (LoRA) on a tower's top layers, with the frozen layers below them run once per input."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from retrieval.errors import InputError

LAYERS, RANK = 2, 16
_REMEMBERED_BYTES = 2 << 30  # for each tower


class _LowRank(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(RANK, weight.shape[1]).to(weight) / weight.shape[1] ** 0.5)
        self.up = nn.Parameter(weight.new_zeros(len(weight), RANK))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.up @ self.down


class AdaptedTower:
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

        self._tower, self._frozen = tower, [block.forward for block in blocks[:-LAYERS]]
        self._keys: Sequence[Hashable] = ()
        self._remembered: dict[Hashable, Tensor] = {}
        for depth, block in enumerate(blocks[:-LAYERS]):  # the first does the work of them all
            block.forward = self._skip if depth else self._run_frozen

    def __call__(self, inputs: Tensor, keys: Sequence[Hashable]) -> Tensor:
        self._keys = keys
        return nn.functional.normalize(self._tower(inputs), dim=1)

    @staticmethod
    def _skip(x: Tensor, *_: Any, **__: Any) -> Tensor:
        return x

    @torch.no_grad()
    def _run_frozen(self, x: Tensor, *more: Any, **named: Any) -> Tensor:
        new = [row for row, key in enumerate(self._keys) if key not in self._remembered]
        states = x[new]
        for forward in self._frozen if new else ():
            states = forward(states, *more, **named)
        fresh = {self._keys[row]: state.half() for row, state in zip(new, states, strict=True)}
        if len(self._remembered) * x[0].numel() * 2 < _REMEMBERED_BYTES:
            self._remembered |= fresh
        return torch.stack([fresh[key] if key in fresh else self._remembered[key] for key in self._keys]).to(x.dtype)
