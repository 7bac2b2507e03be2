"""Find rows that are equal, so that an index holds one point for all of them."""

import math
from operator import call

import numpy as np

from bignn.search.compiling import frozen, kernel
from bignn.search.distance import Space, scramble_one
from bignn.threads import run

#: Repeats are worth their bookkeeping once the average row has this many twins.
_WORTHWHILE = 0.5


def group_repeats(
    space: Space, rows: np.ndarray, chosen: np.ndarray, ids: np.ndarray, bounds: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Reorder `chosen` so that a segment's equal rows are together, in the order that settles their ties.

    Returns the new order and where each run starts, or None if repeats are rare.
    """
    words = frozen(rows.view(np.uint8 if rows.itemsize == 1 else np.uint32))
    # As with birthdays, a sample of the square root's size holds some pairs of twins.
    sample = np.unique(np.random.default_rng(0).integers(len(chosen), size=12 * math.isqrt(len(chosen))))
    sizes = np.bincount(_number_runs(words, chosen[sample], np.searchsorted(sample, bounds)))
    if np.sum(sizes * (sizes - 1.0)) / len(sample) ** 2 * len(chosen) < _WORTHWHILE:
        return None

    jobs = [lambda: _number_runs(words, chosen, bounds), lambda: np.argsort(space.tie_ranks(ids[chosen]))]
    runs, by_rank = run(call, jobs, threads if len(chosen) > 2**14 else 1)
    order = by_rank[np.sort(runs[by_rank] << 32 | np.arange(len(chosen))) & 0xFFFFFFFF]
    return chosen[order], np.append(0, np.cumsum(np.bincount(runs)))


def _number_runs(words: np.ndarray, chosen: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """A number for each chosen row, which is shared by the equal rows of its segment."""
    runs, slots = np.empty(len(chosen), np.int64), np.empty(2 * np.diff(bounds).max(), np.int32)
    _look_up(words, chosen, bounds, slots, runs)
    return runs


@kernel
def _look_up(
    words: np.ndarray, chosen: np.ndarray, bounds: np.ndarray, all_slots: np.ndarray, runs: np.ndarray
) -> None:
    """Pass each segment through a hash table, half empty, of the first row of each kind."""
    count = 0
    for segment in range(len(bounds) - 1):
        slots = all_slots[: 2 * (bounds[segment + 1] - bounds[segment])]
        for empty in range(len(slots)):
            slots[empty] = -1
        for at in range(bounds[segment], bounds[segment + 1]):
            row, state = words[chosen[at]], np.uint64(0)
            for column in range(len(row)):
                state += scramble_one(np.uint64(row[column]), np.uint64(column))
            slot = np.int64((state >> np.uint64(32)) * np.uint64(len(slots)) >> np.uint64(32))
            while slots[slot] >= 0:
                other, column = words[chosen[slots[slot]]], 0
                while column < len(row) and row[column] == other[column]:
                    column += 1
                if column == len(row):
                    break
                slot = (slot + 1) * (slot + 1 < len(slots))
            if slots[slot] < 0:
                slots[slot], runs[at], count = at, count, count + 1
            runs[at] = runs[slots[slot]]
