"""The scan's inner loop on Intel's matrix unit, AMX: the same tiles, of bytes or halves, and the same scores.

One instruction multiplies up to 16 words of MATRIX_GROUP queries by those of LANES rows. That number of words
is the *depth*, and a depth of 0 means that the unit is not used.
"""

import ctypes
import os
import sys
from functools import cache

import numpy as np

from bignn.search.compiling import AMX, frozen, inline
from bignn.search.vectors import (
    LANES,
    MATRIX_GROUP,
    TILE,
    add_matrix_products,
    clear_matrices,
    store_matrices,
)

_MOST_DEPTH = 16
_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18


@cache
def allowed() -> bool:
    """Linux kills a process that uses the unit without having asked, and may refuse one that asks."""
    wanted = AMX and sys.platform == "linux" and os.environ.get("BIGNN_AMX") != "0"
    request = map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    return wanted and ctypes.CDLL(None).syscall(*request) == 0


def depth_for(words: int) -> int:
    """Cut a row into equal steps. Sums leave the unit through memory, which a short row would not repay."""
    steps = -(-words // _MOST_DEPTH)
    return -(-words // steps) if words >= _MOST_DEPTH and allowed() else 0


@cache
def shapes(depth: int) -> np.ndarray:
    """The unit's configuration: four registers of sums, one of queries and three of rows."""
    config = np.zeros(64, np.uint8)
    config[0] = 1  # the only palette
    config[16:32].view(np.uint16)[:] = [4 * LANES] * 4 + [4 * depth] + [4 * LANES] * 3  # bytes in a line
    config[48:56] = [MATRIX_GROUP] * 5 + [depth] * 3  # lines
    return frozen(config)


@inline
def multiply(tile: np.ndarray, group: np.ndarray, depth: int, products: np.ndarray) -> None:
    """Write each query's products with the tile's rows, TILE to a query."""
    clear_matrices()
    for word in range(0, len(tile) // TILE - 1, depth):
        add_matrix_products(tile, (word + 1) * TILE, group, word, group.shape[1], depth)
    store_matrices(products, 0)
