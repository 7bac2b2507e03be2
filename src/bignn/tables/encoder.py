"""The stored recipe that turns any table with the right columns into a matrix."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bignn.tables.batches import Batch, Header, as_batch, made_up_names, plain_numbers, rows_at_once
from bignn.tables.cells import LARGEST, as_text
from bignn.tables.columns import KINDS, Column, read_numbers
from bignn.tables.labels import TYPES, Labels, read_names
from bignn.tables.options import SPELLING, ReadOptions, TableError, printable
from bignn.tables.summaries import fits_float32

VERSION = 1
ROLES = ("label", "id", "group", "shard", "weight")


class Encoded(NamedTuple):
    """Rows as a model takes them. What was not asked for, or has no column, is None."""

    X: np.ndarray
    y: np.ndarray | None = None
    ids: pa.Array | None = None
    groups: np.ndarray | None = None
    shards: np.ndarray | None = None
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class Encoder:
    """Turns files and data frames alike into numbers. `learn_encoder` makes one.

    Attributes
    ----------
    columns : tuple of Column
        Every column of the training table, in its order.
    roles : dict
        The column's name for each of "label", "id", "group", "shard" and "weight" that has one.
    dtype : {"float32", "float64"}
        The narrower type that holds every training value exactly.
    named : bool
        False if the training table had no header.
    n_rows : int
        How many rows it was learned from.
    spelling : ReadOptions
        How the training table spelled numbers, dates and gaps. It holds where a later one leaves that open.
    """

    columns: tuple[Column, ...]
    roles: dict[str, str]
    dtype: str
    named: bool
    n_rows: int
    labels: Labels | None = None
    shard_labels: Labels | None = None
    spelling: ReadOptions = field(default_factory=ReadOptions)

    @cached_property
    def used(self) -> list[Column]:
        """The columns that give features."""
        return [column for column in self.columns if column.kind != "unused"]

    @cached_property
    def feature_names(self) -> list[str]:
        return [name for column in self.used for name in column.feature_names]

    @property
    def n_features(self) -> int:
        return len(self.feature_names)

    @property
    def feature_columns(self) -> np.ndarray:
        """For each feature, the index in `columns` of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [len(each.feature_names) for each in self.columns])

    @property
    def classes(self) -> np.ndarray | None:
        """The training labels, sorted; None for regression or without a label."""
        return self.labels.array(self.labels.values) if self.labels else None

    def describe(self) -> list[tuple[str, str]]:
        """Each column's name, safe to print, and what was made of it."""
        return [(printable(column.name), column.describe()) for column in self.columns]

    def transform(self, data: Any) -> np.ndarray:
        """The matrix of a data frame, Arrow table or batch; see `encode`."""
        return self.encode(data).X

    def encode(self, data: Any, roles: Iterable[str] = ()) -> Encoded:
        """Encode rows that are in memory.

        Parameters
        ----------
        data : pandas or Polars DataFrame, pyarrow Table or RecordBatch, or Batch
            Columns are found by name, and others are ignored.
        roles : iterable of {"label", "id", "group", "shard", "weight"}
            What to return beside the features. `ROLES` names them all. A role that had no column in
            training gives None; one that had must have it here.

        Returns
        -------
        Encoded
            `X` is C-ordered and of `dtype`, or float64 if these rows hold a number that float32 would round.
        """
        roles = [role for role in roles if role in self.roles]
        if not roles and (X := self._unchanged(data)) is not None:
            return Encoded(X)
        batch, header = self._located(data)
        places = [header.index(column.name) for column in self.used]
        if len(set(places)) < len(places):
            twice = next(place for place in places if places.count(place) > 1)
            raise TableError(f"{batch.origin}: column {header.names[twice]!r} matches two of the model's")
        X = np.empty((len(batch), self.n_features), self.dtype)
        for rows in batch.slices(rows_at_once(self.n_features)):
            pairs = zip(self.used, places, strict=True)
            features = [column.encode(rows, place) for column, place in pairs]
            if X.dtype == np.float32 and not all(map(fits_float32, features)):
                X[rows.start - batch.start :] = 0
                X = X.astype(np.float64)
            block = features[0] if len(features) == 1 else np.concatenate(features, dtype=X.dtype)
            X[rows.start - batch.start :][: len(rows)] = block.T
        wanted = {role: header.index(self.roles[role]) for role in roles}
        return Encoded(
            X, *(self._read(role, batch, wanted[role]) if role in wanted else None for role in ROLES)
        )

    def stream(self, batches: Iterable[Batch], roles: Iterable[str] = ()) -> Iterator[Encoded]:
        """`encode` for the batches of a `Source` or a `Part`, in blocks of bounded size."""
        roles = tuple(roles)
        for batch in batches:
            for rows in batch.slices(rows_at_once(self.n_features)):
                yield self.encode(rows, roles)

    def cells(self, data: Any) -> np.ndarray:
        """The used columns as numbers that owe nothing to training: NaN for a gap, and a hash for a word."""
        batch, header = self._located(data)
        return np.column_stack([column.cells(batch, header.index(column.name)) for column in self.used])

    @classmethod
    def of_matrix(cls, width: int) -> "Encoder":
        """Reads tables, by position, for a model that was fitted on an array."""
        return cls(tuple(Column(name, "number") for name in made_up_names(width)), {}, "float32", False, 0)

    def has_column(self, role: str, head: Batch) -> bool:
        """Whether a table holds the column that had this role in training."""
        return self.roles.get(role) in self.names_in(head)

    def names_in(self, head: Batch) -> dict[str, str]:
        """For each training column that a table holds, the table's own name for it."""
        header, own = self._located(head)[1], head.table.column_names
        places = {column.name: header.find(column.name) for column in self.columns}
        return {name: own[at] for name, at in places.items() if at is not None}

    def with_roles(self, given: Mapping[str, str], head: Batch) -> "Encoder":
        """An encoder for tables like `head`, in which the given columns have these roles."""
        own, by_name = head.table.column_names, {column.name: column for column in self.columns}
        places = {role: Header(own, head.origin).place(name) for role, name in given.items()}
        names, added = list(by_name), set(places.values())
        if is_matched_by_name(head, names, self.named):
            known = Header(names, "the model")
            own = [name if (at := known.find(name)) is None else names[at] for name in own]
            names += [own[at] for at in sorted(added) if own[at] not in by_name]
        else:
            layouts = {len(layout): layout for layout in reversed([names, *self._layouts()])}
            whole = layouts.get(len(own))
            if not whole or any(by_name[whole[at]].kind != "unused" for at in added):
                rest = replace(
                    head, table=head.table.select([at for at in range(len(own)) if at not in added])
                )
                features = iter(self._located(rest)[1].names)
                names = [f"({own[at]})" if at in added else next(features) for at in range(len(own))]
                whole = names
            own = whole
        roles = {role: name for role, name in self.roles.items() if name in names}
        if "label" in places and by_name.get(own[places["label"]]) in self.used:
            raise TableError(
                f"{head.origin}: column {given['label']!r} is a feature, so it cannot be the label"
            )
        columns = tuple(by_name.get(name) or Column(name, "unused") for name in names)
        return replace(self, columns=columns, roles=roles | {role: own[at] for role, at in places.items()})

    def _located(self, data: Any) -> tuple[Batch, Header]:
        batch = as_batch(data)
        batch = replace(batch, options=batch.options.completed_by(self.spelling))
        return batch, find_columns(batch, [each.name for each in self.columns], self.named, self._layouts())

    @cached_property
    def _plain_names(self) -> list[str] | None:
        """The used columns, if each is a feature as it stands."""
        plain = all(column.kind == "number" and not column.gaps for column in self.used)
        return self.feature_names if plain and not self.spelling.missing else None

    def _unchanged(self, data: Any) -> np.ndarray | None:
        """A short cut for a frame that is the matrix already, with no Python call for each column."""
        X = plain_numbers(data, self._plain_names) if self._plain_names else None
        if X is None or not max(-float(X.min()), float(X.max())) <= LARGEST:
            return None
        return np.array(
            X, np.float32 if self.dtype == "float32" and fits_float32(X) else np.float64, order="C"
        )

    def _layouts(self) -> list[list[str]]:
        """What a table without names may hold, beside all the columns."""
        unlabelled = [column.name for column in self.columns if column.name != self.roles.get("label")]
        return [unlabelled, [column.name for column in self.used]]

    def _read(self, role: str, batch: Batch, index: int) -> Any:
        labels = {"label": self.labels, "shard": self.shard_labels}.get(role)
        if labels:
            return labels.encode(batch, index)
        if role == "id":
            from_text_file = batch.options.data_line is not None
            return as_text(batch.column(index)) if from_text_file else batch.column(index)
        if role == "group":
            names, codes = read_names(batch, index)
            return np.asarray(names)[codes]
        return read_amounts(batch, index, role)

    def to_dict(self) -> dict[str, Any]:
        """The encoder as plain data, for `json.dump`."""
        spelling = {name: getattr(self.spelling, name) for name in SPELLING}
        return _listed({"version": VERSION, **asdict(self), "spelling": spelling})

    @classmethod
    def from_dict(cls, stored: Any) -> "Encoder":
        """Rebuild an encoder from `to_dict`'s result, raising `TableError` if that is damaged."""
        _require(isinstance(stored, dict) and stored.get("version") == VERSION, "it is of an unknown version")
        _require(stored.keys() == {"version", *(each.name for each in fields(cls))}, "its fields are wrong")
        _require(isinstance(stored["columns"], list), "its columns are not a list")
        columns = tuple(map(_load_column, stored["columns"]))
        names, roles = [column.name for column in columns], stored["roles"]
        _require(len(set(names)) == len(names), "two columns share a name")
        _require(
            isinstance(roles, dict) and all(role in ROLES and name in names for role, name in roles.items()),
            "a role or its column is unknown",
        )
        _require(stored["dtype"] in ("float32", "float64"), "its dtype is unknown")
        _require(
            type(stored["named"]) is bool and type(stored["n_rows"]) is int, "a field has the wrong type"
        )
        labels, shards = _load_labels(stored["labels"]), _load_labels(stored["shard_labels"])
        _require(
            ("shard" in roles) == bool(shards) and ("label" in roles or not labels), "labels lack a role"
        )
        spelling = _load_spelling(stored["spelling"])
        encoder = cls(
            columns, dict(roles), stored["dtype"], stored["named"], stored["n_rows"], labels, shards, spelling
        )
        _require(encoder.n_features > 0, "it gives no features")
        return encoder


