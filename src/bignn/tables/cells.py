"""What one cell holds: a gap, a number, a truth value, a date or a word."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bignn.tables.options import ReadOptions

GAPS = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "\\n")
LARGEST = 1e300  # leaves room to add numbers up
TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)")
# Digits dressed in separators, brackets, a currency or a unit, but not "3rd", "12b" or "18-25".
_DRESSED_NUMBER = re.compile(
    r"[-+(<>~$€£¥ ]*\d[\d.,' ]*(e[+-]?\d+)?"
    r"([-)%$€£¥]| [^\W\d]\S{0,7}|°\w?|(?!(st|nd|rd|th)$)[^\W\d]{2,4})?|[-+]?\d*[.,]\d+[^\W\d]?"
)
_ACCOUNTANTS_NEGATIVE = re.compile(r"\((\d[\d.,' ]*)\)|(\d[\d.,' ]*)-")
_DATE = re.compile(r"(\d{1,4})([-/. ])(\d\d?|[a-z]{3,9})\2(\d{1,4})(?:,?[t ](\d.*))?")
_MONTH_FIRST = re.compile(r"^([a-z]{3,9})\.? (\d\d?),? (?=\d{4})")
_CLOCK = re.compile(r"(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)? ?(z|utc|[+-]\d\d:?(?:\d\d)?)?")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Kind(IntEnum):
    GAP = 0
    NUMBER = 1
    TRUTH = 2
    DATE = 3
    DAY_FIRST = 4  # 31/01/2024
    MONTH_FIRST = 5  # 01/31/2024
    EITHER_FIRST = 6  # 01/02/2024
    DRESSED_NUMBER = 7
    WORD = 8


DATES = [Kind.DATE, Kind.DAY_FIRST, Kind.MONTH_FIRST, Kind.EITHER_FIRST]


class Cells(NamedTuple):
    """A column as numbers, NaN where a cell has none, and each cell's kind, or one kind for all but gaps."""

    values: np.ndarray
    kinds: np.ndarray | Kind

    def each_kind(self) -> np.ndarray:
        if isinstance(self.kinds, Kind):
            return np.where(np.isnan(self.values), Kind.GAP, self.kinds)
        return self.kinds


