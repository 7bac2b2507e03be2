"""What the classifier and the regressor share: fitting, and finding neighbours."""

from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from bignn.estimators import inputs, parameters
from bignn.estimators.updating import Updatable
from bignn.shards import Dataset, Ensemble, Rows, check_values
from bignn.shards.rows import class_totals, exact_totals
from bignn.tuning import Choice, choose

if TYPE_CHECKING:
    from bignn.tables import Encoder


class BigNN(Updatable):
    """An estimator whose ensemble holds the training rows themselves."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        shards: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose what was left open, split the rows into shards and index them.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            Arrays must hold finite numbers. A pandas or Polars frame or an Arrow table may also hold
            text, dates and gaps. The rows are copied, and their ids count them from 0.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight w fills w of the k places, as if it were repeated. Rows of weight 0 are left out.
        shards : array-like of shape (n_rows,), optional
            A label for each row, which replaces the random split.
        groups : array-like of shape (n_rows,), optional
            A label for each row. In tuning, rows of one group never validate each other.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, shards, groups)

    def _fit(self, X: Any, y: Any, sample_weight: Any, shards: Any, groups: Any, more: Any = None) -> Self:
        X, encoder = inputs.training_matrix(X)
        column = partial(inputs.one_for_each_row, n_rows=len(X))
        classes, targets = self._targets(column("y", y), more)
        shard_labels, shards = (
            (None, None) if shards is None else inputs.numbered("shards", column("shards", shards))
        )
        groups = (
            None
            if groups is None
            else inputs.numbered("groups", column("groups", groups))[1].astype(np.int64)
        )
        weights = inputs.sample_weights(sample_weight, len(X))
        rows = Rows(X, np.arange(len(X)), targets, weights, shards, groups).counting()

        recipe, results = self._choose(rows, classes, shard_labels)
        if recipe.space.scaling.max() > 1:
            check_values(X, recipe.space.scaling.max())
        ensemble = Ensemble.build(recipe, rows, parameters.algorithm_of(self.algorithm), self._threads())
        self._class_totals = exact_totals(recipe.n_classes, rows)
        return self._adopt(ensemble, classes, shard_labels, encoder, len(X), results)

    def _choose(
        self, dataset: Dataset, classes: np.ndarray | None, shard_labels: np.ndarray | None
    ) -> Choice:
        """Check the parameters, and settle those left open."""
        if not len(dataset):
            raise ValueError("every sample weight is zero, so there are no rows to learn from")
        given, class_weights = self.get_params(deep=False), None
        parameters.algorithm_of(self.algorithm)
        if classes is not None and given["class_weight"] is not None:
            totals = class_totals(dataset, len(classes))
            class_weights = parameters.class_weights_of(given["class_weight"], classes, totals)
        n_classes, own_shards = (0 if labels is None else len(labels) for labels in (classes, shard_labels))
        request = parameters.request_of(
            given, (len(dataset), dataset.n_features), n_classes, class_weights, own_shards
        )
        return choose(dataset, request, self._threads(), bool(self.verbose))

    def _adopt(
        self,
        ensemble: Ensemble,
        classes: np.ndarray | None,
        shard_labels: np.ndarray | None,
        encoder: "Encoder | None",
        next_id: int,
        results: pa.Table | None,
    ) -> Self:
        """Become the fitted model that these make up. Nothing before this changes the estimator."""
        recipe, space, rule = ensemble.recipe, ensemble.recipe.space, ensemble.recipe.rule
        self._hold(ensemble, classes, shard_labels, encoder)
        self._next_id = next_id
        self.n_neighbors_, self.n_shards_ = rule.n_neighbors, recipe.n_shards
        self.vote_, self.weights_ = rule.vote, rule.weights
        self.scaling_ = None if (space.scaling == 1).all() else space.scaling.copy()
        self.algorithm_ = max(ensemble.packs, key=len).layout.plan.algorithm
        self.tuning_results_ = results
        self.best_params_ = self.get_params(deep=False) | {
            "n_neighbors": rule.n_neighbors,
            "n_shards": recipe.n_shards if recipe.random else "auto",
            "gamma": None,
            "vote": rule.vote,
            "weights": rule.weights,
            "scaling": self.scaling_,
            "tune": False,
            "random_state": space.seed,
        }
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Find the nearest rows among all the shards, whatever their weights.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features), optional
            By default, the training rows in the order of their ids; no row is then its own neighbour.
        n_neighbors : int, optional
            By default, `n_neighbors_`.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            After scaling, nearest first. Left out if `return_distance` is False.
        ids : ndarray of shape (n_queries, n_neighbors)
        """
        check_is_fitted(self)
        k = self.n_neighbors_ if n_neighbors is None else parameters.count("n_neighbors", n_neighbors)
        if k > (available := self.n_samples_fit_ - (X is None)):
            raise ValueError(f"n_neighbors={k} is more than the rows available, n_samples={available}")
        if X is None:
            distances, ids = self._neighbours_of_own_rows(k)
        else:
            distances, ids, _ = self._answer(self._queries(X), "nearest", k)
        return (distances, ids) if return_distance else ids

    def _neighbours_of_own_rows(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        packs = self._ensemble.packs
        own = np.concatenate([pack.checked().held.ids for pack in packs])
        answers = [self._answer(pack.held.X, "nearest", k + 1)[:2] for pack in packs]
        distances, ids = map(np.concatenate, zip(*answers, strict=True))
        others = ids != own[:, None]
        others[others.all(axis=1), -1] = False  # a row with over k twins may not have found itself
        order = np.argsort(own)
        return distances[others].reshape(-1, k)[order], ids[others].reshape(-1, k)[order]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> sparse.csr_matrix:
        """Give `kneighbors` as a sparse matrix, queries × ids, in the mode "connectivity" or "distance"."""
        connectivity = parameters.one_of("mode", mode, ("connectivity", "distance")) == "connectivity"
        distances, ids = self.kneighbors(X, n_neighbors)
        values = np.ones(ids.size) if connectivity else distances.ravel()
        starts = np.arange(len(ids) + 1) * ids.shape[1]
        return sparse.csr_matrix((values, ids.ravel(), starts), shape=(len(ids), self._next_id))
