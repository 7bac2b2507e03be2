"""Which of a text file's first rows is a title, which holds the names, and which is data."""

from collections import Counter
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

from bignn.tables.cells import NUMBER, Kind, read_cell
from bignn.tables.options import ReadOptions, TableError

_USUAL_NAMES = {"label", "class", "target", "id", "name"}


class Row(NamedTuple):
    line: int
    cells: list[str]


def filled_width(cells: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def _sort_of(cell: str, options: ReadOptions) -> Kind:
    """GAP, WORD, TRUTH, or NUMBER for anything made of digits."""
    kind = read_cell(cell, options)[0]
    return kind if kind in (Kind.GAP, Kind.WORD, Kind.TRUTH) else Kind.NUMBER


class HeaderSearch:
    """Judges the top rows by how they differ from those further down, of which most have `width` fields."""

    def __init__(self, rows: list[Row], width: int, options: ReadOptions, origin: str) -> None:
        self.rows, self.width, self.origin, self.data_line = rows, width, origin, options.data_line
        self.sort_of = cache(partial(_sort_of, options=options))
        self.full = [row for row in rows if len(row.cells) == width]
        untitled = [row for row in self.full if filled_width(row.cells) > 1]
        lower = untitled if len(untitled) > 1 else self.full
        self.sample = lower[len(lower) // 2 :][-20:]
        self.columns = list(zip(*(row.cells for row in self.sample), strict=True))
        self.valued: dict[int, Kind] = {}  # the columns that do not hold words, and what they hold
        for at, column in enumerate(self.columns):
            counts = Counter(map(self.sort_of, column))
            if (usual := max((Kind.WORD, Kind.NUMBER, Kind.TRUTH), key=counts.__getitem__)) != Kind.WORD:
                self.valued[at] = usual

    def find(self) -> tuple[Row | None, int]:
        """The row of names, if there is one, and the line on which the data starts."""
        if not self.valued:
            return self._among_words()
        start = self._first_data()
        top = self.rows[start]
        if above := list(filter(self._could_be_names, self.rows[:start])):
            header = self._choose(above, top)
            return header, header.line + 1
        if self._is_numeric_header(top):
            return top, top.line + 1
        while start and self._is_broken_data(self.rows[start - 1]):
            start -= 1
        return None, self.rows[start].line

    def _misfits(self, row: Row) -> int:
        return sum(self.sort_of(row.cells[at]) not in (usual, Kind.GAP) for at, usual in self.valued.items())

    def _is_data(self, row: Row) -> bool:
        if len(row.cells) != self.width:
            return False
        fits = sum(self.sort_of(row.cells[at]) == usual for at, usual in self.valued.items())
        return fits >= max(self._misfits(row), 1)

    def _could_be_names(self, row: Row) -> bool:
        if abs(len(row.cells) - self.width) > 1 or self._is_data(row):
            return False
        if len(row.cells) == self.width and not self._misfits(row):
            return False
        filled = [cell for cell in row.cells if cell]
        enough = len(filled) >= min(self.width, 2) and 2 * len(filled) > filled_width(self.sample[-1].cells)
        return enough and 2 * sum(self.sort_of(cell) == Kind.NUMBER for cell in filled) < len(filled)

    def _is_broken_data(self, row: Row) -> bool:
        """Whether a row above the data is a short or empty one of them, which must not pass for a title."""
        if len(row.cells) == self.width:
            return not self._misfits(row) and filled_width(row.cells) > 1
        return len(row.cells) > 1 and self.sort_of(row.cells[0]) != Kind.WORD

    def _among_words(self) -> tuple[Row | None, int]:
        """In a table of words, the names are those that do not come again below."""
        top = next((row for row in self.full if all(row.cells[1:2])), self.full[0])
        below = [row for row in self.full if row.line > top.line]
        if any(own and own == cell for row in below for own, cell in zip(top.cells, row.cells, strict=True)):
            return None, top.line
        return top, top.line + 1

    def _first_data(self) -> int:
        data = [at for at, row in enumerate(self.rows) if self._is_data(row)]
        start = data[0] if data else self.rows.index(self.sample[0])
        # Notes such as "Rows,300,,," pass for data, but a row of names follows them.
        for at, row in enumerate(self.rows[start:20], start):
            if self._could_be_names(row):
                return next((later for later in data if later > at), start)
            if filled_width(row.cells) > 2 or self.width <= 2:
                break
        return start

    def _choose(self, above: list[Row], top: Row) -> Row:
        """The last row of names, unless one before it has as many or a row of units follows it."""
        last = above[-1]
        rival = next((row for row in above[:-1] if len({"", *row.cells}) >= len({"", *last.cells})), None)
        units = next(
            (row for row in self.full if last.line < row.line < top.line and self._misfits(row)), None
        )
        header, doubtful = (rival, last) if rival else (last, units)
        if doubtful and not self.data_line:
            raise TableError(
                f"{self.origin}: line {doubtful.line} could be column names, units or data. Use --header-line"
                f" {header.line} --data-line {top.line} to skip it, --header-line {doubtful.line} if it has"
                f" the names, or --header-line {header.line} alone if it is data."
            )
        return header

    def _is_numeric_header(self, top: Row) -> bool:
        """Whether a first row that passes for data is names: 0,1,2 from pandas, years, wavelengths."""
        if self.data_line:
            return top.line < self.data_line and len(self.full) > 1 and self._has_word(top)
        numbers = [cell for at in self.valued if NUMBER.fullmatch(cell := top.cells[at])]
        steps = {float(b) - float(a) for a, b in pairwise(numbers)}
        counts_up = steps == {1} and all(map(str.isdecimal, numbers))
        whole = [at for at in self.valued if top.cells[at].isdecimal()]
        fractions_below = all(any("." in cell for cell in self.columns[at]) for at in whole)
        has_word = self._has_word(top)
        if counts_up and (has_word or (fractions_below and len(numbers) > 2)):
            return True
        evenly_spaced = len(numbers) > 5 and len(steps) == 1 and steps != {0}
        if has_word or evenly_spaced or (counts_up and (fractions_below or len(numbers) > 2)):
            raise TableError(
                f"{self.origin}: line {top.line} could be column names or data."
                f" Use --header-line {top.line}, or --header-line 0 --data-line {top.line}."
            )
        return False

    def _has_word(self, row: Row) -> bool:
        below = {cell for other in self.sample if other is not row for cell in other.cells}
        usual = any(cell.lower() in _USUAL_NAMES and cell not in below for cell in row.cells)
        return usual or self._misfits(row) > 0
