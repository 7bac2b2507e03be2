"""Scan blocks of rows with a cheap lower bound, and measure only the rows that it cannot rule out.

For codes x and q, the value of their distance is size(q) - 2·score, where score = x·q - size(x)/2 comes from
`tile.scores`. So a row within a query's reach has a score above some floor. docs/exactness.md derives it.
"""

from typing import Any, NamedTuple

import numpy as np

from bignn.search.blocks import CENTRE, HIGHS, LOWS, UNSIGNED, Blocks, encode
from bignn.search.compiling import inline, kernel, routine
from bignn.search.distance import MANHATTAN, Table, distance
from bignn.search.frame import EPSILON, Queries
from bignn.search.shortlist import (
    INFINITY,
    Shortlists,
    add_gap,
    as_length,
    as_value,
    begin,
    finish,
    first_row,
    measured_value,
    offer,
    shortlists,
)
from bignn.search.tile import GROUP, scores
from bignn.search.vectors import (
    LANES,
    TILE,
    folded_maximum,
    holds_bytes,
    load,
    low_bits,
    lowest_bit,
    maximum,
    prefetch,
    spread,
    total,
)
from bignn.threads import spans

#: Queries that pass through the blocks together. Their shortlists share the cache with a block.
_SLOTS = 64 * GROUP
#: Hits wait until there are this many, so that their rows arrive from memory meanwhile.
_PATIENCE = 24


class _Desk(NamedTuple):
    """Working memory of a scan."""

    codes: np.ndarray  # of the group of queries in hand, for the block in hand
    terms: np.ndarray  # what `encode` returned for them
    floors: np.ndarray
    masks: np.ndarray  # which rows of a tile each of them hit
    hits: np.ndarray  # slot and point
    slots: np.ndarray  # rows: those not finished, their home blocks, and those near the block in hand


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
        """Fill `found`, and return the work of each kind, in about a cycle's worth of instructions."""
        width, (_, size), dtype = queries.points.shape[1], self.blocks.tiles.shape, self.blocks.tiles.dtype
        slots = min(len(asking), _SLOTS)
        desk = _Desk(
            np.zeros((GROUP, width), dtype),
            np.empty((GROUP, 3)),
            np.empty(GROUP, dtype),
            np.empty(GROUP, np.int64),
            np.empty((_PATIENCE + GROUP * TILE, 2), np.int64),
            np.empty((3, slots), np.int64),
        )
        lists = shortlists(slots, found.shape[2])
        done = [
            _search(self, table, queries, asking[span], first, ks, found[span], lists, desk)
            for span in spans(len(asking), slots)
        ]
        tests, tiles, hits = map(sum, zip(*done, strict=True))
        per_tile = size / TILE * (2.0 if TILE > LANES else 1.0)
        return tests * (60 + width), tiles * per_tile, hits * (80 + len(table.scaling) / 2)


@inline
def _gaps(blocks: Blocks, block: int, point: np.ndarray, manhattan: bool) -> tuple[float, float]:
    """The values of the distances from a point to a block's box and to its centre."""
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
def _next_hit(
    tiles: np.ndarray, first: int, end: int, codes: Any, floors: Any, masks: Any, manhattan: bool
) -> int:
    """The first tile in which a score reaches its floor, or `end`. `masks` then tells which scores did."""
    for tile in range(first, end):
        a, b, c, d, e, f = scores(tiles[tile], codes, manhattan)
        some = (
            (folded_maximum(a) >= floors[0])
            | (folded_maximum(b) >= floors[1])
            | (folded_maximum(c) >= floors[2])
        )
        rest = (
            (folded_maximum(d) >= floors[3])
            | (folded_maximum(e) >= floors[4])
            | (folded_maximum(f) >= floors[5])
        )
        if some | rest:
            masks[0], masks[1], masks[2] = a >= floors[0], b >= floors[1], c >= floors[2]
            masks[3], masks[4], masks[5] = d >= floors[3], e >= floors[4], f >= floors[5]
            return tile
    return end


