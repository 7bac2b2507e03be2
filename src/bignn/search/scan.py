"""Scan blocks of rows with a cheap lower bound, and measure only the rows that it cannot rule out.

For codes x and q, the value of their distance is size(q) - 2·score, where score = x·q - size(x)/2 comes from
`tile.scores`. So a row within a query's reach has a score above some floor. docs/exactness.md derives it.
"""

from typing import Any, NamedTuple

import numpy as np

from bignn.search.blocks import CENTRE, HIGHS, LOWS, UNSIGNED, Blocks, encode
from bignn.search.compiling import AVX512, NO, VNNI, YES, frozen, inline, kernel, routine, spliced
from bignn.search.distance import MANHATTAN, Table, measure
from bignn.search.frame import EPSILON, Queries
from bignn.search.shortlist import (
    INFINITY,
    Shortlists,
    add_gap,
    admit,
    as_length,
    as_value,
    begin,
    finish,
    first_row,
    guessed_reach,
    measured_value,
    offer,
    reach_so_far,
    shortlists,
)
from bignn.search.tile import GROUP, scores
from bignn.search.vectors import (
    LANES,
    TILE,
    count_bits,
    folded_maximum,
    holds_bytes,
    load,
    lowest_bit,
    maximum,
    prefetch,
    spread,
    total,
)
from bignn.threads import spans

#: Queries that pass through the blocks together. Their shortlists share the cache with a block.
_SLOTS = 64 * GROUP
#: Hits are measured in batches of between these sizes: long ones are cheap, and short ones tighten the reach.
_LEAST_HITS, _MOST_HITS = 48, 512
#: This many bytes of a row that was hit start to arrive from memory while the others are listed.
_PREFETCHED = 1024
_TESTS, _TILES, _HITS = range(3)
#: Nanoseconds to score a word of a tile, of floats and of bytes, for one query.
_WORD_PRICES = {"f": 0.48 if AVX512 else 0.25, "i": (0.48 if AVX512 else 0.25) * (1 if VNNI else 2)}


class _Desk(NamedTuple):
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


