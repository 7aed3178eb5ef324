import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from retrieval.batching import Batcher


def test_jobs_that_wait_meanwhile_go_together_and_each_gets_its_own_outcome():
    batches, started, go = [], threading.Event(), threading.Event()

    def work(jobs):
        batches.append(jobs)
        started.set()
        go.wait(60)
        return [ValueError(job) if job == 3 else job * 2 for job in jobs]

    batcher = Batcher(work)
    with ThreadPoolExecutor(8) as pool:
        first = pool.submit(batcher.result, batcher.submit(0))
        started.wait()
        later = [pool.submit(batcher.result, batcher.submit(job)) for job in range(1, 8)]
        go.set()
    assert batches == [(0,), (1, 2, 3, 4, 5, 6, 7)]
    assert isinstance(later.pop(2).exception(), ValueError)
    assert [own.result() for own in (first, *later)] == [0, 2, 4, 8, 10, 12, 14]


def test_a_failure_reaches_its_batch_and_no_later_one():
    batcher = Batcher(lambda jobs: [1 / job for job in jobs])
    for outcome in [batcher.submit(job) for job in (1, 0)]:
        with pytest.raises(ZeroDivisionError):
            batcher.result(outcome)
    assert batcher.result(batcher.submit(2)) == 0.5
