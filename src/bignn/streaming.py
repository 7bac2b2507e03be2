"""Queries in files of any size, put to a fitted model a block at a time."""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bignn.estimators.asking import EnsembleEstimator
from bignn.progress import progress_bar
from bignn.shards import check_values
from bignn.tables import Batch, Encoded, Encoder, ReadOptions, Source, TableError
from bignn.tables.batches import Header, loose_name, rows_at_once
from bignn.tables.cells import as_text
from bignn.tables.labels import Labels

#: Blocks grow from the first size, so that the search starts at once, to the second, which hides their ends.
_FIRST_ROWS, _AMPLE_ROWS = 2**14, 2**19
_USUAL_MEMORY = 2**30


class Reader:
    """Reads tables as a model takes them.

    Parameters
    ----------
    model : fitted estimator
    source : Source
    labelled : bool, default=False
        Whether the rows' labels are wanted.
    label, id : str, optional
        The columns with these roles, by name or as "first" or "last". By default those of the training
        table, and no id where the source lacks it.
    """

    def __init__(
        self,
        model: EnsembleEstimator,
        source: Source,
        labelled: bool = False,
        label: str | None = None,
        id: str | None = None,
    ) -> None:
        self.model, self.source, self.head = model, source, source.parts[0].head()
        encoder = model._encoder or Encoder.of_matrix(model.n_features_in_)
        if given := {role: name for role, name in [("label", label), ("id", id)] if name is not None}:
            encoder = encoder.with_roles(given, self.head)
        if labelled and not encoder.has_column("label", self.head):
            lacking = f"it has no column {encoder.roles['label']!r}" if "label" in encoder.roles else None
            cause = lacking or "the model does not know which column is the label"
            raise TableError(f"{self.head.origin}: {cause}. Name the true labels' column with --label.")
        if labelled and hasattr(model, "classes_"):
            encoder = replace(encoder, labels=Labels.of(model.classes_.tolist()))
        self.encoder = encoder
        self.roles = ["label"] * labelled + ["id"] * encoder.has_column("id", self.head)
        # A file that lacks a column is refused now, and not after those before it have been answered.
        empty = [encoder.encode(part.head(), self.roles) for part in source.parts if not part.start]
        self._ids_differ = len({rows.ids.type for rows in empty if rows.ids is not None}) > 1

    def blocks(
        self, held: int = 1, watch: Callable[[Batch], None] | None = None
    ) -> Generator[Encoded, None, None]:
        """Checked rows, each read while the one before is in use. `held` numbers are made for each row."""
        if self.model._threads() == 1:
            yield from self._gathered(held, watch, threading.Event())
            return
        stop = threading.Event()
        with closing(self._gathered(held, watch, stop)) as blocks, ThreadPoolExecutor(1) as pool:
            try:
                coming = pool.submit(next, blocks, None)
                while (block := coming.result()) is not None:
                    coming = pool.submit(next, blocks, None)
                    yield block
            finally:
                stop.set()

    def answers(
        self, question: str, held: int = 1
    ) -> Generator[tuple[Encoded, tuple[np.ndarray, ...]], None, None]:
        """Each block, and the answer to a question of `voting.tally_class` about it."""
        model = self.model
        with (
            progress_bar("Asking the shards", self.source.n_rows, model.verbose) as advance,
            closing(self.blocks(held)) as blocks,
        ):
            for block in blocks:
                yield block, model._ensemble.answer(block.X, question, model._threads(), advance)

    def _block_sizes(self, held: int) -> tuple[int, int]:
        """The first and the greatest. Blocks get a quarter of the memory; indexes and tallies the rest."""
        ensemble = self.model._ensemble
        # Three copies of a row: in the block in use, in the pieces of the next, and in that block.
        row_bytes = 3 * 8 * self.encoder.n_features + 32 * (held + len(self.roles))
        most = max(1, (ensemble.memory or _USUAL_MEMORY) // (4 * row_bytes))
        if ensemble.memory and sum(pack.index_bytes() for pack in ensemble.packs) > ensemble.memory // 2:
            return most, most  # every block has all the indexes built again
        return min(_FIRST_ROWS, most), min(_AMPLE_ROWS, most)

    def _gathered(self, held: int, watch: Callable[[Batch], None] | None, stop: threading.Event) -> Any:
        size, most = self._block_sizes(held)
        pieces: list[Encoded] = []
        n_rows = 0
        for whole in self.source.batches():
            for batch in whole.slices(min(most, rows_at_once(self.encoder.n_features))):
                if stop.is_set():
                    return
                if pieces and n_rows + len(batch) > size:
                    yield _joined(pieces)
                    size, n_rows = min(2 * size, most), 0
                pieces.append(self._encoded(batch))
                n_rows += len(batch)
                if watch:
                    watch(batch)
        if pieces:
            yield _joined(pieces)

    def _encoded(self, batch: Batch) -> Encoded:
        rows = self.encoder.encode(batch, self.roles)
        X = rows.X
        try:
            check_values(X, self.model._greatest_scaling)
        except ValueError:
            row, feature = np.unravel_index(np.abs(X).argmax(), X.shape)
            name = self.encoder.feature_names[feature]
            raise TableError(
                f"{batch.origin}, row {batch.start + row + 1}, column {name!r}:"
                f" the square of {X[row, feature]:g} could overflow. Mend it, or name it with --missing."
            ) from None
        return rows._replace(ids=rows.ids.cast(pa.string())) if self._ids_differ and rows.ids else rows


def _joined(pieces: list[Encoded]) -> Encoded:
    """Empties the list, so that the rows are held once."""
    X, y, ids, *_ = zip(*pieces, strict=True)
    pieces.clear()
    return Encoded(
        np.concatenate(X),
        None if y[0] is None else np.concatenate(y),
        None if ids[0] is None else pa.concat_arrays(ids),
    )


def result_table(
    classes: np.ndarray | None, answers: np.ndarray, ids: dict[str, pa.Array] | None = None
) -> dict[str, Any]:
    """The columns for targets, for positions among the classes, or for a matrix of probabilities."""
    columns: dict[str, Any] = {"prediction": answers}
    if classes is not None:
        columns["prediction"] = pa.array(classes).take(
            answers if answers.ndim == 1 else answers.argmax(axis=1)
        )
        if answers.ndim == 2:
            columns |= {f"probability_{label}": answers[:, at] for at, label in enumerate(classes.tolist())}
    return {"id" if name in columns else name: values for name, values in (ids or {}).items()} | columns


def predictions(reader: Reader, proba: bool = False) -> Generator[dict[str, Any], None, None]:
    """Tables of each query's id if it has one, its `prediction`, and with `proba` the probabilities."""
    classes, encoder = getattr(reader.model, "classes_", None), reader.encoder
    if proba and classes is None:
        raise ValueError("--proba goes with a classifier, and this model predicts numbers")

    def table(block: Encoded, answers: np.ndarray) -> dict[str, Any]:
        return result_table(classes, answers, None if block.ids is None else {encoder.roles["id"]: block.ids})

    question, block = "probabilities" if proba else "predictions", None
    for block, (answers,) in reader.answers(question, len(classes) if proba and classes is not None else 1):
        yield table(block, answers)
    if block is None:
        nothing = encoder.encode(reader.head, reader.roles)
        yield table(nothing, reader.model._answer(nothing.X, question)[0])


def explanations(reader: Reader) -> Generator[pa.Table, None, None]:
    """Tables of `explain`, with each query's `prediction`. A query is named by its id if it has one."""
    model, done = copy(reader.model), 0
    model._encoder, model.verbose = None, False  # the blocks are encoded already
    recipe = model._ensemble.recipe
    listed = recipe.rule.n_neighbors * (1 if recipe.pooled else recipe.n_shards)
    with progress_bar("Explaining", reader.source.n_rows, reader.model.verbose) as advance:
        for block in reader.blocks(held=6 * listed):
            table, answers = model.explain(block.X), pa.array(model.predict(block.X))
            names = pa.array(done + np.arange(len(block.X))) if block.ids is None else block.ids
            queries = table["query"]
            yield table.set_column(0, "query", names.take(queries)).add_column(
                1, "prediction", answers.take(queries)
            )
            done += len(block.X)
            advance(len(block.X))
    if not done:
        raise TableError(f"{reader.head.origin}: there are no rows")


def listed_ids(path: Path, options: ReadOptions, column: str) -> list[str]:
    """The ids in a table's column of that name, or in a file of nothing but ids."""

    def read(source: Source, name: str) -> list[str]:
        places = (
            (batch, Header(batch.table.column_names, batch.origin).place(name)) for batch in source.batches()
        )
        return [each for batch, at in places for each in as_text(batch.column(at)).to_pylist() if each]

    # In a list of words the first would pass for a header, and its rows would stay in the model.
    bare = Source(path, replace(options, header_line=options.header_line or 0))
    if bare.parts[0].head().table.num_columns > 1:
        return read(Source(path, options), column)
    lines = read(bare, "first")
    headers = [at for at, line in enumerate(lines[:20], 1) if loose_name(line) == loose_name(column)]
    return lines[min(headers, default=0) :]
