"""A cluster as the workers that read tables and write packs."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import dask
import dask.array
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, Future

from bignn.cluster import worker
from bignn.cluster.ensemble import ClusterEnsemble
from bignn.cluster.jobs import ClusterError, Dispatcher
from bignn.progress import progress_bar
from bignn.shards import Ensemble, check_values
from bignn.shards.rows import Result
from bignn.store.arrays import new_name
from bignn.store.memory import allowance
from bignn.tables import ReadOptions, Roles, Source
from bignn.tables.batches import made_up_names
from bignn.tables.options import printable

_LABEL = "label"


@dataclass(frozen=True)
class Cluster:
    """The `store.reading.Workers` of a client, which stays the caller's to close."""

    client: Client
    verbose: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.client, Client):
            raise ValueError(f"client must be a distributed.Client, not {self.client!r}")

    @cached_property
    def threads(self) -> int:
        return max(Dispatcher(self.client, "read the tables").threads.values())

    def allowance(self, memory: int | None, at_once: float, need: str = "read the tables") -> int:
        return memory or Dispatcher(self.client, need).memory_limit // 2 or allowance(None, at_once)

    def _results(self, what: str, submit: Callable[[Any], Future], jobs: Sequence[Any]) -> Iterator[Any]:
        dispatcher = Dispatcher(self.client, f"finish {what.lower()}")
        with progress_bar(what, len(jobs), self.verbose) as advance:
            for result in dispatcher.results(lambda job, _: (submit(job), ()), jobs):
                advance(1)
                yield result

    def map(self, what: str, function: Callable[[Any], Result], jobs: Sequence[Any]) -> Iterable[Result]:
        name = f"bignn-{what.split()[0].lower()}"
        return self._results(
            what,
            lambda job: self.client.submit(partial(function, job), key=f"{name}-{uuid.uuid4().hex}"),
            jobs,
        )

    def map_large(
        self, what: str, function: Callable[[Any, int], Result], jobs: Sequence[Any]
    ) -> Iterable[Result]:
        return self.map(what, partial(worker.large, function), jobs)

    def ensemble(self, local: Ensemble, folder: Path, memory: int | None) -> Ensemble:
        """The ensemble, searched here. Its packs are files in the folder."""
        at_once = 2 * sum(pack.index_bytes() for pack in local.packs)
        memory = self.allowance(memory, at_once, f"search {printable(folder / local.packs[0].file.name)}")
        files = {pack.file.name for pack in local.packs}
        return ClusterEnsemble(local.recipe, local.packs, memory, self.client, folder, files)

    def check_sees(self, folder: Path) -> None:
        """Refuse a folder that the workers do not share with this process."""
        mark = folder / new_name("scratch")
        mark.touch()
        for address, seen in self.client.run(partial(Path.exists, mark), on_error="ignore").items():
            if not seen:
                raise ClusterError(
                    f"The worker {address} does not see {printable(folder)}: use shared storage"
                )

    def stage(
        self, rows: Any, roles: Roles, options: ReadOptions | None, folder: Path
    ) -> tuple[Source, Roles]:
        """Have the workers write a Dask array or frame as scratch tables, with no row numbers."""
        if isinstance(rows, dask.array.Array):
            names = made_up_names(rows.shape[-1])
            tables, roles = _array_tables(rows, roles.label), replace(roles, label=_LABEL)
        else:
            names = list(map(str, rows.columns))
            tables = [
                dask.delayed(pa.Table.from_pandas)(part, preserve_index=False) for part in rows.to_delayed()
            ]
            coded = (str(name) for name, dtype in rows.dtypes.items() if dtype.name == "category")
            roles = replace(roles, categorical=(*roles.categorical, *coded))
        writing = self.client.compute([dask.delayed(_write_table)(folder, table) for table in tables])
        sources = [Source(path, options) for path in self._results("Writing the rows", lambda f: f, writing)]
        sources[0].parts = [part for source in sources for part in source.parts]
        return sources[0], replace(roles, keep=tuple(names))


def _array_tables(X: dask.array.Array, y: Any) -> list[Any]:
    if X.ndim != 2 or X.dtype.kind not in "fiub":
        raise ValueError(f"A Dask array must be rows by columns of numbers, not {X.shape} of {X.dtype}")
    X, y = (dask.array.asarray(each) for each in (X, y))
    X, y = (each.copy().compute_chunk_sizes() if np.isnan(each.size) else each for each in (X, y))
    if y.shape != X.shape[:1]:
        raise ValueError(f"label must be an array with a value for each of the Dask array's {len(X):,} rows")
    blocks = X.rechunk({1: -1}).to_delayed()[:, 0], y.rechunk(X.chunks[:1]).to_delayed()
    starts = np.cumsum([0, *X.chunks[0][:-1]]).tolist()
    return [dask.delayed(_table)(*block) for block in zip(*blocks, starts, strict=True)]


def _table(X: np.ndarray, y: np.ndarray, start: int) -> pa.Table:
    check_values(X, first_row=start)
    return pa.table([*X.T, y], [*made_up_names(X.shape[1]), _LABEL])


def _write_table(folder: Path, table: pa.Table) -> Path:
    path = folder / new_name("scratch")
    pq.write_table(table, path, compression="none", use_dictionary=False)
    return path
