"""The scan's inner loop: TILE rows against GROUP queries, with every sum in a register.

A tile is stored word by word, so that one load serves all its rows:

    [ bias of row 0 … TILE-1 ][ word 0 of row 0 … TILE-1 ][ word 1 … ] …

A word is one float32, two halves (bfloat16) or four bytes.
"""

from typing import Any

import numpy as np

from bignn.search.compiling import HALF_PRODUCTS, inline
from bignn.search.vectors import TILE, add_half_products, add_product, holds_bytes, load_tile, minimum

GROUP = 6
#: What is summed over words of floats. Bytes are always multiplied.
PRODUCTS, MINIMA, HALVES = range(3)


@inline
def in_halves(words: np.ndarray, form: int) -> bool:
    return HALF_PRODUCTS and not holds_bytes(words) and form == HALVES


@inline
def _add(total: Any, rows: Any, query: Any, form: int) -> Any:
    if form == HALVES:
        return add_half_products(total, rows, query)
    # |x - q| = x + q - 2·min(x, q) has the form of (x - q)² = x² + q² - 2·x·q.
    return total + minimum(rows, query) if form == MINIMA else add_product(total, rows, query)


@inline
def scores(tile: np.ndarray, group: np.ndarray, form: int) -> tuple[Any, ...]:
    """For each query in `group`, a vector of each row's bias plus its product with the query."""
    if in_halves(tile, form):
        return sums(tile, group, np.int64(HALVES))
    if form == MINIMA and not holds_bytes(tile):
        return sums(tile, group, np.int64(MINIMA))
    return sums(tile, group, np.int64(PRODUCTS))


@inline
def sums(tile: np.ndarray, group: np.ndarray, form: int) -> tuple[Any, ...]:
    """`scores` in a form that is constant, which takes the branch out of the loop."""
    a = b = c = d = e = f = load_tile(tile, 0)
    for word in range(len(tile) // TILE - 1):
        rows = load_tile(tile, (word + 1) * TILE)
        a = _add(a, rows, group[0, word], form)
        b = _add(b, rows, group[1, word], form)
        c = _add(c, rows, group[2, word], form)
        d = _add(d, rows, group[3, word], form)
        e = _add(e, rows, group[4, word], form)
        f = _add(f, rows, group[5, word], form)
    return a, b, c, d, e, f
