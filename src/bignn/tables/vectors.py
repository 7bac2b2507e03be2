"""Columns in which each cell is a list of numbers, such as an embedding."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bignn.tables.batches import Batch
from bignn.tables.cells import LARGEST, read_cells
from bignn.tables.options import TableError


def is_vector(kind: pa.DataType) -> bool:
    types = pa.types
    listed = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return listed and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type))


def read_vectors(batch: Batch, index: int, width: int = 0) -> np.ndarray:
    """A column as a matrix. Every list must be as long as `width`, or as the first, and have no gap."""
    column = batch.table.column(index).combine_chunks()
    if not is_vector(column.type):
        raise TableError(f"{batch.cell(0, index)} is not a list of numbers")
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    width = width or int(lengths[0])
    if (wrong := (lengths != width) | (lengths == 0)).any():
        raise TableError(
            f"{batch.cell(int(np.argmax(wrong)), index)} is not a list of {width or 'one or more'} numbers."
            " Mend it, or give the column to --drop."
        )
    matrix = read_cells(column.flatten(), batch.options).values.reshape(-1, width)
    if not max(-float(matrix.min()), float(matrix.max())) <= LARGEST:
        row = int(np.argmin((np.abs(matrix, dtype=np.float64) <= LARGEST).all(axis=1)))
        raise TableError(f"{batch.cell(row, index)} holds a gap or a number that is too large")
    return matrix
