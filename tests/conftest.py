import json
import os
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import settings
from PIL import Image

from retrieval import Index
from retrieval.cli import main
from tests import shop as shops
from tests.server import serving

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLICKSIGHT_CACHE", os.environ.get("CLICKSIGHT_CACHE") or str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CLICKSIGHT_DEVICE", "cpu")
        for name in ("CLICKSIGHT_INDEX", "CLICKSIGHT_API_KEY", "CLICKSIGHT_ADMIN_KEY"):
            patch.delenv(name, raising=False)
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
def store_front(tmp_path_factory, shop, built):
    """An index of the shop with prices, a private column, a copy, EXIF, and markup in names and titles."""
    folder = tmp_path_factory.mktemp("front")
    pictures = shutil.copytree(shop.pictures, folder / "pictures")
    shutil.copy(pictures / "000.png", pictures / "copy.png")
    (pictures / "a b").mkdir()
    place = Image.Exif()
    place[0x010E] = "secret place"
    Image.new("RGB", (3000, 2000), "navy").save(pictures / shops.ODD, exif=place, comment="secret place")
    (folder / "secret.png").write_bytes((pictures / "001.png").read_bytes() + b"secret")
    catalog = pl.read_csv(shop.catalog).with_columns(price=pl.int_range(pl.len()) + 0.5, cost=pl.lit("secret cost"))
    odd = pl.DataFrame({"image": shops.ODD, "title": shops.MARKUP, "url": "javascript:alert(1)", "brand": "<b>x</b>"})
    pl.concat([catalog, odd, pl.DataFrame({"image": "copy.png", "id": "copy"})], how="diagonal").write_csv(
        folder / "catalog.csv"
    )
    index = Index.open(shutil.copytree(built.folder.path, folder / "index", copy_function=os.link))
    index.update(pictures, catalog=folder / "catalog.csv")
    return index


@pytest.fixture(scope="session")
def keyword_model(tmp_path_factory):
    """Twins of a tiny sentence transformer, trained on the shop's words; the folder, the report and the items."""
    from training import KeywordSettings, train_keywords

    folder = tmp_path_factory.mktemp("keywords")
    items = shops.keyword_items(folder / "items.jsonl")
    settings = KeywordSettings(shops.tiny_sentences(folder / "base"), min_count=3, passes=25, layers=2, rate=5e-3)
    return folder / "model", train_keywords(items, folder / "model", settings=settings), items


@pytest.fixture(scope="session")
def server(store_front, keyword_model):
    fields = ["--field", "Colour", "--field", "brand", "--field", "price"]
    with serving(store_front.folder.path, *fields, "--keywords", keyword_model[0]) as running:
        yield running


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


@pytest.fixture(scope="session")
def boutique(tiny, shop, tmp_path_factory):
    """Items with variants, untidy titles and private columns, in the drawn shop's pictures."""
    folder = tmp_path_factory.mktemp("boutique")
    pl.DataFrame(shops.boutique_rows(), infer_schema_length=None).write_csv(folder / "catalog.csv")
    return Index.build(shop.pictures, folder / "index", catalog=folder / "catalog.csv", model=tiny)


@pytest.fixture
def own_boutique(boutique, tmp_path):
    return Index.open(shutil.copytree(boutique.folder.path, tmp_path / "boutique"))
