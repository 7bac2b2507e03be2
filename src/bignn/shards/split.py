"""The random split."""

import numpy as np

from bignn.search import scramble
from bignn.threads import spans

#: Keeps the split independent of the order that settles ties, which has the same seed.
_STREAM = 0x5851F42D4C957F2D


def shard_type(n_shards: int) -> np.dtype:
    return np.min_scalar_type(n_shards - 1)


def random_shards(ids: np.ndarray, n_shards: int, seed: int) -> np.ndarray:
    """Each id's shard. Every run of `n_shards` ids is dealt out by a permutation of its own."""
    shards = np.zeros(len(ids), shard_type(n_shards))
    places = np.arange(n_shards, dtype=np.uint64)
    low_bits = np.uint64(2 ** (n_shards - 1).bit_length() - 1)
    # Scattered ids each need a whole run, so they go in shorter blocks.
    dense = len(ids) and np.ptp(ids) < 4 * len(ids) and (ids[1:] > ids[:-1]).all()
    for span in spans(len(ids) * (n_shards > 1), max(2**16, n_shards) if dense else 1 + 2**18 // n_shards):
        runs, positions = np.divmod(ids[span], n_shards)
        starts = np.append(True, runs[1:] != runs[:-1])
        numbers = runs[starts, None].astype(np.uint64) * np.uint64(n_shards) + places
        dealt = np.sort(scramble(numbers, np.uint64(seed ^ _STREAM)) & ~low_bits | places) & low_bits
        shards[span] = dealt[np.cumsum(starts) - 1, positions]
    return shards
