"""What is made of a column, and the features that it then gives."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from bignn.tables.batches import Batch, loose_name
from bignn.tables.cells import DATES, LARGEST, Kind, fold, level_of, read_cell, read_cells, without_gaps
from bignn.tables.layout import ROW_NAMES
from bignn.tables.options import TableError
from bignn.tables.summaries import MOST_TEXTS, Summary
from bignn.tables.vectors import read_vectors

MOST_LEVELS = 50
RAREST_LEVEL = 1 / 1000
KINDS = ("number", "boolean", "date", "category", "vector", "unused")
_ACCEPTED = {
    "number": [Kind.GAP, Kind.NUMBER, Kind.TRUTH],
    "boolean": [Kind.GAP, Kind.NUMBER, Kind.TRUTH],
    "date": [Kind.GAP, Kind.DATE, Kind.DAY_FIRST, Kind.MONTH_FIRST],
}
_ADVICE = {
    "number": "is not a number. If it stands for a gap, name it with --missing; if the numbers are written"
    " like 1.234,5 or 1,234.5, use --decimal or --thousands.",
    "boolean": "is neither true nor false. If it stands for a gap, name it with --missing.",
    "date": "is not a date like the others. If it stands for a gap, name it with --missing.",
}
_OTHERWISE = " Otherwise give the column to --categorical or --drop."
_AMBIGUOUS = "could have the day or the month first. Use --date-order dmy or --date-order mdy."
_TOO_LARGE = "is infinite or too large. Mend it, or name it as a gap with --missing."
#: Weeks or days in a year, minutes in an hour, hours in a week, and steps of 15, 10, 5 or 1 minutes in a day.
_CYCLES = {52, 53, 365, 366, 60, 168, 96, 144, 288, 1440}
_ROW_NUMBER = re.compile(r"id|idx|index|row|row ?(id|no|nr|num|number)|#|unnamed: \d+| ?index level \d+ ?")
_IDENTIFIER = re.compile(r".*([ _.][iI][dD]|[a-z]I[dD])|(.*[ _.])?[nN][or]\.?")


@dataclass(frozen=True)
class Column:
    """How one column of the table becomes features."""

    name: str
    kind: str
    fill: float = 0.0  # stands in for a gap
    gaps: bool = False  # whether a last feature marks the gaps
    levels: tuple[str, ...] = ()
    other: bool = False  # whether a feature marks the categories that are not among the levels
    date_order: str = ""
    width: int = 0  # of a vector
    reason: str = ""  # why it is unused

    @property
    def feature_names(self) -> list[str]:
        if self.kind == "unused":
            return []
        if self.kind == "vector":
            return [f"{self.name}[{at}]" for at in range(self.width)]
        own = [f"{self.name}={level}" for level in self.levels] if self.kind == "category" else [self.name]
        return own + [f"{self.name} (other)"] * self.other + [f"{self.name} (missing)"] * self.gaps

    def describe(self) -> str:
        if self.kind == "unused":
            return self.reason
        if self.kind == "vector":
            return f"a list of {self.width:,} numbers"
        if self.kind == "category":
            text = f"{len(self.levels)} categories" + ", and one for the rarer" * self.other
            text += "; gaps are a category too" * self.gaps
            return text + " (if they are names, use --group or --drop)" * (len(self.levels) == MOST_LEVELS)
        text = {"boolean": "true or false, as 1 or 0", "date": "date, as seconds"}.get(self.kind, self.kind)
        return text + f"; gaps are marked, and filled with the mean, {self.fill:.6g}" * self.gaps

    def encode(self, batch: Batch, index: int) -> np.ndarray:
        """Its features, as an array of shape (n_features, n_rows)."""
        if self.kind == "vector":
            return read_vectors(batch, index, self.width).T
        if self.kind == "category":
            return self._one_hot(batch, index)
        values = read_numbers(batch, index, self.kind, self.date_order)
        gaps = np.isnan(values)
        if gaps.any():
            values = np.where(gaps, np.float64(self.fill), values)
        return np.stack([values, gaps]) if self.gaps else values[None]

    def cells(self, batch: Batch, index: int) -> np.ndarray:
        """Its cells as numbers, whatever was made of it: NaN for a gap, and a hash for a word."""
        if self.kind == "vector":
            return read_vectors(batch, index, self.width)
        if self.kind != "category":
            return read_numbers(batch, index, self.kind, self.date_order)
        coded = without_gaps(batch.column(index), batch.options).fill_null("").dictionary_encode()
        read = ((read_cell(text, batch.options), text) for text in coded.dictionary.to_pylist())
        values = [
            crc32(fold(text).encode()) if np.isnan(value) and kind != Kind.GAP else value
            for (kind, value), text in read
        ]
        return np.array(values, np.float64)[coded.indices.to_numpy()]

    def _one_hot(self, batch: Batch, index: int) -> np.ndarray:
        coded = without_gaps(batch.column(index), batch.options).fill_null("").dictionary_encode()
        other, gap = len(self.levels), len(self.levels) + 1
        places = {level: place for place, level in enumerate(self.levels)} | {"": gap}
        codes = np.array(
            [places.get(level_of(text), other) for text in coded.dictionary.to_pylist()], np.int16
        )
        marked = np.array([*range(other), *[other] * self.other, *[gap] * self.gaps], np.int16)
        return marked[:, None] == codes[coded.indices.to_numpy()]


def read_numbers(batch: Batch, index: int, kind: str = "number", date_order: str = "") -> np.ndarray:
    """A column's values, NaN for a gap. A cell of another kind is an error."""
    options = batch.options
    if date_order and not options.date_order:
        options = replace(options, date_order=date_order)
    cells = read_cells(batch.column(index), options)
    if kind == "date" and not options.date_order and not isinstance(cells.kinds, Kind):
        day_first, month_first = ((cells.kinds == each).any() for each in (Kind.DAY_FIRST, Kind.MONTH_FIRST))
        if day_first != month_first:  # training left the order open, and these rows show it
            return read_numbers(batch, index, kind, "dmy" if day_first else "mdy")
    if not isinstance(cells.kinds, Kind) or cells.kinds not in _ACCEPTED[kind]:
        kinds = cells.each_kind()
        if len(wrong := np.flatnonzero(~np.isin(kinds, _ACCEPTED[kind]))):
            ambiguous = kind == "date" and kinds[wrong[0]] == Kind.EITHER_FIRST
            raise TableError(
                f"{batch.cell(int(wrong[0]), index)} {_AMBIGUOUS if ambiguous else _ADVICE[kind]}"
            )
    too_large = np.isinf(cells.values) if cells.values.dtype == np.float32 else abs(cells.values) > LARGEST
    if too_large.any():
        raise TableError(f"{batch.cell(int(np.argmax(too_large)), index)} {_TOO_LARGE}")
    return cells.values


