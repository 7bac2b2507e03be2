"""Choose how to search some rows, by the work that a few trial queries take on samples of them.

Work is counted, not timed, so the same rows always get the same plan.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bignn.search.blocks import columns_in_a_word
from bignn.search.distance import Space, searchable
from bignn.search.frame import leading_axes, scattered
from bignn.search.index import SHORT_SEGMENT, Index, Plan, arrange

ALGORITHMS = ("auto", "scan", "tree")

_QUERIES = 36
#: A segment of this few numbers is searched at once by any plan, and the tree's is the least to compile.
_TRIVIAL = 2**13
#: A segment up to this long is tried at its full size.
_SMALL = 4096


class _Trials:
    """Samples of growing size, whose work is extrapolated to a whole segment's."""

    def __init__(self, space: Space, rows: np.ndarray, size: int, k: int, threads: int) -> None:
        self.space, self.size, self.threads = space, size, threads
        larger = min(size, max(_SMALL, min(size // 16, 2**17, 2**21 // space.width)))
        self.sizes = [larger] if larger == size else [larger // 4, larger]
        # Where k would be much of a sample, it shrinks with the sample.
        excess = max(1.0, 16 * k / self.sizes[0])
        power = 1.0 if larger == size else min(1.0, np.log(excess) / np.log(size / self.sizes[0]))
        self.ks = [min(sample, max(1, round(k * (sample / size) ** power))) for sample in self.sizes]
        drawn = scattered(len(rows), min(len(rows), larger + _QUERIES))
        self.rows = searchable(rows.take(np.random.default_rng(0).permutation(drawn), axis=0))

    def work(self, plan: Plan) -> np.ndarray:
        """The work of each kind that one query is expected to take in a segment."""
        works = [self._try(plan, size, k) for size, k in zip(self.sizes, self.ks, strict=True)]
        if len(works) == 1:
            return works[0]
        power = np.clip(np.log(works[1] / works[0]) / np.log(self.sizes[1] / self.sizes[0]), 0, 1)
        return works[1] * (self.size / self.sizes[1]) ** power

    def _try(self, plan: Plan, size: int, k: int) -> np.ndarray:
        ids = np.arange(size)
        rows = self.rows[:size]
        order, layout = arrange(self.space, plan, rows, ids, ids, np.array([0, size]), self.threads)
        index = Index(self.space, rows[order], order, layout, self.threads)
        queries = index.frame.queries(self.rows[-_QUERIES:])
        # The work of closing in on the k-th distance does not extrapolate, so count a search that knows it.
        search = partial(index.nearest, queries, np.arange(_QUERIES), 0, np.array([k]))
        search()
        queries.radii[:, 0] = 2
        return 1 + np.array(search()[1]) / _QUERIES


def choose_plan(space: Space, rows: np.ndarray, size: int, k: int, algorithm: str, threads: int) -> Plan:
    """The cheapest plan that `algorithm` allows, for the k nearest in segments of `size` rows like these."""
    size = min(size, len(rows))
    if size < SHORT_SEGMENT or size * space.width <= _TRIVIAL:
        return Plan("tree" if algorithm == "auto" else algorithm, work=100 + size * (0.3 + space.width / 32))
    trials = _Trials(space, rows, size, min(k, size), threads)
    tried: list[Plan] = []

    def attempt(plan: Plan) -> np.ndarray:
        work = trials.work(plan)
        work[-1] *= 2 + 60 / (k + 10)  # candidates that are met while closing in
        if plan.algorithm == "tree" and size * space.width > 2**18:
            work[0] *= 1.8  # unlike a scan's blocks, leaves come from beyond the second-level cache
        tried.append(replace(plan, work=float(work.sum())))
        return work

    # No scan costs less than testing every block, and selecting from one of them.
    least_scan = 1500 + 15 * k + size * (13 + space.width / 3) / 2048
    if algorithm != "scan" and (attempt(Plan("tree")).sum() < least_scan or algorithm == "tree"):
        return tried[0]
    wide = space.width >= 32 and size > _SMALL and space.metric != "manhattan"
    axes = leading_axes(space, rows, 0.95) if wide else None
    for directions in [None] if axes is None else [axes, None]:
        coarse = Plan("scan", True, directions)
        if coarse.uses_bytes(space):
            # Finer codes take more of the tiles' work, and can at best save that of the rows measured.
            tiles, measuring = attempt(coarse)[-2:]
            width = space.width if directions is None else len(directions)
            if measuring < 2 * tiles * (4 / columns_in_a_word(width, space.metric, False) - 1):
                continue
        attempt(Plan("scan", False, directions))
    # In a close race the tree wins: unlike the scan, it is as quick for a few queries as for many.
    return min(tried, key=lambda plan: plan.work * (0.8 if plan.algorithm == "tree" else 1))
