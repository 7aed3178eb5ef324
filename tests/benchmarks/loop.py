"""The closed loop: simulated shoppers search 1,500 fashion products, and `train` runs each night on their clicks.

The figure is the expected clicks on the first ten results, as a share of what the best order would get.
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from retrieval import Index
from retrieval.events.journal import Journal
from retrieval.search.requests import SearchRequest, search_event
from tests.benchmarks.workspace import clicksight, main, show
from training import train
from training.shoppers import Shoppers, make_wishes
from training.simulation import rankings, shop_for_a_day

SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "1 2 3").split()]
FIRST = int(os.environ.get("FIRST_PRODUCT", 0))  # settings were chosen on those from 1,500 on, and seed 0
NIGHTS = int(os.environ.get("NIGHTS", 7))
PRODUCTS, QUERIES, UNSEEN, SEARCHES = 1500, 1500, 300, 5000
NEW_ON_DAY, BEST_SELLER = 4, 1.25  # its attractiveness: everyone who wants such a thing and sees it clicks
SYNONYMS = {
    "men": ["mens"], "women": ["womens", "ladies"], "tshirts": ["t-shirt", "tee"], "casual shoes": ["sneakers"],
    "sports shoes": ["trainers"], "handbags": ["purse"], "sunglasses": ["shades"], "flip flops": ["slippers"],
    "watches": ["watch"], "perfume and body mist": ["perfume"],
}  # fmt: skip


def world(data, seed):
    """The products, their shoppers, and queries that those never ask. A seed decides what is popular and attractive."""
    catalog = pl.read_csv(data / "fashion/catalog.csv").slice(FIRST, PRODUCTS)
    title = pl.col("title")
    brand = pl.coalesce(title.str.extract(r"^(.+?) (?:Men|Women|Unisex|Boy|Girl|Kid)"), title.str.extract(r"^(\S+)"))
    words = catalog.select("gender", brand, "colour", "type").select(pl.all().str.to_lowercase())
    *attributes, kinds = (column.to_list() for column in words)
    wishes, random = (
        make_wishes(kinds, attributes, QUERIES + UNSEEN, FIRST // 15, SYNONYMS),
        np.random.default_rng(seed),
    )
    # General queries tend to be the popular ones.
    wishes = [wishes[n] for n in np.argsort(random.exponential(size=len(wishes)) * (np.arange(len(wishes)) + 5))]
    return catalog.select("image", "title"), Shoppers(catalog["image"], wishes[:QUERIES], seed), wishes[QUERIES:]


def stock(space, folder, catalog):
    (folder / "pictures").mkdir(exist_ok=True)
    for name in set(catalog["image"]) - set(os.listdir(folder / "pictures")):
        (folder / "pictures" / name).symlink_to(space.data / "fashion/catalog" / name)
    catalog.write_csv(folder / "catalog.csv")


def open_shop(space, catalog):
    folder = Path(tempfile.mkdtemp(dir=space.scratch))
    stock(space, folder, catalog)
    return folder, Index.open(space.index(folder / "pictures", "--catalog", folder / "catalog.csv"))


def nights(space):
    for seed in SEEDS:
        catalog, shoppers, unseen = world(space.data, seed)
        # The best seller answers some popular query, and has rivals for it.
        wanted = next(wish for wish in shoppers.wishes[5:] if (wish.grades == 2).sum() >= 20)
        new = int(np.random.default_rng(seed).choice(np.flatnonzero(wanted.grades == 2)))
        name, its = catalog["image"][new], [n for n, wish in enumerate(shoppers.wishes) if wish.grades[new] == 2]
        shoppers.attractiveness[new], shoppers.stocked[new] = BEST_SELLER, False
        folder, index = open_shop(space, catalog.filter(pl.col("image") != name))
        for night in range(NIGHTS + 1):
            figures = {}
            if night == NEW_ON_DAY:
                stock(space, folder, catalog)
                index.update()
                shoppers.stocked[new] = True
            if night:
                figures["clicks"], started = shop_for_a_day(index, shoppers, SEARCHES), time.process_time()
                report = train(index)
                figures |= {"published": report.published, "cpu_seconds": time.process_time() - started}
                figures |= {"robots": report.data.robot_clicks, "reason": report.reason}
            found = rankings(index, shoppers.wishes)
            if night in (0, NIGHTS):
                figures["never_seen"] = shoppers.share(rankings(index, unseen), unseen)
            if night >= NEW_ON_DAY:
                top = np.array([name in found[n][:3] for n in its])
                figures["best_seller_in_top_three"] = f"{top.sum()} of {len(its)} queries"
                figures["of_their_traffic"] = np.average(top, weights=shoppers.traffic[its])
            show(f"seed {seed}, night {night}", share=shoppers.share(found), **figures)


def few_clicks(space):
    """One night, after a day of 200 searches."""
    for seed in SEEDS:
        catalog, shoppers, _ = world(space.data, seed)
        for titles in (True, False):
            index = open_shop(space, catalog if titles else catalog.with_columns(title=None))[1]
            before, clicks = shoppers.share(rankings(index, shoppers.wishes)), shop_for_a_day(index, shoppers, 200)
            reason = train(index).reason
            after = shoppers.share(rankings(index, shoppers.wishes))
            show(f"seed {seed}, few clicks", titles=titles, clicks=clicks, before=before, after=after, reason=reason)


def forged(space):
    """On the demo, a script clicks one wrong picture five times for each of 119 queries, with and without user ids."""
    shown = clicksight("demo", "--index", at := space.scratch / "demo").output
    show("demo", **shown["shares"], reason=shown["report"]["reason"], examples=shown["examples"])
    log, picture = at / "samples/simulated-clicks.csv", "toolbox.png"
    asked = pl.read_csv(log)["query"].unique(maintain_order=True)
    queries = asked.filter(~asked.str.contains("workshop"))[:119].to_list()
    for ids in (True, False):
        index = Index.open(shutil.copytree(at, space.scratch / f"forged-{ids}"))
        searcher, journal = index.searcher(), Journal(index.folder.path)
        for number, request in enumerate([SearchRequest(query, 1000) for query in queries] * 5):
            event = search_event(searcher.generation, request, searcher.search(request), f"new{number}" * ids)
            journal.click(journal.search(event), picture)
        report = train(index, log)
        in_top_ten = sum(picture in [hit.id for hit in hits] for hits in index.search_batch(queries))
        show("forged", user_ids=ids, dropped=report.data.robot_clicks, in_top_ten=in_top_ten, reason=report.reason)


if __name__ == "__main__":
    main(nights, few_clicks, forged)
