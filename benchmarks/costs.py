"""The costs other than batch speed, for one machine with the rows in memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .contenders import Contender, classifier, ours
from .race import Settings, compare, race
from .worker import Bench, Worker
from .workloads import Workload, shaped

_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c,+bmi,+bmi2",
}
_FIRST_USE = """
import numpy as np, bignn
X = np.random.default_rng(0).standard_normal((20_100, {width}), dtype=np.float32)
bignn.BigNNClassifier(n_neighbors={k}, n_shards={s}).fit(X[100:], X[100:, 0] > 0).predict(X[:100])
"""


class Cost(NamedTuple):
    what: str
    measured: str
    target: str
    met: bool


Costs = Iterator[Cost]


def _ratio(what: str, rate: float, baseline: float, least: float) -> Cost:
    measured = f"{rate / baseline:.2f}× ({rate:,.0f}/s against {baseline:,.0f}/s)"
    return Cost(what, measured, f"at least {least:g}×", rate >= least * baseline)


def single_calls(workload: Workload, peers: list[Contender], settings: Settings) -> Costs:
    own, *others = race(replace(workload, single_calls=True), [ours()], peers, settings).timings
    peer = max((timing for timing in others if timing.correct), key=lambda timing: timing.rate)
    cost = _ratio(f"one query a call, against {peer.name}", own.rate, peer.rate, 1)
    yield cost if own.correct else cost._replace(measured=own.check, met=False)


def threads(workload: Workload, peers: list[Contender], settings: Settings) -> Costs:
    two, one = compare([(ours(n_jobs=2), workload), (ours(n_jobs=1), workload)], settings)
    yield _ratio("two threads against one", two, one, 1.8)


def avx2(workload: Workload, peers: list[Contender], settings: Settings) -> Costs:
    from llvmlite import binding

    if not binding.get_host_cpu_features().get("avx512f"):
        print("AVX2 against AVX-512 is left out: this processor has no AVX-512")
        return
    narrow, native = compare([(ours(environment=_AVX2), workload), (ours(), workload)], settings)
    yield _ratio("AVX2 only against this processor's best", narrow, native, 0.4)


def float64(workload: Workload, peers: list[Contender], settings: Settings) -> Costs:
    # The factor fills the low bits, so that the rows cannot be narrowed again without loss.
    X, queries = (rows * np.float64(1 + 1e-9) for rows in (workload.data.X, workload.data.queries))
    wide = replace(workload, data=workload.data._replace(X=X, queries=queries))
    double, single = compare([(ours(), wide), (ours(), workload)], settings)
    yield _ratio("float64 against float32", double, single, 0.8)


def _traced_bytes(bench: Bench) -> tuple[int, int]:
    """Give what a model keeps and the most that `predict` adds. NumPy and Numba both report to the tracer."""
    X, y, queries, _ = bench.workload.data
    bench.build()
    bench.answers(len(queries))  # what compiling keeps is no part of a model
    tracemalloc.start()
    model = classifier(bench.workload, bench.threads).fit(
        X.copy(), y.copy()
    )  # counted if it holds on to them
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    model.predict(queries)
    return kept, tracemalloc.get_traced_memory()[1] - kept


def _memory(workload: Workload, n_queries: int, settings: Settings) -> tuple[int, int]:
    workload = replace(workload, data=workload.data._replace(queries=workload.data.queries[:n_queries]))
    with closing(Worker(ours(), workload, settings.threads)) as worker:
        return worker.ask(_traced_bytes)


def _size(what: str, size: int, most: int) -> Cost:
    return Cost(what, f"{size / 1e6:,.1f} MB", f"under {most / 1e6:,.1f} MB", size <= most)


def memory(workload: Workload, peers: list[Contender], settings: Settings) -> Costs:
    X, n_queries = workload.data.X, 2000
    kept, added = _memory(workload, n_queries, settings)
    yield _size("a fitted model", kept, 2 * X.nbytes + 24 * len(X))
    yield _size("predict's peak, against a byte for each query and row", added, n_queries * len(X))


def first_use(workload: Workload, peers: list[Contender], settings: Settings) -> Costs:
    script = _FIRST_USE.format(width=workload.data.X.shape[1], k=workload.n_neighbors, s=workload.n_shards)
    with tempfile.TemporaryDirectory() as cache:
        cold = _seconds(script, NUMBA_CACHE_DIR=cache)
        pairs = [
            (_seconds(script, NUMBA_CACHE_DIR=cache), _seconds("import numba, sklearn"))
            for _ in range(settings.runs)
        ]
    warm, imports = map(statistics.median, zip(*pairs, strict=True))
    yield _duration("compiling on first use", cold - warm, 15)
    yield _duration("a warm start on 20,000 rows, beyond importing Numba and scikit-learn", warm - imports, 1)


def many_classes(settings: Settings) -> Costs:
    n_queries, n_classes = 20_000, 5000
    _, added = _memory(Workload(shaped("gaussian", 100_000, 4, n_classes, seed=0), 15), n_queries, settings)
    yield _size("predict's peak, against a byte for each query and class", added, n_queries * n_classes)


def command_help(settings: Settings) -> Costs:
    script = "import sys; sys.argv = ['bignn', '--help']; from bignn.cli import main; main()"
    yield _duration("bignn --help", statistics.median(_seconds(script) for _ in range(settings.runs)), 0.5)


def _duration(what: str, seconds: float, most: float) -> Cost:
    return Cost(what, f"{seconds:.2f} s", f"under {most:g} s", seconds < most)


def _seconds(script: str, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - start


ON_EACH_ROW: dict[str, Callable[[Workload, list[Contender], Settings], Costs]] = {
    "calls": single_calls,
    "threads": threads,
    "avx2": avx2,
    "float64": float64,
    "memory": memory,
    "start": first_use,
}
ONCE: dict[str, Callable[[Settings], Costs]] = {"classes": many_classes, "help": command_help}
