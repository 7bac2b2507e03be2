"""Training rows in files, as a `Dataset`."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bignn.progress import progress_bar
from bignn.shards import Rows, check_values
from bignn.shards.rows import LARGEST, Result, exact_totals
from bignn.store.arrays import ArrayFile, write_arrays
from bignn.store.memory import allowance
from bignn.tables import Encoder, Part, Source, TableError
from bignn.tables.cells import as_text
from bignn.tables.options import printable
from bignn.threads import run, spans

LONGEST_NAME = 256
_BLOCK_BYTES = 2**26
#: About what decoding a file takes, for each thread that does it.
_READER_BYTES = 2**27

#: Gives some consecutive rows, a bounded number at a time, in any process.
Piece = Callable[[], Iterable[Rows]]


class Workers(Protocol):
    """Threads here, or the processes of a cluster."""

    @property
    def threads(self) -> int:
        """How many jobs may be sharing one allowance of memory."""

    def map(self, what: str, function: Callable[[Any], Result], jobs: Sequence[Any]) -> Iterable[Result]:
        """The results of small jobs, in order. `what` says what is being done."""

    def map_large(
        self, what: str, function: Callable[[Any, int], Result], jobs: Sequence[Any]
    ) -> Iterable[Result]:
        """The same for jobs that each take the whole allowance, and are told how many threads to use."""

    def allowance(self, memory: int | None, at_once: float) -> int:
        """The bytes that each process may take, for a job that would take `at_once` in one go."""


@dataclass(frozen=True)
class Threads:
    threads: int
    verbose: bool = False
    memory: int | None = None

    allowance = staticmethod(allowance)

    def map(self, what: str, function: Callable[[Any], Result], jobs: Sequence[Any]) -> Iterator[Result]:
        threads = min(self.threads, 1 + allowance(self.memory, np.inf) // _READER_BYTES)
        with progress_bar(what, len(jobs), self.verbose) as advance:
            for span in spans(len(jobs), 8 * threads):
                yield from run(lambda job: (function(job), advance(1))[0], jobs[span], threads)

    def map_large(
        self, what: str, function: Callable[[Any, int], Result], jobs: Sequence[Any]
    ) -> Iterable[Result]:
        return replace(self, threads=1).map(what, lambda job: function(job, self.threads), jobs)


@dataclass(frozen=True)
class Blocks:
    """A `Dataset` of pieces, which workers read apart."""

    pieces: Sequence[Piece]
    n_rows: int
    n_features: int
    row_bytes: float
    workers: Workers
    memory: int
    what: str = "Reading the rows"

    def __len__(self) -> int:
        return self.n_rows

    def map(self, function: Callable[[Rows], Result]) -> Iterable[Result]:
        size = min(_BLOCK_BYTES, self.memory // (8 * self.workers.threads))
        return chain.from_iterable(
            self.workers.map(self.what, partial(_in_blocks, function, size), self.pieces)
        )

    def spilled(self, folder: Path) -> "Blocks":
        """The same rows from scratch files, which are quicker to read again than text is."""
        files = self.map(partial(spill, folder))
        return replace(self, pieces=[partial(_unspilled, folder, file) for file in files])

    def cached(self) -> "Blocks":
        """The same rows, held in this process."""
        return replace(self, pieces=[partial(iter, [rows]) for rows in self.map(Rows.counting)])

    def counted(self, n_classes: int) -> "Census":
        """Read the rows once, to see what they amount to."""
        found = sum(self.map(partial(_amounts, n_classes)), np.zeros(3 + n_classes, object))
        n_rows, size, weighted = found[:3]
        return Census(
            replace(self, n_rows=n_rows, row_bytes=size / max(n_rows, 1)), bool(weighted), found[3:]
        )


class Census(NamedTuple):
    blocks: Blocks
    weighted: bool
    class_totals: np.ndarray


def _amounts(n_classes: int, rows: Rows) -> np.ndarray:
    return np.array(
        [len(rows), rows.nbytes, rows.weights is not None, *exact_totals(n_classes, rows)], object
    )


def _in_blocks(function: Callable[[Rows], Result], size: int, piece: Piece) -> list[Result]:
    results, held = [], 0
    waiting: list[Rows] = []
    for rows in filter(len, piece()):
        for span in spans(len(rows), max(1, size * len(rows) // rows.nbytes)):
            part = rows[span]
            if waiting and held + part.nbytes > size:
                results.append(function(_joined(waiting)))
                held = 0
            waiting.append(part)
            held += part.nbytes
    return [*results, function(_joined(waiting))] if waiting else results


def _joined(waiting: list[Rows]) -> Rows:
    """Empties the list, so that the rows are held once."""
    rows = waiting[0] if len(waiting) == 1 else Rows.join(waiting)
    waiting.clear()
    return rows


def spill(folder: Path, rows: Rows) -> ArrayFile:
    return write_arrays(folder, vars(rows), scratch=True)


def unspill(folder: Path, file: ArrayFile) -> Rows:
    return Rows(**file.open(folder)[1])


def _unspilled(folder: Path, file: ArrayFile) -> list[Rows]:
    return [unspill(folder, file)]


@dataclass(frozen=True)
class Reader:
    """Reads the numbered parts of a source as rows. The classes and shards are sorted, and complete."""

    encoder: Encoder
    classes: np.ndarray | None
    shard_labels: np.ndarray | None
    roles: tuple[str, ...]
    first_id: int = 0
    scaling: float = 1.0

    def __call__(self, part: Part) -> Iterator[Rows]:
        assert part.first_id is not None
        done, name = 0, printable(part.path)
        for X, y, names, groups, shards, weights in self.encoder.stream(part.batches(), self.roles):
            assert y is not None
            first_row = 1 + part.start + done
            check_values(X, self.scaling, name, first_row)
            for amounts in (weights, y if self.classes is None else None):
                if amounts is not None and (large := np.abs(amounts) > LARGEST).any():
                    raise TableError(
                        f"{name}, row {first_row + large.argmax()}: a number is past {LARGEST:g}"
                    )
            yield Rows(
                X,
                self.first_id + part.first_id + done + np.arange(len(X)),
                y if self.classes is None else _positions(self.classes, y, name),
                None if weights is None or (weights == 1).all() else weights,
                None if self.shard_labels is None else _positions(self.shard_labels, shards, name),
                None if groups is None else group_numbers(groups),
                None if names is None else stored_names(names, name, first_row),
            ).counting()
            done += len(X)


def survey(source: Source, encoder: Encoder, workers: Workers) -> tuple[Any, Any]:
    """Number the parts of a source, and find its sorted classes and shards, where the encoder has such."""
    counts, *found = zip(
        *workers.map("Surveying the rows", partial(_survey, encoder), source.parts), strict=True
    )
    source.numbered_parts(lambda *_: counts)
    classes, shards = (
        labels and labels.array(sorted(set().union(*sets)))
        for labels, sets in zip((encoder.labels, encoder.shard_labels), found, strict=True)
    )
    return classes, shards


def _survey(encoder: Encoder, part: Part) -> tuple[int, set[Any], set[Any]]:
    count, classes, shards = 0, set[Any](), set[Any]()
    for rows in encoder.stream(part.batches(), ["label", "shard"]):
        count += len(rows.X)
        for found, labels in ((classes, rows.y if encoder.labels else None), (shards, rows.shards)):
            found.update(() if labels is None else distinct(labels)[0].tolist())
    return count, classes, shards


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different values, and which of them each is, with no sorting of Python's objects."""
    coded = pa.array(values).dictionary_encode()
    return coded.dictionary.to_numpy(zero_copy_only=False), coded.indices.to_numpy()


