"""open_clip's standard text tower, without the work that hardly changes its answer.

- A causal tower never looks at its padding, so the padding is dropped.
- Only one token of the last layer is read, so only that one is computed.
- SigLIP's tower thinks in its padding, and a short text needs only some of it. After the first layer the rest is
  parked: its keys and values are their means, computed once, here. The shorter the text, the more is parked.
"""

from typing import Any

import torch
from open_clip.transformer import ResidualAttentionBlock
from torch import Tensor, nn
from torch.nn import functional

from retrieval.encoders.towers import TextTower

# For short, middling and long texts: the longest of them, and the positions parked, as shares of the context.
# Each costs SigLIP2 about 0.002 of cosine; parking a tenth more costs some texts 0.1.
_CLASSES = ((1 / 8, 0.41), (1 / 4, 0.22), (1, 0.11))
_SAMPLES = 20  # texts of each class


class PrunedTextTower(nn.Module):
    def __init__(self, tower: TextTower, samples: Tensor) -> None:
        """`samples` are token ids of texts of all lengths."""
        super().__init__()
        self.text: Any = getattr(tower.clip, "text", tower.clip)
        self.causal, self.pad, self.context = self.text.attn_mask is not None, tower.pad, tower.context
        if self.causal:
            return
        self.longest = torch.tensor([round(share * self.context) for share, _ in _CLASSES])
        classes, means = torch.bucketize((samples != self.pad).sum(dim=1), self.longest), []
        self.parked = torch.zeros(len(_CLASSES), self.context, dtype=torch.bool)
        for kind, (_, share) in enumerate(_CLASSES):
            own = samples[(classes - kind).abs().argsort(stable=True)[:_SAMPLES]]
            means.append(self._means(own))
            harm = self._harm(own, means[-1])
            harm[: self.longest[kind] % self.context] = harm[-1] = torch.inf  # long texts lose a few of their own
            self.parked[kind, harm.argsort()[: max(2, round(share * self.context))]] = True
        self.means = torch.cat(means, dim=3)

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
        if self.causal:
            for block in early:
                q, k, v = _project(block, x)
                x = _finish(block, x, _attend(block, q, k, v, causal=True))
            end = ids.argmax(dim=1)[:, None, None]  # the end-of-text token has the highest id
            visible = (torch.arange(ids.shape[1]) <= end)[:, None]
            (q, k, v), rows = _project(last, x), end.expand(-1, -1, x.shape[2])
            return self._read(_finish(last, x.gather(1, rows), _attend(last, q.gather(1, rows), k, v, visible)))
        kind = ((ids != self.pad).sum(dim=1).amax(dim=0) > self.longest).sum(dim=0, keepdim=True)
        parked = self.parked.index_select(0, kind)[0]
        live, idle = (~parked).nonzero()[:, 0], parked.nonzero()[:, 0] + kind * self.context
        for positions in (live, idle):
            torch._check(positions.shape[0] >= 2)
        for depth, block in enumerate([*early, last]):
            q, k, v = _project(block, x)
            if depth:
                means = self.means[depth].index_select(2, idle).expand(-1, x.shape[0], -1, -1)
                k, v = torch.cat([k, means[0]], dim=1), torch.cat([v, means[1]], dim=1)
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

    def _means(self, samples: Tensor) -> Tensor:
        """[layers, keys and values, 1, positions, width]."""
        x, means = self._embed(samples), []
        for block in self.text.transformer.resblocks:
            means.append(torch.stack(_project(block, x)[1:]).mean(dim=1, keepdim=True))
            x = block(x)
        return torch.stack(means)

    def _harm(self, samples: Tensor, means: Tensor) -> Tensor:
        """For each position, how fast the samples' features move as its keys and values are drawn to their means."""
        exact = self._blended(samples, means, torch.zeros(samples.shape))
        shares = torch.full(samples.shape, 0.3).index_fill(1, torch.tensor(-1), 0).requires_grad_()
        with torch.enable_grad():
            (slopes,) = torch.autograd.grad((self._blended(samples, means, shares) * exact).sum(), shares)
        return slopes.abs().sum(dim=0)

    def _blended(self, ids: Tensor, means: Tensor, shares: Tensor) -> Tensor:
        x = self._embed(ids)
        for depth, block in enumerate(self.text.transformer.resblocks):
            q, k, v = _project(block, x)
            if depth:
                k, v = torch.stack([k, v]).lerp(means[depth], shares[..., None])
            q, k, v = (part.unflatten(2, (block.attn.num_heads, -1)).transpose(1, 2) for part in (q, k, v))
            x = _finish(block, x, functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return functional.normalize(self._read(x[:, -1:]), dim=1)


def _project(block: Any, x: Tensor) -> tuple[Tensor, ...]:
    return functional.linear(block.ln_1(x), block.attn.in_proj_weight, block.attn.in_proj_bias).chunk(3, dim=2)


def _attend(block: Any, q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None = None, causal: bool = False) -> Tensor:
    """The runtime's own operator, which torch can export but not differentiate."""
    heads = block.attn.num_heads
    return torch.onnx.ops.attention(q, k, v, visible, is_causal=causal, q_num_heads=heads, kv_num_heads=heads)[0]


def _finish(block: Any, x: Tensor, attended: Tensor) -> Tensor:
    x = x + block.ls_1(block.attn.out_proj(attended))
    return x + block.ls_2(block.mlp(block.ln_2(x)))
