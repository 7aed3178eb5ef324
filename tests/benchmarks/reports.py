"""The console's report on a long, simulated journal: python -m tests.benchmarks.reports [SEARCHES]"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from retrieval.evaluation.traffic import traffic

DAYS, FILE_LINES = 30, 30_000


def write_journal(index, searches):
    """Pages of 48 hits, Zipf's law for the queries, and a click on every third."""
    random, today = np.random.default_rng(0), time.time() // 86_400 * 86_400
    hits = {"hits": [f"{n:05}.jpg" for n in range(48)], "identities": random.integers(2**62, size=48).tolist()}
    rest = json.dumps(hits | {"offset": 0, "language": None, "where": [], "sort": None, "pinned": []})[1:-1]
    (index / "clicks").mkdir()
    for first in range(0, searches, FILE_LINES):
        start = today - 86_400 * (DAYS - 1 - DAYS * first // searches)
        name = f"{time.strftime('%Y%m%d', time.gmtime(start))}-{first:08x}"
        with (index / "clicks" / f"{name}.jsonl").open("w") as file:
            for n, rank in enumerate(random.zipf(1.2, min(FILE_LINES, searches - first)).tolist()):
                head, user = (
                    f'{{"search": "{name}-{n}", "time": {start + n}, "query": "query {rank}"',
                    f'"user": "{first + n}"',
                )
                file.write(f'{head}, {rest}, {user}, "total": {rank % 20}}}\n')
                if n % 3 == 0:
                    file.write(f'{head}, {user}, "click": "00000.jpg", "position": 1, "action": "click"}}\n')


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_journal(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 1_500_000)
        for label in ("first report", "later reports"):
            wall, processor = time.perf_counter(), time.process_time()
            searches = traffic(Path(folder), DAYS).total["searches"]
            seconds = f"{time.perf_counter() - wall:.1f} s, {time.process_time() - processor:.1f} s of processor"
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            print(f"{label}: {searches:,} searches in {seconds}; {peak} MB at the most")
