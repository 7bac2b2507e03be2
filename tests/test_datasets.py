import numpy as np
import pytest
from scipy.stats import multivariate_normal

from bignn import datasets

each_distribution = pytest.mark.parametrize(
    "distribution",
    [datasets.simulation_1(), datasets.simulation_3(), datasets.two_gaussians(1, 0.3), datasets.ramp()],
    ids=["simulation_1", "simulation_3", "two_gaussians", "ramp"],
)


def density(X, mean, variance):
    return multivariate_normal(np.full(X.shape[1], mean), variance).pdf(X)


def test_bayes_risks_are_the_known_ones():
    assert datasets.simulation_1().bayes_risk == pytest.approx(0.131776, abs=1e-6)
    assert datasets.simulation_3().bayes_risk == pytest.approx(0.0519, abs=1e-4)
    assert datasets.two_gaussians(128).bayes_risk == pytest.approx(0.2)


def test_eta_of_simulation_1_follows_bayes_theorem():
    X, _ = datasets.simulation_1().sample(200)
    zero, one = density(X, 0, 1), density(X, 1, 1)
    np.testing.assert_allclose(datasets.simulation_1().eta(X), one / (zero + one), rtol=1e-10)


def test_eta_of_simulation_3_follows_bayes_theorem():
    X, _ = datasets.simulation_3().sample(200)
    one = (density(X, 0, 1) + density(X, 3, 2)) / 6
    zero = (density(X, 1.5, 1) + density(X, 4.5, 2)) / 3
    np.testing.assert_allclose(datasets.simulation_3().eta(X), one / (zero + one), rtol=1e-10)


def test_eta_survives_where_every_density_underflows():
    assert datasets.simulation_1().eta([[-1e3] * 5, [1e3] * 5]).tolist() == [0, 1]


@each_distribution
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_samples_agree_with_eta_and_the_bayes_risk(distribution, dtype):
    X, y = distribution.sample(100_000, 1, dtype=dtype)
    assert (X.shape, X.dtype) == ((100_000, distribution.n_features), dtype)
    eta = distribution.eta(X)
    bins = np.digitize(eta, [0.2, 0.4, 0.6, 0.8])
    surplus, variance = np.bincount(bins, y - eta), np.bincount(bins, eta * (1 - eta))
    assert np.all(np.abs(surplus) < 4 * np.sqrt(variance))
    assert np.mean(distribution.bayes_rule(X) != y) == pytest.approx(distribution.bayes_risk, abs=0.005)
    assert np.minimum(eta, 1 - eta).mean() == pytest.approx(distribution.bayes_risk, abs=0.0015)


@each_distribution
def test_the_seed_fixes_the_sample(distribution):
    first, again, other = (np.column_stack(distribution.sample(50, seed)) for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_regret_of_a_misplaced_threshold_is_its_offset_squared():
    X = np.linspace(0, 1, 100_001)[:, None]
    assert datasets.ramp().regret(X, X[:, 0] > 0.7) == pytest.approx(0.2**2, abs=1e-5)
    assert datasets.ramp().regret(X, X[:, 0] > 0.5) == 0


def test_the_ramps_constants_hold_and_are_tight():
    ramp = datasets.ramp()
    grid = np.linspace(0, 1, 2001)
    eta = ramp.eta(grid[:, None])
    ratios = []
    for centre in range(0, len(grid), 100):
        for radius in (0.05, 0.3, 0.8):
            ball = np.abs(grid - grid[centre]) <= radius
            ratios.append(abs(eta[ball].mean() - eta[centre]) / ball.mean() ** ramp.alpha)
    assert max(ratios) == pytest.approx(ramp.lipschitz, abs=1e-3)
    for t in (0.05, 0.3):
        assert np.mean(abs(eta - 0.5) <= t) == pytest.approx(ramp.margin_constant * t**ramp.beta, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: datasets.ramp().sample(0), "n_rows"),
        (lambda: datasets.ramp().sample(5, dtype=int), "dtype"),
        (lambda: datasets.ramp().eta([[1.5]]), "outside"),
        (lambda: datasets.ramp().regret([[0.1], [0.9]], [1]), "one label"),
        (lambda: datasets.ramp().regret([[0.1], [0.9]], [1, 2]), "0 or 1"),
        (lambda: datasets.simulation_1().eta(np.zeros((2, 4))), "4 features"),
        (lambda: datasets.simulation_1().eta(np.full((1, 5), np.nan)), "NaN"),
        (lambda: datasets.two_gaussians(3, float("nan")), "bayes_risk"),
        (lambda: datasets.two_gaussians(0), "n_features"),
    ],
)
def test_bad_arguments_are_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
