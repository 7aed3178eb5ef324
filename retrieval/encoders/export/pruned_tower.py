"""open_clip's standard text tower, without the work that hardly changes its answer.

- A causal tower never looks at its padding, so the padding is dropped.
- Only one token of the last layer is read, so only that one is computed.
- SigLIP's tower reads the text in its first layer and then thinks in its padding, of which a short text needs only
  some. Only those live positions are computed from there on. The others are cached padding: their keys and values
  are predicted from the live ones, by a linear regression that is fitted once, here.
"""

from typing import Any

import torch
from open_clip.transformer import ResidualAttentionBlock
from torch import Tensor, nn
from torch.nn import functional

from retrieval.encoders.export.cached_padding import fit_padding
from retrieval.encoders.towers import TextTower

# Classes of texts by length: the longest of each, and the positions that stay live, in 64ths of the context. Each
# costs SigLIP2 about 0.0004 of cosine; with six fewer, a brand or a code now and then costs a hundred times that.
# The runtime multiplies six rows at a time, so 38 would cost as much as 42.
_CLASSES = ((5, 30), (8, 36), (12, 42), (16, 42), (24, 48), (64, 60))
_SAMPLES = 24  # texts of each class


class PrunedTextTower(nn.Module):
    def __init__(self, tower: TextTower, samples: Tensor, spare: int = 0) -> None:
        """`samples` are token ids of texts of all lengths. `spare` more 64ths of the context stay live."""
        super().__init__()
        self.text: Any = getattr(tower.clip, "text", tower.clip)
        self.causal, self.pad, self.context = self.text.attn_mask is not None, tower.pad, tower.context
        if self.causal:
            return
        self.longest = torch.tensor([round(longest * self.context / 64) for longest, _ in _CLASSES])
        classes, fitted = torch.bucketize((samples != self.pad).sum(dim=1), self.longest), []
        for kind, (_, live) in enumerate(_CLASSES):
            own = samples[(classes - kind).abs().argsort(stable=True)[:_SAMPLES]]
            count = min(max(round((live + spare) * self.context / 64), 2), self.context - 2)
            fitted.append(fit_padding(*self._observed(own), count))
        self.live = torch.stack([padding.live for padding in fitted])
        self.slopes = torch.cat([padding.slopes for padding in fitted], dim=2)
        offsets = torch.cat([padding.offsets for padding in fitted], dim=2)
        self.offsets = [[part.clone() for part in layer] for layer in offsets]  # spares slicing them at start-up

    @staticmethod
    def suits(tower: TextTower) -> bool:
        text: Any = getattr(tower.clip, "text", tower.clip)
        blocks = getattr(getattr(text, "transformer", None), "resblocks", None)
        if not blocks or type(blocks[0]) is not ResidualAttentionBlock or getattr(text, "cls_emb", None) is not None:
            return False
        pooling = getattr(text, "pool_type", None) or getattr(text, "text_pool_type", None)
        expected = "last" if text.attn_mask is None else "argmax"
        return len(blocks) > 1 and pooling == expected and not getattr(text, "use_pad_mask", False)

    def forward(self, ids: Tensor) -> Tensor:
        x = self._embed(ids)
        *early, last = self.text.transformer.resblocks
        if self.causal:
            for block in early:
                q, k, v = _project(block, x)
                x = _finish(block, x, _attend(block, q, k, v, causal=True))
            end = ids.argmax(dim=1)[:, None, None]  # the end-of-text token has the highest id
            visible = (torch.arange(ids.shape[1]) <= end)[:, None]
            (q, k, v), rows = _project(last, x), end.expand(-1, -1, x.shape[2])
            return self._read(_finish(last, x.gather(1, rows), _attend(last, q.gather(1, rows), k, v, visible)))
        kind = ((ids != self.pad).sum(dim=1).amax(dim=0) > self.longest).sum(dim=0, keepdim=True)
        is_live = self.live.index_select(0, kind)[0]
        live, cached = is_live.nonzero()[:, 0], (~is_live).nonzero()[:, 0] + kind * self.context
        for positions in (live, cached):
            torch._check(positions.shape[0] >= 2)
        slopes = self.slopes.index_select(2, cached).index_select(3, live)
        for depth, block in enumerate([*early, last]):
            q, k, v = _project(block, x)
            if depth:
                k, v = (
                    torch.cat([own, slopes[depth - 1, i] @ own + self.offsets[depth - 1][i].index_select(0, cached)], 1)
                    for i, own in enumerate((k, v))
                )
            if block is last:
                x, q = x[:, -1:], q[:, -1:]
            elif not depth:
                x, q = x.index_select(1, live), q.index_select(1, live)
            x = _finish(block, x, _attend(block, q, k, v))
        return self._read(x)

    def _embed(self, ids: Tensor) -> Tensor:
        return self.text.token_embedding(ids) + self.text.positional_embedding[: ids.shape[1]]

    def _read(self, x: Tensor) -> Tensor:
        x, projection = self.text.ln_final(x), self.text.text_projection
        if projection is not None:
            x = projection(x) if isinstance(projection, nn.Linear) else x @ projection
        return x[:, -1]

    def _observed(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and values after the first layer, and the gradient at them of a random projection of the feature.

        Both are [layers, keys and values, texts, positions, width].
        """
        with torch.enable_grad():
            x, seen = self._embed(ids).requires_grad_(), []
            for block in self.text.transformer.resblocks:
                q, *rest = _project(block, x)
                seen.append(torch.stack(rest))
                q, k, v = (part.unflatten(2, (block.attn.num_heads, -1)).transpose(1, 2) for part in (q, *seen[-1]))
                x = _finish(block, x, functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
            features = functional.normalize(self._read(x[:, -1:]), dim=1)
            direction = torch.randn(features.shape, generator=torch.Generator().manual_seed(0))
            gradients = torch.autograd.grad((features * direction).sum(), seen[1:])
        return torch.stack(seen[1:]).detach(), torch.stack(gradients)


def _project(block: Any, x: Tensor) -> tuple[Tensor, ...]:
    return functional.linear(block.ln_1(x), block.attn.in_proj_weight, block.attn.in_proj_bias).chunk(3, dim=2)


def _attend(block: Any, q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None = None, causal: bool = False) -> Tensor:
    """The runtime's own operator, which torch can export but not differentiate."""
    heads = block.attn.num_heads
    return torch.onnx.ops.attention(q, k, v, visible, is_causal=causal, q_num_heads=heads, kv_num_heads=heads)[0]


def _finish(block: Any, x: Tensor, attended: Tensor) -> Tensor:
    x = x + block.ls_1(block.attn.out_proj(attended))
    return x + block.ls_2(block.mlp(block.ln_2(x)))
