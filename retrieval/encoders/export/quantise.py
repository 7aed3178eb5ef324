"""Rewrites an ONNX graph so that its linear layers run in int8.

Plain dynamic quantisation ruins vision transformers: a few tokens and channels are hundreds of times
larger than the rest, and one scale per tensor rounds the rest away. Here every token gets its own
scale at run time, and channels are centred and evened out beforehand, from a calibration run.
"""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from retrieval.encoders.sessions import open_session

_CONTRIB = "com.microsoft"
_SMALLEST_WEIGHT = 64 * 64  # below this, quantising the input costs more than it saves
_MOST_TOKENS = 640  # kept from a batch of samples; all of a large tower's would take gigabytes
_EVEN = 4  # tokens count as alike when the largest is within this factor of the median


@dataclass(frozen=True)
class Precision:
    exact_share: float  # of the layers, from the first, left in float
    per_token: bool  # everywhere, or only where tokens differ much in size; the latter suits batches of one only


def quantise(traced: Path, samples: Sequence[np.ndarray], precision: Precision) -> onnx.ModelProto:
    """Return the float model in this file in int8, calibrated on these batches of inputs.

    ONNX cannot serialise a model over 2 GiB, so weights stay in their own file until they are needed.
    """
    model = onnx.load(traced, load_external_data=False)
    op = _Writer(model.graph, traced.parent)
    layers = [node for node in model.graph.node if _is_linear(node, op.weights)]
    layers = layers[round(precision.exact_share * len(layers)) :]
    seen = _calibrate(traced, sorted({node.input[0] for node in layers}), samples)
    chosen = {node.output[0] for node in layers}
    biases = _biases(model.graph, chosen, op)
    folded = {add.output[0] for add, _ in biases.values()}
    for node in list(model.graph.node):
        if node.output[0] in chosen:
            add, bias = biases.get(node.output[0], (node, np.zeros(1, np.float32)))
            _write_layer(op, node, add.output[0], bias, seen[node.input[0]], precision.per_token)
        elif node.output[0] not in folded:
            op.nodes.append(node)
    op.finish()
    model.opset_import.append(helper.make_opsetid(_CONTRIB, 1))
    onnx.load_external_data_for_model(model, str(traced.parent))
    return model


