"""The server beside the baseline's bare text encoding. Run it on an idle machine, after `scale`."""

import http.client
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import numpy as np
import polars as pl
import psutil

from tests.benchmarks.baseline import Baseline, timed
from tests.benchmarks.speed import captions
from tests.benchmarks.workspace import main, show
from tests.server import serving


def asker(server):
    """A light client, as it shares the cores with the server."""
    own = threading.local()

    def ask(text, **more):
        own.connection = getattr(own, "connection", None) or http.client.HTTPConnection(
            "127.0.0.1", server.base_url.port
        )
        own.connection.request("GET", f"/search?{urlencode({'q': text} | more)}")
        response = own.connection.getresponse()
        assert response.read() and response.status == 200

    return ask


def queries(space):
    judged = (pl.read_csv(space.data / f"fashion/{name}-judgments.tsv", separator="\t") for name in ("catalog", "new"))
    return {
        "shop queries": pl.concat(judged)["query"].unique().sort().shuffle(0).to_list(),
        "captions": captions(space),
    }


def answering(space):
    baseline = Baseline(space.kept)
    shop = space.fashion("catalog", True, "--model", space.kept / "fashion")
    photos, grown = space.index("flickr8k/dev"), space.kept / "grown-served"
    for label, at in (("1,000 photos", photos), ("3,000 products", shop), ("100,000 grown", grown)):
        with serving(at) as server, ThreadPoolExecutor(16) as pool:
            ask = asker(server)
            for kind, texts in queries(space).items():
                ours, theirs = [], []
                for start in range(0, 120, 30):  # in turns, so that both meet the same noise
                    ours += [timed(ask, text) for text in texts[start : start + 30]]
                    theirs.append(baseline.query_seconds(texts[start : start + 15]))
                mine, base = 1000 * float(np.median(ours)), 1000 * float(np.median(theirs))
                show(f"{label}, distinct {kind}", ms=mine, baseline_ms=base, ratio=base / mine)
                rate, most = 320 / timed(lambda: list(pool.map(ask, texts[120:440]))), baseline.queries_a_second(texts)  # noqa: B023
                show(f"{label}, {kind} from 16 clients", per_second=rate, baseline=most, ratio=rate / most)
            show(f"{label}, repeated", ms=1000 * float(np.median([timed(ask, text) for text in texts[:400]])))


def memory(space):
    """One request in fifty has a new text, and one in ten a new filter, so that the caches fill and turn over."""
    texts, random = captions(space), np.random.default_rng(0)
    with serving(space.kept / "grown-served", "--field", "price") as server, ThreadPoolExecutor(4) as pool:
        ask, process, sizes = asker(server), psutil.Process(server.process.pid), []

        def request(number):
            text = texts[number // 50 - number % 3 * (number > 150)]
            ask(text, user=number, **({"where": f"price={random.integers(1000)}"} if number % 10 == 5 else {}))

        for start in range(0, 50_000, 10_000):
            list(pool.map(request, range(start, start + 10_000)))
            sizes.append(process.memory_info())
        resident, own = np.array([(size.rss, size.rss - size.shared) for size in sizes]).T / 1e9
        show("gigabytes after each 10,000 requests", resident=resident.round(3), less_mapped_files=own.round(3))


if __name__ == "__main__":
    main(answering, memory)
