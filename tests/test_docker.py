"""What can be checked of docker/ without an engine."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.server import serving

DOCKER = Path(__file__).parents[1] / "docker"


def test_compose_keeps_qdrant_private_and_needs_keys():
    command = [shutil.which("docker-compose")] if shutil.which("docker-compose") else ["docker", "compose"]
    if (
        not shutil.which(command[0])
        or b"version" not in subprocess.run([*command, "version"], capture_output=True).stdout
    ):
        pytest.skip("Docker Compose is not installed")
    command += ["-f", DOCKER / "compose.yaml", "--env-file", os.devnull, "--profile", "nightly"]
    command += ["config", "--format", "json"]
    plain = {"PATH": os.environ["PATH"], "PICTURES": "/pictures", "CLICKSIGHT_API_KEY": "a"}
    assert b"QDRANT_API_KEY" in subprocess.run(command, env=plain, capture_output=True).stderr
    services = json.loads(subprocess.check_output(command, env=plain | {"QDRANT_API_KEY": "b"}))["services"]
    assert services["qdrant"]["environment"] == {"QDRANT__SERVICE__API_KEY": "b", "QDRANT__TELEMETRY_DISABLED": "true"}
    assert {name: [p["host_ip"] for p in own["ports"]] for name, own in services.items() if "ports" in own} == {
        "server": ["127.0.0.1"]
    }


def test_the_server_runs_without_what_its_image_leaves_out(store_front, keyword_model, shop, tmp_path):
    steps = (DOCKER / "Dockerfile").read_text().replace("\\\n", "")
    left_out = re.search(r"uninstall --yes (.*)", steps)[1].split()
    modules = [
        name for name, owners in packages_distributions().items() if owners[0].replace("_", "-").lower() in left_out
    ]
    assert {"torch", "open_clip", "sklearn"} <= set(modules)
    for name in modules:
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError(name=__name__)")
    blocked = {"PYTHONPATH": str(tmp_path)}
    assert subprocess.run(
        [sys.executable, "-c", "import torch"], env=os.environ | blocked, capture_output=True
    ).returncode
    with serving(store_front.folder.path, "--keywords", keyword_model[0], **blocked) as server:
        assert server.ids("red circle")
        server.post("/search", content=(shop.pictures / "000.png").read_bytes()).raise_for_status()
        server.post("/keywords", json={"title": "red circle", "id": "000.png"}).raise_for_status()
