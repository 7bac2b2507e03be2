"""Classification instability (CIS): the chance that two fits on independent samples disagree."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.model_selection import train_test_split
from sklearn.utils import check_consistent_length, check_scalar

_MOST_TEST_ROWS = 1000

_Sample = tuple[Any, Any]
_Trial = tuple[_Sample, _Sample, Any]  # two independent training samples, and test rows


class Instability(NamedTuple):
    """An estimate of CIS, between 0 and 1, and its standard error."""

    cis: float
    standard_error: float


def instability(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    n_rows: int | None = None,
    n_test: int | None = None,
    n_repeats: int = 10,
    random_state: int | np.random.Generator | None = 0,
) -> Instability:
    """Estimate the chance that two fits of a classifier, on independent samples, disagree at a new point.

    Each repeat fits two clones and counts their disagreements on test rows that neither saw. From data, the
    two training samples are disjoint random halves of the rows left after the test rows are held out. From
    a generator, all three are drawn afresh.

    Parameters
    ----------
    estimator : scikit-learn classifier
        It is cloned, never fitted.
    X : array-like of shape (n_samples, n_features), or callable
        The rows, in any form that the estimator takes, or a generator ``X(n_rows, rng)`` that returns rows
        and labels, such as ``bignn.datasets.simulation_1().sample``.
    y : array-like of shape (n_samples,), optional
        The labels. Needed with data; left out with a generator.
    n_rows : int, optional
        The size of each training sample. Needed with a generator; with data, the most there is room for.
    n_test : int, optional
        Test rows in each repeat. By default 1,000, or a fifth of the data if that is fewer.
    n_repeats : int, default=10
        At least 2.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds the samples. The estimator keeps its own seed.

    Returns
    -------
    Instability
        The mean over the repeats, and its standard error. With data the repeats share rows, so the error
        covers the luck of the splits and not that of the data set itself.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from bignn.datasets import ramp
    >>> cis, standard_error = instability(KNeighborsClassifier(1), ramp().sample, n_rows=1000)
    >>> round(cis, 1)
    0.3
    """
    if is_regressor(estimator):
        raise ValueError(f"Instability is defined for classifiers, and {estimator!r} is a regressor.")
    check_scalar(n_repeats, "n_repeats", Integral, min_val=2)
    for name, size in (("n_rows", n_rows), ("n_test", n_test)):
        if size is not None:
            check_scalar(size, name, Integral, min_val=1)

    draw: Callable[[np.random.Generator], _Trial]
    if callable(X):
        if y is not None or n_rows is None:
            raise ValueError("With a generator as X, give n_rows and leave out y.")
        draw = partial(_generate, X, n_rows, n_test or _MOST_TEST_ROWS)
    else:
        if y is None:
            raise ValueError("Give the labels y, or a generator such as a distribution's `sample` as X.")
        check_consistent_length(X, y)
        draw = partial(_split, X, y, *_split_sizes(len(y), n_rows, n_test))

    rng = np.random.default_rng(random_state)
    shares = [_disagreement(estimator, draw(rng)) for _ in range(n_repeats)]
    return Instability(float(np.mean(shares)), float(np.std(shares, ddof=1)) / math.sqrt(n_repeats))


def _disagreement(estimator: Any, trial: _Trial) -> float:
    *samples, test_rows = trial
    first, second = (np.asarray(clone(estimator).fit(*sample).predict(test_rows)) for sample in samples)
    return float(np.mean(first != second))


def _generate(sample: Callable[..., _Sample], n_rows: int, n_test: int, rng: np.random.Generator) -> _Trial:
    return sample(n_rows, rng), sample(n_rows, rng), sample(n_test, rng)[0]


def _split_sizes(available: int, n_rows: int | None, n_test: int | None) -> tuple[int, int]:
    n_test = n_test or max(1, min(_MOST_TEST_ROWS, available // 5))
    n_rows = n_rows or max(1, (available - n_test) // 2)
    if 2 * n_rows + n_test > available:
        raise ValueError(
            f"Two samples of {n_rows} and a test set of {n_test} need {2 * n_rows + n_test} rows, "
            f"but X has {available}."
        )
    return n_rows, n_test


def _split(X: Any, y: Any, n_rows: int, n_test: int, rng: np.random.Generator) -> _Trial:
    # Not stratified: the classes' shares vary between independent samples, and that is part of CIS.
    split = partial(train_test_split, random_state=int(rng.integers(2**32)))
    X_both, X_test, y_both, _ = split(X, y, train_size=2 * n_rows, test_size=n_test)
    X_first, X_second, y_first, y_second = split(X_both, y_both, train_size=n_rows)
    return (X_first, y_first), (X_second, y_second), X_test
