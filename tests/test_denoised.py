import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from naive import Naive
from naive_denoised import denoised
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import bignn
from bignn import BigNNClassifier, DenoisedBigNNClassifier, datasets
from bignn.estimators.denoising import Teacher, pool

KEPT = "ignore:The teacher's .* rows are"


def three_classes(n_rows, seed=0, rounded=False):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows)
    X = rng.normal(size=(n_rows, 3)) + 1.5 * np.eye(3)[y]
    return X.round() if rounded else X, np.array(["a", "b", "c"])[y]


def assert_same_model(first, second, queries):
    assert first.explain(queries).equals(second.explain(queries))


@pytest.mark.parametrize(
    ("settings", "theta", "count", "rounded"),
    [
        ({"n_neighbors": 5}, 0.6, 9, False),
        ({"n_neighbors": 3, "n_shards": 5}, 0.6, 4, True),
        ({"n_neighbors": 4, "n_shards": 3, "vote": "soft", "metric": "manhattan"}, 0.8, 5, True),
        ({"n_neighbors": 3, "n_shards": 5, "vote": "selective", "metric": "cosine"}, 0.7, 1, False),
        ({"n_neighbors": 7, "scaling": [1, 3, 0.5], "class_weight": {"a": 2}, "random_state": 5}, 1, 9, True),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_equals_the_naive_classifier(settings, theta, count, rounded, weighted):
    (X, y), queries = three_classes(240, rounded=rounded), three_classes(40, 1, rounded)[0]
    weights = np.random.default_rng(2).choice([0, 0.5, 1, 3], len(X)) if weighted else None
    model = DenoisedBigNNClassifier(BigNNClassifier(**settings), theta, count, random_state=7)
    model.fit(X, y, sample_weight=weights)
    teacher = Naive(X, y, **settings, sample_weight=weights)
    expected = denoised(teacher, theta, count, 7, settings.get("random_state", 0))
    assert_array_equal(model.predict(queries), expected.predict(queries))
    assert_array_equal(model.shard_votes(queries), expected.shard_votes(queries))
    assert_allclose(model.predict_proba(queries), expected.predict_proba(queries), atol=1e-12)
    assert model.n_samples_fit_ == len(expected.X) == model.n_subsamples_ * model.subsample_size_


def _unlike_repetition(estimator):
    if estimator.theta == "auto":
        return {}
    return {"check_sample_weight_equivalence_on_dense_data": "repeating rows changes which are drawn"}


@pytest.mark.filterwarnings(KEPT)
@parametrize_with_checks(
    [DenoisedBigNNClassifier(BigNNClassifier(3)), DenoisedBigNNClassifier(BigNNClassifier(3), theta=0.8)],
    expected_failed_checks=_unlike_repetition,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_denoise_equals_fit_and_leaves_the_teacher_alone():
    X, y = three_classes(3000)
    teacher = BigNNClassifier(5, n_shards=3).fit(X, y)
    before = pickle.dumps(teacher)
    small = teacher.denoise(0.5, 5, n_jobs=1)
    assert pickle.dumps(teacher) == before
    assert_same_model(small, DenoisedBigNNClassifier(teacher, 0.5, 5).fit(X, y), X[:50])
    assert not teacher.denoise(0.5, 5, random_state=1).explain(X[:50]).equals(small.explain(X[:50]))


def test_only_the_drawn_rows_are_kept():
    X, y = three_classes(3000)
    small = BigNNClassifier(5).fit(X, y).denoise(0.5, 3)
    stored = pickle.dumps(small)
    assert sum(row.tobytes() in stored for row in X) == small.n_samples_fit_ == 3 * 55


@pytest.mark.parametrize("theta", [0.6, "auto"])
@pytest.mark.parametrize("n_shards", [1, 5])
def test_packs_blocks_and_folders_change_nothing(theta, n_shards, tmp_path, monkeypatch):
    X, y = datasets.two_gaussians(2).sample(4000)
    weights = 1 + np.arange(4000) % 3
    expected = BigNNClassifier(9, n_shards=n_shards).fit(X, y, weights).denoise(theta)
    assert expected.n_subsamples_ == 9
    grown = BigNNClassifier(9, n_shards=n_shards).fit(X[:3700], y[:3700], weights[:3700])
    grown.partial_fit(X[3700:], y[3700:], sample_weight=weights[3700:]).save(tmp_path / "teacher")
    monkeypatch.setattr(pool, "_BLOCK", 300)
    loaded = bignn.load(tmp_path / "teacher")
    assert len(loaded._ensemble.packs) > 1
    loaded.denoise(theta, n_jobs=1).save(tmp_path / "small")
    small = bignn.load(tmp_path / "small")
    assert_same_model(small, expected, X[:50])
    assert (small.theta_, small.validation_error_) == (expected.theta_, expected.validation_error_)


def test_id_columns_and_the_encoding_of_tables_are_kept(tmp_path):
    X, y = three_classes(600)
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0.7, "high", "low"), "label": y})
    frame.assign(name=[f"row {n}" for n in range(600)]).to_csv(tmp_path / "rows.csv", index=False)
    teacher = bignn.fit_files(
        tmp_path / "rows.csv", label="label", id="name", out=tmp_path / "model", estimator=BigNNClassifier(9)
    )
    small = teacher.denoise(theta=1)
    assert_array_equal(small.predict(frame), teacher.predict(frame))
    assert small.explain(frame[:3])["id"].to_pylist() == ["row 0", "row 1", "row 2"]


