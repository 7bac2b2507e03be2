"""CSV and its kin, streamed through DuckDB's reader.

DuckDB gets the text a block at a time, in a scratch file, with one kind of line end. Given the file itself
it would take `[` or `*` in a name for a pattern, and misread a file with mixed line ends.
"""

import io
import lzma
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bignn.tables.batches import Batch
from bignn.tables.layout import Layout, find_layout
from bignn.tables.options import CODECS, ReadOptions, TableError, printable

BLOCK = 2**22  # characters
LONGEST_ROW = 2**22
_END = "\x1eend"  # a last row, which goes missing if a quote is left open
_MALFORMED = "the row has too many fields, or a quote is misplaced."
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_QUERY = """FROM read_csv($path, columns = $columns, delim = $delimiter, quote = '"', escape = '"',
    new_line = '\\n', nullstr = $never, header = false, auto_detect = false, null_padding = true,
    strict_mode = true, parallel = false, max_line_size = $longest, buffer_size = $longest)"""


def read_layout(path: Path, options: ReadOptions) -> Layout:
    """Look at the top of a text file."""
    with _open_text(path, options) as text:
        lines = list(islice(_lines(text, path), max(options.header_line or 0, options.data_line or 0) + 30))
        lines += text.readlines(2**16)[:170]
    if lines and "\0" in lines[0]:
        raise TableError(f"{printable(path)}: this is no table in {options.encoding}. Try --encoding utf-16.")
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
    return find_layout(lines, options, printable(path))


def read_delimited(path: Path, layout: Layout) -> Iterator[Batch]:
    """The rows of a text file, each cell a string as written. Empty rows are left out."""
    origin, footer, start = printable(path), layout.options.footer_rows, 0
    held: Any = None  # the last rows wait until it is known whether they end the file
    for table in _parse(path, layout):
        if held is not None and len(table) >= (footer or 1):
            yield _checked(held, layout, origin, start)
            held, start = None, start + len(held)
        held = table if held is None else pa.concat_tables([held, table])
    if not held:
        return
    opening = next(cell.strip() for cell in held[-1:].to_pylist()[0].values() if cell and cell.strip())
    if footer is None and _TOTAL.fullmatch(opening):
        raise TableError(
            f"{origin}, row {start + len(held)}: the last row, {opening!r}, looks like a row of totals."
            " Leave it out with --footer-rows 1, or keep it with --footer-rows 0."
        )
    yield _checked(held[: max(len(held) - (footer or 0), 0)], layout, origin, start)


@contextmanager
def _open_text(path: Path, options: ReadOptions) -> Iterator[TextIO]:
    try:
        ending = path.suffix.lower()
        stream = lzma.open(path) if ending == ".xz" else pa.input_stream(path, CODECS.get(ending))  # noqa: SIM115
        with io.TextIOWrapper(stream, options.encoding) as text:
            yield text
    except UnicodeError:
        raise TableError(
            f"{printable(path)}: this is not {options.encoding} text."
            " Name its encoding, for example with --encoding cp1252 or --encoding utf-16."
        ) from None
    except (EOFError, lzma.LZMAError) as error:
        raise OSError(str(error)) from error


def _lines(text: TextIO, path: Path) -> Iterator[str]:
    while line := text.readline(LONGEST_ROW):
        if len(line) == LONGEST_ROW:
            raise TableError(f"{printable(path)}: a line is longer than {LONGEST_ROW:,} characters")
        yield line


def _blocks(path: Path, options: ReadOptions) -> Iterator[tuple[int, str]]:
    """Runs of whole rows, each with the number of lines before it."""
    with _open_text(path, options) as text:
        lines = _lines(text, path)
        before = sum(1 for _ in islice(lines, (options.data_line or 1) - 1))
        while block := text.read(BLOCK) + next(lines, ""):
            pieces, quotes, extra = [block if before else block.removeprefix("\ufeff")], block.count('"'), 0
            while quotes % 2 and extra < LONGEST_ROW and (line := next(lines, "")):
                pieces.append(line)
                quotes, extra = quotes + line.count('"'), extra + len(line)
            block = "".join(pieces)
            yield before, block
            before += block.count("\n")


def _parse(path: Path, layout: Layout) -> Iterator[pa.Table]:
    """The rows that hold something, with null for each absent field, and one spare column."""
    import duckdb  # slow to load, and Parquet and frames do without

    delimiter = layout.options.delimiter or ","
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=config | {"threads": 1}) as database:
        scratch = Path(folder, "block.csv")
        arguments = {
            "path": str(scratch),
            "columns": {f"c{at}": "VARCHAR" for at in range(layout.n_fields + 1)},
            "delimiter": delimiter,
            "never": _END * 2,
            "longest": 4 * LONGEST_ROW,
        }
        for before, block in _blocks(path, layout.options):
            scratch.write_bytes(f"{_unpadded(block, delimiter)}\n{_END}\n".encode())
            try:
                table = database.sql(_QUERY, params=arguments).to_arrow_table()
            except duckdb.Error as error:
                found = re.search(r"Line: (\d+)", str(error))
                where = f"near line {before + (int(found[1]) if found else 1)}"
                raise TableError(f"{printable(path)}, {where}: {_MALFORMED} {_advice(layout)}") from error
            if not table or table[0][-1].as_py() != _END:
                line = before + block.count("\n", 0, block.rfind('"')) + 1
                raise TableError(f"{printable(path)}, line {line}: a quote is opened and never closed")
            yield _without_empty_rows(table[:-1])


def _unpadded(block: str, delimiter: str) -> str:
    """Without the spaces that DuckDB would take for empty fields, or that would hide an opening quote."""
    if delimiter == " ":
        return re.sub(r'(?m)("[^"]*")|^ +| +$|( ) +', r"\1\2", block)
    if '"' in block and '  "' in block:
        return re.sub(rf'(?m)(^|{re.escape(delimiter)}) *((?:"[^"]*")+)', r"\1\2", block)
    return block


def _is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False)


def _without_empty_rows(table: pa.Table) -> pa.Table:
    filled = _is_filled(table[0])
    for column in table.columns[1:]:
        if pc.all(filled).as_py():
            return table
        filled = pc.or_(filled, _is_filled(column))
    return table.filter(filled)


def _checked(table: pa.Table, layout: Layout, origin: str, start: int) -> Batch:
    """Refuse rows with too few or too many fields."""
    width = len(layout.names)
    ragged = reduce(pc.or_, map(_is_filled, table.columns[width:]), table[width - 1].is_null())
    if pc.any(ragged).as_py():
        row = int(np.argmax(np.asarray(ragged)))
        cells = [cell for cell in table[row : row + 1].to_pylist()[0].values() if cell is not None]
        raise TableError(
            f"{origin}, row {start + row + 1}: the row that starts with {cells[0][:40]!r} has {len(cells)}"
            f" fields where {width} are expected. {_advice(layout)}"
        )
    table = table.select(range(width)).rename_columns(layout.names)
    return Batch(table, origin, start, layout.named, layout.options)


def _advice(layout: Layout) -> str:
    options = layout.options
    return (
        f"The table was read from line {options.data_line} on, split at {options.delimiter!r}. Mend the row,"
        " or use --delimiter, --header-line or --footer-rows."
    )
