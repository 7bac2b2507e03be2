"""Tuning measures what the model would do, finds what works, and does not depend on how rows are held."""

import pickle
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from naive import Naive
from samples import KINDS
from sklearn.metrics import get_scorer

import bignn
from bignn import BigNNClassifier, BigNNRegressor, datasets
from bignn.estimators.parameters import request_of
from bignn.shards import Rows
from bignn.tuning import choose, sample, trial
from bignn.voting import VOTES, WEIGHTS


class Blocks:
    """Rows in blocks, as files or workers would hold them."""

    def __init__(self, rows, size):
        self.rows, self.size, self.n_features, self.passes = rows, size, rows.n_features, 0

    def __len__(self):
        return len(self.rows)

    def map(self, function):
        self.passes += 1
        function = pickle.loads(pickle.dumps(function))
        return (function(self.rows[start : start + self.size]) for start in range(0, len(self), self.size))


def request_for(rows, n_classes=2, own_shards=0, **parameters):
    given = (BigNNClassifier if n_classes else BigNNRegressor)(**parameters).get_params()
    return request_of(given, rows.X.shape, n_classes, None, own_shards)


def noisy(n_rows, seed=0, n_noise=4):
    """The class is in the first two columns, and the rest are loud noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 2 + n_noise)) * ([1, 1] + [100] * n_noise)
    return X, (X[:, 0] * X[:, 1] + 0.1 * rng.normal(size=n_rows) > 0).astype(np.int32)


def final_results(model):
    return [record for record in model.tuning_results_.to_pylist() if record["stage"] == "final"]


@pytest.fixture
def small_samples(monkeypatch):
    """Tuning on a sample, at a size that a test can afford."""
    monkeypatch.setattr(sample, "MOST_ROWS", 1500)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("vote", VOTES)
def test_a_trial_is_the_oracle_without_the_row_or_its_fold(vote, seed):
    rng = np.random.default_rng(seed)
    X, y = KINDS["repeated" if seed % 2 else "float64"](rng, 90, 3), rng.integers(3, size=90, dtype=np.int32)
    weights = rng.choice([0.25, 1, 3], 90) if seed % 3 == 1 else None
    shards = rng.choice(3, 90, p=[0.6, 0.3, 0.1]) if seed in (2, 4) else None
    rows = Rows(X, np.arange(90), y, weights, shards, np.arange(90) // 4 if seed == 5 else None)
    metric = ["euclidean", "manhattan", "cosine"][seed // 2]
    request = request_for(rows, 3, 0 if shards is None else 3, metric=metric, random_state=seed)
    choices = [(k, weighting) for k in (1, 4) for weighting in WEIGHTS]
    recipes = [request.recipe(k, 3, vote, weighting, np.ones(3)) for k, weighting in choices]
    found = trial.outcomes(recipes[0], rows, rows[:4], [recipe.rule for recipe in recipes], 2)

    for row in range(4):
        hidden = (
            rows.ids == row if rows.groups is None else sample.folds_of(rows) == sample.folds_of(rows)[row]
        )
        for number, (k, weighting) in enumerate(choices):
            oracle = Naive(X, y, k, 3, vote, None, weighting, None, metric, None, seed, weights, shards)
            if rows.groups is None:  # the shards keep the k and the say that they have with the row
                oracle.row_weights = oracle.row_weights * ~hidden
            else:
                oracle.row_weights[hidden] = 0
            (expected,) = oracle.predict_proba(X[[row]])
            assert found.chances[number, row] == pytest.approx(expected[y[row]], abs=1e-9)


def test_a_repeated_row_is_judged_by_its_twin():
    rows = Rows(np.array([[5.0], [5], [9]]), np.arange(3), np.array([0, 1, 1], np.int32))
    recipe = request_for(rows).recipe(1, 1, "majority", "uniform", np.ones(1))
    assert trial.outcomes(recipe, rows, rows[:2], [recipe.rule], 1).predictions.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("estimator", "scoring", "offset"),
    [
        (BigNNClassifier, "accuracy", 1),
        (BigNNClassifier, "balanced_accuracy", 1),
        (BigNNClassifier, "neg_log_loss", 0),
        (BigNNRegressor, "neg_mean_squared_error", 0),
        (BigNNRegressor, "neg_mean_absolute_error", 0),
    ],
)
def test_the_reported_error_is_the_fitted_models_by_leave_one_out(estimator, scoring, offset):
    X, y = datasets.simulation_3().sample(80)
    model = estimator(n_shards=3, scoring=scoring, scaling="standard").fit(X, y)
    (chosen,) = (record for record in final_results(model) if record["chosen"])
    assert all(chosen[name] == model.best_params_[name] for name in ("n_neighbors", "vote", "weights"))

    class LeftOut(estimator):
        def _each(self, method):
            fits = (estimator(**model.best_params_).fit(X, y, 1.0 * (np.arange(80) != n)) for n in range(80))
            return np.concatenate([getattr(fit, method)(X[[n]]) for n, fit in enumerate(fits)])

        def predict(self, X):
            return self._each("predict")

        def predict_proba(self, X):
            return self._each("predict_proba")

    left_out = LeftOut(1).fit(X, y)
    assert offset - chosen["error"] == pytest.approx(get_scorer(scoring)(left_out, X, y))


@pytest.mark.parametrize("n_classes", [2, 0])
@pytest.mark.parametrize(("n_rows", "passes"), [(700, 1), (5000, 2)])
def test_the_choice_is_the_same_however_rows_are_held(small_samples, n_rows, passes, n_classes):
    X, y = noisy(n_rows)
    groups, weights = np.arange(n_rows) // 7, 1.0 + (np.arange(n_rows) % 3 == 0)
    rows = Rows(X, np.arange(n_rows), y if n_classes else y + X[:, 0], weights, None, groups)
    blocks = Blocks(replace(rows, groups=10**12 - 31 * groups), 333)
    request = request_for(rows, n_classes)
    one, other = choose(rows, request, 1, False), choose(blocks, request, 3, False)
    assert one.results.equals(other.results)
    assert one.recipe.rule == other.recipe.rule
    np.testing.assert_array_equal(one.recipe.space.scaling, other.recipe.space.scaling)
    assert blocks.passes <= passes


@pytest.mark.parametrize("scaling", [None, np.arange(6.0)])
def test_no_rows_are_read_when_nothing_is_open(scaling):
    X, y = noisy(50)
    blocks = Blocks(Rows(X, np.arange(50), y), 10)
    assert choose(blocks, request_for(blocks.rows, n_neighbors=3, scaling=scaling), 1, False).results is None
    assert blocks.passes == 0


def test_standard_scaling_counts_weights_and_survives_offsets_and_constants():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 3)) * [1, 50, 0] + [1.7e9, 0, 0.1], rng.integers(1, 4, 200)
    model = BigNNClassifier(3, scaling="standard").fit(X, np.arange(200) % 2, weights)
    np.testing.assert_allclose(model.scaling_, [*1 / X.repeat(weights, axis=0).std(axis=0)[:2], 1], rtol=1e-6)
    assert model.tuning_results_ is None


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_learned_scaling_silences_noise_without_tuning(metric):
    (X, y), test = noisy(1500, n_noise=10), noisy(2000, 1, n_noise=10)
    learned, standard = (
        BigNNClassifier(9, scaling=scaling, metric=metric).fit(X, y) for scaling in ("learned", "standard")
    )
    assert learned.score(*test) > max(0.85, standard.score(*test) + 0.1)


def test_defaults_see_past_dates_constants_and_wild_values():
    X, y = noisy(4000)
    X[:, 2], X[:, 3], X[::500, 0] = 1.7e9 + 1e5 * X[:, 2], 7, 999_999
    assert BigNNClassifier().fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.88


def test_the_regressor_learns_its_scaling():
    X, _ = noisy(3000)
    y = 1e6 + np.sin(2 * X[:, 0]) + X[:, 1]
    assert BigNNRegressor().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.97


def test_a_scaling_is_not_judged_on_the_rows_that_taught_it():
    rng = np.random.default_rng(0)
    model = BigNNClassifier(scaling="learned").fit(rng.normal(size=(300, 200)), rng.integers(2, size=300))
    assert min(model.tuning_results_["error"].to_pylist()) > 0.35


def test_k_follows_the_noise_and_grows_past_the_sample(small_samples):
    problem = datasets.two_gaussians(2, 0.3)
    (X, y), (queries, _) = problem.sample(60_000), problem.sample(4000, 1)
    few, many = (BigNNClassifier(scaling=None).fit(X[:size], y[:size]) for size in (1500, 60_000))
    assert few.n_neighbors_ > 15
    assert many.n_neighbors_ * many.n_shards_ > 3 * few.n_neighbors_
    assert problem.regret(queries, many.predict(queries)) < 0.005
    chequered = np.floor(3 * X[:1500]).sum(axis=1) % 2
    assert BigNNClassifier().fit(X[:1500], chequered).n_neighbors_ < 15


def test_rows_of_a_group_never_validate_each_other():
    rng = np.random.default_rng(0)
    groups = np.arange(1200) // 6
    X, y = rng.normal(size=(200, 3))[groups] + 1e-3 * rng.normal(size=(1200, 3)), rng.integers(2, size=200)
    for given, low, high in [(None, 0, 0.01), (groups.astype(str), 0.3, 0.6)]:
        model = BigNNClassifier().fit(X, y[groups], groups=given)
        assert low <= min(model.tuning_results_["error"].to_pylist()) <= high
    with pytest.raises(ValueError, match="groups has one value"):
        BigNNClassifier().fit(X, y[groups], groups=np.zeros(1200))


@pytest.mark.parametrize(
    "given",
    [
        {"n_neighbors": 4, "tune": True},
        {"n_shards": 5},
        {"n_shards": 4, "vote": "selective", "n_selected": 2},
        {"vote": "pooled", "weights": "optimal"},
        {"n_neighbors": 2, "n_shards": 3, "vote": "soft", "weights": "uniform", "tune": True},
    ],
)
def test_given_values_are_obeyed_and_best_params_rebuild_the_model(given):
    X, y = noisy(1000)
    model = BigNNClassifier(**given).fit(X, y)
    for name in given.keys() - {"tune", "n_selected"}:
        assert getattr(model, f"{name}_") == given[name]
        assert set(model.tuning_results_[name].to_pylist()) == {given[name]}
    rebuilt = BigNNClassifier(**model.best_params_).fit(X, y)
    assert rebuilt.tuning_results_ is None
    np.testing.assert_array_equal(rebuilt.predict_proba(X + 0.1), model.predict_proba(X + 0.1))


def test_the_choice_is_within_a_standard_error_of_the_best():
    records = final_results(BigNNClassifier().fit(*datasets.simulation_3().sample(2000)))
    (chosen,) = (record for record in records if record["chosen"])
    assert chosen["error"] - min(record["error"] for record in records) <= chosen["standard_error"] + 1e-12
    assert chosen["instability"] < records[0]["instability"]
    assert chosen["n_shards"] == 1 < max(record["n_shards"] for record in records)


def test_shards_are_chosen_where_stopping_early_makes_them_cheap(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 6000)
    X, y = datasets.two_gaussians(18, 0.2).sample(600_000, dtype=np.float32)
    rows = Rows(X, np.arange(len(X)), y.astype(np.int32))
    assert choose(rows, request_for(rows, early_stop=0.05, scaling=None), 1, False).recipe.n_shards > 1


def rare_class(n_common, seed=0):
    """Five rows far from two classes that overlap, and so ask for a large k."""
    X, y = datasets.two_gaussians(2, 0.3).sample(n_common, seed)
    return np.vstack([X, 100 + X[:5]]), np.append(y, [2] * 5)


@pytest.mark.parametrize("parameters", [{}, {"gamma": 0.3}])
def test_five_rows_among_ten_thousand_are_found(parameters):
    X = np.append(100 + np.arange(5) / 10, np.random.default_rng(0).normal(size=10_000))[:, None]
    assert BigNNClassifier(**parameters).fit(X, ["b"] * 5 + ["a"] * 10_000).predict([[100]]) == ["b"]


@pytest.mark.parametrize("parameters", [{}, {"gamma": 0.3}, {"weights": "uniform"}])
@pytest.mark.parametrize("n_common", [1400, 20_000])
def test_a_rare_class_outlives_a_large_k(small_samples, n_common, parameters):
    model = BigNNClassifier(**parameters).fit(*rare_class(n_common))
    assert model.predict([[100, 100]]) == [2]
    assert max(record["classes_lost"] for record in final_results(model)) == 1


def test_a_rare_class_outlives_a_scaling_that_would_hide_it():
    X, y = noisy(3000)
    X[:5, 2], y[:5] = 1000 + X[:5, 0], 2
    assert (BigNNClassifier().fit(X, y).predict(X[:5] + 0.1) == 2).sum() >= 3


def test_scoring_changes_the_choice():
    rng = np.random.default_rng(0)
    y = rng.random(6000) < 0.1
    X = rng.normal(size=(6000, 2)) + 0.5 * y[:, None]
    names = ("accuracy", "balanced_accuracy")
    models = [BigNNClassifier(scoring=name, scaling=None).fit(X[:3000], y[:3000]) for name in names]
    for name, (best, other) in zip(names, (models, models[::-1]), strict=True):
        scorer = get_scorer(name)
        assert scorer(best, X[3000:], y[3000:]) > scorer(other, X[3000:], y[3000:]) + 0.01


@pytest.mark.parametrize("estimator", [BigNNClassifier, BigNNRegressor])
@pytest.mark.parametrize("n_rows", [1, 2, 3])
@pytest.mark.parametrize("scaling", ["auto", "standard", "learned"])
def test_a_few_rows_are_enough(estimator, n_rows, scaling):
    X, y = np.array([[0, 1], [10, 1], [20, 1]])[:n_rows], np.arange(n_rows)
    np.testing.assert_array_equal(estimator(scaling=scaling).fit(X, y).predict(X + 1), y)
    assert estimator(scaling=scaling, n_shards=n_rows).fit(X, y).predict(X).shape == (n_rows,)
    with pytest.raises(ValueError, match=f"n_neighbors=5 .* n_samples={n_rows}"):
        estimator(5, scaling=scaling, tune=True).fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_any_kind_of_rows_can_be_tuned(kind):
    rng = np.random.default_rng(list(KINDS).index(kind))
    X, y = KINDS[kind](rng, 120, 5), rng.integers(3, size=120)
    metric = rng.choice(["euclidean", "manhattan", "cosine"])
    for estimator, targets in [(BigNNClassifier, y), (BigNNRegressor, 1e149 * y)]:
        model = estimator(metric=metric).fit(X, targets)
        assert np.isfinite(model.tuning_results_["error"]).all()
        assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("size", [0.01, 1000])
def test_k_is_counted_in_sample_weights(size):
    X, y = datasets.two_gaussians(2, 0.3).sample(2000)
    model = BigNNClassifier().fit(X, y, np.full(2000, size))
    assert 15 < model.n_neighbors_ / size < 700


def test_own_shards_may_be_unlike_and_tiny():
    X, y = datasets.simulation_1().sample(1200)
    shards = np.where(np.arange(1200) < 2, 2 + np.arange(1200), y)
    model = BigNNClassifier().fit(X, y, shards=shards)
    assert model.score(*datasets.simulation_1().sample(2000, 1)) > 0.82


def test_very_many_shards_or_classes():
    problem = datasets.simulation_1()
    assert (
        BigNNClassifier(n_shards=1100, vote="soft").fit(*problem.sample(2400)).score(*problem.sample(500, 1))
        > 0.82
    )
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(400, 6)), np.arange(2000) % 400
    assert (
        BigNNClassifier().fit(centres[y] + 0.05 * rng.normal(size=(2000, 6)), y).score(centres, y[:400])
        > 0.99
    )


def test_a_census_frame_needs_no_options(data_folder):
    frame = pq.read_table(data_folder / "adult.parquet").to_pandas()
    y = frame.pop("label")
    assert BigNNClassifier().fit(frame[:10_000], y[:10_000]).score(frame[-8000:], y[-8000:]) > 0.85


def test_the_figure_shows_the_results(tmp_path):
    model = BigNNClassifier().fit(*datasets.simulation_1().sample(1000))
    records, figure = final_results(model), bignn.plot.tuning(model)
    pairs = [(x, y) for y in ("error", "instability", "cost") for x in ("n_neighbors", "n_shards")]
    for axes, (x, y) in zip(figure.axes, pairs, strict=True):
        *lines, star = ({*map(tuple, line.get_xydata())} for line in axes.lines)
        assert star == {(record[x], record[y]) for record in records if record["chosen"]}
        assert star < set.union(*lines) <= {(record[x], record[y]) for record in records}
    figure.savefig(tmp_path / "tuning.png")
    assert len(bignn.plot.tuning(BigNNRegressor().fit([[0], [1]], [0, 1]).tuning_results_).axes) == 6
    with pytest.raises(ValueError, match="not tuned"):
        bignn.plot.tuning(BigNNClassifier(1).fit([[0]], [0]))
