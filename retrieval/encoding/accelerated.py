"""The encoder on CUDA or MPS, in torch."""

import threading

import numpy as np
import torch

from retrieval.encoding.backbones import Backbone
from retrieval.encoding.encoder import Encoder
from retrieval.encoding.towers import load_towers
from retrieval.encoding.weights import fetch


class TorchEncoder(Encoder):
    picture_batch = 32
    text_batch = 128

    def __init__(self, backbone: Backbone, device: str) -> None:
        super().__init__(backbone)
        self._device = torch.device(device)
        towers = load_towers(fetch(backbone.name, backbone)).modules
        self._towers = {name: tower.to(self._device) for name, tower in towers.items()}
        self._turn = threading.Lock()  # the other threads decode meanwhile

    def run(self, tower: str, inputs: np.ndarray, alone: bool) -> np.ndarray:
        with self._turn, torch.inference_mode():
            return self._towers[tower](torch.from_numpy(inputs).to(self._device)).float().cpu().numpy()