def is_matched_by_name(batch: Batch, names: list[str], named: bool) -> bool:
    return batch.named and (named or not set(batch.table.column_names).isdisjoint(names[1:] or names))


def find_columns(batch: Batch, names: list[str], named: bool, layouts: list[list[str]]) -> Header:
    """A batch's columns under the training names: by name, or by position where either side has no names."""
    own = batch.table.column_names
    if is_matched_by_name(batch, names, named):
        return Header(own, batch.origin)
    for layout in [names, *layouts]:
        if len(layout) == len(own):
            return Header(layout, batch.origin)
    widths = " or ".join(map(str, sorted({len(layout) for layout in [names, *layouts]})))
    raise TableError(
        f"{batch.origin}: without names on both sides, columns are matched by position, and there are"
        f" {len(own)} where {widths} are expected"
    )


def read_amounts(batch: Batch, index: int, role: str) -> np.ndarray:
    """Weights or regression labels, which allow no gap."""
    values = read_numbers(batch, index).astype(np.float64)
    wrong = ~(values >= 0) if role == "weight" else np.isnan(values)
    if wrong.any():
        cell = batch.cell(int(np.argmax(wrong)), index)
        raise TableError(f"{cell} cannot be a {role}, which is a number" + " from 0 up" * (role == "weight"))
    return values


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return list(map(_listed, value)) if isinstance(value, tuple) else value


