"""Derives the server's metadata from the main project's, so that no version is written twice."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement


class FromMainProject(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        main = tomllib.loads(Path(self.root, "../../pyproject.toml").read_text())["project"]
        libraries = {Requirement(line).name: line for line in main["dependencies"]}
        extras = {extra: [libraries.pop(name) for name in names] for extra, names in self.config["extras"].items()}
        metadata |= {key: main[key] for key in ("version", "description", "requires-python", "scripts")}
        metadata["dependencies"] = [line for name, line in libraries.items() if name not in self.config["left-out"]]
        metadata["optional-dependencies"] = extras
