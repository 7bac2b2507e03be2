"""The figures of docs/scale.md and docs/updates.md. Each step is a process of its own, for its peak memory.

python -m benchmarks.scale write FOLDER --rows 100_000_000
python -m benchmarks.scale fit FOLDER
python -m benchmarks.scale predict FOLDER
python -m benchmarks.scale update FOLDER
python -m benchmarks.scale cluster FOLDER
python -m benchmarks.scale traffic FOLDER
"""

import argparse
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import bignn
from benchmarks.workloads import BAYES_RISK
from bignn import BigNNClassifier

SUSY_SHAPE = bignn.datasets.two_gaussians(18, BAYES_RISK)
FILE_ROWS, B2_ROWS, N_QUERIES = 1_000_000, 5_000_000, 10_000
QUERIES, LABELS = SUSY_SHAPE.sample(N_QUERIES, 2**31, dtype=np.float32)


@contextmanager
def measured(what: str) -> Iterator[None]:
    """Print the wall time, and the peak of Linux's RssAnon, sampled every 10 ms."""
    peak, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            peak[0] = max(peak[0], int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]))

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    yield
    done.set()
    print(f"{what}: {time.perf_counter() - start:.2f} s, {peak[0] * 1024 / 1e6:,.0f} MB", flush=True)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def write_table(path: Path, n_rows: int, seed: int) -> None:
    X, y = SUSY_SHAPE.sample(n_rows, seed, dtype=np.float32)
    table = pa.table([*X.T, y], [*(f"x{number}" for number in range(18)), "label"])
    pq.write_table(table, path, compression="none", use_dictionary=False)


def b2(n_rows: int = B2_ROWS) -> BigNNClassifier:
    return BigNNClassifier(15, n_shards=101).fit(*SUSY_SHAPE.sample(n_rows, 0, dtype=np.float32))


def write(folder: Path, options: argparse.Namespace) -> None:
    (folder / "rows").mkdir(parents=True)
    for number in range(options.rows // FILE_ROWS):
        write_table(folder / "rows" / f"{number:05}.parquet", FILE_ROWS, number)


def fit(folder: Path, options: argparse.Namespace) -> None:
    estimator = BigNNClassifier() if options.tune else BigNNClassifier(15, gamma=0.3)
    with measured("fit_files"):
        model = bignn.fit_files(folder / "rows", "label", folder / "model", estimator, memory=options.memory)
    print(f"k = {model.n_neighbors_}, s = {model.n_shards_}, vote = {model.vote_}")


def predict(folder: Path, options: argparse.Namespace) -> None:
    b2(200_000).predict(QUERIES[:500])  # loads the kernels
    with measured("load and predict"):
        model = bignn.load(folder / "model", memory=options.memory)
        start = time.perf_counter()
        error = np.mean(model.predict(QUERIES) != LABELS)
        rate = model.n_samples_fit_ * N_QUERIES / (time.perf_counter() - start)
    ask = partial(b2().predict, QUERIES)
    in_memory = B2_ROWS * N_QUERIES / statistics.median(seconds(ask) for _ in range(3))
    print(f"{rate:.3g} pairs a second, {rate / in_memory:.2f} of B2's {in_memory:.3g}; error {error:.4f}")


def update(folder: Path, options: argparse.Namespace) -> None:
    for n_rows in (1000, 1000, 1_000_000):  # the first loads the kernels
        write_table(folder / "new.parquet", n_rows, 2**30)
        with measured(f"add_files, {n_rows:,} rows"):
            bignn.add_files(folder / "model", folder / "new.parquet", memory=options.memory)
    with measured("remove_rows, one row"):
        bignn.remove_rows(folder / "model", [12345])


def cluster(folder: Path, options: argparse.Namespace) -> None:
    """B2 on two threads, and on two workers that each hold all of it or half of it."""
    from bignn.cluster import connect

    local = b2().set_params(n_jobs=2)
    local.save(folder / "b2")
    queries = np.tile(QUERIES, (options.queries // N_QUERIES, 1))
    expected = local.predict(queries)
    loaded = bignn.load(folder / "b2", n_jobs=2)
    with connect("local:2") as client:
        assert list(client.nthreads().values()) == [1, 1], "pin this process to two cores"
        models = {"two threads, from the folder": loaded}
        for name, memory in (("all", "2GB"), ("half", "700MB")):
            models[f"two workers that each hold {name}"] = bignn.load(folder / "b2", client, memory=memory)
        for name, model in models.items():
            assert np.array_equal(model.predict(queries), expected)
            times = [[seconds(partial(each.predict, queries)) for each in (local, model)] for _ in range(3)]
            here, there = len(queries) / np.median(times, axis=0)
            print(f"{name}: {there:,.0f} queries a second, {there / here:.2f} of {here:,.0f}")


def _meter() -> int:
    """How many bytes this process has written to Dask's connections since the first call."""
    from distributed.comm.tcp import TCP

    if not hasattr(TCP, "written"):
        TCP.written, plain = 0, TCP.write

        async def counting(*arguments: object, **keywords: object) -> int:
            size = await plain(*arguments, **keywords)
            TCP.written += size
            return size

        TCP.write = counting
    return TCP.written


def traffic(folder: Path, options: argparse.Namespace) -> None:
    """Every byte that the client, the scheduler and two workers send, for each query."""
    from bignn.cluster import connect

    with connect("local:2") as client:
        for n_rows in (2_000_000, 5_000_000, 10_000_000):
            b2(n_rows).save(folder / "b2")
            for name, memory in (("all", 400 * n_rows), ("half", 140 * n_rows)):
                model = bignn.load(folder / "b2", client, memory=memory)
                for ask in (model.predict, model.predict_proba):
                    ask(QUERIES[:100])
                    before = _meter() + sum(client.run(_meter).values())
                    ask(QUERIES)
                    sent = _meter() + sum(client.run(_meter).values()) - before
                    print(
                        f"{n_rows:,} rows, each holds {name}, {ask.__name__}: {sent / N_QUERIES:,.0f} bytes"
                    )


def main() -> None:
    steps = {step.__name__: step for step in (write, fit, predict, update, cluster, traffic)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=steps)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--queries", type=int, default=N_QUERIES, help="for the cluster")
    parser.add_argument("--memory", help="as for bignn.load")
    parser.add_argument("--tune", action="store_true", help="fit with no settings")
    options = parser.parse_args()
    steps[options.step](options.folder, options)


if __name__ == "__main__":
    main()
