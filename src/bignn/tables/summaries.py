"""What one pass learns about a column. Every figure is exact, so batches and parts leave no trace in it."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bignn.tables.batches import Batch
from bignn.tables.cells import DATES, LARGEST, Cells, Kind, is_text, read_cells, without_gaps
from bignn.tables.options import ReadOptions
from bignn.tables.vectors import is_vector, read_vectors

MOST_TEXTS = 10_000
MOST_NUMERALS = 100  # few, because every column of a text file is counted


@dataclass
class Trend:
    """How the dates of a column run from row to row."""

    ends: tuple[float, float] | None = None
    rises: int = 0
    falls: int = 0
    timed: bool = False  # whether any has a time of day

    @classmethod
    def of(cls, seconds: np.ndarray) -> "Trend":
        steps, ends = np.diff(seconds), (float(seconds[0]), float(seconds[-1]))
        return cls(ends, int((steps > 0).sum()), int((steps < 0).sum()), bool((seconds % 86400).any()))

    def merge(self, later: "Trend") -> None:
        if later.ends:
            step = later.ends[0] - self.ends[1] if self.ends else 0
            self.rises += later.rises + (step > 0)
            self.falls += later.falls + (step < 0)
            self.ends, self.timed = ((self.ends or later.ends)[0], later.ends[1]), self.timed or later.timed


@dataclass
class Summary:
    """Counts and sums over a column's cells. `merge` takes the rows that follow."""

    categorical: bool = False
    kinds: Counter[Kind] = field(default_factory=Counter)
    examples: dict[Kind, str] = field(default_factory=dict)  # the first cell of each kind
    texts: Counter[str] | None = field(default_factory=Counter)  # None once there are too many
    numerals: Counter[str] | None = field(default_factory=Counter)  # texts that look like numbers
    widths: dict[int, str] = field(default_factory=dict)  # the first list of numbers of each length
    too_large: str | None = None
    total: Fraction = Fraction(0)
    month_first_extra: int = 0  # what to add to the total if 01/02/2024 turns out to be in January
    low: float = math.inf
    high: float = -math.inf
    fits_float32: bool = True
    whole: bool = True
    ends: tuple[float, float] | None = None  # the first and the last number, while all are whole
    steps: int = 0  # how often a number is one more than that before it
    squares: int = 0  # their sum, modulo 2**64
    trend: Trend = field(default_factory=Trend)

    def add(self, batch: Batch, index: int) -> None:
        if is_vector(batch.table.field(index).type):
            matrix = read_vectors(batch, index, next(iter(self.widths), 0))
            self.widths.setdefault(matrix.shape[1], batch.cell(0, index))
            self.fits_float32, self.whole = self.fits_float32 and fits_float32(matrix), False
            return
        column = batch.column(index)
        cells = read_cells(column, batch.options)
        if self.categorical or is_text(column.type):
            self._add_texts(column, cells, batch.options)
        values = cells.values
        low, high = float(values.min()), float(values.max())
        if cells.kinds is Kind.NUMBER and not math.isnan(low) and Kind.NUMBER in self.examples:
            self.kinds[Kind.NUMBER] += len(values)
        else:
            kinds = cells.each_kind()
            for code, count in enumerate(np.bincount(kinds).tolist()):
                if count and Kind(code) not in self.examples:
                    self.examples[Kind(code)] = batch.cell(int(np.argmax(kinds == code)), index)
                self.kinds[Kind(code)] += count
            if self.count(*DATES) and (dated := np.isin(kinds, DATES)).any():
                self.trend.merge(Trend.of(values[dated]))
            if (either := kinds == Kind.EITHER_FIRST).any():
                swapped = read_cells(column.filter(either), replace(batch.options, date_order="mdy"))
                self.month_first_extra += int(np.rint(swapped.values - values[either]).sum())
        if not max(-low, high) <= LARGEST:
            sizes = np.abs(values, dtype=np.float64)
            if self.too_large is None and (sizes > LARGEST).any():
                self.too_large = batch.cell(int(np.argmax(sizes > LARGEST)), index)
            values = values[sizes <= LARGEST]
            if not len(values):
                return
            low, high = float(values.min()), float(values.max())
        self._add_numbers(values, low, high)

    def _add_texts(self, column: pa.Array, cells: Cells, options: ReadOptions) -> None:
        if cells.kinds is Kind.NUMBER and self.numerals is None:
            return
        text = without_gaps(column, options)
        numeral = np.isin(cells.each_kind(), [Kind.NUMBER, Kind.DRESSED_NUMBER]) & (not self.categorical)
        self.numerals = add_counts(self.numerals, text.filter(numeral), MOST_NUMERALS)
        self.texts = add_counts(self.texts, text.filter(~numeral), MOST_TEXTS)

    def _add_numbers(self, values: np.ndarray, low: float, high: float) -> None:
        self.low, self.high = min(self.low, low), max(self.high, high)
        self.total += exact_sum(values, max(-low, high))
        self.fits_float32 = self.fits_float32 and fits_float32(values)
        self.whole = self.whole and max(-low, high) < 2**63 and bool((values == np.rint(values)).all())
        if self.whole:
            numbers = values.astype(np.int64)
            steps = int(np.count_nonzero(np.diff(numbers) == 1))
            self._continue((float(values[0]), float(values[-1])), steps, int(numbers @ numbers))

    def _continue(self, ends: tuple[float, float], steps: int, squares: int) -> None:
        self.steps += steps + (self.ends is not None and ends[0] - self.ends[1] == 1)
        self.ends = (self.ends or ends)[0], ends[1]
        self.squares = (self.squares + squares) % 2**64

    def merge(self, later: "Summary") -> None:
        self.kinds.update(later.kinds)
        self.examples = later.examples | self.examples
        self.texts = merge_counts(self.texts, later.texts, MOST_TEXTS)
        self.numerals = merge_counts(self.numerals, later.numerals, MOST_NUMERALS)
        for width, cell in later.widths.items():
            self.widths.setdefault(width, cell)
        self.month_first_extra += later.month_first_extra
        self.too_large = self.too_large or later.too_large
        self.total += later.total
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        self.fits_float32 &= later.fits_float32
        self.whole &= later.whole
        self.trend.merge(later.trend)
        if later.ends:
            self._continue(later.ends, later.steps, later.squares)

    def count(self, *kinds: Kind) -> int:
        return sum(self.kinds[kind] for kind in kinds)

    def example(self, *kinds: Kind) -> str | None:
        return next((self.examples[kind] for kind in kinds if kind in self.examples), None)


