"""Each contender runs in its own process.

That keeps the libraries' thread pools and globals apart, and lets one that is hopelessly slow be ended.
"""

import importlib
import multiprocessing
import os
import time
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from .contenders import Contender, Predict
from .workloads import Workload


class Failure(Exception):
    """A contender raised an error, died or ran out of time."""


class Bench:
    """What a worker holds. The public methods, and any function of a bench, are jobs for `Worker.ask`."""

    predict: Predict

    def __init__(self, contender: Contender, workload: Workload, threads: int) -> None:
        self.contender, self.workload, self.threads = contender, workload, threads
        self.scale = workload.n_shards / workload.sampled_shards if contender.is_peer else 1
        self._next_query = 0

    def build(self, step: int = 1) -> float:
        """Fit on every `step`-th row, and give the seconds taken."""
        workload = self.workload.thinned(step)
        start = time.perf_counter()
        predict = self.contender.fit(workload, self.threads)
        seconds = time.perf_counter() - start
        self.predict = predict
        self.run(1)  # starts any lazy thread pool
        return seconds * self.scale

    def run(self, count: int) -> float:
        """Give the seconds that `count` queries take. No call holds a query twice."""
        queries = self.workload.data.queries
        per_call = 1 if self.workload.single_calls else len(queries)
        calls = []
        for done in range(0, count, per_call):
            size = min(per_call, count - done)
            first = self._next_query if self._next_query + size <= len(queries) else 0
            self._next_query = first + size
            calls.append(queries[first : first + size])
        start = time.perf_counter()
        for call in calls:
            self.predict(call)
        return (time.perf_counter() - start) * self.scale

    def trial(self) -> float:
        """Estimate the queries a second, from the fewest queries that keep the contender busy for a while."""
        count = 256 if self.contender.batched and not self.workload.single_calls else 8
        while (seconds := self.run(count)) < 0.04 * self.scale:
            count *= 4
        return count / seconds

    def answers(self, count: int) -> Any:
        return self.predict(self.workload.data.queries[:count])


class Worker:
    def __init__(self, contender: Contender, workload: Workload, threads: int) -> None:
        # A fork shares the rows and the imports. Only a new interpreter heeds a changed environment.
        importlib.import_module(contender.module)
        context: Any = multiprocessing.get_context("spawn" if contender.environment else "fork")
        self.bench = Bench(contender, workload, threads)
        self._pipe, far_end = context.Pipe()
        # Not a daemon, in which joblib would give scikit-learn one thread.
        self._process = context.Process(target=_serve, args=(far_end, self._pipe, self.bench))
        with patch.dict(os.environ, contender.environment):
            self._process.start()
        far_end.close()

    def ask(self, job: Callable[..., Any], *arguments: Any, limit: float | None = None) -> Any:
        """Run `job(bench, *arguments)` in the worker, and return once its threads have gone quiet."""
        try:
            self._pipe.send((job, arguments))
            if not self._pipe.poll(limit):
                self.close()
                raise Failure(f"no {job.__name__} within {limit:.0f} s")
            reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise Failure(f"died with status {self._process.exitcode}") from None
        if isinstance(reply, Failure):
            raise reply
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _serve(pipe: Connection, parents_end: Connection, bench: Bench) -> None:
    parents_end.close()  # so that the parent's death reads as the end of input
    warnings.filterwarnings("ignore", "The number of unique classes")
    if bench.contender.is_peer:
        threadpool_limits(bench.threads)
    while True:
        try:
            job, arguments = pipe.recv()
        except (EOFError, KeyboardInterrupt):
            return
        try:
            reply = job(bench, *arguments)
        except Exception as error:
            reply = Failure(repr(error) if bench.contender.is_peer else traceback.format_exc())
        _wait_until_quiet()
        pipe.send(reply)


def _wait_until_quiet() -> None:
    """OpenMP, TBB and BLAS threads spin after their work, which would slow the next contender."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.001:
            return
