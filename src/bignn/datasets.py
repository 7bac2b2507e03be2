"""Two-class distributions whose η(x) = P(Y = 1 | x) and Bayes risk are known.

The simulations are those of Qiao, Duan and Cheng, "Rates of Convergence for Large-scale Nearest Neighbor
Classification" (NeurIPS 2019), as given in the authors' poster and scripts.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from scipy import special
from sklearn.utils import check_array, check_scalar

__all__ = ["Distribution", "Ramp", "ramp", "simulation_1", "simulation_3", "two_gaussians"]


class Distribution(ABC):
    """A joint distribution of rows and labels in {0, 1}."""

    n_features: int

    @property
    @abstractmethod
    def bayes_risk(self) -> float:
        """The least error that any classifier can have: the mean of min(η, 1 − η)."""

    @abstractmethod
    def _draw(self, n_rows: int, rng: np.random.Generator, dtype: np.dtype) -> tuple[NDArray, NDArray]: ...

    @abstractmethod
    def _eta(self, X: NDArray[np.float64]) -> NDArray[np.float64]: ...

    def sample(
        self,
        n_rows: int,
        random_state: int | np.random.Generator | None = 0,
        *,
        dtype: DTypeLike = np.float64,
    ) -> tuple[NDArray, NDArray[np.int64]]:
        """Draw independent labelled rows.

        Parameters
        ----------
        n_rows : int
            How many.
        random_state : int, numpy.random.Generator or None, default=0
            The same integer gives the same rows, so give training and test samples different ones, or
            pass one generator to both calls.
        dtype : {numpy.float64, numpy.float32}, default=numpy.float64
            The type of the rows. Each type has its own random stream.

        Returns
        -------
        X : ndarray of shape (n_rows, n_features)
        y : ndarray of shape (n_rows,)

        Examples
        --------
        >>> X, y = simulation_1().sample(1000, random_state=0)
        >>> X.shape
        (1000, 5)
        """
        check_scalar(n_rows, "n_rows", Integral, min_val=1)
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
        X, y = self._draw(n_rows, np.random.default_rng(random_state), np.dtype(dtype))
        return X, y.astype(np.int64, copy=False)

    def eta(self, X: ArrayLike) -> NDArray[np.float64]:
        """Give η(x), the chance of label 1, at each row.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        rows = check_array(X, dtype=np.float64, input_name="X")
        if rows.shape[1] != self.n_features:
            raise ValueError(f"X has {rows.shape[1]} features, but the distribution has {self.n_features}.")
        return self._eta(rows)

    def bayes_rule(self, X: ArrayLike) -> NDArray[np.int64]:
        """Give the best possible prediction at each row: 1 where η(x) > ½.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return (self.eta(X) > 0.5).astype(np.int64)

    def regret(self, X: ArrayLike, predictions: ArrayLike) -> float:
        """Estimate a classifier's risk less the Bayes risk.

        This is the mean of |2η − 1| where the prediction differs from the Bayes rule, and of 0 elsewhere.
        It uses no test labels, so it is far less noisy than test error less the Bayes risk.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Test rows drawn from this distribution.
        predictions : array-like of shape (n_rows,)
            The classifier's labels for them.

        Returns
        -------
        float
        """
        eta, labels = self.eta(X), np.asarray(predictions)
        if labels.shape != eta.shape or not np.isin(labels, (0, 1)).all():
            raise ValueError(f"predictions must hold one label, 0 or 1, for each of the {len(eta)} rows.")
        return float(np.mean(np.abs(2 * eta - 1) * (labels != (eta > 0.5))))


class _Component(NamedTuple):
    """N(mean·1, variance·I), which holds `share` of all rows and gives them `label`."""

    label: int
    share: float
    mean: float
    variance: float


@dataclass(frozen=True)
class _DiagonalMixture(Distribution):
    """Round Gaussians centred on the diagonal.

    Their densities depend on a row only through its position along the diagonal and its squared distance
    across it, so the Bayes risk is an integral in two dimensions whatever the width.
    """

    n_features: int
    components: tuple[_Component, ...]

    def _draw(self, n_rows: int, rng: np.random.Generator, dtype: np.dtype) -> tuple[NDArray, NDArray]:
        labels, shares, means, variances = map(np.array, zip(*self.components, strict=True))
        chosen = rng.choice(len(shares), size=n_rows, p=shares)
        X = rng.standard_normal((n_rows, self.n_features), dtype=dtype)
        X *= np.sqrt(variances).astype(dtype)[chosen, None]
        X += means.astype(dtype)[chosen, None]
        return X, labels[chosen]

    def _eta(self, X: NDArray[np.float64]) -> NDArray[np.float64]:
        along = X.mean(axis=1) * math.sqrt(self.n_features)
        return special.expit(self._log_odds(along, X.var(axis=1) * self.n_features))

    def _log_odds(self, along: NDArray, across: NDArray) -> NDArray[np.float64]:
        log_density = [np.array(-np.inf), np.array(-np.inf)]
        for label, share, mean, variance in self.components:
            distance = (along - mean * math.sqrt(self.n_features)) ** 2 + across
            term = math.log(share) - (self.n_features * math.log(variance) + distance / variance) / 2
            log_density[label] = np.logaddexp(log_density[label], term)
        return log_density[1] - log_density[0]

    @cached_property
    def bayes_risk(self) -> float:
        """The Bayes risk, by quadrature, to about six decimals."""
        # A fine even grid along the diagonal, where min(η, 1 − η) has its kinks; χ² quantiles across it.
        z, step = np.linspace(-8, 8, 2001, retstep=True)
        nodes, weights = special.roots_legendre(96)
        chi_squared = special.chdtri(self.n_features - 1, (nodes + 1) / 2)
        z_weights = np.exp(-(z**2) / 2) * step / math.sqrt(2 * math.pi)
        risk = 0.0
        for _, share, mean, variance in self.components:
            along = mean * math.sqrt(self.n_features) + math.sqrt(variance) * z
            log_odds = self._log_odds(along[:, None], variance * chi_squared)
            risk += share * z_weights @ special.expit(-np.abs(log_odds)) @ weights / 2
        return float(risk)


class _TwoGaussians(_DiagonalMixture):
    """N(0, I) against N(shift·1, I), whose Bayes risk has a closed form."""

    def __init__(self, n_features: int, shift: float) -> None:
        super().__init__(n_features, (_Component(0, 0.5, 0.0, 1.0), _Component(1, 0.5, shift, 1.0)))

    @property
    def bayes_risk(self) -> float:
        return float(special.ndtr(-self.components[1].mean * math.sqrt(self.n_features) / 2))


class Ramp(Distribution):
    """X uniform on [0, 1] with η(x) = x, for which the theory's constants are known.

    Attributes
    ----------
    alpha, lipschitz : float
        α = 1 and L = ½ in |η(B(x, r)) − η(x)| ≤ L·μ(B(x, r))^α. Equality holds at x = 0 and x = 1.
    beta, margin_constant : float
        β = 1 and C = 2 in P(|η − ½| ≤ t) ≤ C·t^β.
    """

    n_features = 1
    alpha = 1.0
    lipschitz = 0.5
    beta = 1.0
    margin_constant = 2.0

    @property
    def bayes_risk(self) -> float:
        """¼, the integral of min(x, 1 − x)."""
        return 0.25

    def _draw(self, n_rows: int, rng: np.random.Generator, dtype: np.dtype) -> tuple[NDArray, NDArray]:
        X = rng.random((n_rows, 1), dtype=dtype)
        return X, rng.random(n_rows) < X[:, 0]

    def _eta(self, X: NDArray[np.float64]) -> NDArray[np.float64]:
        if X.min() < 0 or X.max() > 1:
            raise ValueError("η is defined only on [0, 1], and X has values outside it.")
        return X[:, 0].copy()


def simulation_1() -> Distribution:
    """Give the distribution of the paper's simulations 1 and 2.

    Returns
    -------
    Distribution
        N(0, I) against N(1, I) in five dimensions, with equal priors.

    Examples
    --------
    >>> round(simulation_1().bayes_risk, 6)
    0.131776
    """
    return _TwoGaussians(5, 1.0)


def simulation_3() -> Distribution:
    """Give the distribution of the paper's simulation 3.

    Returns
    -------
    Distribution
        In eight dimensions, class 1 (prior ⅓) is ½N(0, I) + ½N(3, 2I), and class 0 is
        ½N(1.5, I) + ½N(4.5, 2I).
    """
    ones = _Component(1, 1 / 6, 0.0, 1.0), _Component(1, 1 / 6, 3.0, 2.0)
    zeros = _Component(0, 1 / 3, 1.5, 1.0), _Component(0, 1 / 3, 4.5, 2.0)
    return _DiagonalMixture(8, ones + zeros)


def two_gaussians(n_features: int, bayes_risk: float = 0.2) -> Distribution:
    """Give two equally likely unit Gaussians of any width, as far apart as a chosen Bayes risk needs.

    Parameters
    ----------
    n_features : int
    bayes_risk : float, default=0.2
        Above 0 and at most ½.

    Returns
    -------
    Distribution
    """
    check_scalar(n_features, "n_features", Integral, min_val=1)
    if not (isinstance(bayes_risk, Real) and 0 < bayes_risk <= 0.5):
        raise ValueError(f"bayes_risk must be above 0 and at most 0.5, not {bayes_risk!r}.")
    return _TwoGaussians(n_features, float(-2 * special.ndtri(bayes_risk) / math.sqrt(n_features)))


def ramp() -> Ramp:
    """Give a distribution on which the theorems' bounds can be checked.

    Returns
    -------
    Ramp
        X uniform on [0, 1] and η(x) = x, with its smoothness and margin constants as attributes.
    """
    return Ramp()
