"""Rows as float32 points, and how far a distance between points can be from the deciding one.

docs/exactness.md derives the bounds.
"""

import math
from typing import NamedTuple

import numpy as np

from bignn.search.compiling import aligned, frozen, kernel
from bignn.search.distance import Space, scramble, searchable
from bignn.search.tile import GROUP, PRODUCTS, sums
from bignn.search.vectors import (
    LANES,
    SUMS,
    TILE,
    absolute,
    load_numbers,
    maximum,
    minimum,
    prefetch,
    spread,
    store,
    store_singles,
    total,
)
from bignn.threads import one_blas_thread, run, spans

#: Twice the rounding error of float32.
EPSILON = 2.0**-23
#: Coordinates are clamped to this, so that no sum of squares overflows.
CLAMP = 2.0**50
#: Within this length of the centre, and of a query there, nothing was clamped.
TRUSTED = CLAMP / 4


class Queries(NamedTuple):
    """A batch of queries as kernels see it."""

    exact: np.ndarray  # prepared for the deciding distance
    points: np.ndarray  # in the frame, with zeros up to a multiple of LANES
    slack: np.ndarray  # each query's absolute error, as a length in the frame
    growth: float  # one plus the relative error
    scale: float
    radii: np.ndarray  # over the shards asked so far: their number, the least and the greatest k-th value
    ceilings: np.ndarray  # the deciding distance beyond which no row is wanted, as nearer ones lie elsewhere


class _Source(NamedTuple):
    data: np.ndarray  # rows as bytes
    itemsize: int
    chosen: np.ndarray


class _Placing(NamedTuple):
    centre: np.ndarray
    weights: np.ndarray
    scale: float
    manhattan: bool
    rounding: float  # of a point, relative to its length
    underflow: float


