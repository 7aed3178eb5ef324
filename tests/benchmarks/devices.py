"""A GPU's speed and parity, and the export of towers over 2 GiB. The weights are random, so nothing is downloaded.

python -m tests.benchmarks.devices gpu
python -m tests.benchmarks.devices large ViT-H-14
"""

import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import open_clip
import torch
from PIL import Image
from safetensors.torch import save_file

from retrieval.encoders.accelerated import TorchEncoder
from retrieval.encoders.backbones import find_backbone, runtime_folder
from retrieval.encoders.cpu import BulkCpuEncoder, CpuEncoder
from retrieval.encoders.devices import accelerator
from retrieval.encoders.samples import sample_picture, word_runs
from retrieval.encoders.sessions import CORES
from retrieval.encoders.weights import CHECKPOINT, CONFIG


def random_backbone(architecture, folder):
    """The architecture as open_clip has it, but reading CLIP's own tokens, which need no download either."""
    config = open_clip.get_model_config(architecture)
    config["text_cfg"].pop("hf_tokenizer_name", None)
    (folder / CONFIG).write_text(json.dumps({"model_cfg": config, "preprocess_cfg": {}}))
    torch.manual_seed(0)
    model = open_clip.create_model(architecture)
    pictures = sum(weight.nbytes for weight in model.visual.parameters()) / 2**30
    texts = sum(weight.nbytes for weight in model.parameters()) / 2**30 - pictures
    save_file(model.state_dict(), folder / CHECKPOINT)
    del model
    started = time.perf_counter()
    backbone = find_backbone(f"local-dir:{folder}")
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{architecture}: towers of {pictures:.2f} and {texts:.2f} GiB, prepared in {seconds:.0f} s and {peak:.1f} GB"
    )
    print("  files:", sorted(file.name for file in runtime_folder(backbone).iterdir()))
    return backbone


def photos(folder, count):
    """JPEGs of 640 by 480, of which 64 differ."""
    for seed in range(min(count, 64)):
        Image.fromarray(sample_picture(100 + seed, 640, 480)).save(folder / f"{seed}.jpg", quality=90)
    return [folder / f"{number % 64}.jpg" for number in range(count)]


def compare(label, encoder, exact, files, texts):
    figures = []
    for name, inputs, encode in (
        ("pictures", files, lambda own, some: np.stack(list(own.pictures(some)))),
        ("texts", texts, lambda own, some: own.texts(some)),
    ):
        worst = (encode(encoder, inputs[:32]) * encode(exact, inputs[:32])).sum(axis=1).min()
        started = time.perf_counter()
        encode(encoder, inputs)
        figures.append(
            f"{len(inputs) / (time.perf_counter() - started):,.1f} {name} a second, worst cosine {worst:.5f}"
        )
    print(f"  {label}: {'; '.join(figures)}")


def gpu(folder, architecture="ViT-B-16-SigLIP2"):
    backbone, device = random_backbone(architecture, folder), accelerator()
    exact, files, texts = TorchEncoder(backbone, "cpu"), photos(folder, 12_000), word_runs() * 20
    for half in (False, None):
        encoder = TorchEncoder(backbone, device, half)
        compare(f"{device}, half precision for {sorted(encoder.halved)}", encoder, exact, files, texts)
    for encoder in (CpuEncoder(backbone), BulkCpuEncoder(backbone)):
        compare(f"{type(encoder).__name__}, {CORES} cores", encoder, exact, files[: 40 * CORES], texts[:600])


def large(folder, architecture="ViT-H-14"):
    backbone = random_backbone(architecture, folder)
    exact = TorchEncoder(backbone, accelerator() or "cpu", half=False)
    compare(f"{CORES} cores", BulkCpuEncoder(backbone), exact, photos(folder, 32), word_runs()[:64])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CLICKSIGHT_CACHE"] = f"{scratch}/cache"
        {"gpu": gpu, "large": large}[sys.argv[1]](Path(scratch), *sys.argv[2:])
