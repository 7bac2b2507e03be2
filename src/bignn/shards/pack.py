"""A pack: a contiguous block of rows in index order, with a segment for each shard that has rows in it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bignn.search import Index, Layout, Plan, Queries, Space, arrange, searchable
from bignn.search.compiling import frozen
from bignn.shards.rows import Rows, narrowest
from bignn.threads import run, spans
from bignn.voting import Neighbours


@dataclass(eq=False)
class Pack:
    rows: Rows
    layout: Layout
    _index: Index | None = None

    @classmethod
    def build(cls, space: Space, plan: Plan, rows: Rows, pooled: bool, threads: int) -> "Pack":
        """Copy rows that have their shards into a pack. Shards that are `pooled` share one segment."""
        assert rows.shards is not None
        dtype = narrowest(rows.X)
        X = searchable(rows.X, dtype)
        chosen, bounds = np.arange(len(rows)), np.array([0, len(rows)])
        if not pooled:
            chosen = np.argsort(rows.shards, kind="stable")
            bounds = np.unique(np.append(0, np.cumsum(np.bincount(rows.shards))))
        order, layout = arrange(space, plan, X, rows.ids, chosen, bounds, threads)

        def copy(field: np.ndarray, dtype: np.dtype) -> np.ndarray:
            ordered = np.empty(field.shape, dtype)
            jobs = spans(len(order), 1 + 2**18 // field[0].size)
            run(lambda span: np.copyto(ordered[span], field.take(order[span], 0), "unsafe"), jobs, threads)
            return ordered

        fields = vars(replace(rows, X=X, groups=None)).items()
        copies = {name: copy(f, dtype if name == "X" else f.dtype) for name, f in fields if f is not None}
        return cls(Rows(**copies), layout)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each segment."""
        return np.diff(self.layout.bounds).astype(np.int64)

    @cached_property
    def shards(self) -> np.ndarray:
        """The shard of each segment, in rising order. It means nothing if the shards are pooled."""
        assert self.rows.shards is not None
        return self.rows.shards[self.layout.bounds[:-1]].astype(np.int64)

    @cached_property
    def labels(self) -> np.ndarray:
        return frozen(self.rows.targets)

    @cached_property
    def usual_weight(self) -> float:
        return 1.0 if self.rows.weights is None else float(np.median(self.rows.weights[:4096]))

    def index_bytes(self) -> int:
        """At most about this much memory is taken by the index."""
        return int(self.layout.bounds[-1]) * (4 * self.rows.n_features + 8) * 9 // 8

    def index(self, space: Space, threads: int, keep: bool = True) -> Index:
        index = self._index or Index(space, self.rows.X, self.rows.ids, self.layout, threads)
        if keep:
            self._index = index
        return index

    def __getstate__(self) -> dict[str, Any]:
        """An index suits one processor, and is quick to build again."""
        return {"rows": self.rows, "layout": self.layout}

    def neighbours(
        self, index: Index, queries: Queries, asking: np.ndarray, first: int, ks: np.ndarray, weighted: bool
    ) -> Neighbours:
        """Enough of the nearest rows of segment `first + j` to fill `ks[j]` places, or all its rows."""
        sizes = self.sizes[first : first + len(ks)]
        if not weighted or self.rows.weights is None:
            return self._sorted(index, queries, asking, first, np.minimum(ks, sizes), None)
        counts, short, lists = np.ceil(1.25 * ks / self.usual_weight), np.arange(len(asking)), None
        while len(short):
            counts = np.minimum(counts, sizes).astype(np.int64)
            deeper = self._sorted(index, queries, asking[short], first, counts, self.rows.weights)
            lists = lists.placed(..., (*lists.ids.shape[:2], counts.max())) if lists else deeper
            for whole, part in zip(lists, deeper, strict=True):
                whole[short] = part
            short = short[((np.cumsum(deeper.weights, axis=2)[..., -1] < ks) & (counts < sizes)).any(axis=1)]
            counts *= 2
        assert lists is not None
        return lists

    def _sorted(
        self, index: Index, queries: Queries, asking: np.ndarray, first: int, counts: np.ndarray, weights: Any
    ) -> Neighbours:
        found = index.nearest(queries, asking, first, counts)[0]
        distances = index.sort(queries, asking, found, np.tile(counts, (len(asking), 1)))
        real, rows, found = distances < np.inf, self.rows, found.astype(np.intp)
        assert rows.shards is not None
        says = real.astype(np.float64) if weights is None else weights.take(found) * real
        return Neighbours(
            distances, rows.ids.take(found), rows.targets.take(found), says, rows.shards.take(found)
        )