def choose_column(name: str, summary: Summary) -> Column:
    """Decide what a column is by most of its cells, and refuse the cells that then do not fit."""
    if summary.widths:
        (width, first), *others = summary.widths.items()
        if misfits := [*(cell for _, cell in others), *summary.examples.values()]:
            raise TableError(f"{misfits[0]} is not a list of {width} numbers, as {first} is")
        return Column(name, "vector", width=width)
    gaps = summary.count(Kind.GAP)
    filled = summary.kinds.total() - gaps
    if not filled:
        return Column(name, "unused", reason="left out: empty")
    numbers, dates = summary.count(Kind.NUMBER, Kind.DRESSED_NUMBER), summary.count(*DATES)
    if summary.categorical:
        return _choose_levels(name, summary)
    if summary.count(Kind.TRUTH) == filled:
        kind, strays = "boolean", []
    elif 2 * dates > filled:
        kind, strays = "date", [Kind.WORD, Kind.DRESSED_NUMBER, Kind.NUMBER, Kind.TRUTH]
    elif 2 * numbers >= filled or _has_many_numbers(summary):
        kind, strays = "number", [Kind.DRESSED_NUMBER, Kind.WORD, *DATES, Kind.TRUTH]
    else:
        return _choose_levels(name, summary)
    if stray := summary.example(*strays):
        raise TableError(f"{stray} {_ADVICE[kind]}{_OTHERWISE}")
    if summary.too_large:
        raise TableError(f"{summary.too_large} {_TOO_LARGE}")
    order = _choose_date_order(summary)
    mean = float((summary.total + summary.month_first_extra * (order == "mdy")) / filled)
    fill = float(np.float32(mean)) if summary.fits_float32 and kind != "date" else mean
    return Column(name, kind, fill, gaps > 0, date_order=order)


