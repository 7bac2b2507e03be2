"""How close the scan comes to the peak of its multiplying instruction: python -m benchmarks.peak"""

import time
from collections.abc import Callable

import numba
import numpy as np

from bignn.search.compiling import BYTE_PRODUCTS
from bignn.search.vectors import TILE, add_product, greatest, load_tile

from .contenders import classifier
from .workloads import ROWS

_ROUNDS = 10**7


@numba.njit
def _multiply(words: np.ndarray, rounds: int) -> float:
    """The six sums of the scan's loop, with nothing to load."""
    a, b, c = load_tile(words, 0), load_tile(words, 1), load_tile(words, 2)
    d, e, f = load_tile(words, 3), load_tile(words, 4), load_tile(words, 5)
    rows, query = load_tile(words, 6), words[7]
    for _ in range(rounds):
        a, b, c = add_product(a, rows, query), add_product(b, rows, query), add_product(c, rows, query)
        d, e, f = add_product(d, rows, query), add_product(e, rows, query), add_product(f, rows, query)
    return greatest(a + b + c + d + e + f)


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    times = []
    for _ in range(4):
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    words = np.arange(TILE + 8, dtype=np.int32 if BYTE_PRODUCTS else np.float32)
    peak = _ROUNDS * 6 * TILE * (4 if BYTE_PRODUCTS else 1) / _seconds(_multiply, words, _ROUNDS)
    print(f"Peak of one thread: {peak / 1e9:.0f} billion products a second")
    for name in ("P3", "P4"):
        workload = ROWS[name].workload()
        X, y, queries, _ = workload.data
        model = classifier(workload, 1, algorithm="scan").fit(X, y)
        rate = 3840 * X.size / _seconds(model.predict, queries[:3840])
        print(f"{name}: {rate / 1e9:.0f} billion through predict, {rate / peak:.0%} of the peak")
