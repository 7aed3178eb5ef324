"""Large indexes and logs, grown from real features by perturbation. No picture or text of them is real."""

import csv

import numpy as np
import polars as pl

from retrieval import Index
from retrieval.catalog.items import Item, Picture, Variant
from retrieval.encoders.encoder import unit
from retrieval.files.keys import content_key
from retrieval.index.folder import IndexFolder
from retrieval.index.publishing import make_live, pair
from retrieval.index.versions import Draft, Notes

SPREAD = 0.35  # a grown feature has a cosine of about 0.95 to the real one
SHOP_LOG = "fashion/search-log.csv.gz"


def real(space):
    """The model, features and rows of Flickr8k's training photos and the fashion catalogue."""
    generations = [
        Index.open(at).searcher().generation for at in (space.index("flickr8k/train"), space.fashion("catalog", True))
    ]
    model, table = generations[0].model, pl.concat(generation.table for generation in generations)
    return model, generations[0].folder.picture_features(model.backbone).get(table["key"].to_list()), table


def grow(store, keys, features, seed=0):
    """Store a real feature plus part of the difference of two others under each key. Return the real ones' rows."""
    own, plus, minus = np.random.default_rng(seed).integers(len(features), size=(3, len(keys)))
    features = features.astype(np.float32)
    with store.adding() as add:
        for start in range(0, len(keys), 8192):
            span = slice(start, start + 8192)
            grown = unit(features[own[span]] + SPREAD * (features[plus[span]] - features[minus[span]]))
            for key, feature in zip(keys[span], grown, strict=True):
                add(key, feature)
    return own


def cells(row, parent):
    """Values that pass a third and a tenth of the pictures, a number, and where the real picture came from."""
    return {
        "third": str(row % 3),
        "tenth": str(row % 10),
        "price": str(row * 7919 % 1000),
        "kind": "photo" if parent < 6000 else "product",
    }


def folder_of(space, count):
    """Files, a catalogue with titles, and an index folder that has their features. The files are never decoded."""
    root = space.kept / f"grown-{count}"
    if not (root / "catalog.csv").exists():
        model, features, table = real(space)
        names, titles = [f"{row // 1000}/{row}.jpg" for row in range(count)], table["title"].to_list()
        for name in names:
            (root / "pictures" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "pictures" / name).write_text(name)
        store = IndexFolder.create(root / "index").picture_features(model.backbone)
        parents = grow(store, [content_key(name.encode()) for name in names], features).tolist()
        products = [title for title in titles if title]
        rows = [
            {"image": name, "title": titles[parent] or products[parent % len(products)]} | cells(row, parent)
            for row, (name, parent) in enumerate(zip(names, parents, strict=True))
        ]
        pl.DataFrame(rows).write_csv(root / "catalog.csv")
    return root


def index_of(space, count):
    """A published index without titles, and without any files."""
    at = space.kept / f"grown-index-{count}"
    folder = IndexFolder.create(at)
    if not folder.manifest().history:
        model, features, _ = real(space)
        names = [f"{row:08}.jpg" for row in range(count)]
        keys = [content_key(name.encode()) for name in names]
        parents = grow(folder.picture_features(model.backbone), keys, features).tolist()
        items = [
            Item(name, None, None, (Variant(cells(row, parent)),), (Picture(name, key),), named=False)
            for row, (name, key, parent) in enumerate(zip(names, keys, parents, strict=True))
        ]
        (draft := Draft(items, False, (), Notes())).write(folder)
        make_live(pair(folder, draft.name, model, str(at), None), folder.manifest())
    return at


def log_of(root, searches, queries, shown):
    """A simulated log with one click a search. A query is three words of a title, and wants that title's pictures."""
    file = root / f"log-{searches}-{queries}-{shown}.csv"
    catalog, random = pl.read_csv(root / "catalog.csv"), np.random.default_rng(0)
    groups, names = catalog.group_by("title", maintain_order=True).agg("image").rows(), catalog["image"].to_list()
    wanted = {}
    while len(wanted) < queries:
        title, pictures = groups[random.integers(len(groups))]
        wanted.setdefault(" ".join(random.permutation(title.lower().split())[:3]), pictures)
    texts = list(wanted)
    with file.open("w", newline="") as stream:
        rows = csv.writer(stream)
        rows.writerow(["time", "user", "search", "query", "image", "position", "clicked", "language"])
        for search, drawn in enumerate(random.integers(len(names), size=(searches, shown + 2))):
            query, *others = texts[search % queries], *drawn.tolist()
            moment, right = f"{np.datetime64('2026-01-01') + np.timedelta64(search, 's')}Z", others[0] % shown
            for place in range(shown):
                picture = wanted[query][others[1] % len(wanted[query])] if place == right else names[others[place + 2]]
                rows.writerow([moment, f"u{search // 5}", search, query, picture, place + 1, int(place == right), "en"])
    return file, texts


def shop_log_of(space, root):
    """The simulated fashion log, with each product's rows given to a grown picture that has its title."""
    grown = pl.read_csv(root / "catalog.csv").filter(kind="product").unique("title", keep="first", maintain_order=True)
    heirs = pl.read_csv(space.data / "fashion/catalog.csv").join(grown, on="title").select("image", "image_right")
    log = pl.read_csv(space.data / SHOP_LOG).with_columns(pl.col("image").replace(dict(heirs.iter_rows())))
    log.write_csv(root / "shop-log.csv")
    return root / "shop-log.csv"
