"""Parameters, labels and small tables as JSON that keeps their types, and runs no code when it is read."""

import datetime
import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bignn.store.arrays import ModelError, need

_DTYPES = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|str|bytes|object|(datetime|timedelta)64\[\w+\]")


class Unfitted(NamedTuple):
    """An estimator that is another's parameter."""

    kind: str
    parameters: dict[str, Any]


def whole(value: Any, least: int = 0, most: int = 2**62) -> int:
    need(
        type(value) is int and least <= value <= most, f"{value!r} is no whole number from {least} to {most}"
    )
    return value


def to_json(value: Any) -> Any:
    """What JSON has no type for becomes an object with one key, which names the type."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufUS":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Unfitted):
        return {"estimator": [value.kind, to_json(value.parameters)]}
    if isinstance(value, list | tuple):
        return list(map(to_json, value))
    if isinstance(value, Mapping):
        return {"dict": to_json(list(value.items()))}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, Fraction):
        return {"fraction": list(value.as_integer_ratio())}
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if isinstance(value, pa.Table):
        return {"table": [[f.name, str(f.type), to_json(value[f.name].to_pylist())] for f in value.schema]}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        dtype = {"U": "str", "S": "bytes"}.get(array.dtype.kind, array.dtype.name)
        if _DTYPES.fullmatch(dtype):
            numbers = array.view(np.int64) if array.dtype.kind in "Mm" else array
            return {"array": [dtype, to_json(numbers.tolist())]}
    raise ModelError(f"a model folder cannot hold a {type(value).__name__}: use numbers, text or dates")


def from_json(stored: Any) -> Any:
    if isinstance(stored, list):
        return list(map(from_json, stored))
    if not isinstance(stored, dict):
        return stored
    ((kind, content),) = stored.items()
    return _READERS[kind](from_json(content))


def _array(content: Any) -> np.ndarray:
    dtype, values = content
    need(_DTYPES.fullmatch(dtype), "an array is of an unknown type")
    return np.array(values, dtype)


def _table(columns: Any) -> pa.Table:
    def column(kind: str, values: list) -> pa.Array:
        return pa.array(values, pa.type_for_alias(kind) if kind.isalnum() else None)

    return pa.table({name: column(kind, values) for name, kind, values in columns})


_READERS: dict[str, Any] = {
    "array": _array,
    "bytes": bytes.fromhex,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "dict": dict,
    "estimator": Unfitted._make,
    "float": float,
    "fraction": lambda pair: Fraction(pair[0], pair[1]),
    "table": _table,
}
