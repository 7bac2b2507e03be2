"""Running jobs on a cluster whose workers come and go, without ever waiting for good."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker

#: The seconds between looks at which workers there are, while a result is awaited.
_LOOK = 0.5

#: Submits a job, given the running workers and their threads. It may bind the job to some of them.
Submit = Callable[[Any, dict[str, int]], tuple[Future, Collection[str]]]


class ClusterError(ValueError):
    """The cluster could not do a job. The message says which, and why."""


def deadline() -> float:
    """The seconds for which a worker or a pack is awaited: Dask's setting `bignn.deadline`."""
    return parse_timedelta(dask.config.get("bignn.deadline", "300s"))


@dataclass
class _Running:
    job: Any
    future: Future
    bound_to: Collection[str]


class Dispatcher:
    """Runs the jobs of one call. `need` names what they are for, as in "search the pack …"."""

    def __init__(self, client: Client, need: str) -> None:
        self.client, self.need = client, need
        self.look()

    def look(self) -> None:
        """Note the running workers, waiting up to the deadline for one."""
        limit = time.monotonic() + deadline()
        while True:
            if self.client.status != "running":
                raise ClusterError(f"The cluster cannot {self.need}: its client is {self.client.status}")
            workers = self.client.scheduler_info(n_workers=-1)["workers"]
            running = {address: facts for address, facts in workers.items() if facts["status"] == "running"}
            if running:
                self.threads = {address: running[address]["nthreads"] for address in sorted(running)}
                self.memory_limit = min(facts["memory_limit"] or 0 for facts in running.values())
                self._looked = time.monotonic()
                return
            if time.monotonic() > limit:
                raise ClusterError(f"For {deadline():g} s the cluster has had no worker to {self.need}")
            time.sleep(_LOOK / 4)

    def results(
        self, submit: Submit, jobs: Iterable[Any], lanes: Callable[[dict[str, int]], int] | None = None
    ) -> Iterator[Any]:
        """The jobs' results in order. A few are under way for each thread, or for each of the `lanes`."""
        waiting, running = iter(jobs), deque[_Running]()
        try:
            while True:
                if time.monotonic() > self._looked + _LOOK:
                    self.look()
                ahead = 4 * (lanes(self.threads) if lanes else sum(self.threads.values()))
                for job in islice(waiting, max(0, ahead - len(running))):
                    running.append(_Running(job, *submit(job, self.threads)))
                if not running:
                    return
                yield self._first(running, submit)
                running.popleft()
        except KilledWorker as error:
            cause = "Workers kept dying, perhaps for want of memory"
            raise ClusterError(f"{cause}, as they tried to {self.need}") from error
        except CancelledError as error:
            raise ClusterError(f"The cluster gave up as it tried to {self.need}: {error}") from error
        finally:
            if running:
                with suppress(Exception):  # the first failure is the one to report
                    self.client.cancel([each.future for each in running])

    def _first(self, running: deque[_Running], submit: Submit) -> Any:
        patience = _LOOK
        while True:
            future = running[0].future
            try:
                return future.result(patience)
            except TimeoutError:
                if future.status == "error":
                    future.result()
            patience = 2 * patience if future.done() else _LOOK  # a large result takes time to fetch
            self.look()
            # Dask moves the other jobs of a lost worker by itself.
            for each in running:
                if each.future.status not in ("finished", "error") and self.threads.keys() < {
                    *self.threads,
                    *each.bound_to,
                }:
                    each.future.cancel()
                    each.future, each.bound_to = submit(each.job, self.threads)
