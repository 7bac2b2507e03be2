"""Relabelled subsamples of a teacher's rows, and the ensemble of their 1-NN votes."""

import numpy as np

from bignn.estimators.denoising.pool import rank_in_run
from bignn.estimators.denoising.teacher import Teacher
from bignn.shards import Ensemble, Recipe, Rows
from bignn.voting import Rule

#: The random streams of the draws. Each shuffle of the rows has its own, from `FIRST_SHUFFLE` on.
VALIDATION, WITNESSES, FIRST_SHUFFLE = range(3)
#: How many rows of each class are looked at to see that it survives, and how many are added if it does not.
_WITNESSES, _RESCUED = 64, 8


class Subsamples:
    """Subsamples of any size. In a `trial`, the rows at the places `held` are neither drawn nor heard."""

    def __init__(self, teacher: Teacher, threads: int, held: np.ndarray) -> None:
        self._teacher, self._pool, self._threads, self._held = teacher, teacher.pool, threads, held
        self._held_ids = self._pool.rows(held).ids if len(held) else held
        n_classes = teacher.recipe.n_classes
        quotas = np.full(n_classes, np.clip(2**15 // n_classes, 4, _WITNESSES))
        self._witnesses = self._pool.draw_by_class(WITNESSES, quotas)
        self._shuffles: dict[int, np.ndarray] = {}
        self._places, self._labels = np.empty(0, np.int64), np.empty((2, 0), np.int32)

    def _shuffle(self, number: int, length: int) -> np.ndarray:
        if len(self._shuffles.get(number, ())) < length:
            self._shuffles[number] = self._pool.draw(FIRST_SHUFFLE + number, length)
        return self._shuffles[number][:length]

    def draw(self, count: int, size: int) -> np.ndarray:
        """The places of each subsample's rows.

        A shuffle is dealt out to as many subsamples as it can fill. Those share no row, which makes their
        votes less alike and their majority better.
        """
        hands = min(count, len(self._pool) // size)
        shuffles = (self._shuffle(number, hands * size) for number in range(-(-count // hands)))
        return np.vstack([shuffle.reshape(size, hands).T for shuffle in shuffles])[:count]

    def relabel(self, places: np.ndarray) -> None:
        """Ask the teacher, at once, about those of these rows and of the witnesses that are new."""
        new = np.setdiff1d(np.append(places, self._witnesses), self._places)
        if len(new):
            labels = self._teacher.labels(self._pool.rows(new).X, self._held_ids)
            places = np.append(self._places, new)
            order = np.argsort(places)
            self._places, self._labels = places[order], np.hstack([self._labels, labels])[:, order]

    def labels(self, places: np.ndarray, trial: bool) -> np.ndarray:
        """The teacher's classes for rows that it has been asked about."""
        return self._labels[int(trial), np.searchsorted(self._places, places)].astype(np.int32)

    def ensemble(self, count: int, size: int, trial: bool = False) -> Ensemble:
        """The vote of the subsamples. A class that wins at none of its witnesses lends some to them all."""
        drawn, witnesses = self.draw(count, size), self._witnesses
        self.relabel(drawn)
        if trial:
            # A copy of another row changes no nearest neighbour, and keeps the subsamples equal in size.
            gone, witnesses = np.isin(drawn, self._held), witnesses[~np.isin(witnesses, self._held)]
            drawn = np.where(gone, np.take_along_axis(drawn, gone.argmin(axis=1, keepdims=True), 1), drawn)
        witnesses = witnesses[np.argsort(self.labels(witnesses, trial), kind="stable")]
        X, classes = self._pool.rows(witnesses).X, self.labels(witnesses, trial)
        spare = rank_in_run(classes) < np.clip(size // _RESCUED, 1, _RESCUED)
        rescued = np.empty(0, np.int32)
        while True:
            added = np.tile(witnesses[spare & np.isin(classes, rescued)], (count, 1))
            ensemble = self._vote(np.hstack([drawn, added]), trial)
            (winners,) = ensemble.answer(X, "predictions", self._threads)
            lost = np.setdiff1d(classes, np.append(winners[winners == classes], rescued))
            if not len(lost):
                return ensemble
            rescued = np.append(rescued, lost)

    def _vote(self, places: np.ndarray, trial: bool) -> Ensemble:
        (count, size), taught = places.shape, self._teacher.recipe
        rows, labels = self._pool.rows(places.ravel()), self.labels(places.ravel(), trial)
        rows = Rows(rows.X, rows.ids, labels, shards=np.repeat(np.arange(count), size), names=rows.names)
        recipe = Recipe(taught.space, Rule(1), taught.n_classes, count, random=False)
        return Ensemble.build(recipe, rows, "auto", self._threads)
