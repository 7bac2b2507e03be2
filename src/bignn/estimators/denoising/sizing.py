"""The smallest subsamples that do as well as their teacher on rows that neither has heard."""

import math
from typing import NamedTuple

import numpy as np

from bignn.estimators.denoising.subsamples import VALIDATION, Subsamples
from bignn.estimators.denoising.teacher import Teacher
from bignn.shards import Ensemble

_LEAST_HELD, _MOST_HELD = 20, 50_000
_LEAST_SIZE = 16
#: Bounds on the rows, and on the numbers, that a candidate may hold in memory.
_MOST_ROWS, _MOST_CELLS = 2**21, 2**26
#: However few the validation rows, a greater rise in error counts as measured.
_MOST_EXCESS = 0.005
#: A class may lose this much of its recall, and two standard errors more.
_RECALL_SLACK = 0.05


class Verdict(NamedTuple):
    size: int | None  # None if no subsamples are good enough
    error: float | None = None
    teacher_error: float | None = None


class Validation:
    """Up to a fifth of each class, with small classes over-represented and weighed down again."""

    def __init__(self, teacher: Teacher, places: np.ndarray, threads: int) -> None:
        self._rows, self._threads = teacher.pool.rows(places), threads
        targets, sizes = self._rows.targets, teacher.pool.class_sizes
        stands_for = teacher.class_weights * sizes / np.bincount(targets, minlength=len(sizes)).clip(1)
        weights = stands_for[targets]
        if self._rows.weights is not None:
            weights = weights * (self._rows.weights / self._rows.weights.max())
        self._weights = weights / weights.sum()
        self._teacher_wrong = teacher.labels(self._rows.X, without=self._rows.ids) != targets
        self.teacher_error = math.fsum(self._weights[self._teacher_wrong])

    def judge(self, student: Ensemble) -> tuple[bool, float]:
        """Whether a student is not measurably worse than the teacher, and its error."""
        targets = self._rows.targets
        wrong = student.answer(self._rows.X, "predictions", self._threads)[0] != targets
        excess = self._weights * (wrong.astype(int) - self._teacher_wrong)
        totals, losses, variances = (
            np.bincount(targets, each) for each in (self._weights, excess, excess**2)
        )
        overall = math.fsum(excess) <= min(math.sqrt(math.fsum(variances)), _MOST_EXCESS)
        each_class = (losses <= _RECALL_SLACK * totals + 2 * np.sqrt(variances)).all()
        return bool(overall and each_class), math.fsum(self._weights[wrong])


def least_size(teacher: Teacher, count: int, threads: int) -> Verdict:
    """Try `count` subsamples of growing size, while they hold fewer rows than the teacher; then all rows."""
    pool, sizes = teacher.pool, teacher.pool.class_sizes
    most_rows = min(_MOST_ROWS, _MOST_CELLS // pool.n_features)
    wanted = min(_MOST_HELD, most_rows // 4)
    quotas = np.minimum(sizes // 5, np.maximum(-(-wanted * sizes // len(pool)), wanted // (4 * len(sizes))))
    if quotas.sum() < _LEAST_HELD:
        return Verdict(None)
    held = pool.draw_by_class(VALIDATION, quotas)
    validation, left = Validation(teacher, held, threads), len(pool) - len(held)

    verdict = Verdict(None, validation.teacher_error, validation.teacher_error)
    if ladder := _ladder(min(left, min(len(pool), most_rows) // count)):
        subsamples = Subsamples(teacher, count, ladder[-1], threads, held)
        for size in ladder:
            if size > subsamples.relabelled:  # a call to the teacher may read all its files, so ask ahead
                subsamples.relabel(max(2048, 2 * size))
            good, error = validation.judge(subsamples.ensemble(size))
            if good and verdict.size:  # the next size confirms it, as one in so many tries may be luck
                break
            verdict = Verdict(size if good else None, error, validation.teacher_error)
    if verdict.size:
        return verdict
    if len(pool) <= most_rows:
        good, error = validation.judge(Subsamples(teacher, 1, left, threads, held).ensemble(left))
        if good:
            return Verdict(len(pool), error, validation.teacher_error)
    return Verdict(None, validation.teacher_error, validation.teacher_error)


def _ladder(most: int) -> list[int]:
    """16, 24, 32, 48, 64, 96, … up to `most`."""
    steps = (start << doubling for doubling in range(32) for start in (_LEAST_SIZE, _LEAST_SIZE * 3 // 2))
    return [size for size in steps if size <= most]
