"""Blocks of nearby points, coded for the scan: each has its own centre, scale and error bound."""

from typing import Any, NamedTuple

import numpy as np

from bignn.search.compiling import HALF_PRODUCTS, VNNI, aligned, frozen, inline, kernel
from bignn.search.frame import EPSILON, Frame, padded
from bignn.search.matrix import depth_for
from bignn.search.shortlist import add_gap, kth_least
from bignn.search.tile import HALVES, MINIMA, PRODUCTS, in_halves
from bignn.search.vectors import (
    LANES,
    TILE,
    absolute,
    add_product,
    greatest,
    holds_bytes,
    load,
    maximum,
    minimum,
    rounded,
    spread,
    store,
    store_codes,
    store_halves,
    total,
)
from bignn.threads import run

#: The greatest magnitude of a byte code, and what is added to a row's to make it unsigned.
#: Without VNNI, two products must fit in 16 bits.
LEVELS, UNSIGNED = (127, 128) if VNNI else (90, 91)
#: Sums of this many products of bytes stay within 30 bits.
MOST_BYTES = 16384
#: Halves keep 8 bits of a number. That tells rows apart if they have this many columns.
_LEAST_HALVES = 32
#: The most that rounding to halves moves a code, relative to its length.
HALF_ROUNDING = 2.0**-8

CENTRE, LOWS, HIGHS = range(3)

_BLOCK = np.dtype(
    [
        ("start", np.int64),  # its first point
        ("size", np.int64),
        ("tile", np.int64),  # its first tile
        ("gain", np.float64),  # codes are gain·(point - centre)
        ("error", np.float64),  # the longest step that rounding took a row's code
        ("radius", np.float64),
    ]
)


class Blocks(NamedTuple):
    facts: np.ndarray
    frames: np.ndarray  # each block's centre, and the lows and highs of its box
    tiles: np.ndarray
    form: int  # of the words, if they are floats
    depth: int  # of a step of the matrix unit, or 0


def columns_in_a_word(frame_width: int, metric: str, as_bytes: bool) -> int:
    halved = HALF_PRODUCTS and frame_width >= _LEAST_HALVES and metric != "manhattan"
    return 4 if as_bytes else 2 if halved else 1


def words_in_a_row(width: int, columns_a_word: int) -> int:
    return padded(width, columns_a_word) // columns_a_word


