"""Put nearby rows next to each other: a tree of up to LANES parts a node, for each segment of the rows."""

from typing import Any, NamedTuple

import numpy as np

from bignn.search.compiling import frozen, inline, kernel, routine
from bignn.search.frame import padded
from bignn.search.vectors import LANES, add_product, bits_of, load, spread, store
from bignn.threads import run, spans


class Nodes(NamedTuple):
    """The shape of the trees. Nodes are numbered level by level, and -1 stands for a leaf."""

    roots: np.ndarray  # for each segment
    children: np.ndarray  # for each node and lane
    cuts: np.ndarray  # where each leaf starts, and the last one ends
    depth: int


def _is_node(sizes: np.ndarray, leaf: int) -> np.ndarray:
    # Splits between equal values leave uneven parts, and a node over two leaves would not pay.
    return sizes > 2 * leaf


def partition(
    points: np.ndarray, width: int, bounds: np.ndarray, leaf: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """A new order for the points within each segment, and for each node the edges of its parts."""
    keys = np.arange(bounds[-1], dtype=np.int64)
    starts, ends = bounds[:-1], bounds[1:]
    levels = [np.empty((0, LANES + 1), np.int32)]
    while (nodes := _is_node(ends - starts, leaf)).any():
        edges = np.repeat(ends[nodes, None].astype(np.int32), LANES + 1, axis=1)
        edges[:, 0] = starts[nodes]
        jobs = [edges[span] for span in spans(len(edges), 1 + len(edges) // (8 * threads))]
        busy = min(threads, 1 + int((edges[:, -1] - edges[:, 0]).sum()) // 8192)
        run(
            lambda job: _divide(points, width, keys, leaf, job, np.empty(padded(width), np.float32)),
            jobs,
            busy,
        )
        levels.append(edges)
        starts, ends = edges[:, :-1].ravel(), edges[:, 1:].ravel()
    return keys.astype(np.int32), np.concatenate(levels)


def link(bounds: np.ndarray, edges: np.ndarray, leaf: int) -> Nodes:
    """The trees that `edges` describes. Edges from a file may describe none, which is an error."""
    starts = np.concatenate([bounds[:-1], edges[:, :-1].ravel()])
    ends = np.concatenate([bounds[1:], edges[:, 1:].ravel()])
    nodes = _is_node(ends - starts, leaf)
    nested = np.array_equal(starts[nodes], edges[:, 0]) and np.array_equal(ends[nodes], edges[:, -1])
    parents = (np.flatnonzero(nodes) - (len(bounds) - 1)) // LANES
    if not nested or (starts > ends).any() or (parents >= np.arange(len(edges))).any():
        raise ValueError("the edges of the index do not nest")
    depth, node = 0, len(edges) - 1
    while node >= 0:
        depth, node = depth + 1, parents[node]
    numbers = np.where(nodes, np.cumsum(nodes) - 1, -1).astype(np.int32)
    cuts = np.append(np.sort(starts[~nodes & (starts < ends)]), bounds[-1])
    roots, children = np.split(numbers, [len(bounds) - 1])
    return Nodes(frozen(roots), frozen(children.reshape(-1, LANES)), frozen(cuts, np.int64), depth)


@kernel
def _divide(
    points: np.ndarray, width: int, keys: np.ndarray, leaf: int, nodes: np.ndarray, spreads: np.ndarray
) -> None:
    """Halve each node's largest part until the parts are small enough or every lane is taken.

    Parts are whole multiples of a full subtree where they can be, so that leaves and nodes are full.
    """
    for node in range(len(nodes)):
        edges, unit = nodes[node], leaf
        while unit * LANES < edges[LANES] - edges[0]:
            unit *= LANES
        for parts in range(1, LANES):
            largest = 0
            for part in range(parts):
                if edges[part + 1] - edges[part] > edges[largest + 1] - edges[largest]:
                    largest = part
            start, end = edges[largest], edges[largest + 1]
            if end - start <= unit:
                break
            for part in range(parts, largest, -1):
                edges[part + 1] = edges[part]
            column = _widest_column(points, width, keys[start:end], spreads)
            edges[largest + 1] = start + _split(points, width, column, keys[start:end], unit)


@inline
def _widest_column(points: np.ndarray, width: int, keys: np.ndarray, spreads: np.ndarray) -> int:
    """The column of greatest variance in a sample. A range would be misled by rare and extreme values."""
    step = max(2, len(keys) >> 7)
    for column in range(0, width, LANES):
        origin = load(points, (keys[0] & 0xFFFFFFFF) * width + column)
        sums = squares = spread(np.float32(0))
        for at in range(0, len(keys), step):
            values = load(points, (keys[at] & 0xFFFFFFFF) * width + column) - origin
            sums, squares = sums + values, add_product(squares, values, values)
        store(spreads, column, squares - sums * (sums * (1 / ((len(keys) + step - 1) // step))))
    widest = 0
    for column in range(width):
        if spreads[column] > spreads[widest]:
            widest = column
    return widest


@routine
def _move_forward(keys: np.ndarray, pivot: int) -> Any:
    """Bring the keys below `pivot` to the front, with no branch to mispredict, and count them."""
    below = np.uint64(0)
    for at in range(len(keys)):
        key = keys[at]
        keys[at] = keys[below]
        keys[below] = key
        below += np.uint64(key < pivot)
    return np.int64(below)


@inline
def _split(points: np.ndarray, width: int, column: int, keys: np.ndarray, unit: int) -> int:
    """Split near the median of a column, and return the size of the lower part."""
    # A key is the value, as an integer in the same order, above the point's number; so no two are equal.
    size = len(keys)
    for at in range(size):
        point = keys[at] & 0xFFFFFFFF
        value = np.int64(bits_of(points[np.uint64(point * width + column)]))
        keys[at] = (value if value >= 0 else -(value & 0x7FFFFFFF)) << 32 | point
    cut = max(1, (size + unit) // (2 * unit)) * unit
    low, high, dice = 0, size, size
    while high - low > 1:
        dice = (dice * 48271 + 11) & 0x7FFFFFFF
        a, b, c = keys[low + (dice * (high - low) >> 31)], keys[(low + high) >> 1], keys[high - 1]
        middle = low + _move_forward(keys[low:high], max(min(a, b), min(max(a, b), c)) + (dice >> 8 & 1))
        low, high = (middle, high) if middle <= cut else (low, middle)

    # Parts that share a common value, as in a one-hot column, could not be told apart: cut beside its run.
    value, below, equal = keys[cut] >> 32, 0, 0
    for at in range(size):
        below += keys[at] >> 32 < value
        equal += keys[at] >> 32 == value
    if equal * 8 < size or equal == size:
        return cut
    before = below + equal == size or (below > 0 and cut - below < below + equal - cut)
    return _move_forward(keys, (value + (not before)) << 32)
