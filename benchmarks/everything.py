"""Time each public call and command on a tiny input, a usual one and ten times that.

python -m benchmarks.everything
"""

import contextlib
import io
import tempfile
import threading
import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import psutil

import bignn
from bignn.cli import main

from .report import table
from .workloads import shaped

SIZES = (200, 50_000, 500_000)
Job = tuple[str, Callable[[], object]]


def command(line: str) -> Job:
    def run() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as messages:
            if main(line.split()):
                raise RuntimeError(messages.getvalue())

    return f"bignn {line}", run


def jobs(n_rows: int) -> Iterator[Job]:
    """On 12 clustered columns and 5 classes, with a fifth as many queries as rows."""
    X, y, queries, truth = shaped("clustered", n_rows, 12, 5, seed=7)
    queries, truth = queries[: n_rows // 5], truth[: n_rows // 5]

    def frame(rows: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        colours = np.array(["red", "green", None])[np.arange(len(rows)) % 3]
        return pd.DataFrame(rows).add_prefix("x").assign(colour=colours, label=labels)

    train, test = frame(X, y), frame(queries, truth)
    train.to_csv("train.csv", index=False)
    train.to_parquet("train.parquet")
    test.to_parquet("test.parquet")
    model, tuned = bignn.BigNNClassifier(7, n_shards=5), bignn.BigNNClassifier()
    regressor, framed = bignn.BigNNRegressor(), bignn.BigNNClassifier(7)

    yield "fit, k given", lambda: model.fit(X, y)
    yield "fit, tuned", lambda: tuned.fit(X, y)
    yield "fit, tuned regressor", lambda: regressor.fit(X, X[:, 0] + y)
    yield "fit, data frame", lambda: framed.fit(train.drop(columns="label"), y)
    for name in ("predict", "predict_proba", "shard_votes", "kneighbors", "explain"):
        yield name, lambda name=name: getattr(model, name)(queries)
    yield "predict, regressor", lambda: regressor.predict(queries)
    yield "predict, data frame", lambda: framed.predict(test)
    yield "denoise", model.denoise
    yield "instability", lambda: bignn.instability(bignn.BigNNClassifier(7), X, y)
    yield "save", lambda: model.save("saved")
    yield "load, then one query", lambda: bignn.load("saved").predict(queries[:1])
    yield "partial_fit", lambda: model.partial_fit(queries, truth)
    yield "remove", lambda: model.remove(np.arange(0, n_rows, 100))
    for line in [
        "fit train.csv --label label -k 7 -o model",
        "fit train.parquet --label label -k 7 -o model",
        "tune train.parquet --label label",
        "predict model test.parquet --proba -o out.csv",
        "evaluate model test.parquet",
        "explain model test.parquet -o out.parquet",
        "denoise model -o small",
        "spec model -o spec.json",
        "vote model test.parquet --distances 7 -o one.votes",
        "add model test.parquet",
        "remove model 0 1 2",
        "vote model test.parquet --distances 7 -o two.votes",
        "combine one.votes two.votes -o out.csv",
        "info model --verify",
    ]:
        yield command(line)


def measure(job: Callable[[], object]) -> str:
    """The wall time, and the greatest rise in resident memory."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        job()
        seconds = time.perf_counter() - start
    finally:
        done.set()
        watcher.join()
    return f"{seconds:.3f} s, {(max(sizes) - sizes[0]) / 1e6:.0f} MB"


def column(n_rows: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return {name: measure(job) for name, job in jobs(n_rows)}


if __name__ == "__main__":
    column(5000)  # imports, and compiles or loads the kernels
    columns = [column(n_rows) for n_rows in SIZES]
    lines = [[name, *(each[name] for each in columns)] for name in columns[0]]
    print(table(["", *(f"{n_rows:,} rows" for n_rows in SIZES)], lines))
