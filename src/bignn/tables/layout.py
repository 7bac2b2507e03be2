"""Where the table is in a text file: its delimiter, its header and its first row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from bignn.tables.batches import made_up_names
from bignn.tables.cells import Kind, read_cell
from bignn.tables.options import ReadOptions, TableError

ROW_NAMES = "(row names)"


@dataclass(frozen=True)
class Layout:
    """`options` has the delimiter, the data line and the decimal mark filled in."""

    names: list[str]
    named: bool
    n_fields: int  # more than the names where lines end in delimiters
    options: ReadOptions


class _Row(NamedTuple):
    line: int
    cells: list[str]


def find_layout(lines: list[str], options: ReadOptions, origin: str) -> Layout:
    """Work out from a file's first lines whatever `options` leaves open."""
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # Excel's own hint
        lines, options = ["\n", *lines[1:]], replace(options, delimiter=options.delimiter or declared[1])
    delimiter = options.delimiter or _find_delimiter(lines[(options.header_line or 1) - 1 :])
    rows = _split(lines, delimiter)
    if not rows:
        raise TableError(f"{origin}: the file is empty")
    floor = options.data_line or (options.header_line or 0) + 1
    body = [row for row in rows if row.line >= floor] or rows
    width = _usual_width(body)[0]
    if options.header_line is None:
        header, first = _find_header(rows, width, options, origin)
    else:
        header = next((row for row in rows if row.line == options.header_line), None)
        if options.header_line and header is None:
            raise TableError(f"{origin}: line {options.header_line} is empty, so it cannot be --header-line")
        first = floor
    first = options.data_line or first
    data = [row.cells for row in rows if row.line >= first]
    if options.delimiter is None and header is None and rows[0].line < first and width == 2:
        _refuse_lone_decimals(data, delimiter, origin)
    names = header.cells if header else []
    if header and len(names) == width - 1 and any(cells[-1] for cells in data):
        names = [ROW_NAMES, *_checked_row_names(names, data, origin)]
    elif header and not names[0]:
        names = [ROW_NAMES, *names[1:]]
    used = max((_filled_width(cells) for cells in [names, *data] if len(cells) <= width), default=width)
    used = _filled_width(names) if len(names) > width else used
    names = [own or made for own, made in zip([*names, *[""] * used], made_up_names(used), strict=False)]
    decimal = options.decimal or _find_decimal(data, options.thousands)
    options = replace(options, delimiter=delimiter, data_line=first, decimal=decimal)
    return Layout(names, header is not None, max(width, used), options)


def _split(lines: list[str], delimiter: str) -> list[_Row]:
    """The rows that hold something, each with the line on which it starts."""
    if delimiter == " ":
        lines = [line.strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append(_Row(line, stripped))
            line = reader.line_num + 1
    except csv.Error:  # a cell too long for this reader; the rows before it have to do
        pass
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    counts = Counter(len(row.cells) for row in rows)
    return max(counts.items(), key=lambda item: (item[1] * min(item[0], 3), item[0]), default=(1, 0))


def _find_delimiter(lines: list[str]) -> str:
    scores = {}
    for delimiter in "\t;,|":  # on a tie the earlier wins: 1,5;2,5 has decimal commas
        rows = _split(lines, delimiter)
        width, count = _usual_width(rows)
        if width > 1:
            scores[delimiter] = count
    if scores:
        return max(scores, key=scores.__getitem__)
    rows = _split(lines, " ")
    numbers = rows and sum(read_cell(cell, ReadOptions())[0] == Kind.NUMBER for cell in rows[-1].cells)
    return " " if numbers and _usual_width(rows)[0] > 1 else ","


def _filled_width(cells: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(cells) if cell), default=0)


