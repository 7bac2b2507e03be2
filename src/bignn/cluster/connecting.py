"""Joining a cluster, or starting one on this machine."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from distributed import Client, LocalCluster

from bignn.tables.options import printable
from bignn.threads import usable_threads

_MOST_LOCAL_WORKERS = 256


@contextmanager
def connect(where: str) -> Iterator[Client]:
    """Give a client for a ``with`` block.

    Parameters
    ----------
    where : str
        A scheduler's address, to which Dask's own TLS settings apply; or "local:N", for N worker processes
        that share this machine's cores, listen on 127.0.0.1 alone, and end with the block.
    """
    with ExitStack() as stack:
        if where.startswith("local:") or where == "local":
            client = Client(stack.enter_context(_local_cluster(where[6:])), set_as_default=False)
        else:
            try:
                client = Client(where, set_as_default=False)
            except (OSError, TypeError, ValueError, RuntimeError) as error:
                raise ValueError(
                    f"No Dask scheduler answers at {printable(where)}: {printable(error)}"
                ) from error
        yield stack.enter_context(client)


def _local_cluster(count: str) -> LocalCluster:
    if not count.isdecimal() or not 0 < int(count) <= _MOST_LOCAL_WORKERS:
        raise ValueError(f"local:N needs from 1 to {_MOST_LOCAL_WORKERS} workers, not {count!r}")
    return LocalCluster(
        n_workers=int(count),
        threads_per_worker=max(1, usable_threads(None) // int(count)),
        processes=True,
        host="127.0.0.1",
        # Without these, Dask's HTTP servers listen on every interface, even with no dashboard.
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )
