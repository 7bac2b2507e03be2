"""What a site sends back, and its file. docs/sites.md describes the format."""

import gzip
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bignn.sites import records
from bignn.sites.records import PathLike, list_of, optional, require, whole
from bignn.tables.options import printable
from bignn.tables.writing import appearing
from bignn.voting import WEIGHTS

VERSION = 1
MOST_NUMBERS = 2**28  # in one file


def _is_digest(value: Any) -> bool:
    return type(value) is str and bool(re.fullmatch("[0-9a-f]{16}", value))


_FIELDS: dict[str, records.Check] = {
    "name": optional(records.is_text),
    "classes": records.is_class_list,
    "class_counts": list_of(whole(0)),
    "n_neighbors": whole(1),
    "rows_digest": _is_digest,
    "n_queries": whole(0),
    "query_digests": list_of(_is_digest),
    "shares": lambda value: type(value) is bool,
    "nearest": optional(
        records.record_of(
            {
                "places": whole(1),
                "width": whole(1, MOST_NUMBERS),
                "space_digest": _is_digest,
                "weighting": records.among(WEIGHTS),
                "n_features": whole(1, 2**24),
                "class_weights": list_of(records.CLASS_WEIGHT),
            }
        )
    ),
}


class Nearest(NamedTuple):
    """Each query's nearest rows at a site, padded with an infinite distance and a weight of zero."""

    distances: np.ndarray  # (queries, width)
    labels: np.ndarray  # positions among the site's classes
    weights: np.ndarray  # how many places each row fills
    places: int  # how many places were to be filled
    space_digest: str
    weighting: str
    n_features: int
    class_weights: list[float]


@dataclass(frozen=True, eq=False)
class Votes:
    """One site's answer to some queries. `vote` makes it, and its file holds nothing else.

    Attributes
    ----------
    name : str or None
        What the site calls itself.
    classes : list
        The site's labels.
    class_counts : list of int
        How many rows it has of each.
    n_neighbors : int
        The k of its model.
    rows_digest : str
        Tells when the same rows vote twice.
    query_digests : list of str
        One for each column of the queries that was read. They tell when sites answer different queries.
    winners : ndarray of shape (n_queries,)
        For each query, the position in `classes` of the class that the site chose.
    shares : ndarray of shape (n_queries, n_classes) or None
        Its class probabilities, if it agreed to send them.
    nearest : Nearest or None
        The distances, labels and weights of its nearest rows, if it agreed to send them.
    """

    name: str | None
    classes: list[Any]
    class_counts: list[int]
    n_neighbors: int
    rows_digest: str
    query_digests: list[str]
    winners: np.ndarray
    shares: np.ndarray | None = None
    nearest: Nearest | None = None
    origin: str | None = field(default=None, repr=False)  # the file that it was read from, for messages

    @property
    def n_rows(self) -> int:
        return sum(self.class_counts)

    def record(self) -> dict[str, Any]:
        """Everything but the arrays, as the first line of the file has it."""
        nearest = self.nearest and {
            "width": self.nearest.distances.shape[1],
            **{name: getattr(self.nearest, name) for name in Nearest._fields[3:]},
        }
        derived = {"n_queries": len(self.winners), "shares": self.shares is not None, "nearest": nearest}
        return {name: derived[name] if name in derived else getattr(self, name) for name in _FIELDS}

    def save(self, path: PathLike) -> None:
        """Write a vote file, which appears only when it is complete."""
        record = self.record()
        arrays = [self.winners, *([] if self.shares is None else [self.shares]), *(self.nearest or ())[:3]]
        with (
            appearing(path) as partial,
            partial.open("wb") as raw,
            gzip.GzipFile("", "wb", compresslevel=4, fileobj=raw, mtime=0) as file,
        ):
            file.write(records.written("votes", VERSION, record))
            for array, (dtype, _) in zip(arrays, _layout(record), strict=True):
                file.write(np.asarray(array, dtype).tobytes())

    @classmethod
    def load(cls, path: PathLike) -> "Votes":
        """Read a vote file, raising ValueError if it is damaged or makes no sense."""
        with records.reading(path, "a vote file"), gzip.open(Path(path)) as file:
            record = records.parsed(file.readline(records.LONGEST_RECORD + 1), "votes", VERSION, _FIELDS)
            arrays: list[Any] = [_read_array(file, *each) for each in _layout(record)]
            require(not file.read(1), "it goes on past its end")
            del record["n_queries"]
            record["winners"] = arrays.pop(0)
            record["shares"] = arrays.pop(0) if record["shares"] else None
            if record["nearest"]:
                del record["nearest"]["width"]
                record["nearest"] = Nearest(*arrays, **record["nearest"])
            votes = cls(**record, origin=printable(path))
            _check(votes)
        return votes


def check_size(n_queries: int, n_shares: int, width: int) -> None:
    """Refuse more numbers than a vote file may hold."""
    size = n_queries * (1 + n_shares + 3 * width)
    require(
        size <= MOST_NUMBERS,
        f"these votes take {size:,} numbers, and the limit is {MOST_NUMBERS:,}. Split the queries.",
    )


def _layout(record: dict[str, Any]) -> list[tuple[str, tuple[int, ...]]]:
    """The type and shape of each array that follows a record."""
    n_queries, n_shares = record["n_queries"], len(record["classes"]) * record["shares"]
    width = record["nearest"]["width"] if record["nearest"] else 0
    check_size(n_queries, n_shares, width)
    lists = [(dtype, (n_queries, width)) for dtype in ("<f8", "<i4", "<f8") if width]
    return [("<i4", (n_queries,)), *[("<f8", (n_queries, n_shares))] * bool(n_shares), *lists]


def _read_array(file: gzip.GzipFile, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    size = np.dtype(dtype).itemsize * math.prod(shape)
    data = file.read(size)
    require(len(data) == size, "it is cut short")
    return np.frombuffer(data, dtype).reshape(shape)


def _within(values: np.ndarray, least: float, most: float) -> bool:
    return bool(((values >= least) & (values <= most)).all())


def _check(votes: Votes) -> None:
    """Kernels index with the labels unchecked, and add up the rest."""
    n_classes = len(votes.classes)
    require(len(votes.class_counts) == n_classes and whole(1)(votes.n_rows), "its class counts make no sense")
    require(_within(votes.winners, 0, n_classes - 1), "it votes for a class that it does not list")
    if votes.shares is not None:
        sound = _within(votes.shares, 0, 1) and _within(votes.shares.sum(axis=1), 1 - 1e-9, 1 + 1e-9)
        require(sound, "its class shares do not add up to 1")
    if nearest := votes.nearest:
        require(len(nearest.class_weights) == n_classes, "its class weights make no sense")
        require(_within(nearest.labels, 0, n_classes - 1), "a neighbour has a class that it does not list")
        real = nearest.weights > 0
        sound = _within(nearest.weights, 0, nearest.places) and _within(nearest.distances, 0, np.inf)
        sound = sound and bool(real[:, 0].all()) and np.array_equal(real, nearest.distances < np.inf)
        require(sound, "its neighbours' distances or weights make no sense")
