"""Rows in memory, from a file or a data frame, and how their columns are found by name."""

import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from bignn.tables.cells import fold
from bignn.tables.options import ReadOptions, TableError, printable


def rows_at_once(width: int) -> int:
    """Enough rows to hide the cost of a Python call for each column, few enough to stay in cache."""
    return min(max(2**23 // max(width, 1), 256), 2**15)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one table.

    Attributes
    ----------
    table : pyarrow.Table
        The cells. Those of a text file are strings, as written.
    origin : str
        The file, for messages.
    start : int
        How many rows of that file come before these.
    named : bool
        False if the file has no header, so that the column names are made up.
    options : ReadOptions
        How the cells are spelled.
    """

    table: pa.Table
    origin: str = "the table"
    start: int = 0
    named: bool = True
    options: ReadOptions = field(default_factory=ReadOptions)

    def __len__(self) -> int:
        return self.table.num_rows

    def slices(self, size: int) -> Iterator["Batch"]:
        for at in range(0, len(self), size):
            yield replace(self, table=self.table.slice(at, size), start=self.start + at)

    def column(self, index: int) -> pa.Array:
        """One column as a flat array of plain values."""
        chunks = self.table.column(index)
        column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        if pa.types.is_dictionary(column.type):
            column = _plain(column.dictionary).take(column.indices)
        try:
            return _plain(column)
        except pa.ArrowException:
            raise TableError(
                f"{self.origin}, column {self.table.field(index).name!r}: its type, {printable(column.type)},"
                " cannot be used here. Give each value a column of its own, or use --drop."
            ) from None

    def cell(self, row: int, index: int) -> str:
        """Where a cell is and what it holds, to start a message."""
        value = self.table.column(index)[row].as_py()
        text = "" if value is None else str(value).strip()
        shown = repr(text if len(text) <= 60 else text[:57] + "...")
        return f"{self.origin}, row {self.start + row + 1}, column {self.table.field(index).name!r}: {shown}"


def _plain(column: pa.Array) -> pa.Array:
    types = pa.types
    tests = types.is_integer, types.is_floating, types.is_boolean, types.is_temporal, types.is_decimal
    if any(test(column.type) for test in tests):
        return column
    return column.cast(pa.string())


def is_frame(data: Any) -> bool:
    """Whether `data` is a pandas or Polars data frame, or an Arrow table or record batch."""
    libraries = [sys.modules[name] for name in ("pandas", "polars") if name in sys.modules]
    return isinstance(data, (pa.Table, pa.RecordBatch, *(library.DataFrame for library in libraries)))


def as_batch(data: Any) -> Batch:
    """A data frame or Arrow table as one batch, sharing its memory where Arrow can."""
    if isinstance(data, Batch):
        return data
    if not is_frame(data):
        raise TableError(f"expected a pandas or Polars data frame or an Arrow table, not {type(data)}")
    if isinstance(data, pa.Table | pa.RecordBatch):
        table = pa.table(data)
    elif hasattr(data, "iloc"):
        table = pa.table([_from_pandas(column) for _, column in data.items()], list(map(str, data.columns)))
    else:
        table = data.to_arrow()
    return Batch(table)


def plain_numbers(data: Any, names: list[str]) -> np.ndarray | None:
    """The matrix of a pandas or Polars frame with rows and with just these columns, all of plain numbers."""
    if not hasattr(data, "dtypes") or not is_frame(data) or not len(data):
        return None
    if list(map(str, np.asarray(data.columns, object))) != names:
        return None
    if not all(re.fullmatch(r"u?int\d+|float\d+", str(dtype).lower()) for dtype in set(data.dtypes)):
        return None
    matrix = data.to_numpy()
    if matrix.dtype.kind in "iu":
        return matrix.astype(np.float64)
    return matrix if matrix.dtype.kind == "f" else None


def _from_pandas(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # mixed objects: read them as a file would be
        return pa.array([str(value) for value in column], pa.string(), mask=column.isna().to_numpy())


def made_up_names(width: int) -> list[str]:
    return [f"column{number}" for number in range(1, width + 1)]


class Header:
    """Finds columns by name: exactly, or else whatever the case, the padding and the marks between words."""

    def __init__(self, names: Sequence[str], origin: str) -> None:
        self.names, self.origin = names, origin
        self._exact = {name: index for index, name in enumerate(names)}
        self._repeated = {name for name, count in Counter(names).items() if count > 1}
        self._loose: dict[str, list[int]] = {}

    def find(self, name: str) -> int | None:
        if name in self._repeated:
            raise TableError(f"{self.origin}: two columns are named {name!r}. Rename one.")
        if name in self._exact:
            return self._exact[name]
        if not self._loose:
            for index, own in enumerate(self.names):
                self._loose.setdefault(loose_name(own), []).append(index)
        found = self._loose.get(loose_name(name), [])
        if len(found) > 1:
            raise TableError(f"{self.origin}: several columns could be {name!r}. Rename all but one.")
        return found[0] if found else None

    def index(self, name: str) -> int:
        found = self.find(name)
        if found is None:
            listed = ", ".join(map(repr, self.names[:30])) + (", ..." if len(self.names) > 30 else "")
            raise TableError(f"{self.origin}: there is no column {name!r}. Its columns are {listed}.")
        return found

    def place(self, given: str) -> int:
        """`index`, where "first" and "last" also stand for those columns."""
        ends = {"first": 0, "last": len(self.names) - 1}
        return ends[given] if given in ends and self.find(given) is None else self.index(given)


def loose_name(name: str) -> str:
    return re.sub(r"[\s_]+", " ", fold(name))
