"""Plain float64 bigNN that accepts any way of breaking ties, since every library has its own."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

_TIE = 1e-9  # relative; far above float64's rounding, far below float32's


def acceptable_labels(
    shards: list[tuple[NDArray, NDArray]],
    queries: NDArray,
    n_neighbors: int,
    n_classes: int,
    manhattan: bool = False,
) -> NDArray[np.bool_]:
    """Give a table of queries × classes, true where some way of breaking ties makes that class the answer."""
    metric = "cityblock" if manhattan else "sqeuclidean"
    possible = np.array([_in_shard(cdist(queries, X, metric), y, n_neighbors, n_classes) for X, y in shards])
    certain = possible & (possible.sum(axis=2, keepdims=True) == 1)
    return _could_win(certain.sum(axis=0), possible.sum(axis=0))


def _in_shard(table: NDArray, y: NDArray, k: int, n_classes: int) -> NDArray[np.bool_]:
    fewest, most = np.zeros((2, len(table), n_classes), dtype=np.int64)
    for i, distances in enumerate(table):
        radius = np.partition(distances, k - 1)[k - 1]
        fewest[i] = np.bincount(y[distances < radius * (1 - _TIE)], minlength=n_classes)
        tied = np.bincount(y[distances <= radius * (1 + _TIE)], minlength=n_classes) - fewest[i]
        places_left = k - fewest[i].sum()
        most[i] = fewest[i] + np.minimum(tied, places_left)
        fewest[i] += np.maximum(0, places_left - (tied.sum() - tied))
    return _could_win(fewest, most)


def _could_win(fewest: NDArray, most: NDArray) -> NDArray[np.bool_]:
    return (most > 0) & (most >= fewest.max(axis=1, keepdims=True))
