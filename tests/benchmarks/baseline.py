"""The baseline: open_clip's default backbone, as it comes, in ONNX Runtime fp32, which the fastest peers use."""

import time

import numpy as np
import torch

from retrieval.encoders.backbones import DEFAULT, find_backbone
from retrieval.encoders.encoder import CpuEncoder
from retrieval.encoders.sessions import onnxruntime
from retrieval.encoders.towers import load_towers
from retrieval.encoders.weights import fetch


class Baseline:
    """Only the model is timed: decoding, tokenising, storing and searching are free to it."""

    def __init__(self, folder):
        self.encoder = CpuEncoder(find_backbone(DEFAULT))
        examples = {"visual": torch.zeros(2, 3, 224, 224), "text": torch.zeros(2, 64, dtype=torch.long)}
        if not all((folder / f"baseline-{name}.onnx").exists() for name in examples):
            clip = load_towers(fetch(DEFAULT)).modules["texts"].clip
            for name, example in examples.items():
                shapes = ({0: torch.export.Dim("batch")},)
                file = folder / f"baseline-{name}.onnx"
                torch.onnx.export(
                    getattr(clip, name), (example,), file, input_names=["x"], dynamic_shapes=shapes, verbose=False
                )
        self.visual, self.text = (onnxruntime.InferenceSession(folder / f"baseline-{name}.onnx") for name in examples)

    def pictures_a_second(self):
        """At the better of two batch sizes."""
        rates = []
        for size in (1, 8):
            pixels = np.random.default_rng(0).normal(size=(size, 3, 224, 224)).astype(np.float32)
            self.visual.run(None, {"x": pixels})
            rates.append(size / np.median([timed(self.visual.run, None, {"x": pixels}) for _ in range(24 // size)]))
        return max(rates)

    def query_seconds(self, texts):
        return np.median(
            [timed(self.text.run, None, {"x": self.encoder.tokenizers["texts"]([text])}) for text in texts]
        )

    def queries_a_second(self, texts):
        """At the better of two batch sizes."""
        batches = (
            [self.encoder.tokenizers["texts"](texts[i : i + size]) for i in range(0, 32, size)] for size in (1, 16)
        )
        return max(32 / sum(timed(self.text.run, None, {"x": ids}) for ids in own) for own in batches)


def timed(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started
