"""What a backbone is, and where its prepared runtime lies in the user's cache."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from retrieval.encoders.cache import prepared, runtimes
from retrieval.encoders.tokens import Tokenising
from retrieval.files.durable import is_intact
from retrieval.files.pictures import Framing

if TYPE_CHECKING:
    from retrieval.encoders.weights import Weights

DEFAULT = "ViT-B-16-SigLIP2/webli"
FAST = "ViT-B-32-quickgelu/openai"
LOCAL = "local-dir:"
DESCRIPTION = "backbone.json"  # in a runtime folder, beside the towers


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
        for file in sorted(runtimes().glob(f"[!.]*/{DESCRIPTION}")):
            if is_intact(file.parent):
                backbone = Backbone.from_json(json.loads(file.read_text()))
                if backbone.name == name and not backbone.base:
                    return backbone
    from retrieval.encoders.weights import fetch  # imports torch

    weights = fetch(name)
    folder = prepared(fingerprint_of(*weights.fingerprints), lambda draft: _export(weights, draft))
    described = json.loads((folder / DESCRIPTION).read_text())
    return Backbone.from_json(described | {"name": name, "revision": weights.revision})


def runtime_folder(backbone: Backbone) -> Path:
    """Return the folder with this backbone's exported towers, making it again if it is gone or damaged."""

    def export(draft: Path) -> None:
        from retrieval.encoders.weights import fetch

        _export(fetch(backbone.name, backbone), draft)

    return prepared(backbone.fingerprint, export)


def _export(weights: "Weights", folder: Path) -> None:
    from retrieval.encoders.export.towers import export

    export(weights, folder)
