"""What a backbone is, and where its prepared runtime lies in the user's cache."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from retrieval.durable import discard_unfinished
from retrieval.encoding.tokens import Tokenising
from retrieval.reading.pictures import Framing

DEFAULT = "ViT-B-16-SigLIP2/webli"
FAST = "ViT-B-32-quickgelu/openai"
LOCAL = "local-dir:"
EXPORT_VERSION = 1  # raise when exports change; features stay valid, as each export is checked against torch


@dataclass(frozen=True)
class Backbone:
    """A pair of pretrained towers. Features are comparable where the fingerprints are equal."""

    name: str
    revision: str | None
    dimensions: int
    framing: Framing
    tokenising: dict[str, Tokenising]  # by text tower
    picture_fingerprint: str
    text_fingerprint: str
    base: list[str] | None = None  # if tuned: the two fingerprints from before,
    adapter: bytes = field(default=b"", repr=False, compare=False)  # and the change to the weights, as safetensors

    def tuned(self, adapter: bytes) -> "Backbone":
        base = self.untuned()
        before = [base.picture_fingerprint, base.text_fingerprint]
        pictures, texts = (fingerprint_of(side, hashlib.sha256(adapter).hexdigest()) for side in before)
        return replace(self, picture_fingerprint=pictures, text_fingerprint=texts, base=before, adapter=adapter)

    def untuned(self) -> "Backbone":
        pictures, texts = self.base or (self.picture_fingerprint, self.text_fingerprint)
        return replace(self, picture_fingerprint=pictures, text_fingerprint=texts, base=None, adapter=b"")

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(self.picture_fingerprint, self.text_fingerprint)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "adapter"}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Backbone":
        towers = {tower: Tokenising(**settings) for tower, settings in value["tokenising"].items()}
        nested: dict[str, Any] = {"framing": Framing(**value["framing"]), "tokenising": towers}
        return cls(**value | nested)


def fingerprint_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def full_name(name: str) -> str:
    if name.startswith(LOCAL):
        return LOCAL + str(Path(name.removeprefix(LOCAL)).resolve())
    return {"default": DEFAULT, "fast": FAST}.get(name.lower(), name)


def find_backbone(name: str) -> Backbone:
    """Return the backbone of this name, downloading and preparing it if this machine has not yet."""
    name = full_name(name)
    if not name.startswith(LOCAL):  # a folder's weights can change under its name
        for file in sorted(_runtimes().glob("[!.]*/backbone.json")):
            backbone = Backbone.from_json(json.loads(file.read_text()))
            if backbone.name == name and not backbone.base:
                return backbone
    return _prepare(name, None)


def runtime_folder(backbone: Backbone) -> Path:
    """Return the folder with this backbone's exported towers, making it again if it is gone."""
    folder = _runtimes() / backbone.fingerprint
    if not folder.exists():
        _prepare(backbone.name, backbone)
    return folder


def _runtimes() -> Path:
    cache = Path(os.environ.get("CLICKSIGHT_CACHE") or user_cache_path("clicksight"))
    return cache / f"onnxruntime-{version('onnxruntime')}-export-{EXPORT_VERSION}"


def _prepare(name: str, expected: Backbone | None) -> Backbone:
    from retrieval.encoding.export import export  # imports torch
    from retrieval.encoding.weights import fetch

    weights = fetch(name, expected)
    _runtimes().mkdir(parents=True, exist_ok=True)
    folder = _runtimes() / (expected.fingerprint if expected else fingerprint_of(*weights.fingerprints))
    with FileLock(_runtimes() / ".lock"):
        discard_unfinished(_runtimes())
        if not folder.exists():
            export(weights, folder)
    prepared = json.loads((folder / "backbone.json").read_text())
    return Backbone.from_json(prepared | {"name": name, "revision": weights.revision})
