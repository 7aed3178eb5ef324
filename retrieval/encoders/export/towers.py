"""Exports a backbone's towers to the CPU runtime, and checks each against torch."""

import json
import logging
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from retrieval.encoders.description import DESCRIPTION, PICTURES, Backbone
from retrieval.encoders.export.openvino_weights import write_openvino
from retrieval.encoders.export.pruned_tower import PrunedTextTower
from retrieval.encoders.export.quantise import Precision, quantise
from retrieval.encoders.lazy_tokenizer import write_token_table
from retrieval.encoders.openvino_tower import OPENVINO_FILE, OpenVinoTower
from retrieval.encoders.samples import joined_probes, sample_picture, word_runs
from retrieval.encoders.sessions import CORES, open_session
from retrieval.encoders.tokens import Tokenising, Tokenizer
from retrieval.encoders.towers import TextTower, load_towers
from retrieval.encoders.vectors import unit
from retrieval.encoders.weights import Weights
from retrieval.errors import InputError
from retrieval.progress import log

# The least cosine to torch on the samples. Real pictures fare worse than these drawn ones.
_PICTURE_PARITY, _TEXT_PARITY = 0.997, 0.985
_OPENVINO_PARITY = 0.995  # it is not calibrated on drawn pictures, so real ones fare no worse
_SPARE_POSITIONS = (0, 14)
_WORTH_IT = 0.95  # of ONNX Runtime's time
_QUICK_ENOUGH = 0.01  # seconds a picture; below this, a second runtime is not worth its start-up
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
class _Trial:
    worst: float  # cosine to torch
    seconds: float  # of processor time, for one input


@dataclass(frozen=True)
class _Samples:
    calibration: np.ndarray
    check: np.ndarray
    expected: np.ndarray  # torch's features of `check`

    @classmethod
    def of(cls, tower: nn.Module, calibration: np.ndarray, check: np.ndarray) -> "_Samples":
        return cls(calibration, check, unit(tower(torch.from_numpy(check)).numpy()))

    def trial(self, run: Callable[[np.ndarray], np.ndarray]) -> _Trial:
        features, times = [], [time.process_time()]
        for row in self.check:
            features.append(run(row[None]))
            times.append(time.process_time())
        return _Trial(
            float((unit(np.concatenate(features)) * self.expected).sum(axis=1).min()), float(np.diff(times).min())
        )


@torch.no_grad()
def export(weights: Weights, folder: Path) -> None:
    log.info("Preparing %s for this machine; this happens once and takes a minute or two.", weights.name)
    towers = load_towers(weights)
    pixels = np.stack([sample_picture(seed, towers.framing.width, towers.framing.height) for seed in range(16)])
    tower = towers.modules.pop(PICTURES)
    samples = _Samples.of(tower, pixels[:8], pixels[8:])
    with _traced(tower, samples.calibration[:2], folder) as traced:
        if not _write(traced, samples, _FOR_PICTURES, folder / f"{PICTURES}.onnx"):
            raise _unfaithful(PICTURES)
        if find_spec("openvino"):
            _add_openvino_if_faster(traced, samples, folder)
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
    ids = tokenizer(joined_probes(0, 64))
    samples = _Samples.of(tower, ids[::2].copy(), ids[1::2].copy())
    _halve_tables(tower)
    for candidate, how in _candidates(tower, tokenizer, samples):
        precisions = _PRECISIONS if singly or how.padded else _FOR_BATCHES
        with _traced(candidate, samples.calibration[:2], file.parent, None if how.padded else how.context) as traced:
            if _write(traced, samples, precisions, file):
                return how
    raise _unfaithful(file.stem)


def _candidates(tower: nn.Module, tokenizer: Tokenizer, samples: _Samples) -> Iterator[tuple[nn.Module, Tokenising]]:
    """Forms of a text tower, fastest first."""
    if isinstance(tower, TextTower) and PrunedTextTower.suits(tower):
        for spare in _SPARE_POSITIONS:
            pruned = PrunedTextTower(tower, torch.from_numpy(tokenizer(word_runs())), spare)
            if samples.trial(_torch_runner(pruned)).worst >= _TEXT_PARITY:
                yield pruned, replace(tokenizer.settings, padded=not pruned.causal)
    yield tower, tokenizer.settings


def _write(traced: Path, samples: _Samples, precisions: Sequence[Precision], file: Path) -> bool:
    """Write the fastest export that agrees with torch, and say whether there was one."""
    data = file.with_suffix(".data")
    for precision in precisions:
        model = quantise(traced, np.array_split(samples.calibration, 4), precision)
        data.write_bytes(b"")  # onnx appends, and would make the file readable by its owner only
        onnx.external_data_helper.convert_model_to_external_data(model, location=data.name)
        onnx.save(model, file)
        del model
        worst = samples.trial(_runner(file, CORES)).worst
        log.debug("%s, %s: worst cosine %.4f", file.stem, precision, worst)
        if worst >= (_PICTURE_PARITY if file.stem == PICTURES else _TEXT_PARITY):
            return True
    return False


def _add_openvino_if_faster(traced: Path, samples: _Samples, folder: Path) -> None:
    """Which runtime is faster depends on the processor and on the tower's widths, so both are timed."""
    file, usual = folder / OPENVINO_FILE, samples.trial(_runner(folder / f"{PICTURES}.onnx", 1))
    if usual.seconds < _QUICK_ENOUGH or not write_openvino(traced, samples.check.shape[1:], file):
        return
    other = samples.trial(OpenVinoTower(file, threads=1))
    log.debug("ONNX Runtime: %s; OpenVINO: %s", usual, other)
    if not (other.seconds < _WORTH_IT * usual.seconds and other.worst >= _OPENVINO_PARITY):
        file.unlink()
        file.with_suffix(".bin").unlink()


def _runner(file: Path, threads: int) -> Callable[[np.ndarray], np.ndarray]:
    session = open_session(file, threads)
    return lambda inputs: session.run(None, {"input": inputs})[0]


def _torch_runner(tower: nn.Module) -> Callable[[np.ndarray], np.ndarray]:
    return lambda inputs: tower(torch.from_numpy(inputs)).numpy()


def _unfaithful(tower: str) -> InputError:
    return InputError(f"This backbone's {tower} tower does not export to the CPU runtime faithfully; choose another.")


@contextmanager
def _traced(tower: nn.Module, example: np.ndarray, folder: Path, longest: int | None = None) -> Iterator[Path]:
    """A passing file with the tower in float, for any batch size and, with `longest`, any text length up to it."""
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
    with TemporaryDirectory(dir=folder) as scratch:  # the system's own may be too small
        program.save(file := Path(scratch, "float.onnx"), external_data=True)
        del program
        yield file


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
