"""Two speed-ups over the oracle, which is plain k-NN on all the rows.

The paper's is the oracle's time over the slowest shard's, as if each shard had a machine. The other is over
the time of the whole vote on the oracle's one core. Times are the CPU time of `predict` on one thread.
"""

import time

import numpy as np
from matplotlib.axes import Axes

from bignn.estimators.classifier import BigNNClassifier
from bignn.experiments import Table, drawing
from bignn.experiments.study import Record, Run, column, published
from bignn.shards import random_shards

#: Random shards cost much the same, so only a few are timed alone.
_TIMED_SHARDS = 5
_LEAST_SECONDS, _ROUNDS = 0.02, 3
#: What the poster gives, roughly, for data of about 30,000 rows.
POSTER = {0.1: 3.0, 0.2: 8.0, 0.3: 22.0}


def _seconds(X: np.ndarray, y: np.ndarray, queries: np.ndarray, k: int, s: int = 1) -> float:
    """The least of a few times, the first of which may include compiling. The paper too scans all rows."""
    model = BigNNClassifier(k, n_shards=s, algorithm="scan", n_jobs=1).fit(X, y)
    times = []
    for _ in range(_ROUNDS):
        start, calls = time.thread_time(), 0
        while (spent := time.thread_time() - start) < _LEAST_SECONDS or not calls:
            model.predict(queries)
            calls += 1
        times.append(spent / calls)
    return min(times)


def speedups(
    run: Run, X: np.ndarray, y: np.ndarray, queries: np.ndarray, settings: list[tuple[int, int]]
) -> list[Record]:
    """Time each (s, k). The first is the oracle's."""

    def trial(setting: tuple[int, int]) -> tuple[float, float]:
        s, k = setting
        whole, shards = _seconds(X, y, queries, k, s), random_shards(np.arange(len(X)), s, 0)
        alone = (shards == shard for shard in range(min(s, _TIMED_SHARDS)))
        return whole if s == 1 else max(_seconds(X[rows], y[rows], queries, k) for rows in alone), whole

    times = run.map(trial, settings, f"timing {len(X):,} rows")
    oracle = times[0][1]
    return [
        {"slowest_shard_cpu_seconds": slowest, "all_shards_cpu_seconds": whole}
        | {"paper_speedup": oracle / slowest, "one_core_speedup": oracle / whole}
        for slowest, whole in times
    ]


def table(title: str, records: list[Record]) -> Table:
    header = ["γ", "s", "k", "slowest shard, ms", "paper's speed-up", "published", "all shards, ms"]
    rows = [
        [
            *(f"{record['gamma']:g}", f"{record['n_shards']:,}", str(record["n_neighbors"])),
            f"{1000 * record['slowest_shard_cpu_seconds']:.2f}",
            *(f"{record['paper_speedup']:.1f}", published(record, "paper_speedup", scale=1)),
            *(f"{1000 * record['all_shards_cpu_seconds']:.1f}", f"{record['one_core_speedup']:.2g}"),
        ]
        for record in records
    ]
    return Table(f"{title}: CPU time of predict on one thread", [*header, "one-core speed-up"], rows)


def draw(axes: Axes, title: str, records: list[Record]) -> None:
    drawing.label(axes, title, "γ", "the oracle's time ÷ bigNN's", log="y")
    axes.plot(column(records, "gamma"), column(records, "n_shards"), ":", color="0.4", label="s, the shards")
    for position, (name, caption) in enumerate(
        [("paper_speedup", "a machine a shard\n(the paper's)"), ("one_core_speedup", "all on one core")]
    ):
        drawing.curve(axes, records, "gamma", name, scale=1, color=drawing.colour(position, 3), label=caption)
