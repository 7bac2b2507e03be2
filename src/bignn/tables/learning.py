"""The one pass over the training rows that makes an encoder."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from bignn.tables.batches import Batch, Header, as_batch, rows_at_once
from bignn.tables.columns import Column, choose_column, is_row_number, is_time_stamp
from bignn.tables.encoder import ROLES, Encoder, find_columns, read_amounts
from bignn.tables.labels import LabelSummary, read_names
from bignn.tables.options import Roles, TableError
from bignn.tables.sources import Part, Source
from bignn.tables.summaries import Summary


def learn_encoder(data: Any, roles: Roles | None = None, map: Callable[..., Iterable[Any]] = map) -> Encoder:
    """Learn how to encode a table, in one pass and bounded memory.

    Parameters
    ----------
    data : Source, pandas or Polars DataFrame, or pyarrow Table
        The training rows. A `Source` comes out with its parts numbered. Only in a `Source` are row
        numbers looked for: each numeric column of a frame is a feature.
    roles : Roles, optional
        The columns that are not plain features.
    map : callable
        Like the built-in `map`. It is given a picklable function and the parts of a `Source`, so it can
        spread the pass over workers, or report progress.

    Returns
    -------
    Encoder
        The same one, however the rows are split among batches, parts and files.

    Examples
    --------
    >>> table = pa.table({"size": [1.5, None, 2.5], "colour": ["red", "blue", "Red"]})
    >>> learn_encoder(table).feature_names
    ['size', 'size (missing)', 'colour=blue', 'colour=red']
    """
    roles = roles or Roles()
    if not isinstance(data, Source):
        batch = as_batch(data)
        survey = _Survey(batch, roles)
        survey.add(batch)
        return survey.finish(drop_row_numbers=False)
    head = data.parts[0].head()
    survey, counts = _Survey(head, roles), []
    for found in map(partial(_survey_part, head, roles), data.parts):
        survey.merge(found)
        counts.append(found.n_rows)
    data.parts = [replace(part, n_rows=count) for part, count in zip(data.parts, counts, strict=True)]
    data.numbered_parts()
    alike = set.intersection(*(set(part.folder_columns.items()) for part in data.parts))
    return survey.finish(drop_row_numbers=True, constant=[name for name, _ in alike])


def _survey_part(head: Batch, roles: Roles, part: Part) -> "_Survey":
    survey = _Survey(head, roles)
    for batch in part.batches():
        survey.add(batch)
    return survey


class _Survey:
    """The summaries of all the columns, over consecutive rows."""

    def __init__(self, head: Batch, roles: Roles) -> None:
        self.names, self.named, self.origin = head.table.column_names, head.named, head.origin
        self.spelling = head.options.spelling()
        if not self.names:
            raise TableError(f"{self.origin}: there are no columns")
        header = Header(self.names, self.origin)

        def resolve(given: str) -> str:
            return self.names[header.place(given)]

        self.roles = {role: resolve(name) for role in ROLES if (name := getattr(roles, role)) is not None}

        def listed_in(given: str) -> list[str]:
            return given.split(",") if header.find(given) is None else [given]

        self.drop, self.keep, self.categorical = (
            {resolve(name) for given in names for name in listed_in(given)}
            for names in (roles.drop, roles.keep, roles.categorical)
        )
        others = self.drop | {name for role, name in self.roles.items() if role != "label"}
        if (label := self.roles.get("label")) in others:
            raise TableError(f"{self.origin}: column {label!r} is the label, so it can have no other role")
        self.n_rows = 0
        self.features = {
            field.name: Summary(field.name in self.categorical or pa.types.is_dictionary(field.type))
            for field in head.table.schema
            if field.name not in others and field.name != label
        }
        listed = ("label", "shard") if roles.task == "classification" else ("shard",)
        self.labels = {
            role: LabelSummary(f"{self.origin}, column {self.roles[role]!r}")
            for role in listed
            if role in self.roles
        }

    def add(self, batch: Batch) -> None:
        batch = replace(batch, options=batch.options.completed_by(self.spelling))
        header = find_columns(batch, self.names, self.named, [])
        places = {name: header.index(name) for name in [*self.features, *self.roles.values()]}
        known = {*places.values(), *map(header.find, self.drop)}
        if extra := [name for place, name in enumerate(header.names) if place not in known]:
            raise TableError(f"{batch.origin}: column {extra[0]!r} is not in {self.origin}. Remove it.")
        for rows in batch.slices(rows_at_once(len(places))):
            for name, summary in self.features.items():
                summary.add(rows, places[name])
            for role, name in self.roles.items():
                if role in self.labels:
                    self.labels[role].add(rows, places[name])
                elif role == "group":
                    read_names(rows, places[name])  # only to fail before a model is half built
                elif role != "id":
                    read_amounts(rows, places[name], role)
        self.n_rows += len(batch)

    def merge(self, later: "_Survey") -> None:
        self.n_rows += later.n_rows
        for name, summary in self.features.items():
            summary.merge(later.features[name])
        for role, labels in self.labels.items():
            labels.merge(later.labels[role])

    def finish(self, drop_row_numbers: bool, constant: Iterable[str] = ()) -> Encoder:
        if not self.n_rows:
            raise TableError(f"{self.origin}: there are no rows")
        labels = {
            role: summary.choose(literal=role == "shard" or self.roles[role] in self.categorical)
            for role, summary in self.labels.items()
        }
        reasons = dict.fromkeys(constant, "left out: the same folder name for every file")
        reasons |= dict.fromkeys(self.drop, "left out, as asked")
        reasons |= {name: f"the {role}" for role, name in self.roles.items()}
        if "label" in labels:
            reasons[self.roles["label"]] += f": {len(labels['label'].values):,} classes"
        if drop_row_numbers and len(self.features) > 1:
            for name, feature in self.features.items():
                if name not in self.keep and is_row_number(name, feature, first=name == self.names[0]):
                    reasons[name] = "left out: a row number or id (--keep makes it a feature)"
            stamps = [
                name for name, each in self.features.items() if name not in self.keep and is_time_stamp(each)
            ]
            if self.features.keys() - reasons - set(stamps):
                reasons |= dict.fromkeys(
                    stamps, "left out: the rows' time stamps (--keep makes it a feature)"
                )
        columns = tuple(
            Column(name, "unused", reason=reasons[name])
            if name in reasons
            else choose_column(name, self.features[name])
            for name in self.names
        )
        if all(column.kind == "unused" for column in columns):
            causes = "; ".join(f"{column.name!r} is {column.reason}" for column in columns[:10])
            advice = ". If the lines have several fields, name their --delimiter." * (len(columns) == 1)
            raise TableError(f"{self.origin}: no column is left to learn from: {causes}{advice}")
        numeric = [self.features[each.name] for each in columns if each.kind in ("number", "vector")]
        narrow = all(each.fits_float32 for each in numeric) and all(each.kind != "date" for each in columns)
        return Encoder(
            columns,
            self.roles,
            "float32" if narrow else "float64",
            self.named,
            self.n_rows,
            labels.get("label"),
            labels.get("shard"),
            self.spelling,
        )
