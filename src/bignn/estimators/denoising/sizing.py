"""Subsamples of a given size, or the smallest that match their teacher on rows that neither has heard."""

import math
from typing import NamedTuple

import numpy as np

from bignn.estimators.denoising.subsamples import VALIDATION, Subsamples
from bignn.estimators.denoising.teacher import Teacher
from bignn.shards import Ensemble

_LEAST_HELD, _MOST_HELD = 20, 100_000
_LEAST_SIZE = 16
#: Bounds on the rows, and on the numbers, that a candidate may hold in memory.
_MOST_ROWS, _MOST_CELLS = 2**21, 2**26
#: A rise in error is measurable from two of its standard errors, or from one of a test set of this size if
#: that is more. However few the rows, a rise past the cap is.
_TEST_ROWS, _MOST_RISE = 10_000, 0.005
#: A poor student's rise is noisy too, so noise excuses at most this share of the teacher's error.
_MOST_EXCUSED = 0.15
#: A class may lose this much of its recall, and two standard errors more.
_RECALL_SLACK = 0.05
#: A call to the teacher may read all its files, so the first asks about this many rows a subsample.
_ASK_AHEAD = 2048


class Student(NamedTuple):
    ensemble: Ensemble | None  # None if no subsamples are good enough
    size: int
    error: float | None = None
    teacher_error: float | None = None


class _Trial(NamedTuple):
    size: int
    error: float
    good: bool  # whether the error is not measurably above the teacher's
    fair: bool  # the same by two of the test set's standard errors, which must do if no size is good


class _Validation:
    """Held-out rows, of which a small class has more than its share, and is weighed down again."""

    def __init__(self, teacher: Teacher, held: np.ndarray, answers: np.ndarray, threads: int) -> None:
        self._rows, self._threads = teacher.pool.rows(held), threads
        targets, sizes = self._rows.targets, teacher.pool.class_sizes
        weights = (teacher.class_weights * sizes / np.bincount(targets, minlength=len(sizes)).clip(1))[
            targets
        ]
        if self._rows.weights is not None:
            weights *= self._rows.weights / self._rows.weights.max()
        self._weights, self._teacher_wrong = weights / math.fsum(weights), answers != targets
        self.teacher_error = error = min(1.0, math.fsum(self._weights[self._teacher_wrong]))
        self._test_noise = math.sqrt(error * (1 - error) / _TEST_ROWS)

    def judge(self, size: int, student: Ensemble) -> _Trial:
        targets = self._rows.targets
        wrong = student.answer(self._rows.X, "predictions", self._threads)[0] != targets
        rises = self._weights * (wrong.astype(int) - self._teacher_wrong)
        totals, losses, variances = (np.bincount(targets, each) for each in (self._weights, rises, rises**2))
        rise = math.fsum(rises)
        excused = min(2 * math.sqrt(math.fsum(variances)), _MOST_EXCUSED * self.teacher_error)
        sound = rise <= _MOST_RISE and bool((losses <= _RECALL_SLACK * totals + 2 * np.sqrt(variances)).all())
        good, fair = (sound and rise <= max(excused, times * self._test_noise) for times in (1, 2))
        return _Trial(size, math.fsum(self._weights[wrong]), good, fair)


def student_of_size(teacher: Teacher, count: int, size: int, threads: int) -> Student:
    subsamples = Subsamples(teacher, threads, np.empty(0, np.int64))
    return Student(subsamples.ensemble(1 if size == len(teacher.pool) else count, size), size)


def least_student(teacher: Teacher, count: int, threads: int) -> Student:
    """Try `count` subsamples of growing size, up to all the rows among them; then all the rows as one."""
    pool, sizes, n_rows = teacher.pool, teacher.pool.class_sizes, len(teacher.pool)
    most_rows = min(_MOST_ROWS, _MOST_CELLS // pool.n_features)
    wanted = min(_MOST_HELD, most_rows // 4)
    quotas = np.minimum(sizes // 5, np.maximum(-(-wanted * sizes // n_rows), wanted // (4 * len(sizes))))
    if quotas.sum() < _LEAST_HELD:
        return Student(None, n_rows)
    held = pool.draw_by_class(VALIDATION, quotas)
    subsamples, most = Subsamples(teacher, threads, held), min(n_rows, most_rows) // count
    ladder, asked = _ladder(most), min(_ASK_AHEAD, most)
    subsamples.relabel(np.append(held, subsamples.draw(count, asked)) if ladder else held)
    validation = _Validation(teacher, held, subsamples.labels(held, trial=True), threads)

    def tried(count: int, size: int) -> _Trial:
        return validation.judge(size, subsamples.ensemble(count, size, trial=True))

    def student(count: int, trial: _Trial) -> Student:
        ensemble = subsamples.ensemble(count, trial.size)
        return Student(ensemble, trial.size, trial.error, validation.teacher_error)

    trials: list[_Trial] = []
    for size in ladder:
        if size > asked:
            asked = min(2 * size, most)
            subsamples.relabel(subsamples.draw(count, asked))
        trials.append(tried(count, size))
        # One in so many tries may pass by luck, so the next size must confirm it.
        if len(trials) > 1 and trials[-2].good and trials[-1].good:
            return student(count, trials[-2])
    if trials and trials[-1].fair:
        return student(count, trials[-1])
    if n_rows <= most_rows and (whole := tried(1, n_rows)).fair:
        return student(1, whole)
    return Student(None, n_rows, validation.teacher_error, validation.teacher_error)


def _ladder(most: int) -> list[int]:
    """16, 24, 32, 48, 64, 96, … and last `most`."""
    steps = (start << doubling for doubling in range(32) for start in (_LEAST_SIZE, _LEAST_SIZE * 3 // 2))
    return [size for size in steps if 1.2 * size < most] + [most] * (most >= _LEAST_SIZE)
