"""Chooses between this machine's GPU and its processor."""

import os
import shutil
import sys
import warnings
from functools import cache
from importlib.util import find_spec

from retrieval.encoders.contract import Encoder
from retrieval.encoders.cpu import BulkCpuEncoder
from retrieval.encoders.description import Backbone
from retrieval.errors import InputError
from retrieval.progress import log


def local_encoder(backbone: Backbone) -> Encoder:
    device = accelerator()
    if device is None:
        return BulkCpuEncoder(backbone)
    from retrieval.encoders.accelerated import TorchEncoder  # imports torch

    return TorchEncoder(backbone, device)


def accelerator() -> str | None:
    """The torch device of a usable GPU, or what CLICKSIGHT_DEVICE names."""
    if chosen := os.environ.get("CLICKSIGHT_DEVICE"):
        if chosen != "cpu" and (fault := _fault_of(chosen)):
            raise InputError(f"CLICKSIGHT_DEVICE is {chosen!r}, which cannot be used ({fault}); unset it.")
        return None if chosen == "cpu" else chosen
    may_have_gpu = sys.platform == "darwin" or shutil.which("nvidia-smi") or os.path.exists("/dev/nvidiactl")
    return _usable_gpu() if may_have_gpu and find_spec("torch") else None  # importing torch takes seconds


@cache
def _usable_gpu() -> str | None:
    import torch

    device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
    if device and (fault := _fault_of(device)):
        log.warning("The GPU cannot be used (%s), so the processor does the work.", fault)
        return None
    return device


def _fault_of(device: str) -> str | None:
    """torch calls a GPU available even if it has no code for one so old; only a computation shows that."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(8, 8, device=device)
            (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:  # the second from a build without CUDA
        return str(error).strip().splitlines()[0][:120]
    return None