def _positions(labels: np.ndarray, values: Any, origin: str) -> np.ndarray:
    values, codes = distinct(values)
    positions = np.searchsorted(labels, values)
    if not np.array_equal(labels.take(positions, mode="clip"), values):
        raise TableError(f"{origin}: the file changed while it was being read")
    return positions.astype(np.int32)[codes]


def group_numbers(labels: np.ndarray) -> np.ndarray:
    """A number for each row's group that needs no list of all the groups: 63 bits of a hash of its text."""
    values, codes = distinct(labels)
    digests = b"".join(hashlib.blake2b(str(value).encode(), digest_size=8).digest() for value in values)
    return (np.frombuffer(digests, "<i8") & (2**63 - 1))[codes]


def stored_names(column: pa.Array, origin: str, first_row: int) -> np.ndarray:
    """An id column as integers if it has that type throughout, and otherwise as UTF-8 text."""
    if pa.types.is_integer(column.type) and not column.null_count and (pc.max(column).as_py() or 0) < 2**63:
        return column.to_numpy().astype(np.int64)
    text = as_text(column).fill_null("").cast(pa.large_binary())
    if (long := np.asarray(pc.binary_length(text)) > LONGEST_NAME).any():
        raise TableError(
            f"{origin}, row {first_row + long.argmax()}: an id is over {LONGEST_NAME} bytes long"
        )
    return text.to_numpy(zero_copy_only=False).astype("S")
