"""The server beside the baseline's bare text encoding. Run it on an idle machine, after `scale`."""

import http.client
import json
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from urllib.parse import urlencode

import numpy as np
import polars as pl
import psutil

from tests.benchmarks.baseline import Baseline, timed
from tests.benchmarks.grown import SHOP_LOG
from tests.benchmarks.speed import captions
from tests.benchmarks.workspace import main, show
from tests.server import COMMAND, serving

COUNTS = ["third", "tenth", "kind"]
FIELDS = [word for name in (*COUNTS, "price") for word in ("--field", name)]


class Client(threading.local):
    """A light one, as it shares the cores with the server. Each thread has its own connection."""

    def __init__(self, server, **always):
        self.connection, self.always = http.client.HTTPConnection("127.0.0.1", server.base_url.port), always

    def send(self, method, path, *more):
        self.connection.request(method, path, *more)
        response = self.connection.getresponse()
        body = response.read()
        assert response.status in (200, 204), body
        return body

    def search(self, text, **more):
        return self.send("GET", f"/search?{urlencode({'q': text} | self.always | more, doseq=True)}")


def milliseconds(seconds):
    return {"median_ms": 1000 * float(np.median(seconds)), "p99_ms": 1000 * float(np.quantile(seconds, 0.99))}


def shop_queries(space):
    """Judged and typed ones, less those of the log, whose features a trained server has ready."""
    files = ("catalog-judgments", "new-judgments", "catalog-typed")
    texts = pl.concat(pl.read_csv(space.data / f"fashion/{name}.tsv", separator="\t")["query"] for name in files)
    logged = pl.read_csv(space.data / SHOP_LOG)["query"].str.to_lowercase().unique()
    return texts.filter(~texts.is_in(logged.implode())).unique().sort().shuffle(0).to_list()


def distinct(space):
    baseline = Baseline(space.kept)
    for label, at, options, always in (
        ("1,000 photos", space.index("flickr8k/dev"), [], {}),
        ("3,000 products", space.fashion("catalog", True, "--model", space.kept / "fashion"), [], {}),
        ("100,000 grown", space.kept / "grown-served", FIELDS, {"counts": COUNTS}),
    ):
        with serving(at, *options) as server, ThreadPoolExecutor(16) as pool:
            search = Client(server, **always).search
            for kind, texts in (("shop queries", shop_queries(space)), ("captions", captions(space))):
                ours, theirs, crowd = [], [], texts[120:440]
                for start in range(0, 120, 30):  # in turns, so that both meet the same noise
                    ours += [timed(search, text) for text in texts[start : start + 30]]
                    theirs.append(baseline.query_seconds(texts[start : start + 15]))
                mine, base = 1000 * float(np.median(ours)), 1000 * float(np.median(theirs))
                show(f"{label}, distinct {kind}", ms=mine, baseline_ms=base, ratio=base / mine)
                rate = len(crowd) / timed(lambda: list(pool.map(search, crowd)))  # noqa: B023
                most = baseline.queries_a_second(texts)
                show(f"{label}, {kind} from 16 clients", per_second=rate, baseline=most, ratio=rate / most)
            show(f"{label}, repeated", **milliseconds([timed(search, text) for text in texts[:400]]))


def traffic(space, length, seed):
    """Simulated: the nth of 1,500 queries is asked with weight 1/n. The log has the likeliest thousand of them."""
    logged = pl.read_csv(space.data / SHOP_LOG)["query"].value_counts().sort("count", "query", descending=True)
    texts = [*logged["query"][:1000], *shop_queries(space), *captions(space)][:1500]
    weights = 1 / np.arange(1, len(texts) + 1)
    return np.random.default_rng(seed).choice(texts, length, p=weights / weights.sum()).tolist()


