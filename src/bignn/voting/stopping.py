"""When a majority of the shards asked so far is almost sure to be the winner among all of them.

The shards of a random split are in random order, so their votes are draws without replacement. A class that
loses has at most half of them. With more than two classes the losers fit into two groups of at most half
each, which doubles the chance. docs/exactness.md has the argument.
"""

import math
from functools import lru_cache

import numpy as np

NEVER = np.iinfo(np.int64).max
#: After this many shards only certainty stops a vote, so that the boundary is quick to compute.
_MOST_LOOKS = 10_000


@lru_cache(maxsize=16)
def boundary(n_shards: int, n_classes: int, chance: float) -> np.ndarray:
    """For each number of shards asked, from 1, the votes at which a class may be declared the winner."""
    enough = np.full(n_shards, NEVER)
    chance /= 1 if n_classes <= 2 else 2
    losing, looks = n_shards // 2, min(n_shards, _MOST_LOOKS)
    earliest = min(-math.frexp(chance)[1] + 1, looks / 2)
    chances, spent = np.ones(1), 0.0  # of each count of a loser's votes, with no stop so far
    for asked in range(1, looks if chance else 0):
        gaining = chances * np.maximum(losing - np.arange(len(chances)), 0) / (n_shards - asked + 1)
        chances = np.append(chances - gaining, 0.0)
        chances[1:] += gaining
        # Most queries are clear early, so most of the chance is spent early.
        allowed = chance * (1 - math.sqrt(earliest / asked)) / (1 - math.sqrt(earliest / looks))
        tails = np.append(np.cumsum(chances[::-1])[::-1], 0.0)
        votes = max(asked // 2 + 1, int(np.count_nonzero(tails > max(allowed - spent, 0.0))))
        enough[asked - 1] = votes
        chances, spent = chances[:votes], spent + tails[min(votes, len(tails) - 1)]
    return enough
