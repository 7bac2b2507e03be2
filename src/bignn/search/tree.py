"""A tree of bounding boxes, in which one pass over the columns tests LANES boxes or a leaf's rows.

points  [ leaf: column 0 of its rows | column 1 | … ][ next leaf ] …
boxes   [ node: lows of column 0, a lane a child | highs of column 0 | lows of column 1 | … ] …
"""

from typing import Any, NamedTuple

import numpy as np

from bignn.search.compiling import NO, YES, aligned, frozen, inline, kernel, spliced
from bignn.search.distance import MANHATTAN, Table
from bignn.search.frame import Frame, Queries
from bignn.search.partition import Nodes
from bignn.search.shortlist import (
    Shortlists,
    add_gap,
    admit,
    begin,
    finish,
    full_reach,
    guessed_reach,
    offer,
    shortlists,
)
from bignn.search.vectors import (
    LANES,
    among,
    bits_of,
    count_bits,
    lane,
    lane_numbers,
    least_unsigned,
    load,
    low_bits,
    maximum,
    minimum,
    spread,
    store,
    store_chosen,
)

LEAF = 2 * LANES


class Tree(NamedTuple):
    width: int
    points: np.ndarray
    boxes: np.ndarray
    edges: np.ndarray
    children: np.ndarray
    roots: np.ndarray
    bounds: np.ndarray  # of the segments, in points
    runs: np.ndarray
    depth: int

    def search(
        self,
        table: Table,
        queries: Queries,
        asking: np.ndarray,
        first: int,
        ks: np.ndarray,
        found: np.ndarray,
    ) -> tuple[float, ...]:
        """Fill `found`, and return the work of each kind, in about nanoseconds."""
        path = np.empty((self.depth + 1, 2 * LANES), np.int32)
        lists, order = shortlists(1, found.shape[2]), self._visiting_order(queries, asking, first)
        visits, candidates = _search(self, table, queries, asking, order, first, ks, found, lists, path)
        return visits * (10 + 0.9 * self.width), 1.5 * candidates + 40 * len(asking) * len(ks)

    def _visiting_order(self, queries: Queries, asking: np.ndarray, segment: int) -> np.ndarray:
        """An order in which each query finds in the cache what the one before it used."""
        if len(asking) < 256 or (self.bounds[segment + 1] - self.bounds[segment]) * self.width < 2**17:
            return np.arange(len(asking))
        homes = np.empty(len(asking), np.uint16)
        _find_homes(self, segment, queries.points, asking, homes)
        return np.argsort(homes, kind="stable")


def build_tree(
    frame: Frame,
    rows: np.ndarray,
    runs: np.ndarray,
    bounds: np.ndarray,
    edges: np.ndarray,
    nodes: Nodes,
    threads: int,
) -> Tree:
    points = frame.all_points(rows, runs[:-1] if len(runs) else None, threads)
    boxes = aligned(len(edges) * frame.width * 2 * LANES, np.float32).reshape(-1, frame.width, 2, LANES)
    scratch = np.empty(np.diff(nodes.cuts).max() * frame.width, np.float32)
    _fill(points, boxes, edges, nodes.children, nodes.cuts, scratch)
    flat = boxes.reshape(len(edges), frame.width * 2 * LANES)
    return Tree(
        frame.width,
        frozen(points),
        frozen(flat),
        edges,
        nodes.children,
        nodes.roots,
        bounds,
        runs,
        nodes.depth,
    )


@kernel
def _fill(
    points: np.ndarray,
    boxes: np.ndarray,
    edges: np.ndarray,
    children: np.ndarray,
    cuts: np.ndarray,
    scratch: Any,
) -> None:
    """Turn each leaf from rows to columns, and bound each node's children, from the bottom up."""
    width = boxes.shape[1]
    for leaf in range(len(cuts) - 1):
        size, block = cuts[leaf + 1] - cuts[leaf], points[cuts[leaf] * width : cuts[leaf + 1] * width]
        for at in range(len(block)):
            scratch[at] = block[at]
        for column in range(width):
            for row in range(size):
                block[column * size + row] = scratch[row * width + column]
    for node in range(len(edges) - 1, -1, -1):
        for part in range(LANES):
            child, start, size = (
                children[node, part],
                edges[node, part],
                edges[node, part + 1] - edges[node, part],
            )
            for column in range(width):
                if child >= 0:
                    lows, highs = boxes[child, column, 0], boxes[child, column, 1]
                else:
                    lows = highs = points[start * width + column * size :][:size]
                low, high = np.float32(np.inf), np.float32(-np.inf)
                for at in range(len(lows)):
                    low, high = min(low, lows[at]), max(high, highs[at])
                boxes[node, column, 0, part], boxes[node, column, 1, part] = low, high


@inline
def _box_values(tree: Tree, node: int, query: np.ndarray, manhattan: bool) -> Any:
    boxes, gaps = tree.boxes[np.uint64(node)], spread(np.float32(0))
    for column in range(tree.width):
        value, at = spread(query[column]), 2 * LANES * column
        outside = maximum(load(boxes, at) - value, value - load(boxes, at + LANES))
        gaps = add_gap(gaps, maximum(outside, 0), manhattan)
    return gaps