def skewed(space):
    """A day of 5,000 searches, each time on a server just started."""
    baseline, at, texts = Baseline(space.kept), space.kept / "grown-served", traffic(space, 5000, 0)
    with serving(at, *FIELDS) as server:
        search = Client(server, counts=COUNTS).search
        ours = milliseconds([timed(search, text, user=number) for number, text in enumerate(texts)])
    base = 1000 * baseline.query_seconds(texts[:60])
    show("one client", **ours, baseline_ms=base, ratio=base / ours["median_ms"], distinct=len(set(texts)))
    with serving(at, *FIELDS) as server, ThreadPoolExecutor(16) as pool:
        search = Client(server, counts=COUNTS).search
        rate = len(texts) / timed(lambda: list(pool.map(search, texts)))
    most = baseline.queries_a_second(texts)
    show("16 clients", per_second=rate, baseline=most, ratio=rate / most)


def completing(space):
    typed = list(dict.fromkeys(text[:end] for text in shop_queries(space)[:200] for end in range(1, len(text) + 1)))
    with serving(space.kept / "grown-served", *FIELDS) as server:
        send = Client(server).send
        times = [timed(send, "GET", f"/suggest?{urlencode({'q': prefix})}") for prefix in typed]
    show("/suggest", prefixes=len(typed), **milliseconds(times))


def writing(space, seconds=40):
    """100 price changes a second, under 16 searching clients and `train`. Every tenth is looked for until it shows."""
    at = shutil.copytree(space.kept / "grown-served", space.scratch / "written", symlinks=True)
    texts, over, searches = traffic(space, 10**6, 1), threading.Event(), count()
    headers = {"authorization": "Bearer owner", "content-type": "application/json"}
    with serving(at, *FIELDS, CLICKSIGHT_ADMIN_KEY="owner") as server, ThreadPoolExecutor(16 + 64) as pool:
        client = Client(server)

        def shop():
            while not over.is_set():
                client.search(texts[next(searches)], counts=COUNTS)

        def change(number, due):
            row, price = number * 7919 % 100_000, 2000 + number
            client.send("PATCH", f"/items/{row // 1000}/{row}.jpg", json.dumps({"price": price}), headers)
            answered = time.perf_counter() - due
            while number % 10 == 0 and not json.loads(client.search("", where=f"price={price}"))["hits"]:
                time.sleep(0.05)
            return answered, time.perf_counter() - due

        log = space.kept / "grown-100000/shop-log.csv"
        with subprocess.Popen([COMMAND, "train", "--index", at, "--log", log], stdout=subprocess.DEVNULL) as training:
            shoppers, changes, started = [pool.submit(shop) for _ in range(16)], [], time.perf_counter()
            for number in range(100 * seconds):
                time.sleep(max(started + number / 100 - time.perf_counter(), 0))
                changes.append(pool.submit(change, number, started + number / 100))
            over.set()
            failed = sum(own.exception() is not None for own in (*changes, *shoppers))
            throughout = training.poll() is None
            training.terminate()
    answered, shown = np.array([own.result() for own in changes if not own.exception()]).T
    show("writes answered", **milliseconds(answered), failed=failed, searches=next(searches), training=throughout)
    show("writes shown", **milliseconds(shown[::10]))


def memory(space):
    """One request in fifty has a new text, and one in ten a new filter, so that the caches fill and turn over."""
    texts, random = captions(space), np.random.default_rng(0)
    with serving(space.kept / "grown-served", *FIELDS) as server, ThreadPoolExecutor(4) as pool:
        search, process, sizes = Client(server).search, psutil.Process(server.process.pid), []

        def request(number):
            text = texts[number // 50 - number % 3 * (number > 150)]
            search(text, user=number, **({"where": f"price={random.integers(1000)}"} if number % 10 == 5 else {}))

        for start in range(0, 50_000, 10_000):
            list(pool.map(request, range(start, start + 10_000)))
            sizes.append(process.memory_info())
        resident, own = np.array([(size.rss, size.rss - size.shared) for size in sizes]).T / 1e9
        show("gigabytes after each 10,000 requests", resident=resident.round(3), less_mapped_files=own.round(3))


if __name__ == "__main__":
    main(distinct, skewed, completing, writing, memory)
