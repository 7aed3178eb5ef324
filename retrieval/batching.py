"""Does the jobs of threads that wait at the same time in one go."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class Batcher(Generic[Job, Result]):
    """It has no thread of its own: whoever finds it idle runs it, for everyone.

    `work` gives a result or an error for each job. `size` says how many of the waiting jobs to take.
    """

    def __init__(
        self, work: Callable[[Sequence[Job]], Sequence[Result | Exception]], size: Callable[[int], int] = int
    ) -> None:
        self._work, self._size = work, size
        self._waiting: queue.SimpleQueue[tuple[Job, Future[Result]]] = queue.SimpleQueue()
        self._turn, self._running = threading.Condition(), False

    def submit(self, job: Job) -> Future[Result]:
        self._waiting.put((job, outcome := Future[Result]()))
        return outcome

    def result(self, outcome: Future[Result]) -> Result:
        while True:
            with self._turn:
                self._turn.wait_for(lambda: outcome.done() or not self._running)
                if outcome.done():
                    return outcome.result()
                self._running = True
            try:
                self._run_waiting()
            finally:
                with self._turn:
                    self._running = False
                    self._turn.notify_all()

    def _run_waiting(self) -> None:
        jobs, outcomes = zip(*(self._waiting.get() for _ in range(self._size(self._waiting.qsize()))), strict=True)
        results: Sequence[Result | BaseException]
        try:
            results = self._work(jobs)
        except BaseException as error:
            results = [error] * len(jobs)
        for outcome, result in zip(outcomes, results, strict=True):
            (outcome.set_exception if isinstance(result, BaseException) else outcome.set_result)(result)
