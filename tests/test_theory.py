import math
from decimal import Decimal

import numpy as np
import pytest
from scipy.stats import norm

from bignn import datasets, theory


def test_n_shards_is_the_nearest_odd_count():
    rng = np.random.default_rng(0)
    for n_rows, gamma in zip(rng.integers(1, 3000, 300), rng.random(300), strict=True):
        nearest = min(range(1, n_rows + 1, 2), key=lambda odd: abs(odd - n_rows**gamma))
        assert theory.n_shards(n_rows, gamma) == nearest
    assert theory.n_shards(10**9, 0) == 1
    assert theory.n_shards(2, 1 - 1e-15) == 1


def test_whole_powers_do_not_depend_on_rounding_error():
    assert theory.n_shards(1000, 1 / 3) == theory.n_shards(100_000, 0.2) == 11
    assert theory.subsample_size(100_000, 0.2) == 10
    assert theory.subsample_size(27_000, 0.5) == 165
    assert theory.subsample_size(27_000, 1) == 27_000


@pytest.mark.parametrize(("gamma", "shards", "neighbors"), [(0.2, 7, 245), (0.3, 21, 81)])
def test_rules_give_the_settings_of_simulation_3(gamma, shards, neighbors):
    assert theory.n_shards(27_000, gamma) == shards
    assert theory.matching_n_neighbors(27_000**0.7, shards, 8, "majority") == neighbors


def test_n_neighbors_follows_theorem_1_within_what_a_shard_holds():
    as_printed = 2 * (10**6 / 11) ** (2 / 3) * 11 ** (-1 / 3)
    assert abs(theory.n_neighbors(10**6, 11, alpha=1, k0=2) - as_printed) <= 1
    assert theory.n_neighbors(1000, 501, alpha=0.2) == 1
    assert theory.n_neighbors(100, 10, alpha=1, k0=100) == 9


def test_k_grows_only_below_the_gamma_limit():
    def growth(gamma):
        small, large = (theory.n_neighbors(n, theory.n_shards(n, gamma), 0.5, 20) for n in (10**6, 10**12))
        return large / small

    assert growth(theory.gamma_limit(0.5) - 0.05) > 1.5
    assert growth(theory.gamma_limit(0.5) + 0.05) < 0.7


def test_rules_of_the_other_votes():
    assert theory.matching_n_neighbors(105, 7, 8, "soft") == 15
    assert [theory.vote_gamma_limit(6, vote) for vote in ("majority", "soft")] == [0.2, 0.4]
    assert [theory.n_selected(100, k) for k in (1, 4, 1000)] == [23, 64, 100]
    assert theory.optimal_n_neighbors(100, 4) == 163


