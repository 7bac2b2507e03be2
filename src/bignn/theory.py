"""The rules, bounds and rates of bigNN.

Theorem numbers are those of the supplement to Qiao, Duan and Cheng, "Rates of Convergence for Large-scale
Nearest Neighbor Classification" (NeurIPS 2019). N rows (`n_rows`) lie in s shards (`n_shards`) of n = N/s
rows, and each shard consults k of them (`n_neighbors`). With η(x) = P(Y = 1 | x), the assumptions are

- smoothness: |η(B(x, r)) − η(x)| ≤ L·μ(B(x, r))^α (`lipschitz` and `alpha`);
- margin: P(|η − ½| ≤ t) ≤ C·t^β (`beta`).

Every function raises `ValueError` for arguments outside the conditions of its result.
"""

import math
from numbers import Integral, Real
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist

_DISTANCES_AT_ONCE = 2**22
_LEAST_ROWS_IN_BALL = 20


class KnownDistribution(Protocol):
    """What `boundary_mass` needs of a distribution; those in `bignn.datasets` qualify."""

    def sample(self, n_rows: int, random_state: np.random.Generator, /) -> tuple[NDArray, NDArray]: ...

    def eta(self, X: NDArray, /) -> NDArray: ...


class Boundary(NamedTuple):
    """The points where η, or its mean over some ball of mass up to `p`, is not `gap` (Δ) clear of ½."""

    p: float
    gap: float


class BoundaryMass(NamedTuple):
    """A Monte Carlo estimate of μ(∂)."""

    mass: float
    standard_error: float


def n_shards(n_rows: int, gamma: float) -> int:
    """Give s, the odd count nearest N^γ, for 0 ≤ γ < 1. Midway between two, it is the larger.

    Examples
    --------
    >>> n_shards(27_000, 0.3)
    21
    """
    _check_counts(n_rows=n_rows)
    _check("gamma", gamma, "[0, 1)")
    return _nearest_odd(n_rows ** float(gamma), at_most=n_rows)


