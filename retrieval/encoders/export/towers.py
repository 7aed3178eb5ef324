"""Exports a backbone's towers to the CPU runtime, and checks each against torch."""

import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from retrieval.encoders.backbones import DESCRIPTION, Backbone
from retrieval.encoders.encoder import PICTURES, unit
from retrieval.encoders.export.pruned_tower import PrunedTextTower
from retrieval.encoders.export.quantise import Precision, quantise
from retrieval.encoders.lazy_tokenizer import write_token_table
from retrieval.encoders.samples import joined_probes, sample_picture
from retrieval.encoders.sessions import open_session
from retrieval.encoders.tokens import Tokenising, Tokenizer
from retrieval.encoders.towers import TextTower, load_towers
from retrieval.encoders.weights import Weights
from retrieval.errors import InputError
from retrieval.progress import log

# The least cosine to torch on the samples. Real pictures fare worse than these drawn ones.
_PICTURE_PARITY, _TEXT_PARITY = 0.997, 0.985
# Tried in turn, fastest first. Picture towers magnify errors made in their first block.
_PRECISIONS = (
    Precision(0, False),
    Precision(0, True),
    Precision(1 / 12, True),
    Precision(1 / 3, True),
    Precision(1, True),
)
_FOR_BATCHES, _FOR_PICTURES = _PRECISIONS[1:], _PRECISIONS[2:]


@dataclass(frozen=True)
class _Samples:
    calibration: np.ndarray
    check: np.ndarray
    expected: np.ndarray  # torch's features of `check`

    @classmethod
    def of(cls, tower: nn.Module, calibration: np.ndarray, check: np.ndarray) -> "_Samples":
        return cls(calibration, check, unit(tower(torch.from_numpy(check)).numpy()))


@torch.no_grad()
def export(weights: Weights, folder: Path) -> None:
    log.info("Preparing %s for this machine; this happens once and takes a minute or two.", weights.name)
    towers = load_towers(weights)
    pixels = np.stack([sample_picture(seed, towers.framing.width, towers.framing.height) for seed in range(16)])
    tower = towers.modules.pop(PICTURES)
    samples = _Samples.of(tower, pixels[:8], pixels[8:])
    if not _write(tower, samples, _FOR_PICTURES, folder / f"{PICTURES}.onnx"):
        raise _unfaithful(PICTURES)
    tokenising = {}
    for name, (vocabulary, settings) in towers.tokenizers.items():
        vocabulary.save(str(folder / f"{name}.json"), pretty=False)
        write_token_table(folder / f"{name}.json")
        tokenizer = Tokenizer(folder / f"{name}.json", settings)
        tokenising[name] = write_text_tower(towers.modules.pop(name), tokenizer, folder / f"{name}.onnx")
    dimensions = samples.expected.shape[1]
    backbone = Backbone(weights.name, weights.revision, dimensions, towers.framing, tokenising, *weights.fingerprints)
    backbone = backbone.tuned(weights.adapter) if weights.adapter else backbone
    (folder / DESCRIPTION).write_text(json.dumps(backbone.to_json()))


@torch.no_grad()
def write_text_tower(tower: nn.Module, tokenizer: Tokenizer, file: Path, singly: bool = False) -> Tokenising:
    """Return how texts are to be tokenised for the export. It is faster if run `singly`, as a padded tower is."""
    settings, ids = tokenizer.settings, tokenizer(joined_probes(0, 64))
    samples = _Samples.of(tower, ids[::2].copy(), ids[1::2].copy())
    _halve_tables(tower)
    candidates = [(tower, settings)]
    if isinstance(tower, TextTower) and PrunedTextTower.suits(tower):
        lean = PrunedTextTower(tower, torch.from_numpy(tokenizer(joined_probes(40, 80))))
        candidates.insert(0, (lean, replace(settings, padded=not lean.causal)))
    for candidate, how in candidates:
        precisions = _PRECISIONS if singly or how.padded else _FOR_BATCHES
        if _write(candidate, samples, precisions, file, None if how.padded else how.context):
            return how
    raise _unfaithful(file.stem)


def _write(
    tower: nn.Module, samples: _Samples, precisions: Sequence[Precision], file: Path, longest: int | None = None
) -> bool:
    """Write the fastest export that agrees with torch, and say whether there was one."""
    data = file.with_suffix(".data")
    for precision in precisions:
        model = trace(tower, samples.calibration[:2], longest)
        quantise(model, np.array_split(samples.calibration, 4), precision)
        data.write_bytes(b"")  # onnx appends, and would make the file readable by its owner only
        onnx.external_data_helper.convert_model_to_external_data(model, location=data.name)
        onnx.save(model, file)
        session = open_session(file)
        got = np.concatenate([session.run(None, {"input": row[None]})[0] for row in samples.check])
        worst = (unit(got) * samples.expected).sum(axis=1).min()
        log.debug("%s, %s: worst cosine %.4f", file.stem, precision, worst)
        if worst >= (_PICTURE_PARITY if file.stem == PICTURES else _TEXT_PARITY):
            return True
    return False


def _unfaithful(tower: str) -> InputError:
    return InputError(f"This backbone's {tower} tower does not export to the CPU runtime faithfully; choose another.")


def trace(tower: nn.Module, example: np.ndarray, longest: int | None = None) -> onnx.ModelProto:
    """The tower as a float graph for any batch size and, with `longest`, any text length up to it."""
    shape = {0: torch.export.Dim("batch")} | ({1: torch.export.Dim("length", max=longest)} if longest else {})
    for chatty in ("torch.onnx", "onnxscript"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            tower.eval(),
            (torch.from_numpy(example[:, : longest - 1] if longest else example).contiguous(),),
            input_names=["input"],
            dynamic_shapes=(shape,),
            opset_version=23,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


class _HalfEmbedding(nn.Module):
    def __init__(self, embedding: nn.Embedding) -> None:
        super().__init__()
        self.table = nn.Buffer(embedding.weight.half())

    def forward(self, ids: Tensor) -> Tensor:
        return nn.functional.embedding(ids, self.table).float()


def _halve_tables(tower: nn.Module) -> None:
    """Token embeddings are most of a multilingual tower's size; keep them as float16."""
    for module in list(tower.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Embedding and child.num_embeddings > 10_000:
                setattr(module, name, _HalfEmbedding(child))
