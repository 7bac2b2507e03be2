"""Random draws from a model's rows, which may lie in files far larger than memory.

A draw takes the rows whose hashes of seed and id are least. So it does not depend on how the rows are packed,
and a larger draw begins with the smaller. Features are read only by `Pool.rows`.
"""

from collections.abc import Sequence
from functools import partial
from itertools import count

import numpy as np

from bignn.search import scramble
from bignn.shards import Ensemble, Pack, Rows, changes
from bignn.threads import spans

_BLOCK = 2**18
#: Places, ids, keys and strata.
_Drawn = tuple[np.ndarray, ...]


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

    def draw(self, stream: int, size: int) -> np.ndarray:
        """The places of `size` rows in random order. Heavy rows are drawn sooner, in proportion."""
        return self._least(stream, np.array([size]), by_class=False)

    def draw_by_class(self, stream: int, sizes: np.ndarray) -> np.ndarray:
        """The places of up to `sizes[c]` rows of each class c, class after class, whatever their weights."""
        return self._least(stream, sizes, by_class=True)

    def _least(self, stream: int, sizes: np.ndarray, by_class: bool) -> np.ndarray:
        totals = self.class_sizes if by_class else np.array([len(self)])
        sizes, seed = np.minimum(sizes, totals), scramble(np.array([stream + 1], np.uint64), self._seed)[0]
        # Keys are uniform, so hardly more rows than are wanted need leave the place where they are searched.
        limits = np.where(sizes > 0, 2**53 * (sizes + 5 * np.sqrt(sizes) + 5) / totals.clip(1), -1)
        if not by_class:
            limits /= min(pack.usual_weight for pack in self._packs)
        for widening in count():
            parts = self._ensemble.each(partial(_below, seed, sizes, limits, by_class))
            placed = [(start + at, *rest) for start, (at, *rest) in zip(self._starts, parts, strict=False)]
            places = _first_of_each(placed, sizes)[0]
            if len(places) == sizes.sum():
                break
            with np.errstate(over="ignore"):
                limits = limits * np.exp2(2.0**widening)
        return places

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
        return changes.field_of(self._ensemble, "weights", ids)


def _class_sizes(n_classes: int, rows: Rows) -> np.ndarray:
    return np.bincount(rows.targets, minlength=n_classes)


def _below(seed: np.uint64, sizes: np.ndarray, limits: np.ndarray, by_class: bool, pack: Pack) -> _Drawn:
    """A pack's rows of least key, up to each stratum's size and limit."""
    rows, parts = pack.rows, []
    for span in spans(len(rows), _BLOCK):
        ids = rows.ids[span]
        keys = (scramble(ids.astype(np.uint64), seed) >> np.uint64(11)).astype(np.float64)
        if rows.weights is not None and not by_class:
            with np.errstate(over="ignore"):
                keys /= rows.weights[span]
        strata = rows.targets[span] if by_class else np.zeros(len(ids), np.int32)
        low = np.flatnonzero(keys <= limits[strata])
        parts.append((span.start + low, ids[low], keys[low], strata[low]))
    return _first_of_each(parts, sizes)


def _first_of_each(parts: Sequence[_Drawn], sizes: np.ndarray) -> _Drawn:
    """Keep each stratum's least keys, in order."""
    _, ids, keys, strata = fields = tuple(map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((ids, keys, strata))
    kept = order[rank_in_run(strata[order]) < sizes[strata[order]]]
    return tuple(field[kept] for field in fields)


def rank_in_run(rising: np.ndarray) -> np.ndarray:
    """How many equal values come before each."""
    return np.arange(len(rising)) - np.searchsorted(rising, rising)
