"""Relabelled subsamples of a teacher's rows, and the ensemble of their 1-NN votes."""

from dataclasses import replace

import numpy as np

from bignn.estimators.denoising.pool import rank_in_run
from bignn.estimators.denoising.teacher import Teacher
from bignn.shards import Ensemble, Recipe, Rows
from bignn.voting import Rule

#: The random streams of the draws. Subsample i has the stream `FIRST_SUBSAMPLE + i`.
VALIDATION, WITNESSES, FIRST_SUBSAMPLE = range(3)
#: How many rows of each class are looked at to see that it survives, and how many are added if it does not.
_WITNESSES, _RESCUED = 64, 8


class Subsamples:
    """Subsamples of any size up to `most`. The rows at the places `held` are neither drawn nor heard."""

    def __init__(
        self, teacher: Teacher, count: int, most: int, threads: int, held: np.ndarray | None = None
    ) -> None:
        self._teacher, self._threads, pool = teacher, threads, teacher.pool
        self._without = None if held is None else pool.rows(held).ids
        held = np.empty(0, np.int64) if held is None else held
        draws = (pool.draw(FIRST_SUBSAMPLE + number, most + len(held)) for number in range(count))
        self._draws = np.array([draw[~np.isin(draw, held)][:most] for draw in draws])
        n_classes = teacher.recipe.n_classes
        witnesses = pool.draw_by_class(
            WITNESSES, np.full(n_classes, np.clip(2**15 // n_classes, 4, _WITNESSES))
        )
        self._witnesses = witnesses[~np.isin(witnesses, held)]
        self._places, self._labels = np.empty(0, np.int64), np.empty(0, np.int32)
        self.relabelled = 0  # the size up to which the teacher has been asked

    def relabel(self, size: int) -> None:
        """Ask the teacher, once, about all the rows that subsamples of this size need."""
        new = np.setdiff1d(np.append(self._draws[:, :size], self._witnesses), self._places)
        if len(new):
            labels = self._teacher.labels(self._teacher.pool.rows(new).X, self._without)
            places = np.append(self._places, new)
            order = np.argsort(places)
            self._places, self._labels = places[order], np.append(self._labels, labels)[order]
        self.relabelled = size

    def _rows(self, places: np.ndarray) -> Rows:
        rows = self._teacher.pool.rows(places)
        return Rows(rows.X, rows.ids, self._labels[np.searchsorted(self._places, places)].astype(np.int32))

    def ensemble(self, size: int) -> Ensemble:
        """The vote of the subsamples. A class that wins at none of its witnesses lends some to them all."""
        if size > self.relabelled:
            self.relabel(size)
        witnesses = self._rows(self._witnesses)
        by_class = np.argsort(witnesses.targets, kind="stable")
        spare = by_class[rank_in_run(witnesses.targets[by_class]) < np.clip(size // _RESCUED, 1, _RESCUED)]
        rescued = np.empty(0, np.int32)
        while True:
            added = self._witnesses[spare[np.isin(witnesses.targets[spare], rescued)]]
            ensemble = self._vote(np.hstack([self._draws[:, :size], np.tile(added, (len(self._draws), 1))]))
            (winners,) = ensemble.answer(witnesses.X, "predictions", self._threads)
            lost = np.setdiff1d(witnesses.targets, np.append(winners[winners == witnesses.targets], rescued))
            if not len(lost):
                return ensemble
            rescued = np.append(rescued, lost)

    def _vote(self, places: np.ndarray) -> Ensemble:
        (count, size), taught = places.shape, self._teacher.recipe
        rows = replace(self._rows(places.ravel()), shards=np.repeat(np.arange(count), size))
        recipe = Recipe(taught.space, Rule(1), taught.n_classes, count, random=False)
        return Ensemble.build(recipe, rows, "auto", self._threads)
