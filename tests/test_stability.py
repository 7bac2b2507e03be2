import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from bignn.datasets import ramp
from bignn.stability import instability

# Two 1-NN fits on the ramp give independent labels at x, so they disagree with chance ∫2x(1 − x)dx.
ONE_NEIGHBOUR_CIS = 1 / 3


def test_cis_from_a_generator_is_the_known_one():
    estimator = KNeighborsClassifier(1)
    cis, error = instability(estimator, ramp().sample, n_rows=1000, n_repeats=20)
    assert cis == pytest.approx(ONE_NEIGHBOUR_CIS, abs=3 * error)
    assert error < 0.01
    assert not hasattr(estimator, "classes_")


def test_cis_from_data_sorted_by_class_is_the_known_one():
    X, y = ramp().sample(10_000)
    order = np.argsort(y)
    cis, _ = instability(KNeighborsClassifier(1), X[order], y[order])
    assert cis == pytest.approx(ONE_NEIGHBOUR_CIS, abs=0.02)


def test_standard_error_matches_the_spread_across_seeds():
    results = [
        instability(
            KNeighborsClassifier(5), ramp().sample, n_rows=60, n_test=100, n_repeats=4, random_state=s
        )
        for s in range(40)
    ]
    estimates, errors = np.array(results).T
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(estimates.std(ddof=1), rel=0.3)


@pytest.mark.parametrize(
    ("options", "sizes"), [({}, [40, 20, 40, 20]), ({"n_rows": 7, "n_test": 3}, [7, 3, 7, 3])]
)
def test_the_two_samples_and_the_test_rows_are_disjoint(options, sizes):
    seen = []

    class Recorder(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            assert np.array_equal(X[:, 0] % 2, y)
            seen.append(set(X[:, 0]))
            return self

        def predict(self, X):
            seen.append(set(X[:, 0]))
            return np.zeros(len(X))

    ids = np.arange(101)
    assert instability(Recorder(), ids[:, None], ids % 2, n_repeats=2, **options) == (0, 0)
    first, test, second, same_test = seen[:4]
    assert [len(rows) for rows in seen[:4]] == sizes
    assert test == same_test
    assert len(first | second | test) == sum(sizes[:3])
    assert seen[4] != first


def test_frames_text_labels_and_pipelines_give_the_same_result():
    X, y = ramp().sample(300)
    frame = pd.DataFrame({"x": X[:, 0], "site": "north"}, index=np.arange(300)[::-1])
    encode = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    labels = pd.Series(np.array(["no", "yes"])[y])
    plain = instability(KNeighborsClassifier(3), X.tolist(), y.tolist(), n_repeats=3)
    assert instability(make_pipeline(encode, KNeighborsClassifier(3)), frame, labels, n_repeats=3) == plain
    assert instability(KNeighborsClassifier(3), X, y, n_repeats=3, random_state=1) != plain


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ((ramp().sample,), {}, "give n_rows"),
        ((ramp().sample, [0, 1]), {"n_rows": 5}, "leave out y"),
        ((ramp(),), {"n_rows": 5}, "`sample`"),
        (ramp().sample(2), {}, "need 3 rows"),
        (ramp().sample(20), {"n_rows": 9}, "need 22 rows"),
        (ramp().sample(20), {"n_test": 0}, "n_test"),
        (ramp().sample(20), {"n_repeats": 1}, "n_repeats"),
        ((np.zeros((9, 1)), np.zeros(8)), {}, "inconsistent"),
    ],
)
def test_bad_arguments_are_refused(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        instability(KNeighborsClassifier(1), *data, **options)


def test_a_regressor_is_refused():
    with pytest.raises(ValueError, match="regressor"):
        instability(KNeighborsRegressor(), *ramp().sample(50))
