"""Finds a backbone by its name, and its prepared runtime in the user's cache. torch is imported only to prepare one."""

import json
from pathlib import Path

from retrieval.encoders.cache import needing_torch, prepared, runtimes
from retrieval.encoders.description import DEFAULT, DESCRIPTION, FAST, LOCAL, Backbone, fingerprint_of, full_name
from retrieval.files.durable import is_intact

__all__ = [
    "DEFAULT",
    "FAST",
    "Backbone",
    "find_backbone",
    "fingerprint_of",
    "full_name",
    "is_name_of",
    "runtime_folder",
]


def find_backbone(name: str) -> Backbone:
    """Return the backbone of this name, downloading and preparing it if this machine has not yet."""
    name = full_name(name)
    if backbone := _prepared_as(name):
        return backbone
    with needing_torch(name):
        from retrieval.encoders.export.towers import export
        from retrieval.encoders.weights import fetch

    weights = fetch(name)
    folder = prepared(fingerprint_of(*weights.fingerprints), lambda draft: export(weights, draft))
    described = json.loads((folder / DESCRIPTION).read_text())
    return Backbone.from_json(described | {"name": name, "revision": weights.revision})


def is_name_of(name: str, backbone: Backbone) -> bool:
    """Whether this name stands for the backbone's own weights, found out without downloading or preparing them."""
    name, wanted = full_name(name), backbone.untuned().picture_fingerprint
    if known := _prepared_as(name):
        return known.picture_fingerprint == wanted
    with needing_torch(name):
        from retrieval.encoders.weights import picture_fingerprint

    return picture_fingerprint(name) == wanted


def runtime_folder(backbone: Backbone) -> Path:
    """Return the folder with this backbone's exported towers, making it again if it is gone or damaged."""

    def fill(draft: Path) -> None:
        from retrieval.encoders.export.towers import export
        from retrieval.encoders.weights import fetch

        export(fetch(backbone.name, backbone), draft)

    return prepared(backbone.fingerprint, fill)


def _prepared_as(name: str) -> Backbone | None:
    if name.startswith(LOCAL):  # a folder's weights can change under its name
        return None
    for file in sorted(runtimes().glob(f"[!.]*/{DESCRIPTION}")):
        if is_intact(file.parent):
            backbone = Backbone.from_json(json.loads(file.read_text()))
            if backbone.name == name and not backbone.base:
                return backbone
    return None
