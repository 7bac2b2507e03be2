"""Exact search of segments of rows: `arrange` orders the rows once, and an `Index` searches them."""

import copy
from dataclasses import dataclass

import numpy as np

from bignn.search.blocks import MOST_BYTES, build_blocks, words_in_a_row
from bignn.search.compiling import BYTE_PRODUCTS, frozen
from bignn.search.distance import Space, sort_nearest
from bignn.search.frame import Frame, Queries, padded, skew
from bignn.search.partition import link, partition
from bignn.search.repeats import group_repeats
from bignn.search.scan import Scan
from bignn.search.tree import LEAF, Tree, build_tree
from bignn.search.vectors import LANES
from bignn.threads import run, spans

#: A pack's rows are numbered in 32 bits.
MOST_ROWS = 2**31 - 2**10
#: Segments shorter than this would be mostly padding as tiles, so they are scanned as leaves.
SHORT_SEGMENT = 128


@dataclass(frozen=True)
class Plan:
    """How to search some rows. It suits any processor, and never changes an answer."""

    algorithm: str  # "tree" or "scan"
    coarse: bool = False  # whether a byte a column tells the rows apart well enough for the scan
    axes: np.ndarray | None = None  # the directions that the scan projects on
    work: float = 0.0  # that a query is expected to take in a segment, in about nanoseconds

    def uses_bytes(self, space: Space) -> bool:
        return (
            self.coarse and BYTE_PRODUCTS and space.metric != "manhattan" and len(space.scaling) < MOST_BYTES
        )


@dataclass(frozen=True)
class Layout:
    """What `arrange` found, which is enough to index the ordered rows without sorting them again."""

    plan: Plan
    bounds: np.ndarray  # segment j is rows bounds[j] to bounds[j + 1]
    runs: np.ndarray  # where each run of equal rows starts, and the last ends; empty if each row is its own
    leaf: int
    edges: np.ndarray  # of each node's parts, counted in runs

    def run_bounds(self) -> np.ndarray:
        return np.searchsorted(self.runs, self.bounds) if len(self.runs) else self.bounds

    def check(self, space: Space, n_rows: int) -> None:
        """Raise ValueError unless a kernel can safely follow this layout."""
        for name, offsets in (
            ("segments", self.bounds),
            ("runs", self.runs if len(self.runs) else self.bounds),
        ):
            whole = (
                offsets.ndim == 1
                and len(offsets) > 1
                and offsets[0] == 0
                and offsets[-1] == n_rows <= MOST_ROWS
            )
            if not whole or (offsets[1:] <= offsets[:-1]).any():
                raise ValueError(f"the {name} do not cover the rows")
        if len(self.runs) and not np.array_equal(self.runs[self.run_bounds()], self.bounds):
            raise ValueError("a run of equal rows crosses segments")
        if (
            self.plan.algorithm not in ("tree", "scan")
            or self.leaf < 1
            or self.edges.shape[1:] != (LANES + 1,)
        ):
            raise ValueError("the index is of no known kind")
        axes = self.plan.axes
        if axes is not None:
            fitting = (
                space.metric != "manhattan"
                and axes.ndim == 2
                and 0 < len(axes) <= space.width == axes.shape[1]
                and _uses_tiles(self)
            )
            if not fitting or not skew(axes) < 1e-3:
                raise ValueError("the index's axes do not fit the rows")
        link(self.run_bounds(), self.edges, self.leaf)


def _uses_tiles(layout: Layout) -> bool:
    return layout.plan.algorithm == "scan" and layout.leaf > SHORT_SEGMENT


