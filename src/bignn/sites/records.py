"""The JSON record that opens a vote file or makes up a spec. It comes from a stranger, so all is checked."""

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from zlib import error as ZlibError

from bignn.tables.labels import MOST_CLASSES
from bignn.tables.options import printable

LONGEST_RECORD = 2**24  # bytes

Check = Callable[[Any], bool]
PathLike = str | os.PathLike[str]


def whole(least: int, most: int = 2**40) -> Check:
    return lambda value: type(value) is int and least <= value <= most


def number(least: float, most: float) -> Check:
    return lambda value: type(value) in (int, float) and least <= value <= most


def among(allowed: tuple[str, ...]) -> Check:
    return lambda value: type(value) is str and value in allowed


def optional(check: Check) -> Check:
    return lambda value: value is None or check(value)


def list_of(check: Check) -> Check:
    return lambda value: type(value) is list and len(value) > 0 and all(map(check, value))


def record_of(fields: Mapping[str, Check]) -> Check:
    return lambda value: (
        type(value) is dict
        and value.keys() == fields.keys()
        and all(fields[key](value[key]) for key in fields)
    )


def is_text(value: Any) -> bool:
    return type(value) is str and value.encode(errors="ignore").decode() == value


def is_class_list(value: Any) -> bool:
    """Different labels of one type."""
    checks = [is_text, whole(-(2**63), 2**63 - 1), lambda each: type(each) is bool, _is_finite]
    typed = any(list_of(check)(value) for check in checks)
    return typed and len(set(value)) == len(value) <= MOST_CLASSES


def _is_finite(value: Any) -> bool:
    return type(value) is float and math.isfinite(value)


CLASS_WEIGHT = number(1e-100, 1e100)


def require(condition: Any, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


def written(kind: str, version: int, record: Mapping[str, Any]) -> bytes:
    line = json.dumps({"format": f"bignn {kind}", "version": version, **record}, allow_nan=False) + "\n"
    require(len(line) <= LONGEST_RECORD, f"the {kind} would need over {LONGEST_RECORD:,} bytes of names")
    return line.encode()


def parsed(text: bytes, kind: str, version: int, fields: Mapping[str, Check]) -> dict[str, Any]:
    """The checked fields of a record, of which one byte more than the longest may be given."""
    require(len(text) <= LONGEST_RECORD, f"its record is longer than {LONGEST_RECORD:,} bytes")
    record = json.loads(text)
    require(type(record) is dict and record.pop("format", None) == f"bignn {kind}", "it is something else")
    found = record.pop("version", None)
    require(whole(1)(found), "it has no version")
    require(found <= version, f"it has version {found} of the format, which needs a newer bignn")
    require(record.keys() == fields.keys(), "it has the wrong fields")
    for name, check in fields.items():
        require(check(record[name]), f"its field {name!r} makes no sense")
    return record


@contextmanager
def reading(path: PathLike, what: str) -> Iterator[None]:
    """Name the file in whatever goes wrong with its content."""
    try:
        yield
    except (ValueError, OSError, EOFError, RecursionError, ZlibError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise ValueError(f"{printable(path)} cannot be read as {what}: {error}") from error
