"""Where the table is in a text file: its delimiter, its header and its first row."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace

from bignn.tables.batches import made_up_names
from bignn.tables.cells import Kind, read_cell
from bignn.tables.headers import HeaderSearch, Row, filled_width
from bignn.tables.options import ReadOptions, TableError

ROW_NAMES = "(row names)"
MOST_COLUMNS = 20_000


@dataclass(frozen=True)
class Layout:
    """`options` has the delimiter and the data line filled in, and the marks in numbers if they show."""

    names: list[str]
    named: bool
    n_fields: int  # more than the names where lines end in delimiters
    options: ReadOptions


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
    if width > MOST_COLUMNS:
        raise TableError(f"{origin}: a text file may have {MOST_COLUMNS:,} columns, not {width:,}. Use .npy.")
    if options.header_line is None:
        header, first = HeaderSearch(rows, width, options, origin).find()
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
    if names[:1] == ["#"] and len(names) == width + 1:  # as numpy.savetxt writes a header
        names = names[1:]
    if header and len(names) == width - 1 and any(cells[-1] for cells in data):
        names = [ROW_NAMES, *_checked_row_names(names, data, origin)]
    elif header and not names[0]:
        names = [ROW_NAMES, *names[1:]]
    used = max((filled_width(cells) for cells in [names, *data] if len(cells) <= width), default=width)
    used = filled_width(names) if len(names) > width else used
    names = [own or made for own, made in zip([*names, *[""] * used], made_up_names(used), strict=False)]
    options = replace(_with_marks(options, data), delimiter=delimiter, data_line=first)
    return Layout(names, header is not None, max(width, used), options)


def _split(lines: list[str], delimiter: str) -> list[Row]:
    """The rows that hold something, each with the line on which it starts."""
    if delimiter == " ":
        lines = [line.strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append(Row(line, stripped))
            line = reader.line_num + 1
    except csv.Error:  # a cell too long for this reader; the rows before it have to do
        pass
    return rows


def _usual_width(rows: list[Row]) -> tuple[int, int]:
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
    return " " if numbers and len(rows[-1].cells) > 1 and _usual_width(rows)[0] > 1 else ","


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


def _with_marks(options: ReadOptions, data: list[list[str]]) -> ReadOptions:
    """Add the decimal and thousands marks that some number proves. 1,234 or 1.234 alone proves nothing."""
    if options.thousands in (".", ","):
        return replace(options, decimal="," if options.thousands == "." else ".")
    cells = "\n".join(cell.strip("()+-−") for row in data for cell in row)
    cells = unicodedata.normalize("NFKC", cells)  # for no-break spaces
    grouped = set(re.findall(r"(?m)^[1-9]\d?\d?([.,' ])\d{3}(?:\1\d{3})*(?!\1)([.,])\d+$", cells))
    if re.search(r"(?m)^[1-9]\d?\d?(,\d{3}){2,}$", cells):
        grouped.add((",", "."))
    decimals = set(re.findall(r"(?m)^(?![1-9]\d?\d?[.,]\d{3}$)\d+([.,])\d+(?:[eE][+-]?\d+)?$", cells))
    decimals |= {decimal for _, decimal in grouped}
    decimal = options.decimal or min(decimals, key=".,".index, default=None)
    found = next((mark for mark, after in sorted(grouped) if after == decimal), None)
    return replace(options, decimal=decimal, thousands=options.thousands or found)
