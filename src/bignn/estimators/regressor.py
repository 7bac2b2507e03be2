"""bigNN for numeric targets."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from bignn.estimators import inputs
from bignn.estimators.base import BigNN


class BigNNRegressor(RegressorMixin, BigNN):
    """Exact k-nearest-neighbour regression: the mean over shards of each one's mean target.

    The parameters and attributes are those of `BigNNClassifier`, without the ones about classes and
    `early_stop`. The "majority" and "soft" votes both take the mean over all the shards.

    Parameters
    ----------
    scoring : {"neg_mean_squared_error", "neg_mean_absolute_error"}, default="neg_mean_squared_error"
        What tuning seeks.

    Examples
    --------
    >>> model = BigNNRegressor(n_neighbors=2).fit([[0], [1], [2], [3]], [0.0, 1.0, 4.0, 9.0])
    >>> model.predict([[2.4]]).tolist()
    [6.5]
    """

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        n_shards: int | str = "auto",
        gamma: float | None = None,
        vote: str = "auto",
        n_selected: int | None = None,
        weights: str = "auto",
        scaling: Any = "auto",
        tune: bool | str = "auto",
        scoring: str = "neg_mean_squared_error",
        metric: str = "euclidean",
        p: int | None = None,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_shards = n_shards
        self.gamma = gamma
        self.vote = vote
        self.n_selected = n_selected
        self.weights = weights
        self.scaling = scaling
        self.tune = tune
        self.scoring = scoring
        self.metric = metric
        self.p = p
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _classes_and_targets(self, y: np.ndarray) -> tuple[None, np.ndarray]:
        return None, inputs.amounts("y", y)

    def predict(self, X: Any) -> np.ndarray:
        """Give each query's expected target.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        return self._answer(self._queries(X), "predictions")[0]
