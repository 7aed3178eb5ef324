import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from training.losses import info_nce, positive_aware_triplet, triplet
from training.mining import hardest

cases = given(st.integers(0, 2**31), st.integers(1, 6), st.integers(1, 5))


def vectors(*shape):
    return torch.nn.functional.normalize(torch.randn(*shape, 4, dtype=torch.float64), dim=-1)


def distance(a, b):
    return sum((x - y) ** 2 for x, y in zip(a.tolist(), b.tolist(), strict=True))


@cases
def test_losses_match_naive_loops(seed, batch, count):
    torch.manual_seed(seed)
    texts, positives, negatives, valid = (
        vectors(batch),
        vectors(batch),
        vectors(batch, count),
        torch.rand(batch, count) < 0.7,
    )
    aware = positive_aware_triplet(texts, positives, negatives, valid, eta=1.5)
    plain = triplet(texts, positives, negatives, valid, margin=0.3)
    contrast = info_nce(texts, positives, negatives[0], valid, temperature=0.5)
    for i, text in enumerate(texts):
        near = distance(text, positives[i])
        far = [distance(text, negatives[i, j]) for j in range(count) if valid[i, j]]
        assert aware[i].item() == pytest.approx(near + sum(max(0, 1.5 - d) for d in far))
        assert plain[i].item() == pytest.approx(sum(max(0, 0.3 + near - d) for d in far))
        odds = [math.exp(text @ other / 0.5) for other in (positives[i], *negatives[0][valid[i]])]
        assert contrast[i].item() == pytest.approx(-math.log(odds[0] / sum(odds)))


@cases
def test_loss_is_unchanged_by_rotation_and_never_negative(seed, batch, count):
    torch.manual_seed(seed)
    parts = vectors(batch), vectors(batch), vectors(batch, count)
    rotation = torch.linalg.qr(torch.randn(4, 4, dtype=torch.float64)).Q
    loss = positive_aware_triplet(*parts)
    assert (loss >= 0).all()
    assert torch.allclose(loss, positive_aware_triplet(*(part @ rotation for part in parts)))


def test_only_the_positive_aware_loss_sees_both_distances_grow():
    def at(angle):
        return torch.tensor([[math.cos(angle), math.sin(angle)]])

    close, drifted = (at(0), at(0), at(1.6)[None]), (at(0), at(1.2), at(2.8)[None])
    assert triplet(*close) == triplet(*drifted) == positive_aware_triplet(*close) == 0
    assert positive_aware_triplet(*drifted) > 1


def test_a_text_without_negatives_has_a_finite_gradient():
    texts, nobody = vectors(2).requires_grad_(), torch.zeros(2, 3, dtype=torch.bool)
    loss = info_nce(texts, vectors(2), vectors(3), nobody) + positive_aware_triplet(
        texts, vectors(2), vectors(2, 3), nobody
    )
    loss.sum().backward()
    assert texts.grad.isfinite().all() and texts.grad.any()


@cases
def test_mining_takes_the_nearest_allowed(seed, batch, count):
    torch.manual_seed(seed)
    anchors, candidates, allowed = vectors(batch), vectors(4), torch.rand(batch, 4) < 0.6
    rows, valid = hardest(anchors, candidates, allowed, count)
    for i in range(batch):
        nearest = sorted((j for j in range(4) if allowed[i, j]), key=lambda j: distance(anchors[i], candidates[j]))
        assert rows[i][valid[i]].tolist() == nearest[:count]
