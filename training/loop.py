"""The multitask loop: each step averages the loss of a batch of queries and a batch of titles, over the same heads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from datagen.batches import Batch, Batches
from datagen.negatives import Negatives
from datagen.sets import Pairs
from retrieval.model.heads import WEIGHTS, head
from training.losses import info_nce, positive_aware_triplet, triplet
from training.mining import hardest
from training.settings import Recipe
from training.trainer import Schedule, optimise

Heads = dict[str, dict[str, Tensor]]  # by tower
_CHECKS, _WARM_CHECKS = 8, 2
_WARM_STEPS, _WARM_RATE = 0.25, 0.5  # as shares of the usual


@dataclass(frozen=True)
class Task:
    pairs: Pairs
    features: np.ndarray  # of its texts


def batch_loss(texts: Tensor, pictures: Tensor, batch: Batch, recipe: Recipe) -> Tensor:
    """`texts` and `pictures` are the batch's, in the learned space."""
    allowed = torch.from_numpy(batch.allowed).to(texts.device)
    positives = pictures.index_select(0, torch.from_numpy(batch.positives).to(texts.device))
    contrast = info_nce(texts, positives, pictures, allowed, recipe.temperature)
    if recipe.loss == "info-nce":
        return contrast.mean()
    rows, valid = hardest(texts if recipe.mine_near == "text" else positives, pictures, allowed, recipe.negatives)
    negatives = pictures.index_select(0, rows.flatten()).unflatten(0, rows.shape)
    if recipe.loss == "triplet":
        return (triplet(texts, positives, negatives, valid) + recipe.info_nce * contrast).mean()
    return (positive_aware_triplet(texts, positives, negatives, valid, recipe.eta) + recipe.info_nce * contrast).mean()


def fit_heads(
    tasks: Sequence[Task],
    pictures: np.ndarray,
    negatives: Negatives,
    recipe: Recipe,
    seed: int,
    judge: Callable[[dict[str, np.ndarray]], float] | None,
    device: str = "cpu",
    start: Mapping[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Return the weights that `judge` scored highest, stopping early once it sees no more gain; or else the last.

    From the heads of `start`, a few steps are enough.
    """
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    pairs = max(task.pairs.positives.nnz for task in tasks)
    one_pass = pairs / recipe.batch
    steps = recipe.steps or int(np.clip(max(4 * one_pass, min(8 * one_pass, 500) / len(tasks)), 250, 4000))
    if start is None:
        heads = _new_heads(tasks, pictures, recipe, random, device)
        schedule = Schedule(steps, recipe.rate, recipe.decay, _CHECKS)
    else:
        heads = {
            tower: {w: torch.tensor(start[f"{tower}.{w}"], device=device, requires_grad=w != "mean") for w in WEIGHTS}
            for tower in ("text", "picture")
        }
        schedule = Schedule(max(int(_WARM_STEPS * steps), 20), _WARM_RATE * recipe.rate, recipe.decay, _WARM_CHECKS)

    def dropout(x: Tensor) -> Tensor:  # torch's own draws its mask several times more slowly on a CPU
        return x * ((torch.rand_like(x) >= recipe.dropout) / (1 - recipe.dropout))

    streams = [Batches(task.pairs, negatives, recipe.rule(task.pairs.task)) for task in tasks]

    def embed(tower: str, features: np.ndarray) -> Tensor:
        return head(torch.from_numpy(features).to(device).float(), heads[tower], dropout)

    def loss(task: Task, stream: Batches) -> Tensor:
        batch = stream.draw(recipe.batch, random)
        texts = embed("text", task.features[batch.texts])
        return batch_loss(texts, embed("picture", pictures[batch.pictures]), batch, recipe)

    losses = (torch.stack(list(map(loss, tasks, streams))).mean() for _ in range(schedule.steps))
    weights = {f"{tower}.{name}": weight for tower in heads for name, weight in heads[tower].items()}
    return optimise(weights, losses, schedule, judge)


def _new_heads(
    tasks: Sequence[Task], pictures: np.ndarray, recipe: Recipe, random: np.random.Generator, device: str
) -> Heads:
    """Both heads start as the same projection of centred features, so training starts from the backbone's ranking."""

    def sample(features: np.ndarray, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(features[random.permutation(rows)[:10_000]]).float()

    used = np.unique(np.concatenate([task.pairs.positives.indices for task in tasks]))
    samples = {
        "text": torch.cat([sample(task.features, np.arange(len(task.features))) for task in tasks]),
        "picture": sample(pictures, used),
    }
    spread = torch.stack([x.T.cov(correction=0) for x in samples.values()]).sum(dim=0)
    axes = torch.linalg.eigh(spread).eigenvectors[:, -recipe.width :]
    size, width = axes.shape
    heads = {}
    for tower, x in samples.items():
        learned = {
            "skip": axes.clone(memory_format=torch.contiguous_format),
            "inner": torch.randn(size, recipe.hidden) / size**0.5,
            "bias": torch.zeros(recipe.hidden),
            "outer": torch.zeros(recipe.hidden, width),
        }
        heads[tower] = {"mean": x.mean(dim=0).to(device)} | {
            name: w.to(device).requires_grad_() for name, w in learned.items()
        }
    return heads