@inline
def _scan_block(
    scan: Scan, number: int, group: np.ndarray, table: Table, queries: Queries, lists: Shortlists, desk: _Desk
) -> int:
    """Offer a block's rows to a group of slots, and count the rows measured."""
    block, centre, tiles = scan.blocks.facts[number], scan.blocks.frames[number, CENTRE], scan.blocks.tiles
    manhattan, row_bytes = table.metric == MANHATTAN, len(table.scaling) * table.itemsize
    for member in range(GROUP):
        desk.floors[member] = 2**31 - 1 if holds_bytes(tiles) else np.inf
    for member in range(len(group)):
        point, terms = queries.points[lists.states[group[member]].query], desk.terms[member]
        terms[0], terms[1], terms[2] = encode(
            point, centre, block.gain, np.int64(0), manhattan, desk.codes[member]
        )

    tile, end, measured = block.tile, block.tile + (block.size + TILE - 1) // TILE, 0
    while tile < end:
        for member in range(len(group)):
            reach = lists.states[group[member]].reach
            desk.floors[member] = _floor(
                block, desk.terms[member], reach, len(centre), table.metric, holds_bytes(tiles)
            )
        waiting = 0
        while waiting < _PATIENCE:
            tile = _next_hit(tiles, tile, end, desk.codes, desk.floors, desk.masks, manhattan)
            if tile == end:
                break
            offset, members = (tile - block.tile) * TILE, 0
            for member in range(GROUP):
                members |= (desk.masks[member] != 0) << member
            while members:
                member = lowest_bit(members)
                members &= members - 1
                chosen = desk.masks[member] & low_bits(block.size - offset)
                while chosen:
                    point = block.start + offset + lowest_bit(chosen)
                    chosen &= chosen - 1
                    desk.hits[waiting, 0], desk.hits[waiting, 1] = group[member], point
                    waiting += 1
                    at = first_row(scan.runs, point) * row_bytes
                    prefetch(table.data, at)
                    prefetch(table.data, at + min(row_bytes - 1, 64))
            tile += 1
        for hit in range(waiting):
            slot, point = desk.hits[hit, 0], desk.hits[hit, 1]
            deciding = distance(table, first_row(scan.runs, point), queries.exact[lists.states[slot].query])
            offer(
                lists,
                slot,
                table,
                queries,
                measured_value(deciding, queries.scale, table.metric),
                scan.runs,
                point,
            )
        measured += waiting
    return measured


@kernel
def _search(
    scan: Scan,
    table: Table,
    queries: Queries,
    asking: np.ndarray,
    first: int,
    ks: np.ndarray,
    found: np.ndarray,
    lists: Shortlists,
    desk: _Desk,
) -> tuple[int, int, int]:
    """Bring each block into the cache once for all the queries that can reach it.

    A query first scans its home, the block of nearest centre, to meet the rest with a short reach.
    """
    tests = tiles = hits = 0
    manhattan = table.metric == MANHATTAN
    unfinished, homes, near = desk.slots[0], desk.slots[1], desk.slots[2]
    for j in range(len(ks)):
        start, end, count = scan.bounds[first + j], scan.bounds[first + j + 1], len(asking)
        for slot in range(count):
            unfinished[slot] = slot
        for attempt in range(2):
            for slot in unfinished[:count]:
                begin(lists, slot, queries, asking[slot], ks[j], attempt == 0, table.metric)
                homes[slot], nearest = -1, INFINITY
                for block in range(start, end if lists.states[slot].reach == INFINITY else start):
                    to_centre = _gaps(scan.blocks, block, queries.points[asking[slot]], manhattan)[1]
                    if to_centre < nearest:
                        homes[slot], nearest = block, to_centre
            for turn in range(2 * (end - start)):
                at_home, block, visitors = turn < end - start, start + turn % (end - start), 0
                facts = scan.blocks.facts[block]
                for slot in unfinished[:count]:
                    if (homes[slot] == block) == at_home:
                        to_box, to_centre = _gaps(scan.blocks, block, queries.points[asking[slot]], manhattan)
                        reach = lists.states[slot].reach
                        ball = (facts.radius + as_length(reach, table.metric)) * queries.growth
                        near[visitors] = slot
                        visitors += (to_box <= reach) & (to_centre <= as_value(ball, table.metric))
                        tests += 1
                for at in range(0, visitors, GROUP):
                    hits += _scan_block(
                        scan, block, near[at : min(at + GROUP, visitors)], table, queries, lists, desk
                    )
                tiles += visitors * ((facts.size + TILE - 1) // TILE)
            missed = 0
            for slot in unfinished[:count]:
                unfinished[missed] = slot
                missed += not finish(lists, slot, table, queries, found[slot, j])
            count = missed
            if count == 0:
                break
    return tests, tiles, hits
