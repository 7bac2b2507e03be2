"""Result tables, streamed to a file that appears only when complete, or to standard output."""

import errno
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bignn.tables.batches import Batch
from bignn.tables.cells import NUMBER, is_text
from bignn.tables.options import CODECS, TableError, printable

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
#: Standard output cannot be taken back, so it ends in an open quote, which strict CSV readers refuse.
UNFINISHED = '"INCOMPLETE: this table was cut short'


class TableWriter:
    """Writes tables one below the other. Use it in a ``with`` block.

    Parameters
    ----------
    path : path, optional
        Ends in .csv or .tsv, perhaps followed by .gz, .bz2 or .zst, or in .parquet. The file appears when
        the block ends without an exception. None or ``"-"`` writes CSV to standard output.

    Attributes
    ----------
    n_rows : int
        The rows written so far.
    n_escaped : int
        How many texts got a ``'`` in front, lest a spreadsheet run them as formulas. Parquet needs none.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = None if path is None or path == "-" else Path(path)
        self.n_rows = self.n_escaped = 0
        self._schema: pa.Schema | None = None
        name = Path(self.path.name.lower() if self.path else "out.csv")
        self._codec = CODECS.get(name.suffix)
        self._delimiter = _DELIMITERS.get(Path(name.stem).suffix if self._codec else name.suffix)
        if not self._delimiter and name.suffix != ".parquet":
            raise TableError(
                f"{printable(path)}: the name must end in .csv, .tsv (either may add .gz, .bz2 or .zst)"
                " or .parquet"
            )

    def __enter__(self) -> Self:
        with self._reporting(), ExitStack() as stack:
            if self.path:
                partial = stack.enter_context(appearing(self.path))
                self._sink = stack.enter_context(pa.output_stream(partial, compression=self._codec))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is not None:
            with suppress(OSError):  # the first failure is the one to report
                self._stack.__exit__(*failure)
                if not self.path and self._schema is not None:
                    print(UNFINISHED, flush=True)
            return
        with self._reporting(), self._stack:
            if self._schema is None and not self._delimiter:
                self.write({})

    def write(self, rows: Any) -> None:
        """Add an Arrow table, or a dict of columns, with the same columns as the first."""
        table = pa.table(rows)
        with self._reporting():
            if self._schema is None:
                self._start(table.schema)
            assert self._schema is not None
            if table.column_names != self._schema.names:
                raise TableError(f"expected the columns {self._schema.names}, not {table.column_names}")
            if self._delimiter:
                for batch in Batch(table, "the result").slices(2**16):
                    self._write_lines([batch.column(index) for index in range(table.num_columns)])
            else:
                self._parquet.write_table(table.cast(self._schema))
        self.n_rows += len(table)

    def _start(self, schema: pa.Schema) -> None:
        self._schema = schema
        if self._delimiter:
            self._write_lines([pa.array([name]) for name in schema.names])
        else:
            self._parquet = self._stack.enter_context(
                pq.ParquetWriter(self._sink, schema, compression="zstd")
            )

    def _write_lines(self, columns: list[pa.Array]) -> None:
        lines = pc.binary_join_element_wise(*map(self._field, columns), self._delimiter)
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # readers skip an empty line
        text = "\n".join(lines.to_pylist()) + "\n"
        if self.path:
            self._sink.write(text.encode())
        else:
            print(text, end="", flush=True)

    def _field(self, column: pa.Array) -> pa.Array:
        text = column.cast(pa.string()).fill_null("")
        if not is_text(column.type):
            return text
        formula = pc.match_substring_regex(text, r"^\s*[-=+@＝＋－＠]|^[\t\r]")
        if pc.any(formula).as_py():
            formula = pc.and_not(formula, pc.match_substring_regex(text, rf"(?i)^ *({NUMBER.pattern}) *$"))
            self.n_escaped += pc.sum(formula).as_py()
            text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
        if not self.path and sys.stdout.isatty():
            text = pc.replace_substring_regex(text, r"[^\P{Cc}\n\t]", "\ufffd")
        # Any delimiter is quoted, since a spreadsheet may split at another one than ours.
        special = pc.match_substring_regex(text, r'[",;\t\r\n]')
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        return pc.if_else(special, quoted, text)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except (OSError, UnicodeError, pa.ArrowException) as error:
            cause = printable(getattr(error, "strerror", None) or error)
            raise TableError(f"{printable(self.path or 'standard output')}: cannot write: {cause}") from error


@contextmanager
def appearing(given: str | os.PathLike[str]) -> Iterator[Path]:
    """A hidden file beside the given one, which takes its place if all goes well."""
    path = Path(given).resolve()
    if path.exists() and not path.is_file():
        raise OSError(errno.EEXIST, "something that is not a file has this name", os.fspath(given))
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, partial)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = os.fspath(given)
        raise
    finally:
        partial.unlink(missing_ok=True)
