"""The denoised classifier: bigNN's answers, kept at a few of its rows."""

import math
import numbers
import warnings
from copy import copy
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import clone

from bignn import theory
from bignn.estimators import parameters
from bignn.estimators.asking import EnsembleClassifier
from bignn.estimators.classifier import BigNNClassifier
from bignn.estimators.denoising import Teacher, least_student, student_of_size

MOST_SUBSAMPLES = 1000


class DenoisedBigNNClassifier(EnsembleClassifier):
    """A small, fast classifier: the majority of 1-NN over subsamples that a bigNN teacher has relabelled.

    `fit` fits a copy of the teacher, asks it about the drawn rows and lets it go. For a teacher that is
    already fitted, use `BigNNClassifier.denoise`.

    Parameters
    ----------
    teacher : BigNNClassifier, optional
        By default one that tunes itself. Its metric, scaling and encoding of data frames are kept.
    theta : float or "auto", default="auto"
        Each subsample holds ⌈N^theta⌉ rows, for 0 < theta ≤ 1. "auto" takes the smallest subsamples whose
        error on held-out rows is not measurably above the teacher's. Where there are none, it keeps the
        teacher's rows and rule, with a warning.
    n_subsamples : int, default=9
    n_jobs : int, optional
        How many threads to use. By default, all usable cores.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the draws, and the default teacher.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    theta_ : float
        Given as `theta`, it draws the same subsamples again.
    subsample_size_ : int
        The rows drawn for each subsample. A few more are added for each class that would be lost.
    n_subsamples_ : int
        1 if a subsample is all the rows, and 0 if the teacher was kept.
    validation_error_, teacher_error_ : float or None
        The errors that `theta="auto"` compared.
    n_samples_fit_ : int
        The rows kept, in all the subsamples together.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from bignn.datasets import simulation_1
    >>> X, y = simulation_1().sample(10_000)
    >>> teacher = BigNNClassifier(n_neighbors=15, n_shards=7)
    >>> model = DenoisedBigNNClassifier(teacher, theta=0.5).fit(X, y)
    >>> model.n_samples_fit_, model.predict([[-1] * 5, [2] * 5]).tolist()
    (900, [0, 1])
    """

    def __init__(
        self,
        teacher: BigNNClassifier | None = None,
        theta: float | str = "auto",
        n_subsamples: int = 9,
        *,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.teacher = teacher
        self.theta = theta
        self.n_subsamples = n_subsamples
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        shards: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit a copy of the teacher, and keep its answers at the drawn rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        sample_weight, shards, groups : array-like of shape (n_rows,), optional
            As in `BigNNClassifier.fit`. A row's chance to be drawn grows with its weight.

        Returns
        -------
        self
        """
        self._check_parameters()
        if self.teacher is not None and not isinstance(self.teacher, BigNNClassifier):
            raise ValueError(f"teacher must be a BigNNClassifier or None, not {self.teacher!r}")
        teacher = BigNNClassifier(random_state=self.random_state) if self.teacher is None else self.teacher
        return self._learn_from(self._directed(clone(teacher)).fit(X, y, sample_weight, shards, groups))

    def _check_parameters(self) -> None:
        theta = self.theta
        is_number = isinstance(theta, numbers.Real) and not isinstance(theta, bool)
        if not (0 < float(theta) <= 1 if is_number else isinstance(theta, str) and theta == "auto"):
            raise ValueError(f"theta must be 'auto' or a number above 0 and at most 1, not {theta!r}")
        if parameters.count("n_subsamples", self.n_subsamples) > MOST_SUBSAMPLES:
            raise ValueError(
                f"n_subsamples={self.n_subsamples} is more than the limit of {MOST_SUBSAMPLES:,}"
            )

    def _directed(self, teacher: BigNNClassifier) -> BigNNClassifier:
        """The teacher, under this estimator's limit on threads and wish for progress bars."""
        return teacher.set_params(
            n_jobs=teacher.n_jobs if self.n_jobs is None else self.n_jobs,
            verbose=teacher.verbose or self.verbose,
        )

    def _learn_from(self, model: BigNNClassifier) -> Self:
        self._check_parameters()
        teacher = Teacher(self._directed(copy(model)), parameters.seed_of(self.random_state))
        n_rows, count, threads = len(teacher.pool), int(self.n_subsamples), self._threads()
        if isinstance(self.theta, str):
            student = least_student(teacher, count, threads)
            theta = math.log(student.size, n_rows) if student.size < n_rows else 1.0
        else:
            theta = float(self.theta)
            student = student_of_size(teacher, count, theory.subsample_size(n_rows, theta), threads)

        if student.ensemble is not None:
            self._hold(student.ensemble, model.classes_, None, model._encoder)
            self.n_subsamples_ = student.ensemble.recipe.n_shards
        else:
            reason = "too few to validate on" if student.error is None else "needed for its accuracy"
            warnings.warn(
                f"The teacher's {n_rows:,} rows are {reason}, so the denoised model keeps them, and is no"
                " smaller or faster. Give theta to have subsamples all the same.",
                stacklevel=3,
            )
            kept = model._ensemble.changed(model._ensemble.recipe, model._ensemble.packs)
            self._hold(kept, model.classes_, model.shard_labels_, model._encoder)
            self.n_subsamples_ = 0
        self.theta_, self.subsample_size_ = theta, student.size
        self.validation_error_, self.teacher_error_ = student.error, student.teacher_error
        return self