def _has_many_numbers(summary: Summary) -> bool:
    """Whether this is a column of numbers in which one or two words, such as "-", fill most rows."""
    many = summary.numerals is None or len(summary.numerals) >= 10
    return many and summary.texts is not None and len(summary.texts) <= 2


def _choose_date_order(summary: Summary) -> str:
    day_first, month_first = summary.example(Kind.DAY_FIRST), summary.example(Kind.MONTH_FIRST)
    if day_first and month_first:
        raise TableError(f"{day_first} has the day first, but {month_first} has the month first")
    if not day_first and not month_first and (either := summary.example(Kind.EITHER_FIRST)):
        raise TableError(f"{either} {_AMBIGUOUS}")
    return "dmy" if day_first else "mdy" if month_first else ""


def _choose_levels(name: str, summary: Summary) -> Column:
    if summary.texts is None:
        return Column(name, "unused", reason=f"left out: text with over {MOST_TEXTS:,} different values")
    counts: Counter[str] = Counter()
    for text, count in (summary.texts + (summary.numerals or Counter())).items():
        counts[level_of(text)] += count
    filled = summary.kinds.total() - summary.count(Kind.GAP)
    common = [level for level in counts if level and counts[level] >= RAREST_LEVEL * filled]
    levels = sorted(sorted(common, key=lambda level: (-counts[level], level))[:MOST_LEVELS])
    names = len(counts) > min(max(MOST_LEVELS, filled / 2), max(9, 0.9 * filled))
    if not levels or (names and not summary.categorical):
        return Column(name, "unused", reason="left out: text whose values seldom repeat")
    other = sum(counts[level] for level in levels) < filled
    return Column(name, "category", gaps=summary.count(Kind.GAP) > 0, levels=tuple(levels), other=other)


def is_row_number(name: str, summary: Summary, first: bool) -> bool:
    """Whether a column only tells the rows apart, going by its name or by how its numbers run."""
    n = summary.kinds.total()
    if summary.categorical or summary.too_large or not summary.whole or summary.count(Kind.NUMBER) < n:
        return name == ROW_NAMES and not summary.categorical and summary.whole
    low, span = int(summary.low), int(summary.high - summary.low) + 1
    if name == ROW_NAMES or _ROW_NUMBER.fullmatch(loose_name(name)):
        return True
    if _IDENTIFIER.fullmatch(name) and span >= n:
        return True
    if n < 10:
        return False
    # Files that were joined each start their count again, but so do clocks and calendars.
    restarts = first and low in (0, 1) and summary.steps >= 0.98 * n and span not in _CYCLES
    counts_up = summary.steps == n - 1 or restarts
    squares = n * low**2 + low * n * (n - 1) + (n - 1) * n * (2 * n - 1) // 6
    shuffled = span == n and 2 * summary.total == n * (2 * low + n - 1) and summary.squares == squares % 2**64
    return counts_up or shuffled


def is_time_stamp(summary: Summary) -> bool:
    """Whether a column tells when each row was logged. Any later query would be nearest to the last rows."""
    trend, n = summary.trend, summary.kinds.total()
    against, along = sorted([trend.rises, trend.falls])
    return not summary.categorical and trend.timed and n >= 10 and along >= n / 2 and against <= 0.02 * n
