"""Random draws from a model's rows, which may lie in files far larger than memory.

A draw takes the rows whose hashes of seed and id are least. So it does not depend on how the rows are packed,
and a larger draw begins with the smaller. Features are read only by `Pool.rows`.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bignn.search import scramble
from bignn.shards import Ensemble, Rows, changes
from bignn.threads import spans

_BLOCK = 2**18


class Pool:
    """The rows of an ensemble. A row's place counts through the packs, end to end."""

    def __init__(self, ensemble: Ensemble, seed: int) -> None:
        self._ensemble, self._packs, self._seed = ensemble, ensemble.packs, np.uint64(seed)
        self._starts = np.cumsum([0, *map(len, self._packs)])
        self.n_features = ensemble.n_features
        # This also has each pack's file checked, where it is searched, before rows are copied from it.
        self.class_sizes = np.sum(
            list(ensemble.map(partial(_class_sizes, ensemble.recipe.n_classes))), axis=0
        )

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _blocks(self) -> Iterator[tuple[int, Rows]]:
        for start, pack in zip(self._starts, self._packs, strict=False):
            rows = pack.rows
            for span in spans(len(rows), _BLOCK):
                yield start + span.start, rows[span]

    def _keys(self, ids: np.ndarray, stream: int) -> np.ndarray:
        seed = scramble(np.array([stream + 1], np.uint64), self._seed)[0]
        return (scramble(ids.astype(np.uint64), seed) >> np.uint64(11)).astype(np.float64)

    def draw(self, stream: int, size: int) -> np.ndarray:
        """The places of `size` rows in random order. Heavy rows are drawn sooner, in proportion."""
        return self._least(stream, np.array([size]), by_class=False)

    def draw_by_class(self, stream: int, sizes: np.ndarray) -> np.ndarray:
        """The places of up to `sizes[c]` rows of each class c, class after class, whatever their weights."""
        return self._least(stream, sizes, by_class=True)

    def _least(self, stream: int, sizes: np.ndarray, by_class: bool) -> np.ndarray:
        kept: list[tuple[np.ndarray, ...]] = []
        limits = np.where(sizes > 0, np.inf, -1)
        for start, rows in self._blocks():
            keys = self._keys(rows.ids, stream)
            if rows.weights is not None and not by_class:
                with np.errstate(over="ignore"):
                    keys /= rows.weights
            strata = rows.targets if by_class else np.zeros(len(rows), np.int32)
            if not by_class and sizes[0] < len(keys):  # spares the sorting of the first block
                limits[0] = min(limits[0], np.partition(keys, sizes[0])[sizes[0]])
            low = np.flatnonzero(keys <= limits[strata])
            kept.append((start + low, rows.ids[low], keys[low], strata[low]))
            if sum(len(part[0]) for part in kept) > 2 * sizes.sum():
                kept = [_first_of_each(kept, sizes, limits)]
        return _first_of_each(kept, sizes, limits)[0]

    def rows(self, places: np.ndarray) -> Rows:
        """Read the rows at some places, of which there is at least one."""
        rising, back = np.unique(places, return_inverse=True)
        parts = np.split(rising, np.searchsorted(rising, self._starts[1:-1]))
        packs = zip(self._packs, parts, self._starts, strict=False)
        return Rows.join([pack.rows[part - start] for pack, part, start in packs if len(part)])[back]

    def weights(self, ids: np.ndarray) -> np.ndarray:
        """The sample weights of the rows with these ids."""
        if all(pack.held.weights is None for pack in self._packs):
            return np.ones(ids.shape)
        rows = changes.find(self._ensemble, "ids", ids)
        order = np.argsort(rows.ids)
        return np.asarray(rows.weights)[order[np.searchsorted(rows.ids, ids, sorter=order)]]


def _class_sizes(n_classes: int, rows: Rows) -> np.ndarray:
    return np.bincount(rows.targets, minlength=n_classes)


def _first_of_each(
    parts: Sequence[tuple[np.ndarray, ...]], sizes: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Keep each stratum's least keys, in order, and lower `limits` to the last key of each that is full."""
    _, ids, keys, strata = fields = tuple(map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((ids, keys, strata))
    room = sizes[strata[order]] - rank_in_run(strata[order])
    limits[strata[order[room == 1]]] = keys[order[room == 1]]
    return tuple(field[order[room > 0]] for field in fields)


def rank_in_run(rising: np.ndarray) -> np.ndarray:
    """How many equal values come before each."""
    return np.arange(len(rising)) - np.searchsorted(rising, rising)
