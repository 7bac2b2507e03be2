"""Small inputs that other k-NN tools get wrong."""

import numpy as np
import pytest
from naive import Naive
from sklearn.neighbors import KNeighborsClassifier

from bignn import BigNNClassifier, BigNNRegressor

algorithms = pytest.mark.parametrize("algorithm", ["auto", "scan", "tree"])


def column(*values):
    return np.array(values, float).reshape(-1, 1)


def among_far_rows(X, y, count=2000):
    """Enough other rows for a real index."""
    far = X[0] + 1000 + np.random.default_rng(0).integers(1000, size=(count, X.shape[1])).astype(X.dtype)
    return np.vstack([X, far]), [*y, *["other"] * count]


@algorithms
def test_a_time_stamp_does_not_swamp_a_small_gap(algorithm):
    X, query = np.zeros((2, 16)), np.zeros((1, 16))
    X[:, 3], query[:, 3] = [1.7e9 + 3, 1.7e9 + 1], 1.7e9
    for rows, y in [(X, ["far", "near"]), among_far_rows(X, ["far", "near"])]:
        assert BigNNClassifier(1, algorithm=algorithm).fit(rows, y).predict(query) == ["near"]


@algorithms
@pytest.mark.parametrize("batch", [1, 10_000])
def test_a_float32_offset_in_any_batch(algorithm, batch):
    X = np.full((2, 16), 4096, np.float32)
    X[:, 0] += [1, 0.25]
    for rows, y in [(X, ["a", "b"]), among_far_rows(X, ["a", "b"])]:
        model = BigNNClassifier(1, algorithm=algorithm).fit(rows, y)
        distances, ids = model.kneighbors(np.full((batch, 16), 4096, np.float32))
        assert (ids == 1).all() and (distances == 0.25).all()


@algorithms
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ties_have_one_answer(algorithm, n_jobs):
    rng = np.random.default_rng(0)
    X, y, queries = (
        rng.integers(2, size=(3000, 16)),
        rng.integers(2, size=3000),
        rng.integers(2, size=(60, 16)),
    )
    model = BigNNClassifier(5, algorithm=algorithm, n_jobs=n_jobs, random_state=4).fit(X, y)
    expected = Naive(X, y, 5, random_state=4).predict(queries)
    np.testing.assert_array_equal(model.predict(np.tile(queries, (40, 1))), np.tile(expected, 40))
    np.testing.assert_array_equal([model.predict([query])[0] for query in queries], expected)


def test_ties_favour_no_end_of_a_sorted_file():
    X, y = np.zeros((1000, 1)), np.arange(1000) >= 500
    shares = [
        BigNNClassifier(100, random_state=seed).fit(X, y).predict_proba([[0]])[0, 1] for seed in range(20)
    ]
    assert 0.45 < np.mean(shares) < 0.55


def test_leave_one_out_excludes_the_row_itself():
    y = np.array([0, 1, 1])
    ids = BigNNClassifier(1).fit(column(5, 5, 9), y).kneighbors(return_distance=False)
    assert y[ids[:2, 0]].tolist() == [1, 0]
    twins = BigNNClassifier(2).fit(np.zeros((50, 1)), np.arange(50) % 2).kneighbors(return_distance=False)
    assert twins.shape == (50, 2) and not (twins == np.arange(50)[:, None]).any()


def test_three_rows():
    X, y = column(0, 1, 10), ["a", "a", "b"]
    assert BigNNClassifier().fit(X, y).predict([[0]]) == ["a"]
    with pytest.raises(ValueError, match=r"n_neighbors=5 .* rows available: n_samples=3"):
        BigNNClassifier(5).fit(X, y)
    with pytest.raises(ValueError, match=r"n_neighbors=2 .* smallest of 2 shards: n_samples=1"):
        BigNNClassifier(2, n_shards=2).fit(X, y)
    with pytest.raises(ValueError, match=r"n_neighbors=4 .* n_samples=3"):
        BigNNClassifier(1).fit(X, y).kneighbors(X, 4)


def test_shards_with_different_classes():
    model = BigNNClassifier(1).fit(column(0, 10, 11, 30), [-7, 5, 5, 2**40], shards=[0, 0, 1, 1])
    assert model.predict([[10]]) == [5]
    assert model.predict_proba([[10]]).tolist() == [[0, 1, 0]]


@pytest.mark.parametrize(
    ("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity"), (1e200, r"1e\+200")]
)
def test_bad_numbers_are_named_with_their_place(value, name):
    X, y = np.ones((9, 4)), np.arange(9) % 2
    bad = X.copy()
    bad[7, 2] = value
    with pytest.raises(ValueError, match=f"{name} in row 7, column 2"):
        BigNNClassifier(1).fit(bad, y)
    with pytest.raises(ValueError, match=f"{name} in row 7, column 2"):
        BigNNClassifier(1).fit(X, y).predict(bad)


