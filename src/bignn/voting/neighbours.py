"""Lists of neighbours, and how lists from different places become one."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bignn.search import Space


class Neighbours(NamedTuple):
    """For each query and shard, rows with the nearest first. Each field has shape (queries, shards, rows).

    Short lists are padded with an infinite distance and a weight of zero.
    """

    distances: np.ndarray  # the deciding ones
    ids: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    shards: np.ndarray

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Neighbours":
        return Neighbours(*map(function, self))

    def blank(self, shape: tuple[int, ...]) -> "Neighbours":
        """Lists of nothing but padding, with fields of the same types."""
        blank = self.map(lambda field: np.zeros(shape, field.dtype))
        blank.distances[:] = np.inf
        return blank

    def placed(self, index: Any, shape: tuple[int, ...]) -> "Neighbours":
        """These lists at `index` among blank ones."""
        if shape == self.ids.shape:
            return self
        larger = self.blank(shape)
        for whole, part in zip(larger, self, strict=True):
            whole[..., : part.shape[2]][index] = part
        return larger

    def picked(self, positions: np.ndarray) -> "Neighbours":
        """The rows at `positions`, of shape (queries, shards, any), in each list."""
        queries, shards, width = self.ids.shape
        flat = positions + width * np.arange(queries * shards).reshape(queries, shards, 1)
        return self.map(lambda field: field.take(flat))

    def last(self) -> "Neighbours":
        """The farthest row of each list."""
        return self.picked(np.isfinite(self.distances).sum(axis=2, keepdims=True) - 1)

    def pooled(self) -> "Neighbours":
        """One list a query, which is not yet in order."""
        return self.map(lambda field: field.reshape(len(field), 1, -1))

    def order(self, space: Space) -> np.ndarray:
        """The positions that sort each list."""
        order = np.argsort(self.distances, axis=2, kind="stable")
        ordered = np.take_along_axis(self.distances, order, axis=2)
        tied = ((ordered[..., 1:] == ordered[..., :-1]) & (ordered[..., 1:] < np.inf)).any(axis=2)
        order[tied] = np.lexsort((space.tie_ranks(self.ids[tied]), self.distances[tied]))
        return order

    def nearest(self, space: Space, ks: np.ndarray) -> "Neighbours":
        """Sort each list, and cut off what is past the `ks[j]` places of every list."""
        order = self.order(space)
        filled = np.cumsum(np.take_along_axis(self.weights, order, axis=2), axis=2)
        return self.picked(order[..., : 1 + (filled < ks[:, None]).sum(axis=2).max()])


def end_to_end(parts: Sequence[Neighbours]) -> Neighbours:
    """Each list followed by its continuation in the other parts, which is not yet in order."""
    return Neighbours(*(np.concatenate(fields, axis=2) for fields in zip(*parts, strict=True)))


def side_by_side(parts: Sequence[Neighbours]) -> Neighbours:
    """The lists of all the parts' shards."""
    width = max(part.ids.shape[2] for part in parts)
    parts = [part.placed(..., (*part.ids.shape[:2], width)) for part in parts]
    return Neighbours(*(np.concatenate(fields, axis=1) for fields in zip(*parts, strict=True)))
