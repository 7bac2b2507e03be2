"""The scan's inner loop: TILE rows against GROUP queries, with every sum in a register.

A tile is stored word by word, so that one load serves all its rows:

    [ bias of row 0 … TILE-1 ][ word 0 of row 0 … TILE-1 ][ word 1 … ] …

A word is one float32, or four bytes.
"""

from typing import Any

import numpy as np

from bignn.search.compiling import inline
from bignn.search.vectors import TILE, add_product, holds_bytes, load_tile, minimum

GROUP = 6


@inline
def _add(total: Any, rows: Any, query: Any, manhattan: bool) -> Any:
    # |x - q| = x + q - 2·min(x, q) has the form of (x - q)² = x² + q² - 2·x·q.
    return total + minimum(rows, query) if manhattan else add_product(total, rows, query)


@inline
def scores(tile: np.ndarray, group: np.ndarray, manhattan: bool) -> tuple[Any, ...]:
    """For each query in `group`, a vector of each row's bias plus its product with the query."""
    manhattan = manhattan and not holds_bytes(tile)
    a = b = c = d = e = f = load_tile(tile, 0)
    for word in range(len(tile) // TILE - 1):
        rows = load_tile(tile, (word + 1) * TILE)
        a = _add(a, rows, group[0, word], manhattan)
        b = _add(b, rows, group[1, word], manhattan)
        c = _add(c, rows, group[2, word], manhattan)
        d = _add(d, rows, group[3, word], manhattan)
        e = _add(e, rows, group[4, word], manhattan)
        f = _add(f, rows, group[5, word], manhattan)
    return a, b, c, d, e, f
