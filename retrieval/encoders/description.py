"""What a backbone is: its name, how its inputs are made, and the fingerprints of its features."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from retrieval.encoders.tokens import Tokenising
from retrieval.files.pictures import Framing

DEFAULT = "ViT-B-16-SigLIP2/webli"
FAST = "ViT-B-32-quickgelu/openai"
LOCAL = "local-dir:"
DESCRIPTION = "backbone.json"  # in a runtime folder, beside the towers
PICTURES, TEXTS, OTHER_LANGUAGES = "pictures", "texts", "other-languages"  # the towers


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
