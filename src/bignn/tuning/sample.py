"""A bounded sample of the training rows, the same however they are held, and the rows that validate."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bignn.search import scramble, searchable
from bignn.shards import Dataset, Rows
from bignn.shards.rows import narrowest

N_FOLDS = 4
#: A sample holds about this many rows, or this many numbers, at most.
MOST_ROWS, MOST_CELLS = 2**20, 2**25
#: How many rows of a class the sample keeps, and how many of those validate, however rare it is.
_KEPT_OF_A_CLASS, _CHECKED_OF_A_CLASS = 1024, 64
#: Keeps the sample independent of the split and of the order that settles ties, which have the same seed.
_STREAM = 0x2545F4914F6CDD1D


class Sample(NamedTuple):
    rows: Rows  # a uniform sample in random order, so that its first rows are one too
    thinning: float  # how many training rows each of those stands for
    enriched: Rows  # the same and more rows of rare classes, each weighing as the rows that it stands for


def draw(dataset: Dataset, n_classes: int, seed: int) -> Sample:
    """Take all the rows if they are few, in one pass. Otherwise take those of least hash, in up to two."""
    size = max(1024, min(MOST_ROWS, MOST_CELLS // dataset.n_features))
    share = min(1.0, size / len(dataset))
    chances = np.full(n_classes, share)
    if share < 1 and n_classes:
        counts = sum(dataset.map(partial(_class_counts, n_classes)))
        chances = np.clip(min(_KEPT_OF_A_CLASS, size / 2 / n_classes) / np.maximum(counts, 1), share, 1)
    rows = Rows.join(list(dataset.map(partial(_drawn, seed, share, chances))))
    lots = _lots(rows.ids, seed)
    rows = rows[np.argsort(lots, kind="stable")]
    rows = replace(
        rows,
        X=searchable(rows.X, narrowest(rows.X)),
        weights=None if (weights_of(rows) == 1).all() else rows.weights,
        groups=None if rows.groups is None else _in_order_of_appearance(rows.groups),
    )
    uniform = rows[: np.count_nonzero(lots < share)]
    if share < 1 and n_classes:
        rows = replace(rows, weights=weights_of(rows) / chances[rows.targets])
    return Sample(uniform, len(dataset) / len(uniform), rows)


def weights_of(rows: Rows) -> np.ndarray:
    return np.ones(len(rows)) if rows.weights is None else rows.weights


def usual_weight(rows: Rows) -> float:
    """How many of the k places a typical row fills."""
    return 1.0 if rows.weights is None else min(float(np.median(rows.weights[:4096])), 2.0**40)


def _lots(ids: np.ndarray, seed: int) -> np.ndarray:
    return (scramble(ids.astype(np.uint64), np.uint64(seed ^ _STREAM)) >> np.uint64(11)) / 2**53


def _class_counts(n_classes: int, rows: Rows) -> np.ndarray:
    return np.bincount(rows.targets, minlength=n_classes)


def _drawn(seed: int, share: float, chances: np.ndarray, rows: Rows) -> Rows:
    if share == 1:
        return rows
    return rows[_lots(rows.ids, seed) < (chances[rows.targets] if len(chances) else share)]


def _in_order_of_appearance(codes: np.ndarray) -> np.ndarray:
    _, firsts, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]


def folds_of(rows: Rows) -> np.ndarray:
    """Rows of one group are in one fold."""
    if rows.groups is None:
        return (_lots(rows.ids, 0) * 2**53).astype(np.int64) % N_FOLDS
    return rows.groups % N_FOLDS


class Validation(NamedTuple):
    """The rows on which settings are compared."""

    positions: np.ndarray
    stands_for: np.ndarray  # how many rows each speaks for in a score; 0 if it only checks its class's recall


def validation(rows: Rows, n_classes: int, size: int, n_folds: int = N_FOLDS) -> Validation:
    """The first `size` rows of the first `n_folds` folds, and a few rows of each class, rarest first."""
    free = folds_of(rows) < n_folds
    first = free & (np.cumsum(free) <= size)
    if not n_classes:
        return Validation(np.flatnonzero(first), np.ones(first.sum()))
    counts = np.bincount(rows.targets, minlength=n_classes)
    checked = np.minimum(counts, _CHECKED_OF_A_CLASS) * (counts > 1)
    rarest = np.argsort(counts, kind="stable")
    checked[rarest[np.cumsum(checked[rarest]) > max(size, 4 * _CHECKED_OF_A_CLASS)]] = 0

    by_class, ranks = np.argsort(rows.targets, kind="stable"), np.empty(len(rows), np.int64)
    ranks[by_class] = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    positions = np.flatnonzero(first | (ranks < checked[rows.targets]))
    classes = rows.targets[positions]
    chances = np.maximum(first.sum() / free.sum(), checked[classes] / counts[classes])
    return Validation(positions, free[positions] / chances)
