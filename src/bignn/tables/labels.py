"""Columns that name each row's class, shard or group."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bignn.tables.batches import Batch
from bignn.tables.cells import GAPS, NUMBER, as_text, level_of
from bignn.tables.options import TableError

MOST_CLASSES = 100_000
TYPES: dict[str, type] = {"integer": int, "float": float, "boolean": bool, "text": str}
_REGRESSION = "To predict a number, use --task regression."
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read_names(batch: Batch, index: int) -> tuple[pa.Array, np.ndarray]:
    """A column's different values, as unpadded text, and which of them each row has. A gap is an error."""
    column = batch.column(index)
    column = column.cast(pa.float32()) if pa.types.is_float16(column.type) else column
    coded = column.dictionary_encode(null_encoding="encode")
    names, codes = as_text(coded.dictionary), coded.indices.to_numpy()
    blank = pc.is_in(names, pa.array(["", "?", *batch.options.missing]))
    blank = np.asarray(pc.or_(blank, coded.dictionary.is_null(nan_is_null=True)))
    if blank.any():
        cell = batch.cell(int(np.argmax(blank[codes])), index)
        raise TableError(f"{cell} is a gap, but every row needs a value here. Fill it in or remove the row.")
    return names, codes


@dataclass(frozen=True)
class Labels:
    """The type of a column of labels, and the values met in it, sorted."""

    type: str
    values: tuple[Any, ...]

    @classmethod
    def of(cls, values: Iterable[Any]) -> "Labels":
        """These values in one type: numbers if they all are, and otherwise text."""
        values = list(values)
        types = set(map(type, values))
        kind = float if types == {int, float} else types.pop() if len(types) == 1 else str
        name = next((name for name in TYPES if TYPES[name] is kind), "text")
        return cls(name, tuple(sorted(set(map(TYPES[name], values)))))

    def array(self, values: Any) -> np.ndarray:
        return np.array(values, object if self.type == "text" else TYPES[self.type])

    def encode(self, batch: Batch, index: int) -> np.ndarray:
        """Each row's label. Another spelling of a known label gives that label, and a new one stays new."""
        names, codes = read_names(batch, index)
        values = [self.value_of(name) for name in names.to_pylist()]
        if None in values:
            cell = batch.cell(int(np.argmax(codes == values.index(None))), index)
            raise TableError(f"{cell} is not of the same type as the model's labels ({self.type})")
        if twins := _twins(sorted(set(values) - self._known)) if self.type == "text" else None:
            raise TableError(f"{batch.origin}, column {batch.table.field(index).name!r}: {twins}")
        return self.array(values)[codes]

    @cached_property
    def _known(self) -> set[Any]:
        return set(self.values)

    @cached_property
    def _spellings(self) -> dict[str, Any]:
        loose = Counter(_loose(str(value)) for value in self.values)
        alone = {_loose(str(value)): value for value in self.values if loose[_loose(str(value))] == 1}
        return alone | {_composed(str(value)): value for value in self.values}

    def value_of(self, name: str) -> Any:
        """The label that a text spells, known or not; None if it is of another type."""
        for spelling in (_composed(name), _loose(name)):
            if spelling in self._spellings:
                return self._spellings[spelling]
        if self.type == "text":
            return _composed(name)
        if self.type == "boolean":
            return {"true": True, "false": False}.get(_loose(name))
        if self.type == "integer":
            return int(_loose(name)) if re.fullmatch(r"-?[0-9]{1,18}", _loose(name)) else None
        return float(name) if NUMBER.fullmatch(name) else None


