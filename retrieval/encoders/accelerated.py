"""The encoder on CUDA or MPS, in torch."""

import threading
from contextlib import nullcontext

import numpy as np
import torch

from retrieval.encoders.contract import Encoder
from retrieval.encoders.description import PICTURES, Backbone
from retrieval.encoders.samples import joined_probes, sample_picture
from retrieval.encoders.towers import load_towers
from retrieval.encoders.vectors import unit
from retrieval.encoders.weights import fetch
from retrieval.errors import InputError

_HALF_PARITY = 0.998


class TorchEncoder(Encoder):
    """Every core decodes a batch of its own while the device runs another."""

    def __init__(self, backbone: Backbone, device: str, half: bool | None = None) -> None:
        """By default CUDA runs in half precision, for each tower that agrees with its full precision on samples."""
        super().__init__(backbone)
        self._device = torch.device(device)
        cuda = self._device.type == "cuda"
        self.picture_batch, self.text_batch = (128, 512) if cuda else (32, 128)
        towers = load_towers(fetch(backbone.name, backbone)).modules
        self._turn = threading.Lock()
        try:
            self._towers = {name: tower.to(self._device) for name, tower in towers.items()}
            self.halved = {tower for tower in towers if (cuda if half is None else half) and self._bears_half(tower)}
        except torch.OutOfMemoryError:
            raise _too_small(backbone) from None

    def run(self, tower: str, inputs: np.ndarray, alone: bool) -> np.ndarray:
        try:
            return self._run(tower, inputs, tower in self.halved)
        except torch.OutOfMemoryError:  # a large tower on a small GPU
            if len(inputs) == 1:
                raise _too_small(self.backbone) from None
        return np.concatenate([self.run(tower, half, alone) for half in np.array_split(inputs, 2)])

    def _run(self, tower: str, inputs: np.ndarray, half: bool) -> np.ndarray:
        precision = torch.autocast(self._device.type, torch.float16) if half else nullcontext()
        with self._turn, torch.inference_mode(), precision:
            return self._towers[tower](torch.from_numpy(inputs).to(self._device)).float().cpu().numpy()

    def _bears_half(self, tower: str) -> bool:
        if tower == PICTURES:
            framing = self.backbone.framing
            inputs = np.stack([sample_picture(seed, framing.width, framing.height) for seed in range(8)])
        else:
            inputs = self.tokenizers[tower](joined_probes(0, 16))
        full, half = (unit(self._run(tower, inputs, half)) for half in (False, True))
        return bool((full * half).sum(axis=1).min() >= _HALF_PARITY)


def _too_small(backbone: Backbone) -> InputError:
    return InputError(
        f"The GPU has too little free memory for {backbone.name}; free some, or set CLICKSIGHT_DEVICE=cpu."
    )
