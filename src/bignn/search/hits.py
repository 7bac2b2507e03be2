"""Find the rows of one block that a group of queries cannot rule out, the hits, and measure them.

For codes x and q, the value of their distance is size(q) - 2·score, where score = x·q - size(x)/2 comes from
`tile.scores`. So a row within a query's reach has a score above some floor. docs/exactness.md derives it.
"""

from typing import Any, NamedTuple

import numpy as np

from bignn.search.blocks import CENTRE, HALF_ROUNDING, UNSIGNED, Blocks, encode
from bignn.search.compiling import AMX, aligned, inline, routine, spliced
from bignn.search.distance import MANHATTAN, Table, measure
from bignn.search.frame import EPSILON, Queries, padded
from bignn.search.matrix import multiply, shapes
from bignn.search.shortlist import (
    Shortlists,
    admit,
    as_length,
    as_value,
    first_row,
    measured_value,
    offer,
)
from bignn.search.tile import GROUP, in_halves, scores
from bignn.search.vectors import (
    LANES,
    MATRIX_GROUP,
    TILE,
    count_bits,
    folded_maximum,
    holds_bytes,
    load_tile,
    lowest_bit,
    maximum,
    prefetch,
    spread,
)

#: Hits are measured in batches of between these sizes: long ones are cheap, and short ones tighten the reach.
_LEAST_HITS, _MOST_HITS = 48, 512
#: This many bytes of a row that was hit start to arrive from memory while the others are listed.
_PREFETCHED = 1024
#: Beyond any score of bytes, and near enough that a score less this stays within 32 bits.
_HIGHEST = 2**30
TESTS, TILES, HITS = range(3)


class Desk(NamedTuple):
    """Working memory of a scan."""

    codes: np.ndarray  # of the group of queries in hand, for the block in hand
    terms: np.ndarray  # what `encode` returned for them
    floors: np.ndarray
    masks: np.ndarray  # for each tile with a hit: which of its rows each query hit, then its number
    points: np.ndarray  # that each query hit
    rows: np.ndarray  # the first of each of those points
    counts: np.ndarray
    distances: np.ndarray
    slots: np.ndarray  # rows: those not finished, their home blocks, and those near the block in hand
    work: np.ndarray  # counts of blocks tested, tiles scored and rows measured
    shapes: np.ndarray  # of the matrix unit's registers
    products: np.ndarray  # that it found