def _find_header(rows: list[_Row], width: int, options: ReadOptions, origin: str) -> tuple[_Row | None, int]:
    """The row of names, if there is one, and the line on which the data starts."""

    def is_value(cell: str) -> bool:
        return read_cell(cell, options)[0] not in (Kind.WORD, Kind.GAP)

    def is_word(cell: str) -> bool:
        return read_cell(cell, options)[0] == Kind.WORD

    full = [row for row in rows if len(row.cells) == width]
    sample = full[1:][-20:] or full
    columns = list(zip(*(row.cells for row in sample), strict=True))
    valued = [at for at, cells in enumerate(columns) if sum(map(is_value, cells)) > sum(map(is_word, cells))]
    if not valued:  # only words: names are those that do not come again below
        top = next((row for row in full if all(row.cells[1:2])), full[0])
        below = [row for row in full if row.line > top.line]
        if any(own and own == cell for row in below for own, cell in zip(top.cells, row.cells, strict=True)):
            return None, top.line
        return top, top.line + 1

    def is_data(row: _Row) -> bool:
        return len(row.cells) == width and any(is_value(row.cells[at]) for at in valued)

    def could_be_names(row: _Row) -> bool:
        filled = [cell for cell in row.cells if cell]
        enough = len(filled) >= min(width, 2) and 2 * len(filled) > _filled_width(sample[-1].cells)
        return enough and abs(len(row.cells) - width) <= 1 and not any(map(is_value, filled[:2]))

    start = next(at for at, row in enumerate(rows) if is_data(row))
    # Notes such as "Rows,300,,," pass for data, but a row of names follows them.
    for at, row in enumerate(rows[start:20], start):
        if could_be_names(row) and not is_data(row):
            start = next((later for later in range(at, len(rows)) if is_data(rows[later])), start)
            break
        if _filled_width(row.cells) > 2 or width <= 2:
            break
    top = rows[start]
    above = [row for row in rows[:start] if could_be_names(row) or len(row.cells) == width == 1]
    if above:
        header = above[-1]
        rival = next((row for row in above[:-1] if _outranks(row, header)), None)
        if rival:
            raise TableError(
                f"{origin}: lines {rival.line} and {header.line} both look like column names. Use"
                f" --header-line {header.line}, or --header-line {rival.line} --data-line {top.line};"
                f" or --header-line {rival.line} alone if line {header.line} is data."
            )
        return header, header.line + 1

    cells = [top.cells[at] for at in valued if top.cells[at]]
    counted = [int(cell) for cell in cells if cell.isdecimal()]
    counts_up = len(counted) == sum(map(is_value, cells)) > 1 and all(
        b - a == 1 for a, b in pairwise(counted)
    )
    fractions = all(any("." in cell for cell in columns[at]) for at in valued if top.cells[at].isdecimal())
    has_word = any(map(is_word, cells))
    if counts_up and (has_word or fractions) and len(full) > 1:  # 0,1,2 from pandas, or years
        return top, top.line + 1
    if has_word or (counts_up and len(counted) > 2):
        raise TableError(
            f"{origin}: line {top.line} could be column names or data."
            f" Use --header-line {top.line}, or --header-line 0 --data-line {top.line}."
        )
    # A short or empty first row of data must not pass for a title.
    while start and len(rows[start - 1].cells) > 1 and any(map(is_value, rows[start - 1].cells[:1])):
        start -= 1
    return None, rows[start].line


def _outranks(row: _Row, header: _Row) -> bool:
    """Whether an earlier row is at least as good a set of names as the one just above the data."""
    return len(set(row.cells) - {""}) >= len(set(header.cells) - {""})


def _checked_row_names(names: list[str], data: list[list[str]], origin: str) -> list[str]:
    """R writes no name above its row names, which are all different."""
    firsts = [cells[0] for cells in data]
    if len(set(firsts)) < len(firsts) or any(re.fullmatch(r"-?\d*\.\d+", cell) for cell in firsts):
        raise TableError(
            f"{origin}: the header has {len(names)} names but the rows have {len(names) + 1} fields."
            " Add the missing name, or skip the header with --header-line 0 and --data-line."
        )
    return names


def _refuse_lone_decimals(data: list[list[str]], delimiter: str, origin: str) -> None:
    if delimiter == "," and all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(cells)) for cells in data):
        raise TableError(
            f"{origin}: this could be one column with decimal commas (use --delimiter ';')"
            " or two columns under a title (use --delimiter ',')."
        )


def _find_decimal(data: list[list[str]], thousands: str | None) -> str:
    """A comma where some number needs it and none speaks against it. 1,234 alone decides nothing."""
    if thousands in (".", ","):
        return "," if thousands == "." else "."
    cells = "\n".join(cell for row in data for cell in row)
    comma = re.search(r"(?m)^(?![+-]?[1-9]\d?\d?,\d{3}$)[+-]?\d+,\d+([eE][+-]?\d+)?$", cells)
    return "," if comma and not re.search(r"(?m)^[+-]?\d*\.\d+$", cells) else "."
