"""A pack: a contiguous block of rows in index order, with a segment for each shard that has rows in it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from bignn.search import Index, Layout, Plan, Queries, Space, arrange, searchable
from bignn.search.compiling import frozen
from bignn.shards.rows import Rows, narrowest
from bignn.threads import run, spans
from bignn.voting import Neighbours

#: Whole shards share a pack up to this size, which is also what removing a row rewrites.
USUAL_BYTES = 2**25


@dataclass(eq=False)
class Pack:
    held: Rows  # numbered among the classes and shards that the model had when the pack was made
    layout: Layout
    level: int = 0  # packs that were made together share it, and later ones have a greater one
    later: dict[str, np.ndarray] = field(default_factory=dict)  # the "targets" and "shards" that came since
    file: Any = None  # the store's note of a file that holds the same rows
    doubt: Callable[[], None] | None = None  # a check that must pass before the rows are relied on
    page_out: Callable[[], None] | None = None  # takes mapped rows out of the process's resident memory
    _index: Index | None = field(default=None, init=False)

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

        def copy(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
            ordered = np.empty(values.shape, dtype)
            jobs = spans(len(order), 1 + 2**18 // values[0].size)
            run(lambda span: np.copyto(ordered[span], values.take(order[span], 0), "unsafe"), jobs, threads)
            return ordered

        fields = vars(replace(rows, X=X, groups=None)).items()
        copies = {name: copy(f, dtype if name == "X" else f.dtype) for name, f in fields if f is not None}
        return cls(Rows(**copies), layout)

    def __len__(self) -> int:
        return len(self.held)

    def _current(self, name: str, numbers: Any) -> np.ndarray:
        """Held targets or shards, as the model numbers them now."""
        later = self.later.get(name)
        if later is None or not len(later):
            return numbers
        return (numbers + np.searchsorted(later - np.arange(len(later)), numbers, "right")).astype(np.int32)

    @property
    def rows(self) -> Rows:
        if not self.later:
            return self.held
        current: dict[str, Any] = {name: self._current(name, getattr(self.held, name)) for name in self.later}
        return replace(self.held, **current)

    def checked(self) -> "Pack":
        if doubt := self.doubt:
            doubt()
            self.doubt = None
        return self

    def renumbered(self, name: str, positions: np.ndarray) -> "Pack":
        """The same rows, once each class ("targets") or shard ("shards") j has become `positions[j]`."""
        new = np.setdiff1d(np.arange(positions[-1]), positions)
        if not len(new):
            return self
        later = np.union1d(new, positions[self.later.get(name, np.empty(0, np.int64))])
        pack = replace(self, later=self.later | {name: later})
        pack._index = self._index
        return pack

    def cut(self) -> "list[Pack]":
        """The same rows in packs of about the usual size or of one segment, with no copying or sorting."""
        layout, (starts, ends) = self.layout, self.layout.edges[:, [0, -1]].T
        bounds, run_bounds = layout.bounds, layout.run_bounds()
        firsts = fill(self.sizes, USUAL_BYTES * len(self) // self.held.nbytes)
        if self.file or len(firsts) == 2:
            return [self]
        packs = []
        for first, last in pairwise(firsts):
            low, high = run_bounds[[first, last]].tolist()
            start, end = bounds[[first, last]].tolist()
            piece = replace(
                layout,
                bounds=bounds[first : last + 1] - start,
                runs=layout.runs[low : high + 1] - start,
                edges=layout.edges[(starts >= low) & (ends <= high)] - low,
            )
            packs.append(replace(self, held=self.held[start:end], layout=piece))
        return packs

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows in each segment."""
        return np.diff(self.layout.bounds).astype(np.int64)

    @cached_property
    def shards(self) -> np.ndarray:
        """The shard of each segment, in rising order. It means nothing if the shards are pooled."""
        assert self.held.shards is not None
        return self._current("shards", self.held.shards[self.layout.bounds[:-1]]).astype(np.int64)

    @cached_property
    def labels(self) -> np.ndarray:
        return frozen(self._current("targets", self.held.targets))

    @cached_property
    def usual_weight(self) -> float:
        return 1.0 if self.held.weights is None else float(np.median(self.held.weights[:4096]))

    def deepest(self, k: int) -> int:
        """About how many rows of a segment would fill k places, if the lightest were the nearest."""
        size = int(self.sizes.max())
        if self.held.weights is None:
            return min(k, size)
        sample = np.sort(self.held.weights[:: 1 + len(self) // 2**16])
        stands_for = size / len(sample)
        return int(min(size, stands_for * (1 + np.searchsorted(np.cumsum(sample) * stands_for, k))))

    def index_bytes(self) -> int:
        """At most about this much memory is taken by the index."""
        return len(self) * (4 * self.held.n_features + 8) * 9 // 8

    def index(self, space: Space, threads: int, keep: bool = True) -> Index:
        index = self._index or Index(space, self.checked().held.X, self.held.ids, self.layout, threads)
        if keep:
            self._index = index
        return index

    def release(self) -> None:
        """Give back the memory that searching took."""
        self._index = None
        vars(self).pop("labels", None)
        if self.page_out:
            self.page_out()

    def __reduce__(self) -> tuple[Any, ...]:
        """An index suits one processor, and is quick to build again."""
        return Pack, (self.checked().held, self.layout, self.level, self.later, self.file)

    def neighbours(
        self, index: Index, queries: Queries, asking: np.ndarray, first: int, ks: np.ndarray, weighted: bool
    ) -> Neighbours:
        """Enough of the nearest rows of segment `first + j` to fill `ks[j]` places, or all its rows."""
        sizes = self.sizes[first : first + len(ks)]
        if not weighted or self.held.weights is None:
            return self._sorted(index, queries, asking, first, np.minimum(ks, sizes), None)
        counts, short, lists = np.ceil(1.25 * ks / self.usual_weight), np.arange(len(asking)), None
        while len(short):
            counts = np.minimum(counts, sizes).astype(np.int64)
            deeper = self._sorted(index, queries, asking[short], first, counts, self.held.weights)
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
        lengths = counts - (found < 0).sum(axis=2)
        found = np.ascontiguousarray(found[..., : max(1, lengths.max())])
        distances = index.sort(queries, asking, found, lengths)
        real, rows, found = distances < np.inf, self.held, found.astype(np.intp)
        assert rows.shards is not None
        says = real.astype(np.float64) if weights is None else weights.take(found) * real
        shards = self._current("shards", rows.shards.take(found))
        return Neighbours(distances, rows.ids.take(found), self.labels.take(found), says, shards)


def fill(sizes: np.ndarray, room: int) -> list[int]:
    """Where to cut a list of sizes into runs that each fit in `room`, or have one member."""
    ends, cuts = np.cumsum(sizes), [0]
    while (start := cuts[-1]) < len(sizes):
        cuts.append(max(start + 1, int(np.searchsorted(ends, ends[start] - sizes[start] + room, "right"))))
    return cuts


def building_bytes(n_features: int, row_bytes: float) -> float:
    """What each row takes while its pack is built: two copies, a point, and what is sorted."""
    return 2 * row_bytes + 4 * n_features + 64
