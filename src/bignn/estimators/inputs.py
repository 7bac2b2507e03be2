"""Arrays and data frames, as users pass them, to checked numbers."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from bignn.search.index import MOST_ROWS
from bignn.shards import check_values
from bignn.shards.rows import LARGEST

if TYPE_CHECKING:
    from bignn.tables import Encoder


def is_table(X: Any) -> bool:
    """Whether X goes through an encoder. Arrays need not wait for the tables' imports."""
    if isinstance(X, np.ndarray | list):
        return False
    from bignn.tables import Batch, is_frame

    return is_frame(X) or isinstance(X, Batch)


def as_matrix(X: Any, least_rows: int = 1) -> np.ndarray:
    """A two-dimensional array of numbers, which is X itself where it can be."""
    if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        row, column = np.argwhere(np.atleast_2d(X.mask))[0][:2]
        raise ValueError(f"X is masked in row {row}, column {column}. Gaps are allowed in a data frame.")
    if type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X
    X = check_array(
        X, dtype="numeric", ensure_all_finite=False, ensure_min_samples=least_rows, input_name="X"
    )
    if X.dtype.kind not in "fiub":
        raise ValueError(f"X must hold numbers, not {X.dtype}. Text and dates are allowed in a data frame.")
    return X


def training_matrix(X: Any) -> "tuple[np.ndarray, Encoder | None]":
    """The checked numbers of training rows; and for a data frame, the encoder that made them."""
    encoder = None
    if is_table(X):
        from bignn.tables import learn_encoder

        encoder = learn_encoder(X)
    matrix = encoder.transform(X) if encoder else as_matrix(X)
    if len(matrix) > MOST_ROWS:
        raise ValueError(
            f"X has {len(matrix):,} rows, and the limit in memory is {MOST_ROWS:,}: use fit_files"
        )
    check_values(matrix)
    return matrix, encoder


def query_matrix(
    X: Any, encoder: "Encoder | None", n_features: int, scaling: float, owner: str
) -> np.ndarray:
    """The checked numbers of rows for a model of `n_features` columns, scaled by up to `scaling`."""
    if encoder and is_table(X):
        matrix = encoder.transform(X)
    elif encoder and encoder.feature_names != [column.name for column in encoder.columns]:
        matrix = encoder.transform(_unnamed_table(X))
    else:
        matrix = as_matrix(X, least_rows=0)
        if matrix.shape[1] != n_features:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {owner} is expecting {n_features} features as input."
            )
    check_values(matrix, scaling)
    return matrix


def _unnamed_table(X: Any) -> Any:
    """An array as a table whose columns are matched by position."""
    import pyarrow as pa

    from bignn.tables import Batch

    cells = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0, input_name="X")
    columns = {
        f"column{number}": pa.array(column, from_pandas=True) for number, column in enumerate(cells.T, 1)
    }
    return Batch(pa.table(columns), "X", named=False)


def one_for_each_row(name: str, values: Any, n_rows: int) -> np.ndarray:
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target {name} is None")
    values = np.asarray(values)
    if values.ndim != 1:
        if name != "y":
            raise ValueError(f"{name} must hold one value for each row, not an array of shape {values.shape}")
        values = column_or_1d(values, warn=True)
    if len(values) != n_rows:
        raise ValueError(
            f"X has {n_rows:,} rows but {name} has {len(values):,}: inconsistent numbers of samples"
        )
    return values


def numbered(name: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and each row's position among them."""
    if values.dtype.kind in "fOMm":
        pandas = sys.modules.get("pandas")
        gaps = pandas.isna(values) if pandas else (values != values) | np.equal(values, None)  # type: ignore[call-overload]
        if gaps.any():
            raise ValueError(f"{name} contains a gap or NaN in row {gaps.argmax()}")
    if values.dtype == object:
        try:
            encoder = LabelEncoder()
            positions = encoder.fit_transform(values)
        except TypeError as error:
            raise ValueError(f"{name} mixes values of types that have no order: {error}") from None
        return encoder.classes_, positions.astype(np.int32)
    if values.dtype.kind in "iu" and len(values) and 0 <= values.min() <= values.max() < 2**16:
        present = np.bincount(values.astype(np.intp, copy=False)) > 0  # several times quicker than sorting
        return np.flatnonzero(present).astype(values.dtype), (present.cumsum(dtype=np.int32) - 1).take(values)
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values).astype(np.int32)


def classes_and_targets(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes, targets = numbered("y", y)
    if classes.dtype.kind in "fc":
        with np.errstate(invalid="ignore"):
            check_classification_targets(classes.repeat(2))  # refuses continuous values
    return classes, targets


def amounts(name: str, values: np.ndarray, least: float = -LARGEST) -> np.ndarray:
    """Finite float64 numbers from `least` up."""
    numbers = check_array(values, ensure_2d=False, dtype=np.float64, ensure_all_finite=False, input_name=name)
    wrong = ~((numbers >= least) & (numbers <= LARGEST))
    if wrong.any():
        row = wrong.argmax()
        found = "NaN" if np.isnan(numbers[row]) else "infinity" if np.isinf(numbers[row]) else numbers[row]
        raise ValueError(
            f"{name} contains {found} in row {row}: it must hold numbers from {least:g} to {LARGEST:g}"
        )
    return numbers


def sample_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    values = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = amounts("sample_weight", one_for_each_row("sample_weight", values, n_rows), least=0)
    return None if (weights == 1).all() else weights
