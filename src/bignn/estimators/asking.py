"""A fitted estimator is an `Ensemble`, and the names for what goes into it and comes out."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from bignn.estimators import inputs
from bignn.progress import progress_bar
from bignn.shards import Ensemble, changes
from bignn.threads import usable_threads

if TYPE_CHECKING:
    from bignn.tables import Encoder


class EnsembleEstimator(BaseEstimator):
    n_jobs: int | None
    verbose: bool
    feature_names_in_: np.ndarray

    def _hold(
        self,
        ensemble: Ensemble,
        classes: np.ndarray | None,
        shard_labels: np.ndarray | None,
        encoder: "Encoder | None",
    ) -> None:
        """Answer with this ensemble from now on."""
        scaling = ensemble.recipe.space.scaling
        self._ensemble, self._encoder = ensemble, encoder
        self._revisions: dict[str, str] = {}  # of each folder, as this model last read or wrote it
        # Whether the encoder leaves an array of its features as it is, whatever other columns it knows.
        self._takes_arrays = encoder and all(each.kind == "number" and not each.gaps for each in encoder.used)
        self._greatest_scaling = float(scaling.max())
        if classes is not None:
            self.classes_ = classes
        self.n_features_in_ = len(scaling)
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if encoder:
            names = [column.name for column in encoder.columns if column.name not in encoder.roles.values()]
            self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)
        self.n_samples_fit_, self.shard_labels_ = int(ensemble.sizes.sum()), shard_labels

    def _threads(self) -> int:
        return usable_threads(self.n_jobs)

    def _queries(self, X: Any) -> np.ndarray:
        """The checked numbers of rows in any form that the model takes."""
        if not hasattr(self, "_ensemble"):
            check_is_fitted(self)
        width, name = len(self._ensemble.recipe.space.scaling), type(self).__name__
        ready = self._takes_arrays and not inputs.is_table(X) and np.shape(X)[1:] == (width,)
        return inputs.query_matrix(X, None if ready else self._encoder, width, self._greatest_scaling, name)

    def _answer(self, queries: np.ndarray, question: str, k: int = 0) -> tuple[np.ndarray, ...]:
        """The ensemble's answer for rows that `_queries` gave."""
        if not len(queries):
            one = self._ensemble.answer(np.zeros((1, queries.shape[1])), question, 1, k=k)
            return tuple(part[:0] for part in one)
        with progress_bar("Asking the shards", len(queries), self.verbose) as advance:
            return self._ensemble.answer(queries, question, self._threads(), advance, k)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a folder, which `bignn.load` opens.

        The folder holds its old model or the new one, whole, at every moment. Packs that it has already are
        not written again.

        Parameters
        ----------
        path : path
            A new name, an empty folder, or a model folder.

        Raises
        ------
        ValueError
            If something else has that name; if another writer is at work there; or if this model came from
            that folder, and the folder has been changed since.
        """
        from bignn.estimators.saving import save

        check_is_fitted(self)
        save(self, path)

    def _public_ids(self, ids: np.ndarray) -> Any:
        """Row ids as the values of the id column, if the model has one."""
        if self._ensemble.packs[0].held.names is None:
            return ids
        names = changes.field_of(self._ensemble, "names", ids)
        return np.strings.decode(names, "utf-8", "replace") if names.dtype.kind == "S" else names

    def explain(self, X: Any) -> pa.Table:
        """List the rows that decide each query: those of every shard that counts, nearest first in each.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)

        Returns
        -------
        pyarrow.Table
            With the columns `query` (its position in X), `id`, `label`, `distance`, `shard` and `weight`.
            A query's weights sum to 1, and by label to the mean class shares before `class_weight`.
            `id` holds the values of the id column, if the model was fitted with one.
        """
        counts, ids, targets, distances, shards, weights = self._answer(self._queries(X), "explanation")
        shards = shards.astype(np.int64) if self.shard_labels_ is None else self.shard_labels_[shards]
        return pa.table(
            {
                "query": np.repeat(np.arange(len(counts)), counts),
                "id": self._public_ids(ids),
                "label": pa.array(self.classes_).take(targets) if hasattr(self, "classes_") else targets,
                "distance": distances,
                "shard": shards,
                "weight": weights,
            }
        )


class EnsembleClassifier(ClassifierMixin, EnsembleEstimator):
    def predict(self, X: Any) -> np.ndarray:
        """Give each query's class. A tie in the final vote goes to the first of `classes_`.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        (winners,) = self._answer(self._queries(X), "predictions")
        return self.classes_.take(winners)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the mean of the shards' class shares.

        Where the majority's winner is not on top, it is levelled with the classes above it and put just
        ahead, so that the greatest is always the class of the full vote.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
        """
        return self._answer(self._queries(X), "probabilities")[0]

    def shard_votes(self, X: Any) -> np.ndarray:
        """Count the shards that choose each class. Their share is no probability: it tends to 0 or 1.

        Each shard counts once here, whatever its size. Pooled shards count as one.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
        """
        return self._answer(self._queries(X), "votes")[0]