def build_blocks(
    frame: Frame, rows: np.ndarray, runs: np.ndarray, cuts: np.ndarray, as_bytes: bool, threads: int
) -> Blocks:
    facts = np.zeros(len(cuts) - 1, _BLOCK)
    facts["start"], facts["size"] = cuts[:-1], np.diff(cuts)
    counts = -(-facts["size"] // TILE)
    facts["tile"] = np.cumsum(counts) - counts
    columns = columns_in_a_word(frame.width, frame.space.metric, as_bytes)
    dtype, words = np.int32 if as_bytes else np.float32, words_in_a_row(frame.width, columns)
    form = MINIMA if frame.space.metric == "manhattan" else HALVES if columns == 2 else PRODUCTS
    depth = depth_for(words) if columns > 1 else 0
    tiles = aligned(counts.sum() * (padded(words, depth or 1) + 1) * TILE, dtype).reshape(counts.sum(), -1)
    frames = aligned(len(facts) * 3 * padded(frame.width), np.float32).reshape(len(facts), 3, -1)

    def fill(group: np.ndarray) -> None:
        span = slice(cuts[group[0]], cuts[group[-1] + 1])
        points = frame.points(rows, runs[span] if len(runs) else np.arange(span.start, span.stop))
        sizes, code = np.empty(len(points) + LANES, np.float32), np.zeros(points.shape[1], dtype)
        _fill(Blocks(facts, frames, tiles, form, depth), group, points, sizes, code)

    jobs = cuts[:-1] * padded(frame.columns) >> 17
    run(fill, np.split(np.arange(len(facts)), 1 + np.flatnonzero(np.diff(jobs))), threads)
    return Blocks(frozen(facts), frozen(frames), frozen(tiles), form, depth)


@inline
def encode(
    point: np.ndarray, centre: np.ndarray, gain: float, offset: int, form: int, code: np.ndarray
) -> Any:
    """Write a point's code. Returns the code's size as a value, its sum, and how far rounding moved it.

    Bytes saturate, which brings codes closer and never parts them, so it costs no error.
    """
    sizes = sums = errors = spread(np.float32(0))
    for column in range(0, len(centre), LANES):
        values = unrounded = load(point, column) - load(centre, column)
        if holds_bytes(code):
            unrounded = minimum(maximum(values * gain, -LEVELS), LEVELS)
            values = rounded(unrounded)
            store_codes(code, column, values + offset)
        elif in_halves(code, form):
            coarse = values * (2**16 + 1)  # Veltkamp's way of rounding off 16 bits
            values = coarse - (coarse - values)
            store_halves(code, column, values)
        else:
            store_codes(code, column, values)
        errors = add_product(errors, values - unrounded, values - unrounded)
        sizes, sums = add_gap(sizes, values, form == MINIMA), sums + values
    error = np.sqrt(total(errors)) * 1.01 + holds_bytes(code) * 2 * LEVELS * EPSILON * np.sqrt(len(centre))
    return np.float64(total(sizes)), np.float64(total(sums)), error


@inline
def _bound(points: np.ndarray, sizes: np.ndarray, most: float, frame: np.ndarray) -> np.float32:
    """Write the box and centre of the points of size up to `most`, and return the box's longest side."""
    side = np.float32(0)
    for column in range(0, points.shape[1], LANES):
        lows, highs = spread(np.float32(np.inf)), spread(np.float32(-np.inf))
        for row in range(len(points)):
            if sizes[row] <= most:
                lows, highs = (
                    minimum(lows, load(points[row], column)),
                    maximum(highs, load(points[row], column)),
                )
        store(frame[LOWS], column, lows)
        store(frame[HIGHS], column, highs)
        if most < np.inf:
            store(frame[CENTRE], column, (lows + highs) * 0.5)
        side = max(side, greatest(highs - lows))
    return side


@kernel
def _fill(
    blocks: Blocks,
    group: np.ndarray,
    all_points: np.ndarray,
    sizes: np.ndarray,
    code: np.ndarray,
) -> None:
    manhattan = blocks.form == MINIMA
    for number in group:
        block, frame = blocks.facts[number], blocks.frames[number]
        points = all_points[block.start - blocks.facts[group[0]].start :][: block.size]
        centre = frame[CENTRE]

        # The codes' range fits all but the most extreme rows, so that an outlier does not coarsen the rest.
        for row in range(block.size):
            for column in range(0, len(centre), LANES):
                store(centre, column, load(centre, column) + load(points[row], column) * (1 / block.size))
        for row in range(block.size):
            gaps = spread(np.float32(0))
            for column in range(0, len(centre), LANES):
                gaps = maximum(gaps, absolute(load(points[row], column) - load(centre, column)))
            sizes[row] = greatest(gaps)
        usual = kth_least(sizes, block.size, block.size - block.size // 64, np.int64(0))
        side = _bound(points, sizes, usual, frame)
        _bound(points, sizes, np.float32(np.inf), frame)
        block.gain = np.float32(2 * LEVELS / max(side, 2.0**-40)) if holds_bytes(code) else 1.0

        for row in range(block.size):
            size, sum_, error = encode(points[row], centre, block.gain, np.int64(UNSIGNED), blocks.form, code)
            tile = blocks.tiles[block.tile + row // TILE]
            tile[row % TILE] = -(sum_ if manhattan else size) / 2
            for word in range(1, len(tile) // TILE):
                tile[word * TILE + row % TILE] = code[word - 1]
            gaps = spread(np.float32(0))
            for column in range(0, len(centre), LANES):
                gaps = add_gap(gaps, load(points[row], column) - load(centre, column), manhattan)
            block.error = max(block.error, error)
            block.radius = max(block.radius, total(gaps) if manhattan else np.sqrt(total(gaps)))