@pytest.mark.parametrize("settings", [{}, {"weights": "distance"}, {"n_shards": 3, "vote": "pooled"}])
@pytest.mark.parametrize("weighted", [False, True])
def test_held_rows_have_no_say_in_one_shard(settings, weighted):
    X, y = three_classes(300, rounded=not settings.get("weights"))
    weights = np.random.default_rng(0).choice([0.125, 0.25, 2], 300) if weighted else np.ones(300)
    held = np.arange(0, 300, 3)
    model = BigNNClassifier(4, **settings).fit(X, y, weights)
    without = Naive(X, y, 4, **settings, sample_weight=weights * (np.arange(300) % 3 > 0))
    assert_array_equal(model.classes_[Teacher(model, 0).labels(X[held], held)[1]], without.predict(X[held]))


@pytest.mark.parametrize(
    ("settings", "own_shards"),
    [
        ({"n_neighbors": 1}, False),
        ({"n_neighbors": 5, "weights": "distance"}, False),
        ({"n_neighbors": 1, "n_shards": 3}, False),
        ({"n_neighbors": 3, "n_shards": 3, "vote": "soft"}, False),
        ({"n_neighbors": 3, "n_shards": 5, "vote": "selective"}, False),
        ({"n_neighbors": 3}, True),
    ],
)
@pytest.mark.filterwarnings(KEPT)
def test_validation_sees_no_skill_in_random_labels(settings, own_shards):
    """A row that voted for itself, or for its neighbours' labels, would bring the errors far below ½."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(5000, 2)), rng.integers(2, size=5000)
    shards = rng.integers(3, size=5000) if own_shards else None
    small = BigNNClassifier(**settings).fit(X, y, shards=shards).denoise(n_subsamples=1)
    assert small.teacher_error_ == pytest.approx(0.5, abs=0.045)
    assert small.validation_error_ == pytest.approx(0.5, abs=0.045)


@pytest.mark.parametrize(
    "settings", [{"n_shards": 5}, {"weights": "distance"}, {"n_shards": 5, "early_stop": 0.2}]
)
def test_auto_is_small_and_as_good_as_the_teacher(settings):
    distribution = datasets.two_gaussians(3)
    (X, y), (queries, _) = distribution.sample(20_000), distribution.sample(20_000, 1)
    teacher = BigNNClassifier(15, **settings).fit(X, y)
    small = teacher.denoise()
    assert small.n_samples_fit_ < 5000
    regrets = [distribution.regret(queries, model.predict(queries)) for model in (small, teacher)]
    assert regrets[0] < regrets[1] + 0.005
    assert_same_model(small, teacher.denoise(small.theta_), queries[:200])


def test_a_distance_weighted_teacher_still_removes_noise():
    X, y = np.arange(40.0)[:, None], np.arange(40) >= 20
    noisy = y ^ (np.arange(40) == 5)
    small = BigNNClassifier(5, weights="distance").fit(X, noisy).denoise(theta=1)
    assert_array_equal(small.predict(X), y)


def test_auto_keeps_every_row_of_a_fine_pattern():
    rng = np.random.default_rng(0)
    X = rng.random((6000, 2))
    teacher = BigNNClassifier(1).fit(X[:5000], (12 * X[:5000]).astype(int).sum(axis=1) % 2)
    small = teacher.denoise()
    assert (small.theta_, small.n_subsamples_) == (1, 1)
    assert_array_equal(small.predict(X[5000:]), teacher.predict(X[5000:]))


def test_auto_keeps_a_teacher_that_no_nearest_neighbour_matches(tmp_path):
    X, y = datasets.two_gaussians(60, bayes_risk=0.05).sample(3000)
    BigNNClassifier(45).fit(X[:2000], y[:2000]).save(tmp_path / "teacher")
    teacher = bignn.load(tmp_path / "teacher")
    with pytest.warns(UserWarning, match="2,000 rows are needed for its accuracy"):
        kept = teacher.denoise()
    kept.save(tmp_path / "kept")
    assert kept.n_subsamples_ == 0
    assert_array_equal(bignn.load(tmp_path / "kept").predict(X[2000:]), teacher.predict(X[2000:]))


def test_auto_keeps_a_teacher_too_small_to_validate():
    with pytest.warns(UserWarning, match="3 rows are too few"):
        model = DenoisedBigNNClassifier().fit([[0], [1], [10]], ["a", "a", "b"])
    assert model.validation_error_ is None
    assert model.predict([[0.2]]).tolist() == ["a"]


@pytest.mark.parametrize("theta", [0.1, 0.5, "auto"])
@pytest.mark.parametrize("n_rare", [2, 5, 40])
def test_rare_classes_survive(theta, n_rare):
    rng = np.random.default_rng(n_rare)
    y = np.repeat([0, 1, 2], [10_000, n_rare, n_rare])
    X = rng.normal(size=(len(y), 2)) + np.array([[0, 0], [100, 0], [0, 100]])[y]
    with warnings.catch_warnings(action="error"):
        small = BigNNClassifier(3).fit(X, y).denoise(theta)
    assert small.predict([[0, 0], [100, 0], [0, 100]]).tolist() == [0, 1, 2]
    assert small.n_samples_fit_ < 2000


def test_auto_keeps_the_recall_of_a_small_class():
    """Its error is too small a part of the whole to notice."""
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [20_000, 20_000, 100])
    spots = np.array([[0, 0], [1, 0], *([x, 5] for x in range(-8, 12, 4))])
    X = rng.normal(size=(len(y), 2)) * np.where(y < 2, 1, 0.1)[:, None]
    X += spots[np.where(y < 2, y, 2 + np.arange(len(y)) % 5)]
    X[:2000, 0], X[:2000, 1] = rng.uniform(-10, 10, 2000), rng.normal(3.5, 0.2, 2000)
    with warnings.catch_warnings(action="ignore"):
        small = BigNNClassifier(5).fit(X, y).denoise()
    assert small.predict(spots[2:]).tolist() == [2] * 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"theta": 0}, "theta must be"),
        ({"theta": 1.5}, "theta must be"),
        ({"theta": "best"}, "theta must be"),
        ({"theta": float("nan")}, "theta must be"),
        ({"n_subsamples": 0}, "n_subsamples must be"),
        ({"n_subsamples": 10**6}, "limit of 1,000"),
        ({"teacher": KNeighborsClassifier()}, "teacher must be a BigNNClassifier"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        DenoisedBigNNClassifier(**settings).fit(*three_classes(30))


def test_an_unfitted_model_cannot_be_denoised():
    with pytest.raises(NotFittedError):
        BigNNClassifier().denoise()


def test_auto_does_not_hide_a_doubled_error_in_its_noise(data_folder):
    table = pd.read_parquet(data_folder / "occupancy.parquet").sample(frac=1, random_state=0)
    X, y = table.drop(columns="label").to_numpy(), table["label"].to_numpy()
    teacher = BigNNClassifier(3, scaling="standard").fit(X, y)
    for seed in range(3):
        small = teacher.denoise(random_state=seed)
        assert small.validation_error_ < 1.3 * small.teacher_error_