def united(lists: Sequence[Sequence[Any]]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sorted classes of several lists, and each list's positions among them.

    Spellings of one label are one class, unless some list tells them apart.
    """
    convert = TYPES[Labels.of(label for each in lists for label in each).type]
    lists = [list(map(convert, each)) for each in lists]
    counts = [Counter(_loose(str(label)) for label in each) for each in lists]
    apart = {key for count in counts for key in count if count[key] > 1}
    spellings: dict[str, Any] = {}
    found = {
        label: label if (key := _loose(str(label))) in apart else spellings.setdefault(key, label)
        for label in sorted({label for each in lists for label in each})
    }
    labels = Labels.of(found.values())
    places = {label: place for place, label in enumerate(labels.values)}
    positions = [np.array([places[found[label]] for label in each], np.int32) for each in lists]
    return labels.array(labels.values), positions


def _composed(name: str) -> str:
    """One spelling of an accented letter, which looks the same whether it is one character or two."""
    return unicodedata.normalize("NFC", name)


def _loose(name: str) -> str:
    """What is left without case and a final full stop. A single letter keeps its case: "a" is not "A"."""
    return name if len(name) == 1 else level_of(name).removesuffix(".")


def _twins(names: list[str]) -> str | None:
    """What is wrong, if two labels look like one."""
    seen: dict[str, str] = {}
    for name in names:
        if (twin := seen.setdefault(_loose(name), name)) != name:
            return f"{twin!r} and {name!r} differ only in spelling. Make them agree."
    return None


@dataclass
class LabelSummary:
    """The labels met so far. `merge` takes the rows that follow."""

    where: str
    types: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    gap: str | None = None  # the first cell like "NA", which is a class among words and a gap among numbers

    def add(self, batch: Batch, index: int) -> None:
        names, codes = read_names(batch, index)
        kind = batch.column(index).type
        tests = {
            "integer": pa.types.is_integer,
            "float": pa.types.is_floating,
            "boolean": pa.types.is_boolean,
        }
        self.types.add(next((name for name, test in tests.items() if test(kind)), "text"))
        self._add_names(names.to_pylist())
        gaps = np.asarray(pc.is_in(pc.utf8_lower(names), pa.array(GAPS)))
        if self.gap is None and gaps.any():
            self.gap = batch.cell(int(np.argmax(gaps[codes])), index)

    def merge(self, later: "LabelSummary") -> None:
        self.types |= later.types
        self._add_names(later.names)
        self.gap = self.gap or later.gap

    def _add_names(self, names: Iterable[str]) -> None:
        self.names.update(names)
        if len(self.names) > MOST_CLASSES:
            raise TableError(f"{self.where}: there are over {MOST_CLASSES:,} different values. {_REGRESSION}")

    def choose(self, literal: bool) -> Labels:
        """Decide the type. Unless `literal`, refuse what looks like a measurement or a slip of spelling."""
        where = self.where
        names = sorted({_composed(name): name for name in sorted(self.names)}.values())
        if not literal:
            numbers = [name for name in names if NUMBER.fullmatch(name.replace(",", "."))]
            otherwise = "If each is a class of its own, give the column to --categorical."
            if self.gap and numbers and all(name.lower() in GAPS for name in set(names) - set(numbers)):
                raise TableError(f"{self.gap} is a gap, but every row needs a value here. {otherwise}")
            if len(numbers) > 20 and any(re.search(r"[.,]\d*[1-9]", name) for name in numbers):
                raise TableError(f"{where}: these look like measurements. {_REGRESSION} {otherwise}")
            if twins := _twins(names):
                raise TableError(f"{where}: {twins} {otherwise}")
        if self.types == {"boolean"}:
            return Labels("boolean", tuple(name == "true" for name in names))
        if "float" in self.types and self.types <= {"float", "integer"}:
            values = sorted(set(map(float, names)))
            if not np.isfinite(values).all():
                raise TableError(f"{where}: a label is infinite")
            return Labels("float", tuple(values))
        integers = self.types == {"integer"} or all(map(_PLAIN_INTEGER.fullmatch, names))
        if integers and all(abs(int(name)) < 2**63 for name in names):
            return Labels("integer", tuple(sorted(map(int, names))))
        return Labels("text", tuple(names))