def _require(condition: bool, cause: str) -> None:
    if not condition:
        raise TableError(f"the stored encoder is damaged: {cause}")


def _is_sorted_list(values: Any, kind: type) -> bool:
    typed = isinstance(values, list) and all(type(value) is kind for value in values)
    return typed and values == sorted(set(values))


def _load_column(stored: Any) -> Column:
    types = {key: type(value) for key, value in _listed(asdict(Column("", ""))).items()}
    found = isinstance(stored, dict) and {key: type(value) for key, value in stored.items()}
    _require(found == types and _is_sorted_list(stored["levels"], str), "a column's fields are wrong")
    column = Column(**stored | {"levels": tuple(stored["levels"])})
    _require(
        column.kind in KINDS
        and math.isfinite(column.fill)
        and column.date_order in ("", "dmy", "mdy")
        and column.reason.isprintable()
        and (0 < column.width < 2**24 if column.kind == "vector" else column.width == 0)
        and not (column.kind == "vector" and column.gaps)
        and (column.kind == "category") == bool(column.levels) >= column.other,
        f"column {column.name!r} makes no sense",
    )
    return column


def _load_spelling(stored: Any) -> ReadOptions:
    _require(isinstance(stored, dict) and stored.keys() == set(SPELLING), "its spelling's fields are wrong")
    marks, missing = [stored[name] or "" for name in SPELLING[:-1]], stored["missing"]
    _require(
        isinstance(missing, list) and all(type(text) is str for text in marks + missing),
        "its spelling is mistyped",
    )
    return ReadOptions(**stored)


def _load_labels(stored: Any) -> Labels | None:
    if stored is None:
        return None
    _require(isinstance(stored, dict) and stored.keys() == {"type", "values"}, "its labels' fields are wrong")
    kind = TYPES.get(str(stored["type"]))
    _require(
        kind is not None and _is_sorted_list(stored["values"], kind), "its labels are mistyped or unsorted"
    )
    _require(kind is not int or all(abs(value) < 2**63 for value in stored["values"]), "a label is too large")
    return Labels(stored["type"], tuple(stored["values"]))
