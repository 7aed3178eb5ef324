import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from retrieval import Index
from retrieval.cli import main
from tests import shop as shops

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLICKSIGHT_CACHE", os.environ.get("CLICKSIGHT_CACHE") or str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CLICKSIGHT_DEVICE", "cpu")
        patch.delenv("CLICKSIGHT_INDEX", raising=False)
        yield


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("CLICKSIGHT_DATA"):
        pytest.skip("CLICKSIGHT_DATA does not name the folder of public test data")
    return Path(os.environ["CLICKSIGHT_DATA"])


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A real open_clip backbone with two-digit widths and random weights."""
    return shops.tiny_backbone(tmp_path_factory.mktemp("tiny"), seed=0)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return shops.make_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="session")
def built(tmp_path_factory, shop, tiny):
    return Index.build(shop.pictures, tmp_path_factory.mktemp("built"), catalog=shop.catalog, model=tiny)


@pytest.fixture
def index(built, tmp_path):
    """A copy of the shop's untrained index, to change at will."""
    return Index.open(shutil.copytree(built.folder.path, tmp_path / "index", copy_function=os.link))


@pytest.fixture(scope="session")
def trained(built, shop, tmp_path_factory):
    """The shop's index after training, the report, and the model folder."""
    from training import train

    folder = tmp_path_factory.mktemp("trained")
    index = Index.open(shutil.copytree(built.folder.path, folder / "index", copy_function=os.link))
    return index, train(index, [shop.log], out=folder / "model", settings=shops.QUICK), folder / "model"


@pytest.fixture
def photos(shop, tmp_path):
    """A folder with twelve of the shop's pictures."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for file in sorted(shop.pictures.iterdir())[::30]:
        shutil.copy(file, folder)
    return folder


@pytest.fixture
def run(capsys):
    """Run a command; return its exit code, its stdout (parsed, with --json) and its stderr."""

    def command(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        if "--json" in arguments and out:
            lines = [json.loads(line) for line in out.splitlines()]
            out = lines if "--batch" in arguments else lines[0]
        return code, out, err

    return command
