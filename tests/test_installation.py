"""What is declared, and the server's small installation, which `.ci/run` makes."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import polars as pl
import pytest

from tests import server as servers
from tests.server import serving

ROOT, PACKAGES = Path(__file__).parents[1], ("retrieval", "datagen", "training")
ADMIN = {"authorization": "Bearer admin-secret"}


def test_every_library_that_is_imported_is_declared():
    def plain(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    project, imported = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"], set()
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module]
                imported |= {name.partition(".")[0] for name in names}
    declared = set(map(plain, project["dependencies"] + project["optional-dependencies"]["ray"]))
    owners, libraries = packages_distributions(), imported - sys.stdlib_module_names - set(PACKAGES)
    assert len(libraries) > 30
    assert [name for name in libraries if declared.isdisjoint(map(plain, owners.get(name, [name])))] == []


@pytest.fixture
def small(monkeypatch):
    """The server's own environment, whose command `serving` then runs."""
    folder = Path(os.environ.get("CLICKSIGHT_SERVER_VENV") or pytest.skip("CLICKSIGHT_SERVER_VENV is not set"))
    monkeypatch.setattr(servers, "COMMAND", folder / "bin/clicksight")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return folder


def test_a_server_needs_under_600_megabytes(small):
    assert 300e6 < sum(file.lstat().st_size for file in small.rglob("*")) < 600e6


def test_it_serves_a_trained_index_as_the_full_installation_does(small, trained, shop, tmp_path):
    index, picture = trained[0], (shop.pictures / "000.png").read_bytes()
    at = shutil.copytree(index.folder.path, tmp_path / "index")
    with serving(at, "--field", "colour", CLICKSIGHT_ADMIN_KEY="admin-secret") as server:
        for query in ("red ball", "bleu cirlce not acme", "roter Kreis", "红色的球", "赤いボール", "ลูกบอลสีแดง"):
            assert server.ids(query) == [hit.id for hit in index.search(query)]
        answer = server.search("red", counts="colour")
        server.click(answer, answer["hits"][0]["id"]).raise_for_status()
        server.post("/search", content=picture).raise_for_status()
        server.put("/pictures/new.png", content=picture + b"new", headers=ADMIN).raise_for_status()
        rows = [{"title": "Teal kite", "image": "new.png"}]
        server.put("/items/kite", json={"rows": rows}, headers=ADMIN).raise_for_status()
        for path in ("/", "/about", "/suggest?q=re", "/thumbnails/000.png", "/metrics", "/healthz"):
            server.get(path).raise_for_status()
        for path in server.get("/openapi.json").json()["paths"]:
            assert server.get(path, headers=ADMIN).status_code < 500, path
    for command in (["search", "red"], ["status"], ["remove", "000.png"], ["clicks", "erase", "--older-than", "0"]):
        assert json.loads(subprocess.check_output([servers.COMMAND, *command, "--index", at, "--json"]))


def test_it_says_what_it_lacks(small, index, shop, tmp_path):
    def refusal(*arguments, **environment):
        command = [servers.COMMAND, *arguments, "--index", index.folder.path]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 2 and "Traceback" not in done.stderr
        return done.stderr

    assert "pip install ." in refusal("train")
    assert "must be prepared" in refusal("serve", "--port", "0", CLICKSIGHT_CACHE=str(tmp_path / "empty"))
    catalog = pl.read_csv(shop.catalog)
    catalog[0, "title"] = "赤いボールです"
    catalog.write_csv(tmp_path / "japanese.csv")
    index.update(catalog=tmp_path / "japanese.csv")
    assert "[japanese]" in refusal("serve", "--port", "0")