def add_counts(counts: Counter[str] | None, text: pa.Array, limit: int) -> Counter[str] | None:
    """`counts` with the values of `text` added, or None if more than `limit` would differ."""
    if counts is None:
        return None
    found = pc.value_counts(text.drop_null())
    if len(found) > limit:
        return None
    values, numbers = (part.to_pylist() for part in found.flatten())
    return merge_counts(counts, Counter(dict(zip(values, numbers, strict=True))), limit)


def merge_counts(own: Counter[str] | None, other: Counter[str] | None, limit: int) -> Counter[str] | None:
    if own is None or other is None:
        return None
    own.update(other)
    return own if len(own) <= limit else None


def fits_float32(values: np.ndarray) -> bool:
    if np.can_cast(values.dtype, np.float32):
        return True
    with np.errstate(over="ignore"):
        return bool((values.astype(np.float32) == values).all())


def exact_sum(values: np.ndarray, largest: float) -> Fraction:
    """The sum with no rounding, of finite values none of which is larger in size than `largest`."""
    rest, total = values.astype(np.float64), Fraction(0)
    while largest:
        # Adding and taking away `shift` rounds to a grid so coarse that every partial sum is exact.
        shift = math.ldexp(1.0, math.frexp(largest)[1] + len(rest).bit_length() + 1)
        coarse = rest + shift
        coarse -= shift
        total += Fraction(float(coarse.sum()))
        rest -= coarse
        rest = rest[rest != 0] if np.count_nonzero(rest[:64] != 0) < 4 else rest
        largest = max(-rest.min(initial=0), rest.max(initial=0))
    return total