def round_weights(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return int8 [inputs, outputs] and a scale per output.

    x86 without VNNI adds each two neighbouring products in 16 bits and saturates. Keeping the sum
    of each two neighbouring weights within 128 rules that out, and costs less than a whole bit.
    """
    pairs = np.abs(weight[0:-1:2] + weight[1::2]).max(axis=0)
    scale = np.maximum(np.maximum(np.abs(weight).max(axis=0), pairs), 1e-12) / 127
    return np.round(weight / scale).astype(np.int8), scale.astype(np.float32)


def _write_layer(
    op: "_Writer", product: onnx.NodeProto, output: str, bias: np.ndarray, seen: np.ndarray, per_token: bool
) -> None:
    x, weight = product.input[0], op.array(product.input[1])
    low, high = np.median(seen.min(axis=1)), np.median(seen.max(axis=1))
    zero = 128
    if -low < high / 4:  # after a GELU: mostly zeros, which centring would turn into rounding noise
        if not per_token:  # a few channels are a hundred times the rest, and would set the scale of every token
            evening = np.sqrt(np.maximum(np.quantile(seen, 0.999, axis=0), 1) / _rms(weight, axis=1)).astype(np.float32)
            x, seen, weight = op("Mul", x, 1 / evening), seen / evening, weight * evening[:, None]
            low, high = np.median(seen.min(axis=1)), np.median(seen.max(axis=1))
        zero = max(4, round(255 * -low / (high - low)))
    elif per_token or op.norm_before(x):
        mean = seen.mean(axis=0)
        spread = _rms((seen - mean) / _rms(seen - mean, axis=1)[:, None], axis=0)
        evening = np.sqrt(np.maximum(spread, 0.1) / _rms(weight, axis=1))
        x, seen = _shift(op, x, mean, 1 / evening), (seen - mean) / evening
        bias, weight = bias + mean @ weight, weight * evening[:, None]
    rounded, scale = round_weights(weight)
    bias = bias + seen.mean(axis=0) @ (weight - rounded * scale)  # the part of the rounding error that is constant
    bias = bias.astype(np.float32)
    sizes = np.abs(seen).max(axis=1)
    if not per_token and sizes.max() < _EVEN * np.median(sizes):
        op("DynamicQuantizeMatMul", x, rounded, scale, "", bias, output=output, domain=_CONTRIB)
        return

    last = np.array([1])
    rows = op("Reshape", x, np.array([-1, len(weight)]))  # [tokens, inputs]
    above = op("Mul", op("ReduceMax", rows, last, keepdims=0), np.float32(1 / (255 - zero)))
    below = op("Mul", op("ReduceMin", rows, last, keepdims=0), np.float32(-1 / zero))
    step = op("Max", above, below, np.float32(1e-12))  # [tokens]
    rows = op("QuantizeLinear", rows, step, op("Expand", np.uint8(zero), op("Shape", step)), axis=0)
    y = op("MatMulIntegerToFloat", rows, rounded, np.float32(1), scale, np.uint8(zero), domain=_CONTRIB)
    y = op("Mul", y, op("Unsqueeze", step, last))
    shape = op("Concat", op("Shape", x, end=-1), np.array([weight.shape[1]]), axis=0)
    op("Add", op("Reshape", y, shape), bias, output=output)


def _shift(op: "_Writer", x: str, mean: np.ndarray, factor: np.ndarray) -> str:
    """`(x - mean) * factor`, at no cost where it can go into the layer norm that makes `x`."""
    norm = op.norm_before(x)
    if norm is None:
        return op("Mul", op("Sub", x, mean), factor)
    gain, offset = op.array(norm.input[1]), op.array(norm.input[2])
    norm.input[1:] = [op.constant(gain * factor), op.constant((offset - mean) * factor)]
    return x


def _rms(values: np.ndarray, axis: int) -> np.ndarray:
    return np.sqrt(np.square(values).mean(axis=axis) + 1e-10)


def _is_linear(node: onnx.NodeProto, weights: dict[str, TensorProto]) -> bool:
    if node.op_type != "MatMul" or node.input[1] not in weights:
        return False
    dims = weights[node.input[1]].dims
    return len(dims) == 2 and dims[0] * dims[1] >= _SMALLEST_WEIGHT


def _biases(graph: onnx.GraphProto, products: set[str], op: "_Writer") -> dict[str, tuple[onnx.NodeProto, np.ndarray]]:
    """For each product that is only added to a vector of weights: that addition, and the vector."""
    found = {}
    for node in graph.node:
        if node.op_type == "Add":
            for product, bias in (node.input, reversed(node.input)):
                if product in products and op.uses[product] == 1 and bias in op.weights and op.array(bias).ndim == 1:
                    found[product] = (node, op.array(bias))
    return found


def _calibrate(traced: Path, names: list[str], samples: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Return the named tensors, each as [tokens, channels], over the samples."""
    if not names:
        return {}
    model = onnx.load(traced, load_external_data=False)
    model.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names)
    onnx.save(model, watched := traced.with_stem("watched"))
    session = open_session(watched)
    runs = [[_some_tokens(tensor) for tensor in session.run(names, {"input": sample})] for sample in samples]
    return {name: np.concatenate([run[i] for run in runs]) for i, name in enumerate(names)}


def _some_tokens(tensor: np.ndarray) -> np.ndarray:
    tokens = tensor.reshape(-1, tensor.shape[-1])
    return tokens[:: -(-len(tokens) // _MOST_TOKENS)].copy()


class _Writer:
    """Collects the nodes that replace a graph's; arrays given as inputs become weights."""

    def __init__(self, graph: onnx.GraphProto, folder: Path) -> None:
        self.graph, self._folder = graph, folder
        self.nodes: list[onnx.NodeProto] = []
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.uses = Counter(name for node in graph.node if node.op_type != "Shape" for name in node.input)
        self._norms = {node.output[0]: node for node in graph.node if node.op_type == "LayerNormalization"}

    def __call__(self, kind: str, *inputs: object, output: str = "", domain: str = "", **settings: Any) -> str:
        name = f"int8_step_{len(self.nodes)}"
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [output or name], name, domain=domain, **settings))
        return output or name

    def constant(self, value: object) -> str:
        name = f"int8_weight_{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def array(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(copy(self.weights[name]), str(self._folder))  # reading fills the tensor

    def norm_before(self, name: str) -> onnx.NodeProto | None:
        """The layer norm that makes this tensor, if nothing else reads it."""
        norm = self._norms.get(name)
        fits = norm and self.uses[name] == 1 and sum(part in self.weights for part in norm.input[1:]) == 2
        return norm if fits else None

    def finish(self) -> None:
        del self.graph.node[:]
        self.graph.node.extend(self.nodes)
        used = {name for node in self.nodes for name in node.input}
        for i in reversed(range(len(self.graph.initializer))):
            if self.graph.initializer[i].name not in used:
                del self.graph.initializer[i]
