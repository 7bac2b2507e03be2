"""Rows as float32 points, and how far a distance between points can be from the deciding one.

docs/exactness.md derives the bounds.
"""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bignn.search.compiling import aligned, frozen, kernel
from bignn.search.distance import Space
from bignn.search.tile import GROUP, scores
from bignn.search.vectors import LANES, TILE, store
from bignn.threads import run, spans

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


def padded(width: int, multiple: int = LANES) -> int:
    return -(-width // multiple) * multiple


def even_sample(rows: np.ndarray, size: int) -> np.ndarray:
    """Up to `size` rows, the same ones each time, and with no period that a file could share."""
    if len(rows) <= size:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), size, replace=False))]


class Frame:
    """Centres and scales rows to about length 1, and projects them if given orthonormal `axes`."""

    def __init__(self, space: Space, rows: np.ndarray, axes: np.ndarray | None = None) -> None:
        sample = space.prepare(even_sample(rows, 127))
        self.space, self.axes = space, axes
        self.columns = sample.shape[1]
        self.width = self.columns if axes is None else len(axes)
        self.weights = frozen(
            np.ones(self.columns) if space.metric == "cosine" else space.scaling, np.float64
        )
        self.centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
        sizes = np.abs((sample - self.centre) * self.weights).max(axis=1)
        typical = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
        self.scale = float(2.0 ** -np.clip(np.round(np.log2(typical)), -500, 500))

        self.rounding = EPSILON
        stretch = 0.0
        if axes is not None:
            self.rounding += self.columns * self.width**0.5 * EPSILON
            # Rounding leaves the axes not quite orthonormal.
            products = np.einsum("ik,jk->ij", axes, axes, dtype=np.float64)
            stretch = float(np.abs(products - np.eye(self.width)).sum(axis=1).max())
            self.tiles = _as_tiles(axes)
        self.growth = 1 + 4 * (self.rounding + stretch + (self.columns + 8) * EPSILON)
        self.underflow = self.columns * (2.0**-60 + self.scale * 2.0**-535)

    def _place(self, prepared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(prepared)
        points = np.zeros(
            (count if self.axes is None else padded(count, GROUP), padded(self.columns)), np.float32
        )
        slack = np.empty(count)
        manhattan = self.space.metric == "manhattan"
        _place(
            prepared,
            self.centre,
            self.weights,
            self.scale,
            manhattan,
            self.rounding,
            self.underflow,
            points,
            slack,
        )
        if self.axes is None:
            return points, slack
        projected = np.empty((len(points), len(self.tiles) * TILE), np.float32)
        _project(points, self.tiles, projected)
        return np.ascontiguousarray(projected[:count, : padded(self.width)]), slack

    def queries(self, rows: np.ndarray) -> Queries:
        exact = self.space.prepare(rows)
        return Queries(
            exact, *self._place(exact), self.growth, self.scale, np.zeros((len(rows), 3), np.float32)
        )

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The points of a few rows, with zeros up to a multiple of LANES."""
        return self._place(self.space.prepare(rows))[0]

    def all_points(self, rows: np.ndarray, chosen: np.ndarray | None, threads: int) -> np.ndarray:
        """The points of the chosen rows or of all, end to end, and room for loads that run past the last."""
        count = len(rows if chosen is None else chosen)
        flat = aligned(count * self.width + 2 * LANES, np.float32)
        points = flat[: count * self.width].reshape(count, self.width)

        def place(span: slice) -> None:
            points[span] = self.points(rows[span if chosen is None else chosen[span]])[:, : self.width]

        run(place, spans(count, 1 + 2**17 // padded(self.columns)), threads)
        return flat


def leading_axes(space: Space, rows: np.ndarray, share: float) -> np.ndarray | None:
    """The principal directions that hold `share` of the variance, if at most half the columns' number do."""
    frame = Frame(space, rows)
    sample = frame.points(even_sample(rows, 1024))[:, : frame.columns].astype(np.float64)
    # Far rows are drawn in, or one outlier would own the variance.
    lengths = np.linalg.norm(sample, axis=1, keepdims=True) + 1e-30
    sample *= np.minimum(1, 2 * np.median(lengths) / lengths)
    sample -= sample.mean(axis=0)
    most = min(frame.columns // 2, len(sample) // 4)
    with threadpool_limits(1):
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
def _place(
    rows: np.ndarray,
    centre: np.ndarray,
    weights: np.ndarray,
    scale: float,
    manhattan: bool,
    rounding: float,
    underflow: float,
    points: np.ndarray,
    slack: np.ndarray,
) -> None:
    for row in range(len(rows)):
        size = 0.0
        for column in range(len(centre)):
            value = min(max((rows[row, column] - centre[column]) * weights[column] * scale, -CLAMP), CLAMP)
            points[row, column] = value
            size += abs(value) if manhattan else value * value
        length = size if manhattan else np.sqrt(size)
        slack[row] = 2 * rounding * length + underflow if length < TRUSTED else np.inf


@kernel
def _project(points: np.ndarray, tiles: np.ndarray, projected: np.ndarray) -> None:
    for tile in range(len(tiles)):
        for first in range(0, len(points), GROUP):
            for member, coordinates in enumerate(scores(tiles[tile], points[first : first + GROUP], False)):
                store(projected[first + member], tile * TILE, coordinates)