def new_desk(blocks: Blocks, slots: int) -> Desk:
    group, dtype = MATRIX_GROUP if blocks.depth else GROUP, blocks.tiles.dtype
    pitch = padded(blocks.tiles.shape[1] // TILE - 1) | LANES  # an odd number of lines spreads over the cache
    return Desk(
        codes=aligned(group * pitch, dtype).reshape(group, pitch),
        terms=np.empty((group, 3)),
        floors=np.empty(group, dtype),
        masks=np.empty((_MOST_HITS, group + 1), np.int64),
        points=np.empty((group, _MOST_HITS + 2 * TILE), np.int32),
        rows=np.empty((group, _MOST_HITS + TILE), np.int32),
        counts=np.empty(group, np.int64),
        distances=np.empty(_MOST_HITS + TILE),
        slots=np.empty((3, slots), np.int64),
        work=np.zeros(3, np.int64),
        shapes=shapes(blocks.depth),
        products=aligned(group * TILE, dtype),
    )


@inline
def _floor(blocks: Blocks, number: int, terms: np.ndarray, reach: float, metric: int) -> float:
    """The least score that a row of this block within reach can get."""
    block, width = blocks.facts[number], blocks.frames.shape[2]
    size, sum_, error, rows_error = terms[0], terms[1], terms[2], block.error
    length = as_length(reach, metric) * block.gain + error
    if in_halves(blocks.tiles, blocks.form):  # the error of a row that is out of reach does not matter
        rows_error = min(rows_error, 1.01 * HALF_ROUNDING * (np.sqrt(size) + length))
    length += rows_error
    rounding = (width + 8) * 2 * EPSILON * as_value(2 * as_length(size, metric) + length, metric)
    floor = ((sum_ if metric == MANHATTAN else size) - as_value(length, metric) - rounding) / 2
    return max(floor + UNSIGNED * sum_ - 2, -_HIGHEST) if holds_bytes(blocks.tiles) else floor


@inline
def _mark(tile: np.ndarray, desk: Desk, form: int, masks: np.ndarray) -> int:
    """Count the scores that reach their floors and, if there are any, write each query's as a mask."""
    floors = desk.floors
    a, b, c, d, e, f = scores(tile, desk.codes, form)
    # One comparison for all: without AVX-512, making bits of each would cost as much as scoring.
    best = maximum(folded_maximum(a) - floors[0], folded_maximum(b) - floors[1])
    best = maximum(best, maximum(folded_maximum(c) - floors[2], folded_maximum(d) - floors[3]))
    hits = 0
    if maximum(best, maximum(folded_maximum(e) - floors[4], folded_maximum(f) - floors[5])) >= 0:
        masks[0], masks[1], masks[2] = a >= floors[0], b >= floors[1], c >= floors[2]
        masks[3], masks[4], masks[5] = d >= floors[3], e >= floors[4], f >= floors[5]
        for member in range(GROUP):
            hits += count_bits(masks[member])
    return hits


@inline
def _mark_by_matrices(tile: np.ndarray, desk: Desk, depth: int, masks: np.ndarray) -> int:
    """As `_mark`, for the larger group that the matrix unit takes."""
    multiply(tile, desk.codes, depth, desk.products)
    floors, biases, best, hits = desk.floors, load_tile(tile, 0), spread(desk.floors.dtype.type(-1)), 0
    for member in range(MATRIX_GROUP):
        best = maximum(
            best, folded_maximum(load_tile(desk.products, member * TILE) + biases) - floors[member]
        )
    if best >= 0:
        for member in range(MATRIX_GROUP):
            masks[member] = load_tile(desk.products, member * TILE) + biases >= floors[member]
            hits += count_bits(masks[member])
    return hits


@routine
def _find_hits(blocks: Blocks, first: int, end: int, stride: int, desk: Desk, most: int) -> Any:
    """Note the tiles in which a score reaches its floor, until there are `most` hits.

    Returns the tile to go on from, and how many were noted.
    """
    tile, noted, hits = first, 0, 0
    while tile < end and hits < most:
        masks = desk.masks[np.uint64(noted)]
        if AMX and blocks.depth:
            more = _mark_by_matrices(blocks.tiles[tile], desk, blocks.depth, masks)
        else:
            more = _mark(blocks.tiles[tile], desk, blocks.form, masks)
        if more:
            masks[-1], noted, hits = tile, noted + 1, hits + more
        tile += stride
    return tile, noted


@inline
def _list_hits(masks: np.ndarray, member: int, block: Any, points: np.ndarray) -> int:
    """Write the points that one query hit, and count them."""
    count = 0
    for noted in range(len(masks)):
        mask, start = masks[noted, member], block.start + (masks[noted, -1] - block.tile) * TILE
        at, count = np.uint64(count), count + count_bits(mask)
        while True:  # a few at a time, needed or not, so that the branch is foreseen
            for _ in range(3):
                points[at] = start + lowest_bit(mask)
                at, mask = at + np.uint64(1), mask & (mask - 1)
            if mask == 0:
                break
    while count and points[count - 1] >= block.start + block.size:  # the last tile's padding
        count -= 1
    return count


@spliced
def _offer_hits(
    runs: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    slot: int,
    table: Table,
    queries: Queries,
    lists: Shortlists,
    desk: Desk,
) -> None:
    state, values, listed = lists.states[slot], lists.values[slot], lists.rows[slot]
    measure(table, queries.exact[state.query], rows, desk.distances)
    if len(runs):
        for hit in range(len(rows)):
            value = measured_value(desk.distances[hit], queries.scale, table.metric)
            offer(lists, slot, table, queries, value, runs, np.int64(points[hit]))
        return
    for first in range(0, len(rows), 2 * LANES):
        count, reach = np.uint64(state.count), state.reach
        for hit in range(np.uint64(first), np.uint64(min(first + 2 * LANES, len(rows)))):
            value = measured_value(desk.distances[hit], queries.scale, table.metric)
            values[count], listed[count] = value, rows[hit]
            count += np.uint64(value <= reach)
        if np.int64(count) > state.count:
            admit(lists, slot, table, queries, np.int64(count))


@spliced
def scan_block(
    blocks: Blocks,
    runs: np.ndarray,
    number: int,
    stride: int,
    group: np.ndarray,
    table: Table,
    queries: Queries,
    lists: Shortlists,
    desk: Desk,
) -> None:
    """Offer a group of slots the rows of a block's tiles whose numbers are multiples of `stride`."""
    block, centre, tiles = blocks.facts[number], blocks.frames[number, CENTRE], blocks.tiles
    row_bytes = len(table.scaling) * table.itemsize
    ahead = min(row_bytes, _PREFETCHED)
    for member in range(len(desk.floors)):
        desk.floors[member] = _HIGHEST if holds_bytes(tiles) else np.inf
    for member in range(len(group)):
        point, terms = queries.points[lists.states[group[member]].query], desk.terms[member]
        terms[0], terms[1], terms[2] = encode(
            point, centre, block.gain, np.int64(0), blocks.form, desk.codes[member]
        )

    tile, end = block.tile + -block.tile % stride, block.tile + (block.size + TILE - 1) // TILE
    patience = min(_LEAST_HITS + lists.states[group[0]].k, _MOST_HITS)
    while tile < end:
        for member in range(len(group)):
            reach, terms = lists.states[group[member]].reach, desk.terms[member]
            desk.floors[member] = _floor(blocks, number, terms, reach, table.metric)
        tile, noted = _find_hits(blocks, tile, end, stride, desk, patience)
        if not noted:
            break
        for member in range(len(group)):
            desk.counts[member] = _list_hits(desk.masks[:noted], member, block, desk.points[member])
            for hit in range(desk.counts[member]):
                desk.rows[member, hit] = first_row(runs, desk.points[member, hit])
                start = desk.rows[member, hit] * row_bytes
                for byte in range(0, ahead, 64):
                    prefetch(table.data, start + byte)
                prefetch(table.data, start + ahead - 1)  # rows do not start on a cache line
        for member in range(len(group)):
            count = desk.counts[member]
            if count:
                points, slot = desk.points[member], group[member]
                _offer_hits(runs, points, desk.rows[member, :count], slot, table, queries, lists, desk)
                desk.work[HITS] += count
