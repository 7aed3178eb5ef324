"""ONNX Runtime, set up the same way for exporting and for serving."""

import os
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from retrieval.environment import count_from

onnxruntime.disable_telemetry_events()

_AVAILABLE = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
CORES = count_from("CLICKSIGHT_THREADS") or _AVAILABLE


def open_session(model: Path, threads: int = CORES) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the store
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class Sessions:
    """A folder's towers, each opened on first use. A lone input gets every core; bulk work runs a stream on each."""

    def __init__(self, folder: Callable[[], Path]) -> None:
        self._folder, self._opening = folder, threading.Lock()
        self._open: dict[tuple[str, bool], onnxruntime.InferenceSession] = {}

    def run(self, tower: str, inputs: np.ndarray, alone: bool) -> np.ndarray:
        if (tower, alone) not in self._open:
            with self._opening:
                if (tower, alone) not in self._open:
                    file = self._folder() / f"{tower}.onnx"
                    self._open[tower, alone] = open_session(file, min(CORES, 8) if alone else 1)
        return self._open[tower, alone].run(None, {"input": inputs})[0]