def padded(width: int, multiple: int = LANES) -> int:
    return -(-width // multiple) * multiple


def even_sample(rows: np.ndarray, size: int) -> np.ndarray:
    """Up to `size` rows, the same ones each time, and with no period that a file could share."""
    if len(rows) <= size:
        return rows
    return rows[scattered(len(rows), size)]


def scattered(total: int, count: int) -> np.ndarray:
    """One number at random from each of `count` equal stretches of `range(total)`, which is no shorter."""
    edges = np.arange(count + 1) * total // count
    dice = scramble(np.arange(count, dtype=np.uint64), np.uint64(total)) >> np.uint64(1)
    return edges[:-1] + dice.astype(np.int64) % np.diff(edges)


def skew(axes: np.ndarray) -> float:
    """How much projecting can lengthen a vector, relatively: rounding leaves axes not quite orthonormal."""
    wide = axes.astype(np.float64)
    return float(np.abs(np.einsum("ik,jk->ij", wide, wide) - np.eye(len(axes))).sum(axis=1).max())


class Frame:
    """Centres and scales rows to about length 1, and projects them if given orthonormal `axes`."""

    def __init__(self, space: Space, rows: np.ndarray, axes: np.ndarray | None = None) -> None:
        sample = space.prepare(even_sample(rows, 127))
        self.space, self.axes = space, axes
        self.columns = sample.shape[1]
        self.width = self.columns if axes is None else len(axes)
        weights = frozen(np.ones(self.columns) if space.metric == "cosine" else space.scaling, np.float64)
        centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
        sizes = np.sort(np.abs((sample - centre) * weights).max(axis=1))
        sizes = sizes[sizes > 0]
        self.scale = 2.0 ** -min(max(math.frexp(sizes[len(sizes) // 2] if len(sizes) else 1)[1], -500), 500)

        rounding, stretch = EPSILON, 0.0
        if axes is not None:
            rounding += self.columns * self.width**0.5 * EPSILON
            stretch = skew(axes)
            self.tiles = _as_tiles(axes)
        self.growth = 1 + 4 * (rounding + stretch + (self.columns + 8) * EPSILON)
        underflow = self.columns * (2.0**-60 + self.scale * 2.0**-535)
        self.placing = _Placing(centre, weights, self.scale, space.metric == "manhattan", rounding, underflow)

    def _place(
        self, rows: np.ndarray, chosen: np.ndarray, points: np.ndarray, prepared: bool = False
    ) -> np.ndarray:
        """Write the chosen rows' points at the start of each row of `points`, and return their slack."""
        if self.space.metric == "cosine" and not prepared:
            rows, chosen = self.space.prepare(rows.take(chosen, axis=0)), np.arange(len(chosen))
        source = _Source(frozen(rows).reshape(-1).view(np.uint8), rows.itemsize, frozen(chosen, np.int64))
        slack = np.empty(len(chosen))
        if self.axes is None:
            _place(source, self.placing, points, slack)
            return slack
        unprojected = np.zeros((padded(len(chosen), GROUP), self.columns), np.float32)
        projected = np.empty((len(unprojected), len(self.tiles) * TILE), np.float32)
        _place(source, self.placing, unprojected, slack)
        _project(unprojected, self.tiles, projected)
        points[:, : self.width] = projected[: len(chosen), : self.width]
        return slack

    def queries(self, rows: np.ndarray) -> Queries:
        exact, points = self.space.prepare(rows), np.zeros((len(rows), padded(self.width)), np.float32)
        slack = self._place(exact, np.arange(len(rows)), points, prepared=True)
        radii, ceilings = np.zeros((len(rows), 3), np.float32), np.full(len(rows), np.inf)
        return Queries(exact, points, slack, self.growth, self.scale, radii, ceilings)

    def points(self, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The points of a few chosen rows, with zeros up to a multiple of LANES."""
        points = np.zeros((len(chosen), padded(self.width)), np.float32)
        self._place(rows, chosen, points)
        return points

    def all_points(self, rows: np.ndarray, chosen: np.ndarray | None, threads: int) -> np.ndarray:
        """The points of the chosen rows or of all, end to end, and room for loads that run past the last."""
        count = len(rows if chosen is None else chosen)
        flat = aligned(count * self.width + 2 * LANES, np.float32)
        points = flat[: count * self.width].reshape(count, self.width)

        def place(span: slice) -> None:
            self._place(
                rows, np.arange(span.start, span.stop) if chosen is None else chosen[span], points[span]
            )

        run(place, spans(count, 1 + 2**18 // padded(self.columns, SUMS)), threads)
        return flat


def leading_axes(space: Space, rows: np.ndarray, share: float) -> np.ndarray | None:
    """The principal directions that hold `share` of the variance, if at most half the columns' number do."""
    frame, some = Frame(space, rows), even_sample(rows, 1024)
    sample = frame.points(searchable(some), np.arange(len(some)))[:, : frame.columns].astype(np.float64)
    # Far rows are drawn in, or one outlier would own the variance.
    lengths = np.linalg.norm(sample, axis=1, keepdims=True) + 1e-30
    sample *= np.minimum(1, 2 * np.median(lengths) / lengths)
    sample -= sample.mean(axis=0)
    most = min(frame.columns // 2, len(sample) // 4)
    with one_blas_thread():
        # One step of subspace iteration: the axes need only be good, not the best.
        start = np.random.default_rng(0).standard_normal((len(sample), most))
        axes = np.linalg.qr(sample.T @ (sample @ np.linalg.qr(sample.T @ start)[0]))[0]
        within = sample @ axes
        variances, rotation = np.linalg.eigh(within.T @ within)
        count = padded(1 + int(np.searchsorted(np.cumsum(variances[::-1]), share * np.sum(sample**2))), 4)
        return (
            (axes @ rotation[:, ::-1][:, :count]).T.astype(np.float32, order="C") if count <= most else None
        )


def _as_tiles(axes: np.ndarray) -> np.ndarray:
    """The axes laid out as the rows of tiles with no bias, so that the scan's loop projects."""
    count, columns = padded(len(axes), TILE), axes.shape[1]
    words = np.zeros((count, columns + 1), np.float32)
    words[: len(axes), 1:] = axes
    tiles = aligned(words.size, np.float32).reshape(count // TILE, -1)
    tiles[:] = words.reshape(-1, TILE, columns + 1).transpose(0, 2, 1).reshape(tiles.shape)
    return tiles


@kernel
def _place(source: _Source, placing: _Placing, points: np.ndarray, slack: np.ndarray) -> None:
    width, itemsize, chosen = len(placing.centre), source.itemsize, source.chosen
    for at in range(len(chosen)):
        sizes, ahead = spread(0.0), chosen[min(at + 16, len(chosen) - 1)]
        for column in range(0, width, SUMS):
            count = min(SUMS, width - column)
            prefetch(source.data, (ahead * width + column + count - 1) * itemsize)
            values = load_numbers(source.data, (chosen[at] * width + column) * itemsize, count, itemsize)
            gaps = values - load_numbers(placing.centre, column, count, 8)
            scaled = gaps * load_numbers(placing.weights, column, count, 8) * placing.scale
            clamped = minimum(maximum(scaled, -CLAMP), CLAMP)
            store_singles(points[at], column, clamped, count)
            sizes = sizes + (absolute(clamped) if placing.manhattan else clamped * clamped)
        length = total(sizes) if placing.manhattan else np.sqrt(total(sizes))
        slack[at] = 2 * placing.rounding * length + placing.underflow if length < TRUSTED else np.inf


@kernel
def _project(points: np.ndarray, tiles: np.ndarray, projected: np.ndarray) -> None:
    for tile in range(len(tiles)):
        for first in range(0, len(points), GROUP):
            group = points[first : first + GROUP]
            for member, coordinates in enumerate(sums(tiles[tile], group, np.int64(PRODUCTS))):
                store(projected[first + member], tile * TILE, coordinates)
