"""Runs a tower's frozen lower layers once for each input, so that training pays only for the layers above."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

_REMEMBERED_BYTES = 2 << 30  # for each tower


class RememberingTower:
    def __init__(self, tower: nn.Module, frozen: Sequence[nn.Module]) -> None:
        self._tower, self._frozen = tower, [block.forward for block in frozen]
        self._keys: Sequence[Hashable] = ()
        self._remembered: dict[Hashable, Tensor] = {}
        self._room = _REMEMBERED_BYTES
        for depth, block in enumerate(frozen):  # the first does the work of them all
            block.forward = self._skip if depth else self._run_frozen

    def __call__(self, inputs: Tensor, keys: Sequence[Hashable]) -> Tensor:
        """Unit vectors. Equal keys promise equal inputs, apart from padding."""
        self._keys = keys
        return nn.functional.normalize(self._tower(inputs), dim=1)

    @staticmethod
    def _skip(x: Tensor, *_: Any, **__: Any) -> Tensor:
        return x

    @torch.no_grad()
    def _run_frozen(self, x: Tensor, *more: Any, **named: Any) -> Tensor:
        new = [row for row, key in enumerate(self._keys) if key not in self._remembered]

        def of_new(value: Any) -> Any:  # a padding mask is [batch, heads, queries, keys]
            return value[new] if isinstance(value, Tensor) and value.ndim == 4 else value

        states = x[new]
        for forward in self._frozen if new else ():
            states = forward(states, *map(of_new, more), **{name: of_new(value) for name, value in named.items()})
        fresh = {self._keys[row]: state.half() for row, state in zip(new, states, strict=True)}
        if self._room > 0:
            self._remembered |= fresh
            self._room -= 2 * states.numel()
        found = (fresh[key] if key in fresh else self._remembered[key] for key in self._keys)
        return torch.stack([nn.functional.pad(s, (0, 0, 0, x.shape[1] - len(s))) for s in found]).to(x.dtype)