def test_numbers_that_float64_would_round_or_overflow():
    y = [0, 1]
    with pytest.raises(ValueError, match="row 1, column 0, which float64 would round"):
        BigNNClassifier(1).fit(np.array([[2**60], [2**60 + 1]]), y)
    assert BigNNClassifier(1).fit(np.array([[2**60], [2**61]]), y).predict(np.array([[2**62]])) == [1]
    with pytest.raises(ValueError, match="could overflow"):
        BigNNClassifier(1, scaling=[1e100]).fit(column(0, 1e100), y)
    with pytest.raises(ValueError, match="could overflow"):
        BigNNClassifier(1, scaling=[1e100]).fit(column(0, 1), y).predict([[1e100]])


def test_wrong_shapes():
    model = BigNNClassifier(1).fit(np.eye(3), ["a", "b", "c"])
    with pytest.raises(ValueError, match=r"X has 2 features, but .* expecting 3"):
        model.predict(np.ones((1, 2)))
    with pytest.raises(ValueError, match="0 sample"):
        BigNNClassifier(1).fit(np.empty((0, 3)), [])
    with pytest.raises(ValueError, match="the limit is 100,000"):
        BigNNClassifier(1).fit(np.zeros((2, 100_001)), [0, 1])
    with pytest.raises(ValueError, match="use fit_files"):
        BigNNClassifier(1).fit(np.broadcast_to(0.0, (2**31, 1)), np.broadcast_to(0, 2**31))
    none = np.empty((0, 3))
    assert model.predict(none).shape == (0,) and model.predict_proba(none).shape == (0, 3)
    assert model.kneighbors(none)[1].shape == (0, 1) and model.explain(none).num_rows == 0


@algorithms
def test_thousands_of_neighbours(algorithm):
    model = BigNNClassifier(3000, algorithm=algorithm).fit(column(*range(5000)), ["a"] * 1500 + ["b"] * 3500)
    assert model.predict_proba([[-1]]).tolist() == [[0.5, 0.5]]


def test_shards_are_not_cut_by_position():
    X = np.random.default_rng(0).normal(size=(900, 1)) + 100 * (np.arange(900) >= 600)[:, None]
    model = BigNNClassifier(1, n_shards=3).fit(X, ["a"] * 600 + ["b"] * 300)
    assert model.shard_votes([[100]]).tolist() == [[0, 3]]


def test_ties_within_shards_are_not_amplified():
    rng = np.random.default_rng(0)
    X, y = rng.random((100_100, 2)), np.where(rng.random(100_100) < 0.6, "b", "a")
    assert (BigNNClassifier(2, n_shards=1001).fit(X, y).predict(rng.random((50, 2))) == "b").all()


@algorithms
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_one_shard_is_scikit_learns_classifier(metric, weights, algorithm):
    rng = np.random.default_rng(0)
    X, y, queries = rng.normal(size=(3000, 7)), rng.choice(list("abcd"), 3000), rng.normal(size=(300, 7))
    ours = BigNNClassifier(6, metric=metric, weights=weights, algorithm=algorithm).fit(X, y)
    theirs = KNeighborsClassifier(6, metric=metric, weights=weights).fit(X, y)
    np.testing.assert_array_equal(ours.predict(queries), theirs.predict(queries))
    np.testing.assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-9)
    for mode in ("connectivity", "distance"):
        assert (
            abs(ours.kneighbors_graph(queries, mode=mode) - theirs.kneighbors_graph(queries, mode=mode)).max()
            < 1e-9
        )


@pytest.mark.parametrize("layout", ["fortran", "strided", "big-endian", "read-only", "list"])
def test_any_layout_of_an_array(layout):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 5)).astype(np.float32), rng.random(1500)
    given = {
        "fortran": np.asfortranarray(X),
        "strided": np.repeat(X, 2, axis=1)[:, ::2],
        "big-endian": X.astype(">f4"),
        "read-only": np.broadcast_to(X, X.shape),
        "list": X.tolist(),
    }[layout]
    np.testing.assert_array_equal(
        BigNNRegressor(3).fit(given, y).predict(given), BigNNRegressor(3).fit(X, y).predict(X)
    )


def test_the_model_keeps_its_own_rows():
    X = column(0, 10)
    model = BigNNClassifier(1).fit(X, ["a", "b"])
    X[:] = X[::-1].copy()
    assert model.predict([[1]]) == ["a"]