def arrange(
    space: Space,
    plan: Plan,
    rows: np.ndarray,
    ids: np.ndarray,
    chosen: np.ndarray,
    bounds: np.ndarray,
    threads: int,
) -> tuple[np.ndarray, Layout]:
    """Reorder `chosen`, the row numbers of all the segments end to end, for searching."""
    if len(chosen) > MOST_ROWS:
        raise ValueError(f"{len(chosen):,} rows are more than the {MOST_ROWS:,} that one pack can hold")
    chosen, runs = group_repeats(space, rows, chosen, ids, bounds, threads) or (chosen, np.empty(0, np.int64))
    firsts, run_bounds = (chosen[runs[:-1]], np.searchsorted(runs, bounds)) if len(runs) else (chosen, bounds)

    if plan.algorithm == "tree":
        leaf = LEAF
    elif len(firsts) < SHORT_SEGMENT * (len(bounds) - 1):
        leaf, plan = SHORT_SEGMENT, Plan("scan", work=plan.work)
    else:  # a block stays in the second-level cache, and outweighs the coding of a query for it
        words = words_in_a_row(
            rows.shape[1] if plan.axes is None else len(plan.axes), 4 if plan.coarse else 1
        )
        leaf = padded(int(np.clip(2**15 // words, 512, 4096)), 64)
    frame = Frame(space, rows, None if plan.axes is None else plan.axes[:LANES])
    order, edges = partition(frame.all_points(rows, firsts, threads), frame.width, run_bounds, leaf, threads)

    if not len(runs):
        return chosen[order], Layout(plan, bounds, runs.astype(np.int32), leaf, edges)
    sizes = np.diff(runs)[order]
    moved = np.append(0, np.cumsum(sizes))
    chosen = chosen[np.repeat(runs[order] - moved[:-1], sizes) + np.arange(len(chosen))]
    return chosen, Layout(plan, bounds, moved.astype(np.int32), leaf, edges)


class Index:
    """Finds each segment's nearest rows. It never changes, so any number of threads may search it."""

    def __init__(self, space: Space, rows: np.ndarray, ids: np.ndarray, layout: Layout, threads: int) -> None:
        self.table = space.table(rows, ids)
        self.frame = Frame(space, rows, layout.plan.axes)
        self.threads = 1
        bounds, edges = frozen(layout.run_bounds(), np.int64), frozen(layout.edges, np.int32)
        runs, nodes = frozen(layout.runs, np.int32), link(bounds, edges, layout.leaf)
        self.filter: Tree | Scan
        if _uses_tiles(layout):
            blocks = build_blocks(self.frame, rows, runs, nodes.cuts, layout.plan.uses_bytes(space), threads)
            self.filter = Scan(blocks, frozen(np.searchsorted(nodes.cuts, bounds)), runs)
        else:
            self.filter = build_tree(self.frame, rows, runs, bounds, edges, nodes, threads)

    def nearest(
        self, queries: Queries, asking: np.ndarray, first: int, ks: np.ndarray
    ) -> tuple[np.ndarray, tuple]:
        """For query `asking[i]`, the `ks[j]` nearest rows of segment `first + j`, unordered; and work.

        Rows beyond a query's ceiling may be left out, and then the list ends with -1s.
        """
        if self.threads > 1 and len(ks) > 1:
            return self._by_segments(queries, asking, first, ks), ()
        if self.threads > 1 and isinstance(self.filter, Scan):
            pieces = self.filter.pieces(first, self.threads, int(ks[0]))
            if len(pieces.bounds) > 2:
                return self._by_pieces(pieces, queries, asking, ks), ()
        found = np.zeros((len(asking), len(ks), int(ks.max())), np.int32)
        return found, self.filter.search(self.table, queries, asking, first, ks, found)

    def on_threads(self, threads: int) -> "Index":
        """The same index, with each search shared among threads: for queries too few to share out."""
        index = copy.copy(self)
        index.threads = threads
        return index

    def _by_segments(self, queries: Queries, asking: np.ndarray, first: int, ks: np.ndarray) -> np.ndarray:
        def search(span: slice) -> np.ndarray:
            found = np.zeros((len(asking), len(ks[span]), int(ks.max())), np.int32)
            self.filter.search(self.table, queries, asking, first + span.start, ks[span], found)
            return found

        return np.concatenate(run(search, spans(len(ks), -(-len(ks) // self.threads)), self.threads), axis=1)

    def _by_pieces(self, pieces: Scan, queries: Queries, asking: np.ndarray, ks: np.ndarray) -> np.ndarray:
        def search(piece: int) -> np.ndarray:
            found, unguessed = np.zeros((len(asking), 1, ks[0]), np.int32), np.zeros_like(queries.radii)
            pieces.search(self.table, queries._replace(radii=unguessed), asking, piece, ks, found)
            return found

        found = np.concatenate(run(search, range(len(pieces.bounds) - 1), self.threads), axis=2)
        found = -np.sort(-found)  # any -1s go last
        self.sort(queries, asking, found, (found >= 0).sum(axis=2))
        return found[:, :, : ks[0]].copy()

    def sort(self, queries: Queries, asking: np.ndarray, found: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Sort the first `counts[i, j]` rows of each list, and return their deciding distances."""
        distances = np.full(found.shape, np.inf)
        sort_nearest(self.table, queries.exact, asking, counts, found, distances)
        return distances
