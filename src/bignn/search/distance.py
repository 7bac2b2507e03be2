"""The deciding distance, and the order that it gives to rows. Everything else only shortlists."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from bignn.search.compiling import frozen, inline, kernel, routine
from bignn.search.vectors import SUMS, absolute, load_numbers, spread, total

METRICS = ("euclidean", "manhattan", "cosine")
EUCLIDEAN, MANHATTAN, COSINE = range(3)

#: Under the cosine metric, a squared length below this is the zero vector's.
ZERO_LENGTH = 1e-300


class Table(NamedTuple):
    """Rows and their metric as kernels see them: as bytes, so that one compilation serves every type."""

    data: np.ndarray
    itemsize: Any
    metric: Any
    scaling: np.ndarray
    ids: np.ndarray
    salt: np.uint64


@dataclass(frozen=True)
class Space:
    """What decides which of two rows is nearer: a metric, a weight for each column, and a seed for ties."""

    metric: str
    scaling: np.ndarray
    seed: int

    @property
    def width(self) -> int:
        """The number of columns in a prepared row."""
        return len(self.scaling) + (self.metric == "cosine")

    def table(self, rows: np.ndarray, ids: np.ndarray | None = None) -> Table:
        data = frozen(rows).reshape(-1).view(np.uint8)
        ids = frozen(np.empty(0) if ids is None else ids, np.int64)
        metric = METRICS.index(self.metric)
        return Table(data, rows.itemsize, metric, frozen(self.scaling, np.float64), ids, np.uint64(self.seed))

    def prepare(self, rows: np.ndarray) -> np.ndarray:
        """Rows in float64. For the cosine they have length 1, and a last column marks zero vectors."""
        rows = np.array(rows, np.float64, order="C")
        if self.metric != "cosine":
            return rows
        directions = np.empty((len(rows), self.width))
        _directions(self.table(rows), rows, directions)
        return directions

    def reported(self, deciding: np.ndarray) -> np.ndarray:
        """The distances that users know, from the deciding ones."""
        if self.metric == "euclidean":
            return np.sqrt(deciding)
        return deciding / 2 if self.metric == "cosine" else deciding

    def tie_ranks(self, ids: np.ndarray) -> np.ndarray:
        """Of rows at one distance, the one of lowest rank is nearest."""
        return scramble(ids.astype(np.uint64), np.uint64(self.seed))


def searchable(rows: np.ndarray, otherwise: DTypeLike = np.float64) -> np.ndarray:
    """Rows as kernels can read them: contiguous, and of uint8, float32 or float64."""
    return np.ascontiguousarray(
        rows, rows.dtype if rows.dtype in (np.uint8, np.float32, np.float64) else otherwise
    )


def scramble(numbers: Any, salt: np.uint64) -> Any:
    """Output `number` of the SplitMix64 generator seeded with `salt`. No two numbers get the same."""
    state = numbers * np.uint64(0x9E3779B97F4A7C15) + salt
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


scramble_one = inline(scramble)


@inline
def _columns(table: Table, row: int, column: int, count: int) -> Any:
    """`count` values of a row from that column on, and their weights."""
    start = (row * len(table.scaling) + column) * table.itemsize
    values = load_numbers(table.data, start, count, table.itemsize)
    return values, load_numbers(table.scaling, column, count, 8)


@inline
def _inverse_length(table: Table, row: int) -> float:
    sums = spread(0.0)
    for column in range(0, len(table.scaling), SUMS):
        values, weights = _columns(table, row, column, min(SUMS, len(table.scaling) - column))
        scaled = values * weights
        sums = sums + scaled * scaled
    squared = total(sums)
    return 0.0 if squared < ZERO_LENGTH else 1.0 / np.sqrt(squared)


@kernel
def _directions(table: Table, rows: np.ndarray, directions: np.ndarray) -> None:
    for row in range(len(rows)):
        inverse = _inverse_length(table, row)
        for column in range(rows.shape[1]):
            directions[row, column] = rows[row, column] * table.scaling[column] * inverse
        directions[row, -1] = inverse == 0.0


@inline
def _term(table: Table, row: int, inverse: float, query: np.ndarray, column: int, count: int) -> Any:
    values, weights = _columns(table, row, column, count)
    asked = load_numbers(query, column, count, 8)
    gaps = values * weights * inverse - asked if table.metric == COSINE else (values - asked) * weights
    return absolute(gaps) if table.metric == MANHATTAN else gaps * gaps


@inline
def _measure_pairs(table: Table, query: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> None:
    """Two rows at a time, because each sum waits for its last addition."""
    rest = len(table.scaling) % SUMS  # apart from the others, since loads of a part are slow
    whole = len(table.scaling) - rest
    for at in range(0, len(rows), 2):
        second = min(at + 1, len(rows) - 1)
        a, b, of_a, of_b = np.int64(rows[at]), np.int64(rows[second]), 1.0, 1.0
        if table.metric == COSINE:
            of_a, of_b = _inverse_length(table, a), _inverse_length(table, b)
        to_a = to_b = spread(0.0)
        for column in range(0, whole, SUMS):
            to_a = to_a + _term(table, a, of_a, query, column, np.int64(SUMS))
            to_b = to_b + _term(table, b, of_b, query, column, np.int64(SUMS))
        if rest:
            to_a = to_a + _term(table, a, of_a, query, whole, rest)
            to_b = to_b + _term(table, b, of_b, query, whole, rest)
        distances[np.uint64(at)], distances[np.uint64(second)] = total(to_a), total(to_b)
        if table.metric == COSINE:
            for place, inverse in ((at, of_a), (second, of_b)):
                if inverse == 0.0 or query[-1] == 1.0:
                    distances[place] = 0.0 if inverse == 0.0 and query[-1] == 1.0 else 2.0


@inline
def _euclidean(table: Table, itemsize: int) -> Table:
    """The same table with constants in it, which take the branches out of the loop."""
    return Table(table.data, itemsize, np.int64(EUCLIDEAN), table.scaling, table.ids, table.salt)


@routine
def measure(table: Table, query: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> None:
    """The deciding distances from a prepared query: column j adds to partial sum j mod 8, with no fusing."""
    if table.metric == EUCLIDEAN and table.itemsize == 4:
        _measure_pairs(_euclidean(table, np.int64(4)), query, rows, distances)
    elif table.metric == EUCLIDEAN and table.itemsize == 1:
        _measure_pairs(_euclidean(table, np.int64(1)), query, rows, distances)
    else:
        _measure_pairs(table, query, rows, distances)


@inline
def _farther(table: Table, first: float, first_row: int, second: float, second_row: int) -> bool:
    if first != second:
        return first > second
    rank = scramble_one(np.uint64(table.ids[first_row]), table.salt)
    return rank > scramble_one(np.uint64(table.ids[second_row]), table.salt)


@inline
def _sink(table: Table, rows: np.ndarray, distances: np.ndarray, size: int, at: int, source: int) -> None:
    """Put entry `source` into the heap at `at`, and let it sink below every farther row."""
    row, value = rows[source], distances[source]
    child = 2 * at + 1
    while child < size:
        other = min(child + 1, size - 1)
        child += _farther(table, distances[other], rows[other], distances[child], rows[child])
        if not _farther(table, distances[child], rows[child], value, row):
            break
        rows[at], distances[at] = rows[child], distances[child]
        at, child = child, 2 * child + 1
    rows[at], distances[at] = row, value


@routine
def keep_nearest(table: Table, query: np.ndarray, rows: np.ndarray, distances: np.ndarray, k: int) -> None:
    """Measure `rows`, and bring the k nearest to the front, as a heap with the farthest on top."""
    measure(table, query, rows, distances)
    for at in range(k // 2 - 1, -1, -1):
        _sink(table, rows, distances, k, at, at)
    for at in range(k, len(rows)):
        if _farther(table, distances[0], rows[0], distances[at], rows[at]):
            _sink(table, rows, distances, k, np.int64(0), at)


@kernel
def sort_nearest(
    table: Table,
    queries: np.ndarray,
    asking: np.ndarray,
    counts: np.ndarray,
    found: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sort the first `counts[i, j]` rows of each list `found[i, j]`, and write their distances to `out`."""
    for i in range(found.shape[0]):
        for j in range(found.shape[1]):
            count = counts[i, j]
            rows, distances = found[i, j][:count], out[i, j]
            keep_nearest(table, queries[asking[i]], rows, distances, count)
            for last in range(count - 1, 0, -1):
                row, value = rows[0], distances[0]
                _sink(table, rows, distances, last, np.int64(0), last)
                rows[last], distances[last] = row, value