@inline
def _box_keys(tree: Tree, node: int, query: np.ndarray, manhattan: bool) -> Any:
    """For each child, the value of the gap to its box, as an integer whose lowest bits name the child."""
    gaps = _box_values(tree, node, query, YES) if manhattan else _box_values(tree, node, query, NO)
    return (bits_of(gaps) & -LANES) + lane_numbers()


@inline
def _leaf_values(tree: Tree, at: int, size: int, query: np.ndarray, manhattan: bool) -> Any:
    """The values of LEAF rows of a leaf of `size`, whose first column starts `at`."""
    low = high = spread(np.float32(0))
    for column in range(tree.width):
        low = add_gap(low, load(tree.points, at) - query[column], manhattan)
        high = add_gap(high, load(tree.points, at + LANES) - query[column], manhattan)
        at += size
    return low, high


@spliced
def _visit_leaf(tree: Tree, start: int, end: int, table: Table, queries: Queries, lists: Shortlists) -> int:
    """Offer a leaf's rows that are within reach, and count them."""
    state, offered = lists.states[0], 0
    query, manhattan = queries.points[state.query], table.metric == MANHATTAN
    for first in range(start, end, LEAF):
        at, size = start * tree.width + first - start, end - start
        low, high = (
            _leaf_values(tree, at, size, query, YES) if manhattan else _leaf_values(tree, at, size, query, NO)
        )
        chosen = ((low <= state.reach) | (high <= state.reach) << LANES) & low_bits(end - first)
        offered += count_bits(chosen)
        if len(tree.runs):
            # The nearest first: its copies alone may fill the list.
            lows, highs = (
                (bits_of(low) & -LEAF) + lane_numbers(),
                (bits_of(high) & -LEAF) + (lane_numbers() + LANES),
            )
            while chosen:
                row = least_unsigned(minimum(among(lows, chosen), among(highs, chosen >> LANES))) & (LEAF - 1)
                value = lane(low if row < LANES else high, row & (LANES - 1))
                offer(lists, np.int64(0), table, queries, value, tree.runs, first + row)
                chosen &= ((low <= state.reach) | (high <= state.reach) << LANES) & ~(1 << row)
        elif chosen:
            middle = state.count + count_bits(chosen & low_bits(LANES))
            store_chosen(lists.values[0], state.count, low, chosen)
            store_chosen(lists.values[0], middle, high, chosen >> LANES)
            store_chosen(lists.rows[0], state.count, lane_numbers() + first, chosen)
            store_chosen(lists.rows[0], middle, lane_numbers() + (first + LANES), chosen >> LANES)
            admit(lists, np.int64(0), table, queries, state.count + count_bits(chosen))
    return offered


@kernel
def _search(
    tree: Tree,
    table: Table,
    queries: Queries,
    asking: np.ndarray,
    order: np.ndarray,
    first: int,
    ks: np.ndarray,
    found: np.ndarray,
    lists: Shortlists,
    path: np.ndarray,
) -> tuple[int, int]:
    """Walk each tree depth first, the nearest child first, for as long as a child is within reach.

    A row of `path` holds a node's keys, then its number and the least key that is still to visit.
    """
    visits = candidates = 0
    slot, state = np.int64(0), lists.states[0]
    for j in range(len(ks)):
        for i in order:
            query, full = queries.points[asking[i]], full_reach(queries, asking[i], table.metric)
            # The first leaf gives a small k about as good a reach as a guess, and is never wrong.
            for guess in (guessed_reach(queries, asking[i], table.metric) if ks[j] > 4 else full, full):
                begin(lists, slot, asking[i], ks[j], guess)
                child, start, end = tree.roots[first + j], tree.bounds[first + j], tree.bounds[first + j + 1]
                depth = -1
                while True:
                    if child >= 0:
                        depth += 1
                        store(path[depth], 0, _box_keys(tree, child, query, table.metric == MANHATTAN))
                        path[depth, LANES], path[depth, LANES + 1] = child, 0
                        visits += 1
                    else:
                        candidates += _visit_leaf(tree, start, end, table, queries, lists)
                        visits += (end - start + LEAF - 1) // LEAF
                    while depth >= 0:
                        floor = path[depth, LANES + 1]
                        key = floor + least_unsigned(load(path[depth], 0) - floor)
                        if key <= bits_of(state.reach) | (LANES - 1):
                            break
                        depth -= 1
                    if depth < 0:
                        break
                    node, part = path[depth, LANES], key & (LANES - 1)
                    path[depth, LANES + 1] = key + 1
                    child, start, end = (
                        tree.children[node, part],
                        tree.edges[node, part],
                        tree.edges[node, part + 1],
                    )
                if finish(lists, slot, table, queries, found[i, j]):
                    break
    return visits, candidates


@kernel
def _find_homes(tree: Tree, segment: int, points: np.ndarray, asking: np.ndarray, homes: np.ndarray) -> None:
    """For each query, about how far into the segment the rows near it lie."""
    start, end = tree.bounds[segment], tree.bounds[segment + 1]
    for i in range(len(asking)):
        node, home, size = tree.roots[segment], start, end - start
        while node >= 0 and size > LANES * LEAF:
            part = least_unsigned(_box_keys(tree, node, points[asking[i]], NO)) & (LANES - 1)
            home, size = tree.edges[node, part], tree.edges[node, part + 1] - tree.edges[node, part]
            node = tree.children[node, part]
        homes[i] = (home - start) * ((2**16 - 1) / (end - start))
