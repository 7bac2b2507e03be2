"""Scan every block of rows that is within a query's reach, for many queries at once."""

from typing import NamedTuple

import numpy as np

from bignn.search.blocks import CENTRE, HIGHS, LOWS, Blocks
from bignn.search.compiling import AVX512, NO, VNNI, YES, frozen, inline, kernel, spliced
from bignn.search.distance import MANHATTAN, Table
from bignn.search.frame import Queries
from bignn.search.hits import HITS, TESTS, TILES, Desk, new_desk, scan_block
from bignn.search.shortlist import (
    INFINITY,
    Shortlists,
    add_gap,
    as_length,
    as_value,
    begin,
    finish,
    full_reach,
    guessed_reach,
    reach_so_far,
    shortlists,
)
from bignn.search.tile import GROUP
from bignn.search.vectors import (
    LANES,
    TILE,
    claim_matrices,
    load,
    maximum,
    release_matrices,
    spread,
    total,
)
from bignn.threads import spans

#: Queries that pass through the blocks together. Their shortlists share the cache with a block.
_SLOTS = 64 * GROUP
#: Nanoseconds to score a word of a tile, of floats and of bytes, for one query.
_WORD_PRICES = {"f": 0.48 if AVX512 else 0.25, "i": (0.48 if AVX512 else 0.25) * (1 if VNNI else 2)}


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
        desk, lists = new_desk(self.blocks, slots), shortlists(slots, found.shape[2])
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
        sampling = 2 * min(blocks, tiles / stride) * prices[TESTS] + tiles / stride * prices[TILES]
        ample = tiles * TILE > max(4 * k, 8 * stride * TILE)
        return stride if ample and sampling < 5 * k * prices[HITS] else 1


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


@spliced
def _sweep(
    scan: Scan,
    segment: int,
    stride: int,
    slots: np.ndarray,
    table: Table,
    queries: Queries,
    lists: Shortlists,
    desk: Desk,
) -> None:
    """Bring each block of a segment into the cache once, for all the slots that can reach it.

    A query with no guess first scans its home, the block of nearest centre, to meet the rest with one.
    """
    start, end, manhattan = scan.bounds[segment], scan.bounds[segment + 1], table.metric == MANHATTAN
    homes, near = desk.slots[1], desk.slots[2]
    for slot in slots:
        state, nearest, homes[slot] = lists.states[slot], INFINITY, -1
        unguessed = state.reach >= full_reach(queries, state.query, table.metric)
        for block in range(start, end if unguessed else start):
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
                desk.work[TESTS] += 1
        for at in range(0, visitors, len(desk.codes)):
            group = near[at : min(at + len(desk.codes), visitors)]
            scan_block(scan.blocks, scan.runs, block, stride, group, table, queries, lists, desk)
        desk.work[TILES] += visitors * tiles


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
    desk: Desk,
) -> None:
    """Search each segment within a guessed reach, and again without one where the guess was short.

    The guess comes from earlier segments or, with a `stride` above 1, from that sample of the tiles.
    """
    if scan.blocks.depth:  # at each call, since other libraries use the unit too
        claim_matrices(desk.shapes, 0)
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
                    if sampling:
                        guess = reach_so_far(lists, slot, table, queries)
                    else:
                        guess = full_reach(queries, asking[slot], table.metric)
                    begin(lists, slot, asking[slot], ks[j], guess)
                    slots[missed], missed = slot, missed + 1
            slots, sampling = slots[:missed], False
    if scan.blocks.depth:
        release_matrices()
