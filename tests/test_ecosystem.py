"""The estimators stand in for scikit-learn's, wherever those are used."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bignn import BigNNClassifier, BigNNRegressor, datasets
from bignn.voting import VOTES

X, y = datasets.simulation_3().sample(300)
QUERIES = datasets.simulation_3().sample(100, 1)[0]


def expected_failures(estimator):
    if estimator.n_neighbors == "auto":
        return {
            "check_sample_weight_equivalence_on_dense_data": "in tuning, a row's copies validate it and its"
            " weight does not, so the choices differ"
        }
    return {
        "check_class_weight_classifiers": "no weight makes a class win that is not among the k neighbours"
    }


@parametrize_with_checks(
    [BigNNClassifier(), BigNNRegressor(), BigNNClassifier(3), BigNNRegressor(3)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"weights": "distance", "algorithm": "brute"},
        {"weights": None, "algorithm": "kd_tree", "n_jobs": -1},
        {"metric": "minkowski", "p": 1, "algorithm": "ball_tree"},
        {"metric": "minkowski", "p": 2},
        {"p": 1, "weights": "distance"},
        *({"metric": name} for name in ("l1", "l2", "cityblock", "manhattan", "euclidean", "cosine")),
    ],
)
def test_scikit_learns_arguments_mean_the_same(arguments):
    ours, theirs = (each(4, **arguments).fit(X, y) for each in (BigNNClassifier, KNeighborsClassifier))
    np.testing.assert_array_equal(ours.predict(QUERIES), theirs.predict(QUERIES))
    np.testing.assert_allclose(ours.predict_proba(QUERIES), theirs.predict_proba(QUERIES), atol=1e-9)
    for queries in (QUERIES, None):
        np.testing.assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-9)
    ours, theirs = (each(4, **arguments).fit(X, X[:, 0]) for each in (BigNNRegressor, KNeighborsRegressor))
    np.testing.assert_allclose(ours.predict(QUERIES), theirs.predict(QUERIES), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("metric", "chebyshev"),
        ("metric", "precomputed"),
        ("metric", min),
        ("p", 3),
        ("weights", np.sqrt),
        ("algorithm", "annoy"),
        ("leaf_size", 30),
        ("metric_params", {}),
        ("scaling", ""),
        ("scaling", [1, 2]),
        ("scaling", StandardScaler()),
        ("scoring", "f1"),
        ("class_weight", {0: "heavy"}),
        ("random_state", "seed"),
    ],
)
def test_other_arguments_are_refused_by_name(name, value):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        BigNNClassifier(3, **{name: value}).fit(X, y)


def test_a_grid_search_over_a_pipeline_agrees_with_scikit_learns():
    def scores(estimator):
        pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), estimator)
        grid = {f"{pipeline.steps[-1][0]}__n_neighbors": [1, 5, 15]}
        return GridSearchCV(pipeline, grid, cv=3, scoring="roc_auc").fit(X, y).cv_results_["mean_test_score"]

    np.testing.assert_allclose(scores(BigNNClassifier()), scores(KNeighborsClassifier()), atol=1e-3)


@pytest.mark.parametrize("estimator", [BigNNClassifier(), BigNNRegressor(n_shards=3)])
def test_a_clone_and_a_pickle_give_the_same_model(estimator):
    model = clone(estimator).fit(X, y)
    for other in (clone(model).fit(X, y), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict(QUERIES), model.predict(QUERIES))
        assert other.tuning_results_.equals(model.tuning_results_)


def test_metadata_reaches_fit():
    rng = np.random.default_rng(0)
    metadata = {
        "sample_weight": rng.integers(1, 4, 300),
        "shards": rng.integers(3, size=300),
        "groups": X[:, 0] // 1,
    }
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = BigNNClassifier().set_fit_request(**dict.fromkeys(metadata, True))
        pipeline = make_pipeline(estimator.set_score_request(sample_weight=True))
        if hasattr(pipeline, "set_score_request"):  # before scikit-learn 1.8, a pipeline asks for itself
            pipeline.set_score_request(sample_weight=True)
        found = cross_validate(
            pipeline,
            X,
            y,
            cv=GroupKFold(2),
            params=metadata,
            return_estimator=True,
            return_indices=True,
        )
    rows = found["indices"]["train"][0]
    direct = BigNNClassifier().fit(X[rows], y[rows], **{name: each[rows] for name, each in metadata.items()})
    assert found["estimator"][0][-1].tuning_results_.equals(direct.tuning_results_)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name(frame):
    names = list("abcdefgh")
    labels = frame({"label": np.array(["no", "yes"])[y]})["label"]
    model, plain = (
        BigNNClassifier().fit(frame(dict(zip(names, X.T, strict=True))), labels),
        BigNNClassifier().fit(X, y),
    )
    queries = frame(dict(zip(names, QUERIES.T, strict=True)))
    assert model.feature_names_in_.tolist() == names
    assert model.classes_.tolist() == ["no", "yes"]
    np.testing.assert_array_equal(model.predict_proba(queries[names[::-1]]), plain.predict_proba(QUERIES))
    with pytest.raises(ValueError, match="'h'"):
        model.predict(queries[names[:-1]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_may_hold_text_and_gaps(frame):
    rows = frame({"colour": ["red", "green", None] * 20, "mass": [1.0, None, 3.0, 2.0] * 15})
    model = BigNNClassifier().fit(rows, ["apple", "pear", "plum"] * 20)
    assert model.predict(rows[:3]).tolist() == ["apple", "pear", "plum"]


@pytest.mark.parametrize("dtype", ["category", "Int64", "boolean", "string", object])
def test_labels_may_be_any_pandas_column(dtype):
    labels = pd.Series(y).astype(dtype)
    assert BigNNClassifier(1).fit(X, labels).predict(X).tolist() == labels.tolist()
    with pytest.raises(ValueError, match="gap or NaN in row 7"):
        BigNNClassifier(1).fit(X, labels.mask(labels.index == 7))


@pytest.mark.parametrize(("vote", "expected"), [("majority", "a"), ("soft", "b")])
def test_votes_may_differ_but_each_agrees_with_its_probabilities(vote, expected):
    model = BigNNClassifier(3, vote=vote).fit(
        [[1], [2], [3]] * 3, list("aabaabbbb"), shards=np.arange(9) // 3
    )
    assert model.predict([[0]]) == model.classes_[model.predict_proba([[0]]).argmax()] == expected


def test_distance_weights_are_inverse_and_a_row_at_the_query_has_all_the_say():
    model = BigNNClassifier(3, weights="distance").fit([[1], [4], [5]], list("abb"))
    assert model.predict_proba([[0], [1]])[:, 0] == pytest.approx([1 / 1.45, 1])


def test_a_weight_counts_as_repetition():
    model = BigNNClassifier(3).fit([[1], [2], [3]], list("abb"), sample_weight=[3, 1, 1])
    assert model.predict_proba([[0]]).tolist() == [[1, 0]]


@pytest.mark.parametrize("vote", VOTES)
@pytest.mark.parametrize(("n_shards", "k"), [(7, 15), (21, 5), (101, 1)])
def test_probabilities_are_about_as_true_as_plain_nearest_neighbours(vote, n_shards, k):
    problem = datasets.simulation_1()
    (rows, labels), (queries, _) = problem.sample(16_000), problem.sample(1500, 1)
    model = BigNNClassifier(k * n_shards if vote == "pooled" else k, n_shards=n_shards, vote=vote).fit(
        rows, labels
    )
    consulted = len(model.explain(queries[:1]))
    plain = KNeighborsClassifier(consulted).fit(rows, labels)
    ours, theirs = (
        np.abs(each.predict_proba(queries)[:, 1] - problem.eta(queries)).mean() for each in (model, plain)
    )
    assert ours <= 1.25 * theirs
