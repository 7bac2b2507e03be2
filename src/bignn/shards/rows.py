"""Training rows with what belongs to each, and the numbers that a row may hold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from bignn.threads import spans

Result = TypeVar("Result")

MOST_COLUMNS = 100_000
#: Squares of differences between numbers up to this, summed over every column, stay finite.
LARGEST = 1e150


class Dataset(Protocol):
    """Training rows that may be in memory, in files or on a cluster."""

    @property
    def n_features(self) -> int: ...

    def __len__(self) -> int: ...

    def map(self, function: "Callable[[Rows], Result]") -> Iterable[Result]:
        """Apply a picklable function to blocks of rows, of any size, in the order of their ids."""


@dataclass(frozen=True)
class Rows:
    X: np.ndarray  # as given, never scaled
    ids: np.ndarray  # int64
    targets: np.ndarray  # int32 positions among the sorted classes, or float64 for regression
    weights: np.ndarray | None = None  # float64 above zero; None if all are 1
    shards: np.ndarray | None = None  # numbers from 0; None until dealt, unless the user gave them
    groups: np.ndarray | None = None  # int64; rows of one group never validate each other
    names: np.ndarray | None = None  # the values of an id column: int64, or UTF-8 bytes

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def nbytes(self) -> int:
        return sum(field.nbytes for field in vars(self).values() if field is not None)

    def __getitem__(self, index: Any) -> "Rows":
        return replace(
            self, **{name: field[index] for name, field in vars(self).items() if field is not None}
        )

    def map(self, function: "Callable[[Rows], Result]") -> Iterable[Result]:
        return [function(self)]

    def counting(self) -> "Rows":
        """Without the rows of weight zero, which are as if never given."""
        return self if self.weights is None or self.weights.all() else self[self.weights > 0]

    @staticmethod
    def join(blocks: "Sequence[Rows]") -> "Rows":
        fields: dict[str, Any] = {name: [vars(block)[name] for block in blocks] for name in vars(blocks[0])}
        if any(block.weights is not None for block in blocks):
            fields["weights"] = [np.ones(len(b)) if b.weights is None else b.weights for b in blocks]
        joined = {
            name: np.concatenate(each) for name, each in fields.items() if all(f is not None for f in each)
        }
        return Rows(**joined)


def class_totals(dataset: Dataset, n_classes: int) -> np.ndarray:
    """The total weight of each class, the same however the rows are cut into blocks."""
    return sum(dataset.map(partial(exact_totals, n_classes))).astype(np.float64)  # type: ignore[union-attr]


def exact_totals(n_classes: int, rows: Rows) -> np.ndarray:
    """The total weight of each class as integers or fractions, which add and subtract with no rounding."""
    if rows.weights is None or not n_classes:
        return np.bincount(rows.targets if n_classes else np.empty(0, int), minlength=n_classes).astype(
            object
        )
    totals = np.zeros(n_classes, object)
    for span in spans(len(rows), 2**24):
        # A weight is a whole number of 53 bits times a power of two. Halves of those numbers sum exactly.
        mantissas, exponents = np.frexp(rows.weights[span])
        kinds, kind = np.unique(
            exponents.astype(np.int64) * n_classes + rows.targets[span], return_inverse=True
        )
        highs, lows = (np.bincount(kind, half) for half in np.divmod(mantissas * 2**53, 2**27))
        for exponent, label, high, low in zip(*np.divmod(kinds, n_classes), highs, lows, strict=True):
            totals[label] += (int(high) * 2**27 + int(low)) * Fraction(2) ** (int(exponent) - 53)
    return totals


def check_values(X: np.ndarray, scaling: float = 1.0, name: str = "X", first_row: int = 0) -> None:
    """Refuse, naming its place, a number with no exact float64 distance when scaled by up to `scaling`."""
    if X.shape[1] > MOST_COLUMNS:
        raise ValueError(f"{name} has {X.shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}")
    largest = LARGEST / max(1.0, scaling)
    # float64 holds every narrower float, and every integer up to 2^53.
    safe = largest if X.dtype.kind == "f" else min(largest, 2**53 - 1)
    if not X.size or (X.itemsize <= 8 and -safe <= float(X.min()) and float(X.max()) <= safe):
        return
    for span in spans(len(X), 1 + 2**20 // X.shape[1]):
        with np.errstate(invalid="ignore", over="ignore"):
            values = X[span].astype(np.float64)
            wrong = ~(np.abs(values) <= largest) | (values.astype(X.dtype) != X[span])
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            place = f"in row {first_row + span.start + row}, column {column}"
            raise ValueError(f"{name} contains {_fault(X[span][row, column], largest).format(place)}")


def _fault(value: Any, largest: float) -> str:
    if np.isnan(value):
        return "NaN {}. Arrays must be finite; gaps are allowed in a data frame."
    if np.isinf(value):
        return "infinity {}. Arrays must be finite."
    if abs(float(value)) > largest:
        return f"{value} {{}}. Squares of numbers beyond {largest:g} could overflow: rescale the column."
    return f"{value} {{}}, which float64 would round. Subtract an offset, or convert it to float64 yourself."


def narrowest(X: np.ndarray) -> np.dtype:
    """The smallest of uint8, float32 and float64 that holds every value of checked rows."""
    for dtype in (np.uint8, np.float32):
        blocks = (X[span] for span in spans(len(X), 1 + 2**16 // X.shape[1]))
        with np.errstate(invalid="ignore", over="ignore"):
            if np.can_cast(X.dtype, dtype) or all(np.array_equal(b.astype(dtype), b) for b in blocks):
                return np.dtype(dtype)
    return np.dtype(np.float64)