class Scan(NamedTuple):
    blocks: Blocks
    bounds: np.ndarray  # of the segments, in blocks
    runs: np.ndarray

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
        width, (_, size), dtype = queries.points.shape[1], self.blocks.tiles.shape, self.blocks.tiles.dtype
        slots = min(len(asking), _SLOTS)
        desk = _Desk(
            np.zeros((GROUP, width), dtype),
            np.empty((GROUP, 3)),
            np.empty(GROUP, dtype),
            np.empty((_MOST_HITS, GROUP + 1), np.int64),
            *np.empty((2, GROUP, _MOST_HITS + 2 * TILE), np.int32),
            np.empty(GROUP, np.int64),
            np.empty(_MOST_HITS + TILE),
            np.empty((3, slots), np.int64),
            np.zeros(3, np.int64),
        )
        lists = shortlists(slots, found.shape[2])
        prices = (
            13 + 0.3 * width,
            (1 + size / TILE * _WORD_PRICES[dtype.kind]),
            4 + 0.13 * len(table.scaling),
        )
        stride = self._stride(found.shape[2], prices)
        for span in spans(len(asking), slots):
            _search(self, table, queries, asking[span], first, ks, stride, found[span], lists, desk)
        tests, tiles, hits = (desk.work * prices).tolist()
        return tests, tiles, hits + 250 * len(asking) * len(ks)

    def pieces(self, segment: int, count: int, least: int) -> "Scan":
        """One segment as up to `count` segments of at least `least` points each."""
        start, end = self.bounds[segment : segment + 2].tolist()
        count = min(count, end - start)
        bounds = start + np.arange(count + 1) * (end - start) // count
        sizes = np.add.reduceat(self.blocks.facts["size"][:end], bounds[:-1])
        return self._replace(bounds=frozen(bounds if sizes.min() >= least else bounds[[0, -1]]))

    def _stride(self, k: int, prices: tuple[float, ...]) -> int:
        """A search from nothing measures several times k rows. Is a sample of the tiles a cheaper start?"""
        segments, stride = len(self.bounds) - 1, min(max(k // 8, 8), 32)
        blocks = int(self.bounds[-1] - self.bounds[0]) / segments
        tiles = blocks * len(self.blocks.tiles) / len(self.blocks.facts)
        sampling = 2 * min(blocks, tiles / stride) * prices[_TESTS] + tiles / stride * prices[_TILES]
        return (
            stride if tiles * TILE > max(4 * k, 8 * stride * TILE) and sampling < 5 * k * prices[_HITS] else 1
        )


@inline
def _gaps(blocks: Blocks, block: int, point: np.ndarray, manhattan: bool) -> tuple[float, float]:
    """The values of the distances from a point to a block's box and to its centre."""
    return _sum_gaps(blocks, block, point, YES) if manhattan else _sum_gaps(blocks, block, point, NO)


@inline
def _sum_gaps(blocks: Blocks, block: int, point: np.ndarray, manhattan: bool) -> tuple[float, float]:
    frame = blocks.frames[block]
    to_box = to_centre = spread(np.float32(0))
    for column in range(0, len(point), LANES):
        values = load(point, column)
        outside = maximum(load(frame[LOWS], column) - values, values - load(frame[HIGHS], column))
        to_box = add_gap(to_box, maximum(outside, 0), manhattan)
        to_centre = add_gap(to_centre, values - load(frame[CENTRE], column), manhattan)
    return total(to_box), total(to_centre)


@inline
def _floor(block: Any, terms: np.ndarray, reach: float, width: int, metric: int, as_bytes: bool) -> float:
    """The least score that a row of this block within reach can get."""
    size, sum_, error = terms[0], terms[1], terms[2]
    length = as_length(reach, metric) * block.gain + block.error + error
    rounding = (width + 8) * 2 * EPSILON * as_value(2 * as_length(size, metric) + length, metric)
    floor = ((sum_ if metric == MANHATTAN else size) - as_value(length, metric) - rounding) / 2
    return max(floor + UNSIGNED * sum_ - 2, -(2.0**31)) if as_bytes else floor


@routine
def _find_hits(
    tiles: np.ndarray, first: int, end: int, stride: int, desk: _Desk, most: int, manhattan: bool
) -> Any:
    """Note the tiles in which a score reaches its floor, until there are `most` hits.

    Returns the tile to go on from, and how many were noted.
    """
    floors, noted, hits = desk.floors, 0, 0
    tile = first
    while tile < end and hits < most:
        a, b, c, d, e, f = scores(tiles[tile], desk.codes, manhattan)
        some = (folded_maximum(a) >= floors[0]) | (folded_maximum(b) >= floors[1])
        more = (folded_maximum(c) >= floors[2]) | (folded_maximum(d) >= floors[3])
        if some | more | (folded_maximum(e) >= floors[4]) | (folded_maximum(f) >= floors[5]):
            masks = desk.masks[np.uint64(noted)]
            masks[0], masks[1], masks[2] = a >= floors[0], b >= floors[1], c >= floors[2]
            masks[3], masks[4], masks[5] = d >= floors[3], e >= floors[4], f >= floors[5]
            masks[GROUP] = tile
            noted += 1
            for member in range(GROUP):
                hits += count_bits(masks[member])
        tile += stride
    return tile, noted


@inline
def _list_hits(masks: np.ndarray, member: int, block: Any, points: np.ndarray) -> int:
    """Write the points that one query hit, and count them."""
    count = 0
    for noted in range(len(masks)):
        mask, start = masks[noted, member], block.start + (masks[noted, GROUP] - block.tile) * TILE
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
    scan: Scan,
    points: np.ndarray,
    rows: np.ndarray,
    slot: int,
    table: Table,
    queries: Queries,
    lists: Shortlists,
    desk: _Desk,
) -> None:
    state, values, listed = lists.states[slot], lists.values[slot], lists.rows[slot]
    measure(table, queries.exact[state.query], rows, desk.distances)
    if len(scan.runs):
        for hit in range(len(rows)):
            value = measured_value(desk.distances[hit], queries.scale, table.metric)
            offer(lists, slot, table, queries, value, scan.runs, np.int64(points[hit]))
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
def _scan_block(
    scan: Scan,
    number: int,
    stride: int,
    group: np.ndarray,
    table: Table,
    queries: Queries,
    lists: Shortlists,
    desk: _Desk,
) -> None:
    """Offer a group of slots the rows of a block's tiles whose numbers are multiples of `stride`."""
    block, centre, tiles = scan.blocks.facts[number], scan.blocks.frames[number, CENTRE], scan.blocks.tiles
    manhattan, row_bytes = table.metric == MANHATTAN, len(table.scaling) * table.itemsize
    for member in range(GROUP):
        desk.floors[member] = 2**31 - 1 if holds_bytes(tiles) else np.inf
    for member in range(len(group)):
        point, terms = queries.points[lists.states[group[member]].query], desk.terms[member]
        terms[0], terms[1], terms[2] = encode(
            point, centre, block.gain, np.int64(0), manhattan, desk.codes[member]
        )

    tile, end = block.tile + -block.tile % stride, block.tile + (block.size + TILE - 1) // TILE
    patience = min(_LEAST_HITS + lists.states[group[0]].k, _MOST_HITS)
    rows = desk.rows
    while tile < end:
        for member in range(len(group)):
            reach, terms = lists.states[group[member]].reach, desk.terms[member]
            desk.floors[member] = _floor(block, terms, reach, len(centre), table.metric, holds_bytes(tiles))
        tile, noted = _find_hits(tiles, tile, end, stride, desk, patience, manhattan)
        if not noted:
            break
        for member in range(len(group)):
            desk.counts[member] = _list_hits(desk.masks[:noted], member, block, desk.points[member])
            for hit in range(desk.counts[member]):
                rows[member, hit] = first_row(scan.runs, desk.points[member, hit])
                for byte in range(0, min(row_bytes, _PREFETCHED), 64):
                    prefetch(table.data, rows[member, hit] * row_bytes + byte)
        for member in range(len(group)):
            count = desk.counts[member]
            if count:
                _offer_hits(
                    scan,
                    desk.points[member],
                    rows[member, :count],
                    group[member],
                    table,
                    queries,
                    lists,
                    desk,
                )
                desk.work[_HITS] += count


@spliced
def _sweep(
    scan: Scan,
    segment: int,
    stride: int,
    slots: np.ndarray,
    table: Table,
    queries: Queries,
    lists: Shortlists,
    desk: _Desk,
) -> None:
    """Bring each block of a segment into the cache once, for all the slots that can reach it.

    A query with no reach yet first scans its home, the block of nearest centre, to meet the rest with one.
    """
    start, end, manhattan = scan.bounds[segment], scan.bounds[segment + 1], table.metric == MANHATTAN
    homes, near = desk.slots[1], desk.slots[2]
    for slot in slots:
        state, nearest, homes[slot] = lists.states[slot], INFINITY, -1
        for block in range(start, end if state.reach == INFINITY else start):
            to_centre = _gaps(scan.blocks, block, queries.points[state.query], manhattan)[1]
            if to_centre < nearest:
                homes[slot], nearest = block, to_centre
    for turn in range(2 * (end - start)):
        at_home, block, visitors = turn < end - start, start + turn % (end - start), 0
        facts = scan.blocks.facts[block]
        tiles = (facts.tile + (facts.size - 1) // TILE) // stride - (facts.tile - 1) // stride
        for slot in slots[: len(slots) if tiles else 0]:
            if (homes[slot] == block) == at_home:
                state = lists.states[slot]
                to_box, to_centre = _gaps(scan.blocks, block, queries.points[state.query], manhattan)
                ball = (facts.radius + as_length(state.reach, table.metric)) * queries.growth
                near[visitors] = slot
                visitors += (to_box <= state.reach) & (to_centre <= as_value(ball, table.metric))
                desk.work[_TESTS] += 1
        for at in range(0, visitors, GROUP):
            _scan_block(
                scan, block, stride, near[at : min(at + GROUP, visitors)], table, queries, lists, desk
            )
        desk.work[_TILES] += visitors * tiles


@kernel
def _search(
    scan: Scan,
    table: Table,
    queries: Queries,
    asking: np.ndarray,
    first: int,
    ks: np.ndarray,
    stride: int,
    found: np.ndarray,
    lists: Shortlists,
    desk: _Desk,
) -> None:
    """Search each segment within a guessed reach, and again without one where the guess was short.

    The guess comes from earlier segments or, with a `stride` above 1, from that sample of the tiles.
    """
    for j in range(len(ks)):
        slots = desk.slots[0][: len(asking)]
        sampling = stride > 1 and guessed_reach(queries, asking[0], table.metric) == INFINITY
        for slot in range(len(slots)):
            slots[slot], expected = slot, ks[j] / stride
            k = np.int64(expected + 2.5 * np.sqrt(expected) + 1) if sampling else ks[j]
            begin(
                lists, slot, asking[slot], min(k, ks[j]), guessed_reach(queries, asking[slot], table.metric)
            )
        while len(slots):
            _sweep(scan, first + j, stride if sampling else 1, slots, table, queries, lists, desk)
            missed = 0
            for slot in slots:
                if sampling or not finish(lists, slot, table, queries, found[slot, j]):
                    guess = reach_so_far(lists, slot, table, queries) if sampling else INFINITY
                    begin(lists, slot, asking[slot], ks[j], guess)
                    slots[missed], missed = slot, missed + 1
            slots, sampling = slots[:missed], False
