"""What can be checked of docker/ without an engine."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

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
    assert services["qdrant"]["image"].endswith("-unprivileged")
    assert all(own["cap_drop"] == ["ALL"] and own["ulimits"]["nofile"]["soft"] >= 10_000 for own in services.values())
