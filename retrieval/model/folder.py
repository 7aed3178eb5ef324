"""The model folder: settings as JSON and tensors as safetensors. Search models and keyword models both use it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from retrieval.errors import InputError
from retrieval.files.durable import discard, staged

SETTINGS, TENSORS, ADAPTER = "model.json", "model.safetensors", "adapter.safetensors"


@dataclass(frozen=True)
class ModelKind:
    marker: str  # the setting that holds the format
    version: int
    command: str  # that writes one

    def write(self, folder: Path, settings: dict[str, Any], tensors: Mapping[str, np.ndarray], adapter: bytes) -> None:
        self.require_free(folder)
        folder = folder.resolve()
        with staged(folder) as draft:
            draft.mkdir()
            (draft / SETTINGS).write_text(json.dumps({self.marker: self.version} | settings, indent=1))
            (draft / TENSORS).write_bytes(save({name: np.ascontiguousarray(t) for name, t in tensors.items()}))
            if adapter:
                (draft / ADAPTER).write_bytes(adapter)
            discard(folder)

    @contextmanager
    def reading(self, folder: Path) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
        """Yield the settings and tensors. Whatever is found lacking in them meanwhile is reported as damage."""
        try:
            settings = json.loads((folder / SETTINGS).read_text())
            if (found := settings.pop(self.marker)) not in range(1, self.version + 1):
                raise InputError(
                    f"The model {folder} has format {found} and this Clicksight reads up to {self.version}; "
                    "upgrade Clicksight."
                )
            yield settings, load_file(folder / TENSORS)
        except (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError):
            raise InputError(f"{folder} is not a whole model folder; write one with `{self.command}`.") from None

    def digest(self, settings: dict[str, Any], tensors: Mapping[str, np.ndarray]) -> str:
        """A model's name in an index, which a new format must not change."""
        digest = hashlib.sha256(json.dumps({self.marker: 1} | settings, sort_keys=True).encode())
        for name in sorted(tensors):
            digest.update(tensors[name].tobytes())
        return digest.hexdigest()[:12]

    def require_free(self, folder: Path) -> None:
        """A model may replace another of its kind, and nothing else."""
        names = {path.name for path in folder.glob("*")}
        is_model = names - {ADAPTER} == {SETTINGS, TENSORS} and self.marker.encode() in (folder / SETTINGS).read_bytes()
        if folder.is_file() or (names and not is_model):
            raise InputError(f"{folder} holds other things than such a model; give --out a new or empty folder.")
