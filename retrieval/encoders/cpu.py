"""The encoders on the processor, in int8."""

import threading
from functools import cached_property, partial
from importlib.util import find_spec

import numpy as np

from retrieval.encoders.backbones import runtime_folder
from retrieval.encoders.contract import Encoder
from retrieval.encoders.description import PICTURES, TEXTS, Backbone
from retrieval.encoders.openvino_tower import OPENVINO_FILE, OpenVinoTower
from retrieval.encoders.sessions import CORES, Sessions


class CpuEncoder(Encoder):
    """ONNX Runtime, which starts quickly and is all that a server has."""

    picture_batch = 1

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        # A padded tower fits its work to a batch's texts, and a text's feature must not depend on its neighbours.
        self.text_batch = 1 if backbone.tokenising[TEXTS].padded else 16
        self._sessions = Sessions(partial(runtime_folder, backbone))

    def run(self, tower: str, inputs: np.ndarray, alone: bool) -> np.ndarray:
        return self._sessions.run(tower, inputs, alone)


class BulkCpuEncoder(CpuEncoder):
    """Pictures go through OpenVINO instead, where the export found it faster."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self._opening = threading.Lock()

    def run(self, tower: str, inputs: np.ndarray, alone: bool) -> np.ndarray:
        if tower == PICTURES:
            with self._opening:
                faster = self._openvino
            if faster:
                return faster(inputs)
        return super().run(tower, inputs, alone)

    @cached_property
    def _openvino(self) -> OpenVinoTower | None:
        file = runtime_folder(self.backbone) / OPENVINO_FILE
        return OpenVinoTower(file, CORES) if file.exists() and find_spec("openvino") else None
