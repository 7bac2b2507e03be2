"""The bigNN classifier."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from bignn.estimators import inputs
from bignn.estimators.asking import EnsembleClassifier
from bignn.estimators.base import BigNN

if TYPE_CHECKING:
    from bignn.estimators.denoised import DenoisedBigNNClassifier


class BigNNClassifier(EnsembleClassifier, BigNN):
    """Exact k-nearest-neighbour classification, by the vote of shards of the rows.

    With no arguments everything is tuned on the training rows. With `n_neighbors` given, it is plain exact
    k-NN unless told otherwise. A value that is given is always obeyed.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        How many rows each shard consults.
    n_shards : int or "auto", default="auto"
        How many shards the rows are dealt to at random. Without tuning, "auto" is 1.
    gamma : float, optional
        Gives the number of shards instead, as the odd count nearest N^gamma.
    vote : {"auto", "majority", "soft", "selective", "pooled"}, default="auto"
        How shards are combined: by the commonest label; by the mean class shares; by those of the
        `n_selected` shards whose k-th row is nearest; or as k-NN on all the rows. Without tuning, "auto"
        is "majority".
    n_selected : int, optional
        For the selective vote. By default ⌈s·(1 − e^(−k/4))⌉ of the s shards.
    weights : {"auto", "uniform", "distance", "optimal"}, default="auto"
        A neighbour's say: equal, the inverse of its distance, or falling with its rank (Samworth 2012).
        Without tuning, "auto" is "uniform".
    scaling : {"auto", "standard", "learned"}, None or array-like of shape (n_features,), default="auto"
        What each feature is multiplied by: the inverse of its standard deviation, a weight learned from
        the labels, 1, or the weights given. Without tuning, "auto" is None.
    tune : "auto" or bool, default="auto"
        Whether every "auto" is tuned. By default, exactly when `n_neighbors` is "auto".
    scoring : {"accuracy", "balanced_accuracy", "neg_log_loss"}, default="accuracy"
        What tuning seeks.
    metric : {"euclidean", "cosine", "manhattan"}, default="euclidean"
    p : {1, 2}, optional
        scikit-learn's spelling of the Manhattan and the Euclidean metric.
    class_weight : "balanced" or dict, optional
        Multiplies the class shares. It never changes the neighbours.
    early_stop : float, default=0.0
        The allowed chance, for each query, that `predict` differs from the full majority vote. At 0 it
        stops asking shards only once the rest cannot change the answer.
    algorithm : {"auto", "scan", "tree"}, default="auto"
        How rows are searched. "auto" chooses from the data. It never changes an answer.
    n_jobs : int, optional
        How many threads to use. By default, all usable cores.
    random_state : int, Generator, RandomState or None, default=0
        Seeds the split, the order of rows at equal distances, and tuning.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_neighbors_, n_shards_, vote_, weights_, algorithm_
        The choices made.
    scaling_ : ndarray of shape (n_features,) or None
        The weight of each feature, after any encoding of a data frame.
    best_params_ : dict
        Arguments that rebuild the same model with no tuning.
    tuning_results_ : pyarrow.Table or None
        The settings that were tried.
    shard_labels_ : ndarray or None
        The distinct values of the `shards` given to `fit`.
    n_samples_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [10], [11], [12]], ["low"] * 3 + ["high"] * 3
    >>> model = BigNNClassifier(n_neighbors=3).fit(X, y)
    >>> model.predict([[3], [9]]).tolist()
    ['low', 'high']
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
        scoring: str = "accuracy",
        metric: str = "euclidean",
        p: int | None = None,
        class_weight: str | dict | None = None,
        early_stop: float = 0.0,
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
        self.class_weight = class_weight
        self.early_stop = early_stop
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _classes_and_targets(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return inputs.classes_and_targets(y)

    def denoise(
        self, theta: float | str = "auto", n_subsamples: int = 9, **settings: Any
    ) -> "DenoisedBigNNClassifier":
        """Make a small, fast classifier from this fitted one, which is left as it is.

        Only the drawn rows are read, so this model may be in files or answer on a cluster.

        Parameters
        ----------
        theta : float or "auto", default="auto"
        n_subsamples : int, default=9
            As in `DenoisedBigNNClassifier`.
        **settings
            Its `n_jobs`, `random_state` and `verbose`. By default they are this model's.

        Returns
        -------
        DenoisedBigNNClassifier
            Fitted. Its `teacher` is an unfitted copy of this model.

        Examples
        --------
        >>> from bignn.datasets import simulation_1
        >>> model = BigNNClassifier(n_neighbors=15, n_shards=7).fit(*simulation_1().sample(10_000))
        >>> model.denoise(theta=0.5).subsample_size_
        100
        """
        from bignn.estimators.denoised import DenoisedBigNNClassifier  # it imports this module

        check_is_fitted(self)
        own: dict[str, Any] = {name: getattr(self, name) for name in ("n_jobs", "random_state", "verbose")}
        return DenoisedBigNNClassifier(clone(self), theta, n_subsamples, **own | settings)._learn_from(self)
