"""Files, folders and patterns as one stream of rows, or as parts to read apart."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bignn.tables.batches import Batch, made_up_names, rows_at_once
from bignn.tables.delimited import read_delimited, read_layout
from bignn.tables.options import ReadOptions, TableError, printable

PART_ROWS = 2**20
_NOT_DATA = re.compile(r"[._].*|~\$.*|(readme|licen[cs]e)(\..*)?|.*\.(md|json|names)", re.IGNORECASE)
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_FOREIGN = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"ARRO": "an Arrow file",
}

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Part:
    """Rows that one worker can read alone: a text file, a run of Parquet row groups, or a run of .npy rows.

    Attributes
    ----------
    start : int
        How many rows of its file come before it.
    n_rows, first_id : int or None
        Its size, and how many rows of the whole input come before it. `Source.numbered_parts` fills both in.
    """

    path: Path
    format: str
    options: ReadOptions
    start: int = 0
    n_rows: int | None = None
    first_id: int | None = None
    row_groups: tuple[int, ...] = ()

    @property
    def folder_columns(self) -> dict[str, str]:
        """The columns that a partitioned Parquet table keeps in folder names, such as year=2024."""
        if self.format != "parquet":
            return {}
        folders = takewhile(lambda folder: "=" in folder, reversed(self.path.parent.parts))
        pairs = [folder.replace(_NO_PARTITION, "").split("=", 1) for folder in folders]
        return {unquote(name): unquote(value) for name, value in reversed(pairs)}

    def head(self) -> Batch:
        """The columns, with no rows."""
        with _reading(self.path):
            if self.format == "parquet":
                return self._from_parquet(pq.read_schema(self.path).empty_table(), 0)
            if self.format == "npy":
                return self._from_array(_open_array(self.path)[:0], 0)
            layout = read_layout(self.path, self.options)
            table = pa.table([pa.array([], pa.string())] * len(layout.names), layout.names)
            return Batch(table, printable(self.path), 0, layout.named, layout.options)

    def batches(self) -> Iterator[Batch]:
        """Its rows, a bounded number at a time. No batch is empty."""
        read = {"text": self._text, "parquet": self._parquet, "npy": self._npy}[self.format]
        seen = 0
        with _reading(self.path):
            for batch in filter(len, read()):
                seen += len(batch)
                if self.n_rows is not None and seen > self.n_rows:
                    break
                yield batch
        if self.n_rows not in (None, seen):
            raise TableError(f"{printable(self.path)}: the file changed while it was being read")

    def count(self) -> int:
        """The number of rows, for which a text file must be read."""
        return sum(map(len, self.batches())) if self.n_rows is None else self.n_rows

    def _text(self) -> Iterator[Batch]:
        return read_delimited(self.path, read_layout(self.path, self.options))

    def _parquet(self) -> Iterator[Batch]:
        if not self.row_groups:
            return
        start = self.start
        with pq.ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file:
            group = file.metadata.row_group(self.row_groups[0])
            cells = sum(group.column(at).num_values for at in range(group.num_columns))  # lists hold many
            size = rows_at_once(max(cells // max(group.num_rows, 1), group.num_columns))
            for rows in file.iter_batches(size, self.row_groups, use_threads=False):
                yield self._from_parquet(pa.Table.from_batches([rows]), start)
                start += len(rows)

    def _from_parquet(self, table: pa.Table, start: int) -> Batch:
        for name, value in self.folder_columns.items():
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(value, len(table)))
        return Batch(table, printable(self.path), start, options=self.options)

    def _npy(self) -> Iterator[Batch]:
        array = _open_array(self.path)[: self.start + self.count()]
        size = rows_at_once(len(array.dtype.names or array.T))
        for start in range(self.start, len(array), size):
            yield self._from_array(array[start : start + size], start)

    def _from_array(self, rows: np.ndarray, start: int) -> Batch:
        rows = rows.astype(rows.dtype.newbyteorder("="), order="F")
        fields = rows.dtype.names
        columns = [rows[name] for name in fields] if fields else list(rows.T)
        table = pa.table(columns, list(fields or made_up_names(len(columns))))
        return Batch(table, printable(self.path), start, bool(fields), self.options)


class Source:
    """Tables on disk, read in the sorted order of their paths.

    Parameters
    ----------
    paths : path or iterable of paths
        Files, folders (searched at every depth) and glob patterns.
    options : ReadOptions, optional
        How the files are spelled.
    as_given : bool, default=False
        Whether to keep the order of `paths`, and their repeats, sorting only within a folder or pattern.

    Attributes
    ----------
    files : list of Path
    parts : list of Part
        In input order. Those of text files are not counted yet.
    """

    def __init__(self, paths: Paths, options: ReadOptions | None = None, as_given: bool = False) -> None:
        given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        if not given:
            raise TableError("no file was given")
        self.files: list[Path] = []
        for run in [[path] for path in given] if as_given else [given]:
            found = sorted(file.absolute() for path in run for file in _expand(Path(path)))
            self.files += {file.resolve(): file for file in found}.values()
        self.parts = [part for file in self.files for part in _split(file, options or ReadOptions())]

    @property
    def n_rows(self) -> int | None:
        """The number of rows, if it is known without reading them."""
        sizes = [part.n_rows for part in self.parts]
        return None if None in sizes else sum(filter(None, sizes))

    def batches(self) -> Iterator[Batch]:
        """All rows in order, a bounded number at a time."""
        for part in self.parts:
            yield from part.batches()

    def numbered_parts(self, map: Callable[..., Iterable[int]] = map) -> list[Part]:
        """The parts, each with `n_rows` and `first_id`. `map` may spread the counting over workers."""
        parts, first_id = [], 0
        for part, n_rows in zip(self.parts, map(Part.count, self.parts), strict=True):
            parts.append(replace(part, n_rows=n_rows, first_id=first_id))
            first_id += n_rows
        self.parts = parts
        return parts


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except TableError:
        raise
    except (OSError, ValueError, EOFError, pa.ArrowException) as error:
        cause = printable(getattr(error, "strerror", None) or error)
        raise TableError(f"{printable(path)}: the file cannot be read: {cause}") from error


def _expand(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        files = [
            file
            for file in path.rglob("*")
            if file.is_file() and not any(map(_NOT_DATA.fullmatch, file.relative_to(path).parts))
        ]
        if not files:
            raise TableError(f"{printable(path)}: the folder holds no tables")
        return files
    if path.exists():
        raise TableError(f"{printable(path)}: a pipe or device cannot be read twice. Save it to a file.")
    matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    matches = [match for match in matches if not match.name.startswith("_")]  # such as Spark's _SUCCESS
    files = [file for match in matches if match.is_file() or match.is_dir() for file in _expand(match)]
    if not files:
        raise TableError(f"{printable(path)}: there is no such file or folder")
    return files


def _open_array(path: Path) -> np.ndarray:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim not in ((1,) if array.dtype.names else (1, 2)):
        raise TableError(f"{printable(path)}: an array of shape {array.shape} is not rows by columns")
    return array[:, None] if array.ndim == 1 and not array.dtype.names else array


def _split(path: Path, options: ReadOptions) -> list[Part]:
    with _reading(path):
        with path.open("rb") as file:
            magic = file.read(4)
        if magic in _FOREIGN:
            raise TableError(f"{printable(path)}: this is {_FOREIGN[magic]}. Save it as CSV or Parquet.")
        if magic == b"\x93NUM" or path.suffix == ".npy":
            size = len(_open_array(path))
            starts = range(0, size or 1, PART_ROWS)
            return [Part(path, "npy", options, start, min(PART_ROWS, size - start)) for start in starts]
        if magic != b"PAR1" and path.suffix != ".parquet":
            return [Part(path, "text", options)]
        metadata = pq.read_metadata(path)
    # Small row groups share a part, because each part reads the file's whole footer.
    parts = [Part(path, "parquet", options, 0, 0)]
    for group in range(metadata.num_row_groups):
        last, size = parts[-1], metadata.row_group(group).num_rows
        if last.count() and last.count() + size > PART_ROWS:
            parts.append(Part(path, "parquet", options, last.start + last.count(), size, None, (group,)))
        else:
            parts[-1] = replace(last, n_rows=last.count() + size, row_groups=(*last.row_groups, group))
    return parts
