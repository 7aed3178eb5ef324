"""`train --deep`: the same loss and the same batches, through the backbone's top layers."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from datagen.batches import Batches
from retrieval.encoders.backbones import fingerprint_of
from retrieval.encoders.encoder import PICTURES, TEXTS, CpuEncoder, accelerator
from retrieval.encoders.towers import load_towers
from retrieval.encoders.weights import fetch
from retrieval.errors import InputError
from retrieval.files.durable import staged
from retrieval.files.pictures import Unreadable, read_pixels
from retrieval.model.heads import WEIGHTS, head
from retrieval.model.model import Model
from retrieval.progress import log, progress
from training.adapters import AdaptedTower
from training.data import TrainingData
from training.loop import batch_loss
from training.settings import Recipe, Settings

_BATCH, _PASSES, _RATE, _HEAD_RATE, _WARM_UP = 64, 4, 3e-4, 1e-4, 10
_ANCHOR = 2  # weight of the pull towards the untuned features, against forgetting
_SAVE_EVERY = 30  # seconds


def tune_backbone(
    training_data: TrainingData,
    start: Model,
    files: Sequence[Path],
    recipe: Recipe,
    settings: Settings,
    checkpoint: Path,
    deadline: float,
) -> bytes:
    """Return the adapter. `start` has heads trained on the untuned features; `files` are the catalogue's pictures."""
    torch.manual_seed(settings.seed)
    device, backbone, reader = accelerator() or "cpu", training_data.backbone, CpuEncoder(training_data.backbone)
    modules = load_towers(fetch(backbone.name, backbone)).modules
    clip = modules[TEXTS].get_submodule("clip")
    pictures, texts = (AdaptedTower(modules[name].to(device), clip, name == PICTURES) for name in (PICTURES, TEXTS))
    adapter = pictures.weights | texts.weights
    heads = {
        f"{t}.{w}": torch.tensor(start.tensors[f"{t}.{w}"], device=device, requires_grad=True)
        for t in ("text", "picture")
        for w in WEIGHTS
    }
    weights = adapter | heads
    optimiser = torch.optim.Adam([{"params": list(adapter.values())}, {"params": list(heads.values())}])

    def embed(tower: str, tuned: Tensor, untuned: np.ndarray) -> tuple[Tensor, Tensor]:
        drift = 1 - (tuned * torch.from_numpy(untuned).to(tuned)).sum(dim=1).mean()
        return head(tuned, {name: heads[f"{tower}.{name}"] for name in WEIGHTS}), drift

    def pixels(row: int) -> np.ndarray:
        try:
            return read_pixels(files[row], backbone.framing)
        except Unreadable as problem:
            raise InputError(
                f"{files[row]} cannot be read any more ({problem}); run `clicksight index` first."
            ) from None

    def read(wanted: list[str], untuned: np.ndarray) -> Tensor:
        """Texts that go to a separate tower for other languages keep their features."""
        tuned = texts(torch.from_numpy(reader.tokenizers[TEXTS](wanted)).to(device), wanted)
        own = torch.tensor([reader.tower_for(text) == TEXTS for text in wanted], device=device)
        return torch.where(own[:, None], tuned, torch.from_numpy(untuned).to(tuned))

    streams = [
        Batches(task.pairs, training_data.negatives, recipe.rule(task.pairs.task)) for task in training_data.tasks
    ]
    steps = settings.deep_steps or _PASSES * max(task.pairs.positives.nnz for task in training_data.tasks) // _BATCH + 1
    data = [(task.pairs.texts, task.pairs.positives.indices.tolist()) for task in training_data.tasks]
    job = fingerprint_of(backbone.fingerprint, asdict(recipe), settings.seed, steps, data)
    step, saved = _resume(checkpoint, job, weights, optimiser), time.monotonic()
    with ThreadPoolExecutor() as pool, progress("Tuning the backbone", steps - step, "steps") as advance:
        while step < steps and (step < _WARM_UP or time.monotonic() < deadline):
            random = np.random.default_rng([settings.seed, step])  # a resumed job draws what it would have
            optimiser.zero_grad()
            for task, stream in zip(training_data.tasks, streams, strict=True):
                batch = stream.draw(_BATCH, random)
                rows, untuned = batch.pictures.tolist(), task.features[batch.texts]
                seen = pictures(torch.from_numpy(np.stack(list(pool.map(pixels, rows)))).to(device), rows)
                right, picture_drift = embed("picture", seen, training_data.catalogue.features[rows])
                left, text_drift = embed("text", read([task.pairs.texts[row] for row in batch.texts], untuned), untuned)
                loss = batch_loss(left, right, batch, recipe) + _ANCHOR * (picture_drift + text_drift)
                (loss / len(streams)).backward()
            for group, rate in zip(optimiser.param_groups, (_RATE, _HEAD_RATE), strict=True):
                group["lr"] = rate * min((step + 1) / _WARM_UP, 1, 2 * (1 - step / steps))
            optimiser.step()
            step += 1
            if time.monotonic() - saved > _SAVE_EVERY:
                _save(checkpoint, job, step, weights, optimiser)
                saved = time.monotonic()
            advance(1)
    _save(checkpoint, job, step, weights, optimiser)
    return save({name: weight.detach().cpu() for name, weight in adapter.items()})


def _save(checkpoint: Path, job: str, step: int, weights: dict[str, Tensor], optimiser: torch.optim.Optimizer) -> None:
    state = {
        f"{name}/{key}": value for name, weight in weights.items() for key, value in optimiser.state[weight].items()
    }
    with staged(checkpoint) as draft:
        draft.write_bytes(
            save({name: t.detach().cpu() for name, t in (weights | state).items()}, {"job": job, "step": str(step)})
        )


@torch.no_grad()
def _resume(checkpoint: Path, job: str, weights: dict[str, Tensor], optimiser: torch.optim.Optimizer) -> int:
    """Return the step to go on from: 0 unless the checkpoint is of this very job."""
    if not checkpoint.exists():
        return 0
    with safe_open(checkpoint, "pt") as file:
        notes = file.metadata()
    if notes["job"] != job:
        log.info("The data has changed since --deep was interrupted, so it starts afresh.")
        return 0
    for key, tensor in load_file(checkpoint).items():
        name, _, part = key.partition("/")
        if part:
            optimiser.state[weights[name]][part] = tensor if part == "step" else tensor.to(weights[name].device)
        else:
            weights[name].copy_(tensor)
    log.info("Resuming --deep from step %s.", notes["step"])
    return int(notes["step"])
