"""Find rows that are equal, so that an index holds one point for all of them."""

import numpy as np

from bignn.search.compiling import frozen, kernel
from bignn.search.distance import Space, scramble_one

#: Repeats are worth their bookkeeping once the average row has this many twins.
_WORTHWHILE = 0.5


def group_repeats(
    space: Space, rows: np.ndarray, chosen: np.ndarray, ids: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Reorder `chosen` so that a segment's equal rows are together, in the order that settles their ties.

    Returns the new order and where each run starts, or None if repeats are rare.
    """
    words = frozen(rows.view(np.uint8 if rows.itemsize == 1 else np.uint32))
    segments = np.repeat(np.arange(len(bounds) - 1, dtype=np.uint64), np.diff(bounds))
    # The segment leads, so that sorting keeps segments apart.
    shift = np.uint64(len(bounds).bit_length())
    hashes = np.empty(len(rows), np.uint64)
    _hash_rows(words, hashes)
    keys = segments << (np.uint64(64) - shift) | hashes[chosen] >> shift
    ordered = np.sort(keys)
    twins = np.unique(ordered[1:][ordered[1:] == ordered[:-1]], return_counts=True)[1]
    if np.sum(twins * (twins + 1.0)) < _WORTHWHILE * len(chosen):
        return None

    by_rank = np.argsort(space.tie_ranks(ids[chosen]))
    runs = np.cumsum(np.append(False, ordered[1:] != ordered[:-1]))
    numbered = np.empty(len(chosen), np.int64)
    numbered[np.argsort(keys)] = runs
    order = chosen[by_rank[np.sort(numbered[by_rank] << 32 | np.arange(len(chosen))) & 0xFFFFFFFF]]
    starts = np.append(True, runs[1:] != runs[:-1])
    _mark_differences(words, order, starts)
    return order, np.append(np.flatnonzero(starts), len(order))


@kernel
def _hash_rows(words: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(words)):
        state = np.uint64(0)
        for column in range(words.shape[1]):
            state += scramble_one(np.uint64(words[row, column]), np.uint64(column))
        hashes[row] = state


@kernel
def _mark_differences(words: np.ndarray, order: np.ndarray, starts: np.ndarray) -> None:
    """Equal hashes prove nothing: start a run wherever a row differs from the one before."""
    for at in range(1, len(order)):
        if not starts[at]:
            for column in range(words.shape[1]):
                starts[at] |= words[order[at], column] != words[order[at - 1], column]
