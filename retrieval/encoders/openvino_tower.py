"""A picture tower in OpenVINO. With VNNI it outruns ONNX Runtime: it quantises inside its matrix products, and runs
the rest in bfloat16 where the processor can. Text towers gain nothing by it, as their products have few rows."""

import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

OPENVINO_FILE = "pictures.xml"
_GROUP = 64  # channels that share a scale; 128 is 8% faster, and twice as far from torch on a plain background
_EXACT_NORMS = 2  # the first block, which stays in float32: a picture tower magnifies what is rounded there


@cache
def import_openvino() -> Any:
    """Without its converter, which sends telemetry as it is imported and which the runtime does not need."""
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    return openvino


class OpenVinoTower:
    """Each thread that calls it runs a picture at a time, on a core of its own."""

    def __init__(self, file: Path, threads: int) -> None:
        openvino = import_openvino()
        core, self._local = openvino.Core(), threading.local()
        settings = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": _GROUP,
        }
        first, rest = _split(core.read_model(file))
        self._first = core.compile_model(first, "CPU", settings | {"INFERENCE_PRECISION_HINT": "f32"})
        self._rest = core.compile_model(rest, "CPU", settings)
        # The bindings set themselves up on the first run, and deadlock if a second thread arrives meanwhile.
        self(np.zeros(tuple(first.input().shape), np.uint8))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if not hasattr(self._local, "requests"):
            self._local.requests = self._first.create_infer_request(), self._rest.create_infer_request()
        first, rest = self._local.requests
        return np.concatenate([rest.infer([first.infer([picture])[0], picture])[0] for picture in pixels[:, None]])


def layer_norms(model: Any) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == "MVN"]


def _split(model: Any) -> tuple[Any, Any]:
    """Precision is set for a whole model, so the tower runs as two. The second sees the pixels as well, which makes
    any cut a valid one."""
    openvino, norms = import_openvino(), layer_norms(model)
    cut = norms[min(_EXACT_NORMS, len(norms) - 1)].input_value(0)
    readers, pixels = cut.get_target_inputs(), model.get_parameters()
    first = openvino.Model([cut], pixels).clone()
    tokens = openvino.opset13.parameter(cut.get_partial_shape(), np.float32)
    for reader in readers:
        if reader.get_node().get_type_name() != "Result":
            reader.replace_source_output(tokens.output(0))
    return first, openvino.Model(model.get_results(), [tokens, *pixels])
