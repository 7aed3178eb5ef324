"""ONNX Runtime, set up the same way for exporting and for serving."""

import os
from pathlib import Path

import onnxruntime

onnxruntime.disable_telemetry_events()

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_session(model: Path | bytes, threads: int = CORES) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the store
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