def n_neighbors(n_rows: int, n_shards: int, alpha: float, k0: float = 1.0) -> int:
    """Give the k of Theorems 1 and 2: the odd count nearest k₀·N^(2α/(2α+1))/s that a shard can supply."""
    _check_shards(n_rows, n_shards)
    _check("k0", k0, "(0, inf)")
    return _nearest_odd(k0 * n_rows ** gamma_limit(alpha) / n_shards, at_most=n_rows // n_shards)


def matching_n_neighbors(oracle_neighbors: float, n_shards: int, n_features: int, vote: str) -> int:
    """Give the k at which s shards do as well as plain k-NN with K = `oracle_neighbors` on all rows.

    That is the odd count nearest (π/2)^(d/(d+4))·K/s for the "majority" vote (the paper's experiments), and
    nearest K/s for "soft" (Duan, Qiao and Cheng 2020).
    """
    _check("oracle_neighbors", oracle_neighbors, "[1, inf)")
    _check_counts(n_shards=n_shards, n_features=n_features)
    inflation = (math.pi / 2) ** (n_features / (n_features + 4)) if _is_majority(vote) else 1
    return _nearest_odd(inflation * oracle_neighbors / n_shards)


def n_selected(n_shards: int, n_neighbors: int) -> int:
    """Give how many shards the "selective" vote keeps: ⌈s·(1 − e^(−k/4))⌉ (Ryu and Kim 2022)."""
    _check_counts(n_shards=n_shards, n_neighbors=n_neighbors)
    return math.ceil(-n_shards * math.expm1(-n_neighbors / 4))


def gamma_limit(alpha: float) -> float:
    """Give 2α/(2α+1). The k of Theorems 1 and 2 grows with N only for γ below it."""
    _check("alpha", alpha, "(0, inf)")
    return 2 * alpha / (2 * alpha + 1)


def vote_gamma_limit(n_features: int, vote: str) -> float:
    """Give the γ below which a vote keeps plain k-NN's regret (Duan, Qiao and Cheng 2020).

    It is 2/(d+4) for "majority" and 4/(d+4) for "soft".
    """
    _check_counts(n_features=n_features)
    return (2 if _is_majority(vote) else 4) / (n_features + 4)


def optimal_weights(n_neighbors: int, n_features: int) -> NDArray[np.float64]:
    """Give the asymptotically best weights on l neighbours (Samworth 2012).

    Parameters
    ----------
    n_neighbors : int
        l, the number of neighbours with a weight; see `optimal_n_neighbors`.
    n_features : int
        d.

    Returns
    -------
    ndarray of shape (n_neighbors,)
        Positive and falling, nearest row first, with sum 1: [1 + d/2 − d·a_i/(2·l^(2/d))]/l, where
        a_i = i^(1+2/d) − (i−1)^(1+2/d).

    Examples
    --------
    >>> optimal_weights(2, 2)
    array([0.75, 0.25])
    """
    _check_counts(n_neighbors=n_neighbors, n_features=n_features)
    rank = np.arange(1.0, n_neighbors + 1)
    power = 1 + 2 / n_features
    # a_i as written is a difference of nearly equal numbers, whose error would swamp the last weights.
    step = rank**power
    step[1:] *= -np.expm1(power * np.log1p(-1 / rank[1:]))
    return (1 + n_features / 2 * (1 - step / n_neighbors ** (2 / n_features))) / n_neighbors


def optimal_weight_within(share: NDArray[np.float64], n_features: int) -> NDArray[np.float64]:
    """Give the sum of `optimal_weights` over the nearest `share` of the neighbours, for shares in [0, 1]."""
    return share * (1 + n_features / 2 * (1 - share ** (2 / n_features)))


def optimal_n_neighbors(plain_neighbors: int, n_features: int) -> int:
    """Give l = ⌊(2(d+4)/(d+2))^(d/(d+4))·K⌋ for `optimal_weights`, from the best unweighted count K."""
    _check_counts(plain_neighbors=plain_neighbors, n_features=n_features)
    factor = (2 * (n_features + 4) / (n_features + 2)) ** (n_features / (n_features + 4))
    return math.floor(factor * plain_neighbors)


def least_n_neighbors(n_shards: int, delta: float) -> int:
    """Give the least k that Theorem A.1 allows: k > 4Λ, with Λ = ln(4/δ^(2/s))."""
    return math.floor(4 * _confidence_term(n_shards, delta)) + 1


def effective_boundary(n_rows: int, n_shards: int, n_neighbors: int, delta: float) -> Boundary:
    """Give the p and Δ of Theorem A.1.

    With probability 1 − δ, bigNN differs from the Bayes rule on a mass of at most μ(∂_{p,Δ}) + δ.

    Returns
    -------
    Boundary
        p = (k/n)/(1 − √(4Λ/k)) and Δ = √(Λ/k). The theorem's cap of ½ on Δ never binds, as k > 4Λ.
    """
    _check_shards(n_rows, n_shards)
    _check_counts(n_neighbors=n_neighbors)
    if n_neighbors < (least := least_n_neighbors(n_shards, delta)):
        raise ValueError(f"Theorem A.1 needs n_neighbors of at least {least} here, not {n_neighbors}.")
    gap = math.sqrt(_confidence_term(n_shards, delta) / n_neighbors)
    p = n_neighbors * n_shards / n_rows / (1 - 2 * gap)
    if p > 1:
        raise ValueError(f"Theorem A.1 needs p ≤ 1, but p = {p:.3g}: the shards hold too few rows.")
    return Boundary(p, gap)


def boundary_mass(
    distribution: KnownDistribution,
    p: float,
    gap: float,
    *,
    n_points: int = 2000,
    n_reference: int = 20_000,
    random_state: int | np.random.Generator | None = 0,
) -> BoundaryMass:
    """Measure μ(∂_{p,Δ}), the effective boundary of Theorem A.1, by Monte Carlo.

    Parameters
    ----------
    distribution : object with ``sample(n_rows, rng)`` and ``eta(X)``
    p, gap : float
        From `effective_boundary`.
    n_points : int, default=2000
        How many random points are tested for lying in the boundary.
    n_reference : int, default=20000
        How many random rows stand in for μ. A point's balls are its nearest 1, 2, … ⌈p·n_reference⌉ of them.
    random_state : int, numpy.random.Generator or None, default=0

    Returns
    -------
    BoundaryMass
        The standard error is that of the points' draw. The smallest balls hold few reference rows, and their
        noise errs towards a larger mass, less so as `n_reference` grows.
    """
    _check("p", p, "(0, 1]")
    _check("gap", gap, "[0, 0.5]")
    _check_counts(n_points=n_points, n_reference=n_reference)
    in_ball = math.ceil(p * n_reference)
    if in_ball < _LEAST_ROWS_IN_BALL:
        raise ValueError(f"Balls of mass {p:.3g} need n_reference of {math.ceil(_LEAST_ROWS_IN_BALL / p)}.")
    rng = np.random.default_rng(random_state)
    reference, points = (distribution.sample(size, rng)[0] for size in (n_reference, n_points))
    reference_lean = distribution.eta(reference) - 0.5
    interior = 0
    for batch in np.array_split(points, min(n_points, 1 + n_points * n_reference // _DISTANCES_AT_ONCE)):
        lean = distribution.eta(batch) - 0.5
        distances = cdist(batch, reference, "sqeuclidean")
        ball = np.argpartition(distances, in_ball - 1)[:, :in_ball]
        ball = np.take_along_axis(ball, np.argsort(np.take_along_axis(distances, ball, 1)), 1)
        ball_leans = np.cumsum(reference_lean[ball], axis=1) / np.arange(1, in_ball + 1)
        clearance = np.minimum(np.abs(lean), (np.sign(lean)[:, None] * ball_leans).min(axis=1))
        interior += int(np.count_nonzero((lean != 0) & (clearance >= gap)))
    mass = 1 - interior / n_points
    return BoundaryMass(mass, math.sqrt(mass * (1 - mass) / n_points))


def least_margin(n_rows: int, n_shards: int, n_neighbors: int, alpha: float, lipschitz: float) -> float:
    """Give Δ₀ = L·(2k/n)^α. Lemma 1 and Theorem 2 speak only of points where |η(x) − ½| exceeds it."""
    _check_shards(n_rows, n_shards)
    _check_counts(n_neighbors=n_neighbors)
    _check("alpha", alpha, "(0, inf)")
    _check("lipschitz", lipschitz, "[0, inf)")
    p = 2 * n_neighbors * n_shards / n_rows
    if p > 1:
        raise ValueError(f"Lemma 1 needs 2k/n ≤ 1, but 2k/n = {p:.3g}: the shards hold too few rows.")
    return lipschitz * p**alpha


def log_regret_bound(
    margin: ArrayLike, n_rows: int, n_shards: int, n_neighbors: int, alpha: float, lipschitz: float
) -> NDArray[np.float64]:
    """Give the natural logarithm of Lemma 1's bound on the expected regret at a point.

    The bound is max{(8e^(−k/8))^(s/2), 2Δ(x)·(16e^(−2k(Δ(x)−Δ₀)²))^(s/2)}, which soon underflows. It says
    nothing where its logarithm is above 0, as for every k ≤ 16.

    `margin` is Δ(x) = |η(x) − ½|, a number or an array, above `least_margin`. The result has its shape.
    """
    far, noisy = _log_bad_events(margin, n_rows, n_shards, n_neighbors, alpha, lipschitz)
    log_loss = np.log(2 * np.asarray(margin, dtype=np.float64))
    return np.maximum(n_shards / 2 * (math.log(8) + far), log_loss + n_shards / 2 * (math.log(8) + noisy))


def log_instability_bound(
    margin: ArrayLike, n_rows: int, n_shards: int, n_neighbors: int, alpha: float, lipschitz: float
) -> NDArray[np.float64]:
    """Give the natural logarithm of the bound on CIS at a point, from the proof of Theorem 2.

    The bound is 2·(4e^(−k/8) + 8e^(−2k(Δ(x)−Δ₀)²))^(s/2). The proof goes one step further, to a maximum, but
    that step holds only for s ≤ 2. The arguments are those of `log_regret_bound`.
    """
    far, noisy = _log_bad_events(margin, n_rows, n_shards, n_neighbors, alpha, lipschitz)
    return math.log(2) + n_shards / 2 * (math.log(4) + np.logaddexp(far, noisy))


def regret_rate(alpha: float, beta: float) -> float:
    """Give r = α(1+β)/(2α+1). By Theorem 1 the regret is O(N^−r), with an unknown constant."""
    _check("beta", beta, "[0, inf)")
    return gamma_limit(alpha) * (1 + beta) / 2


def instability_rate(alpha: float, beta: float) -> float:
    """Give r = αβ/(2α+1). By Theorem 2 the CIS is O(N^−r), with an unknown constant."""
    _check("beta", beta, "[0, inf)")
    return gamma_limit(alpha) * beta / 2


def denoising_rate(theta: float, holder_exponent: float, beta: float, intrinsic_dimension: float) -> float:
    """Give r = θ·α_H·(β+1)/d′. By Theorem 3, denoising adds O(N^−r) to the regret, up to logarithms.

    The theorem is proved for one subsample of N^θ rows, and its constant is unknown.
    """
    _check("theta", theta, "(0, 1]")
    _check("holder_exponent", holder_exponent, "(0, 1]")
    _check("beta", beta, "[0, inf)")
    _check("intrinsic_dimension", intrinsic_dimension, "(0, inf)")
    return theta * holder_exponent * (beta + 1) / intrinsic_dimension


def least_theta(alpha: float, holder_exponent: float, intrinsic_dimension: float) -> float:
    """Give α·d′/(α_H·(2α+1)), the θ from which Theorem 3's rate is no worse than Theorem 1's."""
    # β cancels, so any value serves.
    theta = regret_rate(alpha, 0) / denoising_rate(1, holder_exponent, 0, intrinsic_dimension)
    if round(theta, 12) > 1:
        raise ValueError(f"No subsample keeps Theorem 1's rate here: it would take θ = {theta:.3g} > 1.")
    return min(theta, 1.0)


def subsample_size(n_rows: int, theta: float) -> int:
    """Give m = ⌈N^θ⌉, the rows in each subsample of the denoised classifier (Theorem 3)."""
    _check_counts(n_rows=n_rows)
    _check("theta", theta, "(0, 1]")
    return math.ceil(_without_rounding_error(n_rows ** float(theta)))


def _log_bad_events(
    margin: ArrayLike, n_rows: int, n_shards: int, n_neighbors: int, alpha: float, lipschitz: float
) -> tuple[float, NDArray[np.float64]]:
    """Bound the log chances that a shard's neighbours are too far, and that their labels are too noisy."""
    least = least_margin(n_rows, n_shards, n_neighbors, alpha, lipschitz)
    margins = np.asarray(margin, dtype=np.float64)
    if not np.all((margins > least) & (margins <= 0.5)):
        raise ValueError(f"Lemma 1 needs every margin |η(x) − ½| above Δ₀ = {least:.3g} and at most 0.5.")
    return -n_neighbors / 8, math.log(2) - 2 * n_neighbors * (margins - least) ** 2


def _confidence_term(n_shards: int, delta: float) -> float:
    _check_counts(n_shards=n_shards)
    _check("delta", delta, "(0, 1)")
    return math.log(4) - 2 / n_shards * math.log(delta)


def _without_rounding_error(power: float) -> float:
    """Make 100000**0.2, which comes out as 10.000000000000002, the whole number that it is."""
    return round(power) if math.isclose(power, round(power), rel_tol=1e-13) else power


def _nearest_odd(value: float, at_most: float = math.inf) -> int:
    return 2 * math.floor(min(_without_rounding_error(value), at_most - 1) / 2) + 1


def _is_majority(vote: str) -> bool:
    if vote not in ("majority", "soft"):
        raise ValueError(f"vote must be 'majority' or 'soft', not {vote!r}.")
    return vote == "majority"


def _check(name: str, value: object, interval: str) -> None:
    low, high = map(float, interval[1:-1].split(","))
    closed_ends = [end for end, bracket in ((low, interval[0]), (high, interval[-1])) if bracket in "[]"]
    if not (isinstance(value, Real) and (low < float(value) < high or value in closed_ends)):
        raise ValueError(f"{name} must be a number in {interval}, not {value!r}.")


def _check_counts(**counts: object) -> None:
    for name, count in counts.items():
        if not (isinstance(count, Integral) and int(count) >= 1):
            raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}.")


def _check_shards(n_rows: int, n_shards: int) -> None:
    _check_counts(n_rows=n_rows, n_shards=n_shards)
    if n_shards > n_rows:
        raise ValueError(f"n_shards ({n_shards}) cannot exceed n_rows ({n_rows}).")