def fold(text: str) -> str:
    """The spelling under which texts that differ only in case, padding or Unicode form are equal."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\0", "").strip()


def level_of(text: str) -> str:
    """The category that a text stands for: "Red " is "red", and "1.0" is "1"."""
    return re.sub(r"^(-?\d+)\.0*$", r"\1", fold(text))


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def as_text(column: pa.Array) -> pa.Array:
    """Any column as unpadded text."""
    return pc.utf8_trim_whitespace(column if is_text(column.type) else column.cast(pa.string()))


def without_gaps(column: pa.Array, options: ReadOptions) -> pa.Array:
    """Any column as unpadded text, null where a value is missing."""
    text = as_text(column)
    gaps = pa.array([*GAPS, *(word.strip().lower() for word in options.missing)])
    return pc.if_else(pc.is_in(pc.utf8_lower(text), gaps), pa.scalar(None, text.type), text)


def read_cells(column: pa.Array, options: ReadOptions) -> Cells:
    """Read a column. Dates become seconds since 1970, in UTC where they name a zone."""
    cells = _read_column(column, options)
    if codes := [float(word) for word in options.missing if NUMBER.fullmatch(word)]:
        coded = np.isin(cells.values, np.array(codes, cells.values.dtype))  # -999 is -999.0 too
        return Cells(np.where(coded, np.nan, cells.values), np.where(coded, Kind.GAP, cells.each_kind()))
    return cells


def _read_column(column: pa.Array, options: ReadOptions) -> Cells:
    kind = column.type
    if pa.types.is_date(kind):
        return _read_column(column.cast(pa.timestamp("ms")), options)
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        ticks = column.cast(pa.int64()).fill_null(0).to_numpy()
        seconds, rest = np.divmod(ticks, _TICKS[kind.unit])
        values = np.where(np.asarray(column.is_null()), np.nan, seconds + rest / _TICKS[kind.unit])
        return Cells(values, Kind.DATE if pa.types.is_timestamp(kind) else Kind.NUMBER)
    if pa.types.is_boolean(kind):
        return Cells(np.asarray(column.cast(pa.float32())), Kind.TRUTH)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        narrow = kind.bit_width <= (32 if pa.types.is_floating(kind) else 16)
        values = np.asarray(column).astype(np.float32 if narrow else np.float64, copy=False)
        return Cells(values, Kind.NUMBER)
    if not is_text(kind):  # decimals and times, which Arrow spells in one way
        options = ReadOptions(missing=options.missing)
    return _read_text(without_gaps(column, options), options)


def _read_text(text: pa.Array, options: ReadOptions) -> Cells:
    plain = text
    if options.decimal == ",":  # a point is then no part of a plain number
        plain = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    if options.thousands != "." or options.decimal == ",":
        with suppress(pa.ArrowInvalid):
            plain[:64].cast(pa.float64())  # failing on a whole column of words is slow
            return Cells(np.asarray(plain.cast(pa.float64())), Kind.NUMBER)
    with suppress(pa.ArrowInvalid):
        text[:64].cast(pa.timestamp("us"))
        return _read_column(text.cast(pa.timestamp("us")), options)
    coded = text.fill_null("").dictionary_encode()
    kinds, values = zip(*(read_cell(cell, options) for cell in coded.dictionary.to_pylist()), strict=True)
    index = coded.indices.to_numpy()
    return Cells(np.array(values)[index], np.array(kinds, np.int8)[index])


def read_cell(cell: str, options: ReadOptions) -> tuple[Kind, float]:
    """The kind and the value of one text."""
    text = fold(cell).replace("−", "-")
    if text in GAPS or cell.strip() in options.missing:
        return Kind.GAP, np.nan
    if text in TRUTHS:
        return Kind.TRUTH, TRUTHS[text]
    plain = text
    if owed := _ACCOUNTANTS_NEGATIVE.fullmatch(text):
        plain = f"-{owed[1] or owed[2]}"
    if options.thousands and _grouped(options.thousands).match(plain):
        plain = plain.replace(options.thousands, "")
    if options.decimal == "," or options.thousands == ".":
        plain = plain.replace(".", "_").replace(",", ".")
    if NUMBER.fullmatch(plain):
        return Kind.NUMBER, float(plain)
    if date := _read_date(text, options.date_order):
        return date
    return Kind.DRESSED_NUMBER if _DRESSED_NUMBER.fullmatch(text) else Kind.WORD, np.nan


@cache
def _grouped(mark: str) -> re.Pattern[str]:
    return re.compile(rf"[+-]?[1-9]\d?\d?([{mark}]\d{{3}})+($|[^\d{mark}]\d*$)")


def _read_date(text: str, order: str | None) -> tuple[Kind, float] | None:
    if _CLOCK.fullmatch(text):
        text = f"1970-01-01 {text}"
    match = _DATE.fullmatch(_MONTH_FIRST.sub(r"\2 \1 ", text))
    if not match:
        return None
    first, mark, middle, last, clock = match.groups()
    kind = Kind.DATE
    if len(first) == 4:
        year, month, day = first, middle, last
    elif len(last) == 4 or (len(last) == 2 and (mark == "/" or middle.isalpha())):
        year, month, day = last if len(last) == 4 else ("20" if last < "69" else "19") + last, middle, first
        if middle.isdigit() and int(day) != int(month) and (mark != "." or order):
            kind = Kind.EITHER_FIRST
            if max(int(day), int(month)) > 12:
                kind = Kind.DAY_FIRST if int(day) > 12 else Kind.MONTH_FIRST
            if order == "mdy" or (order is None and kind == Kind.MONTH_FIRST):
                day, month = month, day
    else:
        return None
    time = _CLOCK.fullmatch(clock or "0:00")
    if not time:
        return None
    hour, minutes, half, zone = time.groups()
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    try:
        months = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        offset = zone if zone and zone[0] in "+-" else ""
        moment = datetime.fromisoformat(f"{year}-{months:02}-{int(day):02}T{hours:02}{minutes}{offset}")
    except ValueError:
        return None
    whole = moment.replace(tzinfo=moment.tzinfo or UTC, microsecond=0).timestamp()
    return Kind.DATE if order else kind, whole + moment.microsecond / 1e6
