"""Run short jobs on a few threads, the caller's among them.

Threads last for one call, so there is no pool to outlive a fork or to share between callers.
"""

import numbers
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")

_worker = threading.local()


class _Abandoned(Exception):
    """Another job of the same call has failed, or the caller was interrupted."""


@cache
def _cores(process: int) -> int:
    """Read once in each process: a container's limits are in files, and that takes longer than a query."""
    return joblib.cpu_count()


def usable_threads(n_jobs: int | None) -> int:
    """How many threads `n_jobs` allows: None and -1 are all usable cores, -2 all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = min(_cores(os.getpid()), len(os.sched_getaffinity(0)) if sys.platform == "linux" else sys.maxsize)
    # joblib's and Dask's worker processes are told their share of the machine in this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit():
        cores = min(cores, int(share))
    return max(1, cores + 1 + (n_jobs or -1))


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager:
    """Keep NumPy's matrix products on the calling thread."""
    return _libraries().limit(limits=1, user_api="blas")


def spans(total: int, size: int) -> list[slice]:
    """Cut `range(total)` into slices of at most `size`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def checkpoint() -> None:
    """Let a long job end early once its call has failed."""
    if getattr(_worker, "failures", None):
        raise _Abandoned


def run(work: Callable[[Job], Result], jobs: Sequence[Job], threads: int) -> list[Result]:
    """`[work(job) for job in jobs]`, on up to `threads` threads."""
    if threads == 1 or len(jobs) <= 1:
        return [work(job) for job in jobs]
    results: dict[int, Result] = {}
    failures: list[BaseException] = []

    def drain(queue: Iterable[tuple[int, Job]]) -> None:
        _worker.failures = failures
        try:
            for number, job in queue:
                checkpoint()
                results[number] = work(job)
        except BaseException as failure:
            failures.append(failure)
        finally:
            _worker.failures = None

    queue = iter(list(enumerate(jobs)))
    helpers = [threading.Thread(target=drain, args=(queue,)) for _ in range(min(threads, len(jobs)) - 1)]
    try:
        for helper in helpers:
            helper.start()
        drain(queue)
        for helper in helpers:
            helper.join()
    except BaseException as interruption:
        failures.append(interruption)
    if failures:
        raise failures[0]
    return [results[number] for number in range(len(jobs))]
