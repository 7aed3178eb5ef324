"""Writes a picture tower for OpenVINO: only the weights are rounded, as it quantises activations as it runs."""

from pathlib import Path

import numpy as np

from retrieval.encoders.openvino_tower import import_openvino, layer_norms


def write_openvino(traced: Path, shape: tuple[int, ...], file: Path) -> bool:
    """Write the float ONNX tower for one picture of this shape, and say whether it is of a kind that can be."""
    openvino = import_openvino()
    ops = openvino.opset13
    try:
        model = openvino.Core().read_model(traced)
        model.reshape([1, *shape])
    except (RuntimeError, openvino.frontend.OpConversionFailure):  # an operator that it lacks
        return False
    if not layer_norms(model):
        return False
    for node in model.get_ordered_ops():
        source = node.input_value(1).get_node() if node.get_type_name() == "MatMul" else None
        if source is not None and source.get_type_name() == "Constant" and len(source.shape) == 2:
            weight = source.get_data()  # [inputs, outputs]
            low, high = weight.min(axis=0, keepdims=True).clip(max=0), weight.max(axis=0, keepdims=True).clip(min=0)
            scale = np.maximum(high - low, 1e-12) / 255
            zero = np.round(-low / scale)
            rounded = np.clip(np.round(weight / scale) + zero, 0, 255)
            steps = ops.subtract(*(ops.convert(ops.constant(part.astype(np.uint8)), "f32") for part in (rounded, zero)))
            node.input(1).replace_source_output(ops.multiply(steps, ops.constant(scale)).output(0))
    openvino.save_model(model, file, compress_to_fp16=False)
    return True
