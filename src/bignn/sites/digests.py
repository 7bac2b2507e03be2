"""Short digests that catch mistakes: different queries, one site twice, distances that do not compare."""

import hashlib
from functools import reduce
from typing import Any

import numpy as np

from bignn.estimators.classifier import BigNNClassifier
from bignn.search import scramble
from bignn.shards import Rows
from bignn.threads import spans

#: A site is known by its first rows, so that it is still known after more are added.
_KNOWN_BY = 1000


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class ColumnDigests:
    """A digest of each column of a matrix, however its rows are cut into blocks."""

    def __init__(self) -> None:
        self.n_rows, self._sums = 0, np.zeros(1, np.uint64)

    def add(self, block: np.ndarray) -> None:
        for span in spans(len(block), 1 + 2**16 // block.shape[1]):
            values = np.add(block[span], 0.0, dtype=np.float64)  # −0 becomes 0
            values[np.isnan(values)] = np.nan
            rows = np.arange(span.start, span.stop, dtype=np.uint64) + np.uint64(self.n_rows)
            salts: Any = scramble(rows, np.uint64(0))[:, None]
            self._sums = self._sums + scramble(values.view(np.uint64), salts).sum(axis=0)
        self.n_rows += len(block)

    def result(self) -> list[str]:
        return [f"{each:016x}" for each in self._sums.tolist()]


def _first_rows(rows: Rows) -> Rows:
    count = min(_KNOWN_BY, len(rows))
    chosen = np.argpartition(rows.ids, count - 1)[:count]
    return Rows(rows.X, rows.ids, rows.targets)[chosen[np.argsort(rows.ids[chosen])]]


def rows_digest(model: BigNNClassifier) -> str:
    rows = reduce(lambda *both: _first_rows(Rows.join(both)), model._ensemble.map(_first_rows))
    numbers = hashlib.sha256(rows.X.astype("<f8").tobytes()).hexdigest()
    return _digest(numbers, model.classes_[rows.targets].tolist())


def space_digest(model: BigNNClassifier, encoded_queries: ColumnDigests) -> str:
    """Equal for sites that measure distance alike."""
    space = model._ensemble.recipe.space
    fills = [column.fill for column in model._encoder.used if column.gaps] if model._encoder else []
    return _digest(space.metric, space.scaling.tolist(), fills, encoded_queries.result())
