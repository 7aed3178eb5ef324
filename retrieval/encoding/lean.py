"""open_clip's standard text tower, without the work that cannot change its answer.

- A causal tower never looks at its padding, so the padding is dropped.
- Only one token of the last layer is read, so only that one is computed.
- SigLIP's tower reads its padding, but parks some of its positions on fixed values after the first
  layer, whatever the text. Their keys and values are computed once, here.
"""

from typing import Any

import torch
from open_clip.transformer import ResidualAttentionBlock
from torch import Tensor, nn
from torch.nn import functional

from retrieval.encoding.towers import TextTower

# The most that a parked position's direction strays from its mean (1 - cosine), in any layer.
# This parks eight of SigLIP2's positions; parking the next three takes texts that fill the context below 0.99.
_IDLE = 0.02


class LeanTextTower(nn.Module):
    def __init__(self, tower: TextTower, samples: Tensor) -> None:
        super().__init__()
        self.text: Any = getattr(tower.clip, "text", tower.clip)
        self.causal = self.text.attn_mask is not None
        self.live: Tensor | None = None
        self.parked: Tensor | None = None
        if not self.causal:
            self._park(samples)

    @staticmethod
    def suits(tower: TextTower) -> bool:
        text: Any = getattr(tower.clip, "text", tower.clip)
        blocks = getattr(getattr(text, "transformer", None), "resblocks", None)
        if not blocks or type(blocks[0]) is not ResidualAttentionBlock or getattr(text, "cls_emb", None) is not None:
            return False
        pooling = getattr(text, "pool_type", None) or getattr(text, "text_pool_type", None)
        expected = "last" if text.attn_mask is None else "argmax"
        return pooling == expected and not getattr(text, "use_pad_mask", False)

    def forward(self, ids: Tensor) -> Tensor:
        x = self._embed(ids)
        *early, last = self.text.transformer.resblocks
        for depth, block in enumerate(early):
            x = self._block(block, depth, x, self.live if depth == 0 else None)
        if self.causal:
            end = ids.argmax(dim=1)[:, None, None]  # the end-of-text token has the highest id
            visible = (torch.arange(ids.shape[1]) <= end)[:, None]
            x = self._block(last, len(early), x, end, visible)
        else:
            x = self._block(last, len(early), x, torch.tensor([[[x.shape[1] - 1]]]))
        x, projection = self.text.ln_final(x), self.text.text_projection
        if projection is not None:
            x = projection(x) if isinstance(projection, nn.Linear) else x @ projection
        return x[:, 0]

    def _embed(self, ids: Tensor) -> Tensor:
        return self.text.token_embedding(ids) + self.text.positional_embedding[: ids.shape[1]]

    def _block(self, block: Any, depth: int, x: Tensor, wanted: Tensor | None, visible: Tensor | None = None) -> Tensor:
        """Run one layer, giving only the `wanted` positions ([texts or 1, positions, 1]; None for all)."""
        q, k, v = self._project(block, x)
        if self.parked is not None and depth:
            parked = self.parked[depth].expand(-1, x.shape[0], -1, -1)
            k, v = torch.cat([k, parked[0]], dim=1), torch.cat([v, parked[1]], dim=1)
        if wanted is not None:
            rows = wanted.expand(x.shape[0], -1, x.shape[2])
            x, q = x.gather(1, rows), q.gather(1, rows)
        heads, causal = block.attn.num_heads, self.causal and visible is None
        mixed = torch.onnx.ops.attention(q, k, v, visible, is_causal=causal, q_num_heads=heads, kv_num_heads=heads)[0]
        x = x + block.ls_1(block.attn.out_proj(mixed))
        return x + block.ls_2(block.mlp(block.ln_2(x)))

    @staticmethod
    def _project(block: Any, x: Tensor) -> tuple[Tensor, ...]:
        return functional.linear(block.ln_1(x), block.attn.in_proj_weight, block.attn.in_proj_bias).chunk(3, dim=2)

    def _park(self, samples: Tensor) -> None:
        x, strays, means = self._embed(samples), [], []
        for depth, block in enumerate(self.text.transformer.resblocks):
            strays.append(1 - functional.normalize(block.ln_1(x), dim=2).mean(dim=0).norm(dim=1))
            means.append(torch.stack(self._project(block, x)[1:]).mean(dim=1, keepdim=True))
            x = self._block(block, depth, x, None)
        if len(strays) > 1:
            idle = torch.stack(strays[1:]).amax(dim=0) < _IDLE
            idle[-1] = False
            self.live = (~idle).nonzero()[None]
            self.parked = torch.stack(means)[:, :, :, idle]  # [layers, keys and values, 1, positions, width]