@pytest.mark.parametrize(("count", "width"), [(1, 1), (2, 2), (15, 1), (101, 8), (1_000_000, 2000)])
def test_optimal_weights_match_the_formula_in_high_precision(count, width):
    weights = theory.optimal_weights(count, width)
    d = Decimal(width)
    for i in {1, (count + 1) // 2, count}:
        a = Decimal(i) ** (1 + 2 / d) - Decimal(i - 1) ** (1 + 2 / d)
        expected = (1 + d / 2 - d * a / (2 * Decimal(count) ** (2 / d))) / count
        assert weights[i - 1] == pytest.approx(float(expected), rel=1e-5, abs=0)
    assert weights.sum() == pytest.approx(1)
    assert np.all(np.diff(weights, append=0) < 0)


@pytest.mark.parametrize(("shards", "least"), [(1, 30), (3, 14), (11, 8), (101, 6)])
def test_theorem_a1_starts_at_the_least_k(shards, least):
    assert theory.least_n_neighbors(shards, 0.05) == least
    p, gap = theory.effective_boundary(10**7, shards, least, 0.05)
    log_term = math.log(4 / 0.05 ** (2 / shards))
    assert p == pytest.approx(least / (10**7 / shards) / (1 - math.sqrt(4 / least * log_term)))
    assert gap == pytest.approx(min(0.5, math.sqrt(log_term / least)))
    with pytest.raises(ValueError, match=f"at least {least}"):
        theory.effective_boundary(10**7, shards, least - 1, 0.05)


def test_boundary_of_the_ramp_is_a_band_until_balls_reach_across_it():
    mass, error = theory.boundary_mass(datasets.ramp(), 0.05, 0.15, n_reference=4000)
    assert mass == pytest.approx(0.3, abs=3 * error)
    assert error == pytest.approx(math.sqrt(0.3 * 0.7 / 2000), rel=0.05)
    # The ball of mass 0.8 at either end has a mean η only 0.1 from ½.
    assert theory.boundary_mass(datasets.ramp(), 0.8, 0.15, n_points=200, n_reference=2000).mass == 1


def test_boundary_of_two_gaussians_holds_the_points_near_a_half():
    # The log odds are N(±2.5, 5), and |η − ½| < 0.2 where they are within ln(7/3) of 0.
    near = norm.cdf(math.log(7 / 3), 2.5, 5**0.5) - norm.cdf(-math.log(7 / 3), 2.5, 5**0.5)
    small, large = (
        theory.boundary_mass(datasets.simulation_1(), p, 0.2, n_reference=2000) for p in (0.01, 0.3)
    )
    assert near < small.mass < large.mass < 1


def test_pointwise_bounds_are_the_printed_ones():
    s, k, margin = 5, 60, np.array([0.1, 0.3, 0.5])
    noise = np.exp(-2 * k * (margin - 0.5 * 2 * k / 2000) ** 2)
    regret = np.maximum((8 * np.exp(-k / 8)) ** (s / 2), 2 * margin * (16 * noise) ** (s / 2))
    instability = 2 * (4 * np.exp(-k / 8) + 8 * noise) ** (s / 2)
    np.testing.assert_allclose(np.exp(theory.log_regret_bound(margin, 10_000, s, k, 1, 0.5)), regret)
    np.testing.assert_allclose(
        np.exp(theory.log_instability_bound(margin, 10_000, s, k, 1, 0.5)), instability
    )


def test_pointwise_bounds_do_not_underflow():
    assert theory.log_regret_bound(0.5, 10**9, 101, 800, 1, 0.5) == pytest.approx(50.5 * (math.log(8) - 100))
    assert -math.inf < theory.log_instability_bound(0.5, 10**9, 101, 8000, 1, 0.5) < -10_000


def test_lemma_1_says_nothing_up_to_16_neighbours():
    empty, useful = (theory.log_regret_bound(0.5, 10**6, 11, k, 1, 0.5) for k in (16, 17))
    assert empty > 0 > useful


def test_rates():
    assert theory.regret_rate(alpha=1, beta=2) == pytest.approx(1)
    assert theory.instability_rate(alpha=1, beta=2) == pytest.approx(2 / 3)
    assert theory.denoising_rate(0.5, holder_exponent=0.8, beta=2, intrinsic_dimension=4) == pytest.approx(
        0.3
    )
    theta = theory.least_theta(alpha=0.2, holder_exponent=1, intrinsic_dimension=5)
    assert theta == pytest.approx(1 / 1.4)
    assert theory.denoising_rate(theta, 1, 3, 5) == pytest.approx(theory.regret_rate(0.2, 3))


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (theory.n_shards, (100, 1), "gamma"),
        (theory.n_shards, (100, -0.1), "gamma"),
        (theory.n_shards, (100, math.nan), "gamma"),
        (theory.n_shards, (100, "0.3"), "gamma"),
        (theory.n_shards, (0, 0.3), "n_rows"),
        (theory.n_neighbors, (10, 11, 1), "cannot exceed"),
        (theory.n_neighbors, (10, 1, 0), "alpha"),
        (theory.matching_n_neighbors, (10, 3, 2, "pooled"), "vote"),
        (theory.optimal_weights, (2.5, 3), "n_neighbors"),
        (theory.effective_boundary, (100, 3, 20, 0.05), "p ≤ 1"),
        (theory.effective_boundary, (10_000, 3, 20, 1), "delta"),
        (theory.boundary_mass, (datasets.ramp(), 1e-5, 0.1), "n_reference"),
        (theory.boundary_mass, (datasets.ramp(), 0.1, 0.6), "gap"),
        (theory.log_regret_bound, ([0.3, 0.05], 1000, 1, 50, 1, 0.5), "Δ₀ = 0.05"),
        (theory.log_regret_bound, (0.6, 1000, 1, 50, 1, 0.5), "at most 0.5"),
        (theory.log_instability_bound, (0.4, 1000, 11, 50, 1, 0.1), "2k/n"),
        (theory.regret_rate, (1, -1), "beta"),
        (theory.least_theta, (1, 1, 8), "No subsample"),
        (theory.subsample_size, (100, 0), "theta"),
    ],
)
def test_arguments_outside_the_conditions_are_refused(function, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        function(*arguments)
