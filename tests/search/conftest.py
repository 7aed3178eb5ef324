import shutil

import polars as pl
import pytest

from retrieval import Index
from tests.shop import boutique_rows


@pytest.fixture(scope="session")
def boutique(built, shop, tmp_path_factory):
    """Items with variants, untidy titles and private columns, in the drawn shop's pictures."""
    folder = tmp_path_factory.mktemp("boutique")
    pl.DataFrame(boutique_rows(), infer_schema_length=None).write_csv(folder / "catalog.csv")
    index = Index.open(shutil.copytree(built.folder.path, folder / "index"))
    index.update(catalog=folder / "catalog.csv", force=True)
    return index


@pytest.fixture
def own_boutique(boutique, tmp_path):
    return Index.open(shutil.copytree(boutique.folder.path, tmp_path / "boutique"))
