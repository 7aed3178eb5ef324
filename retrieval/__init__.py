"""Text-to-picture search: everything that a deployed index needs."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Nothing leaves the machine but model downloads. Both libraries read these as they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# Threads that spin while they wait make `train` several times slower beside a busy server, and the server too.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")

if TYPE_CHECKING:
    from retrieval.errors import IndexBusy, InputError
    from retrieval.keywords.suggesting import Keywords
    from retrieval.search.index import Index
    from retrieval.search.requests import Answer, Hit

__all__ = ["Answer", "Hit", "Index", "IndexBusy", "InputError", "Keywords"]
_HOMES = {
    "Answer": "search.requests",
    "Hit": "search.requests",
    "Index": "search.index",
    "IndexBusy": "errors",
    "InputError": "errors",
    "Keywords": "keywords.suggesting",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `clicksight --help` stays quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'retrieval' has no attribute {name!r}")
    return getattr(import_module(f"retrieval.{_HOMES[name]}"), name)
