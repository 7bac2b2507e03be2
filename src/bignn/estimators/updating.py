"""Adding rows to a fitted estimator, and removing them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from bignn.estimators import inputs, parameters
from bignn.estimators.asking import EnsembleEstimator
from bignn.shards import Ensemble, Pack, Rows, changes
from bignn.shards.pack import building_bytes
from bignn.shards.rows import exact_totals

if TYPE_CHECKING:
    from bignn.tables import Encoder


class Widened(NamedTuple):
    """A model's ensemble and labels, with room for the classes and shards of new rows."""

    ensemble: Ensemble
    classes: np.ndarray | None
    shard_labels: np.ndarray | None
    class_totals: np.ndarray


class Updatable(EnsembleEstimator):
    algorithm: str
    best_params_: dict[str, Any]
    tuning_results_: pa.Table | None
    _class_totals: np.ndarray  # exact, so that adding and removing give the totals of a new fit
    _next_id: int
    _fit: Callable[..., Self]
    _adopt: Callable[..., Self]

    def _classes_and_targets(self, y: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """The sorted classes, or None for regression, and the targets that the rows are to hold."""
        raise NotImplementedError

    def _targets(self, y: np.ndarray, more: Any) -> tuple[np.ndarray | None, np.ndarray]:
        """The same, with `more` classes that no row need have."""
        classes, targets = self._classes_and_targets(y)
        if more is None:
            return classes, targets
        if classes is None:
            raise ValueError("a regressor has no classes")
        merged = union("classes", classes, inputs.classes_and_targets(np.ravel(more))[0])
        return merged, _among(merged, classes)[targets]

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        shards: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Add rows. The first call is `fit`; later ones equal a fit of all the rows with the same choices.

        The new rows' ids go on from the last that was ever given. No file changes until `save`.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_features)
            It must have the id column, if the model has one.
        y : array-like of shape (n_rows,)
            It may hold new classes.
        sample_weight : array-like of shape (n_rows,), optional
        shards : array-like of shape (n_rows,), optional
            Needed exactly if the model was fitted with them. It may hold new shards.
        classes : array-like, optional
            Classes that the model is to know although no row has them yet.

        Returns
        -------
        self

        Examples
        --------
        >>> from bignn import BigNNClassifier
        >>> model = BigNNClassifier(n_neighbors=1).fit([[0], [10]], ["a", "b"])
        >>> model.partial_fit([[20]], ["c"]).predict([[19]]).tolist()
        ['c']
        """
        if not hasattr(self, "_ensemble"):
            return self._fit(X, y, sample_weight, shards, None, classes)
        if (shards is None) != (self.shard_labels_ is None):
            cause = "with shards, so new rows need" if shards is None else "without shards, so it cannot take"
            raise ValueError(f"The model was fitted {cause} shards=")
        matrix = self._queries(X)
        column = partial(inputs.one_for_each_row, n_rows=len(matrix))
        y, names = column("y", y), self._names_in(X)
        if not len(matrix):
            return self
        classes, targets = self._targets(y, classes)
        labels, shards = (
            (None, None) if shards is None else inputs.numbered("shards", column("shards", shards))
        )
        wider = self._widened(classes, labels)
        rows = Rows(
            matrix,
            self._next_id + np.arange(len(matrix)),
            targets if classes is None else _among(wider.classes, classes)[targets],
            inputs.sample_weights(sample_weight, len(matrix)),
            None if labels is None else _among(wider.shard_labels, labels)[shards],
            names=names,
        ).counting()
        ensemble = wider.ensemble
        if len(rows):
            room = (ensemble.memory or np.inf) / building_bytes(rows.n_features, rows.nbytes / len(rows))
            ensemble = changes.added(ensemble, rows, self._algorithm(), room, self._threads())
        return self._update(wider, ensemble, exact_totals(ensemble.recipe.n_classes, rows), len(matrix))

    def remove(self, ids: ArrayLike) -> Self:
        """Take rows out. The others keep their ids and shards, and `classes_` stays as it is.

        No file changes until `save`.

        Parameters
        ----------
        ids : array-like
            Row ids; or, if the model has an id column, its values, each of which removes every row that has
            it. If any is not in the model, nothing is removed.

        Returns
        -------
        self

        Examples
        --------
        >>> from bignn import BigNNClassifier
        >>> model = BigNNClassifier(n_neighbors=1).fit([[0], [10], [20]], ["a", "b", "c"])
        >>> model.remove([0]).kneighbors([[19]], return_distance=False).tolist()
        [[2]]
        """
        check_is_fitted(self)
        return self._remove(ids, lambda pack: pack)

    def _remove(self, ids: Any, keep: Callable[[Pack], Pack]) -> Self:
        ensemble, given = self._ensemble, np.ravel(list(ids) if isinstance(ids, set | frozenset) else ids)
        if not len(given):
            return self
        if ensemble.packs[0].held.names is None:
            keys = _row_ids(given)
            rows = changes.find(ensemble, "ids", keys)
            absent = ~np.isin(keys, rows.ids)
        else:
            keys = np.strings.encode(np.strings.strip(given.astype(str)), "utf-8")
            rows = changes.find(ensemble, "names", keys)
            absent = ~np.isin(keys, np.asarray(rows.names).astype("S"))
        if absent.any():
            others = f" or {absent.sum() - 1:,} more of those given" * bool(absent.sum() > 1)
            raise ValueError(
                f"No row has the id {given.tolist()[absent.argmax()]!r}{others}. Nothing was removed."
            )
        left, k = len(ensemble) - len(rows), ensemble.recipe.rule.n_neighbors
        if not left or (left < k and all(pack.held.weights is None for pack in ensemble.packs)):
            raise ValueError(f"{left:,} rows would be left, and n_neighbors={k}. Nothing was removed.")
        smaller = changes.without(ensemble, np.sort(rows.ids), self._threads(), keep)
        return self._update(
            self._widened(None, None), smaller, -exact_totals(ensemble.recipe.n_classes, rows)
        )

    def _algorithm(self) -> str:
        return parameters.algorithm_of(self.algorithm)

    def _names_in(self, X: Any) -> np.ndarray | None:
        if self._ensemble.packs[0].held.names is None:
            return None
        from bignn.store.reading import stored_names

        assert self._encoder
        if not inputs.is_table(X):
            raise ValueError(f"X must be a table with the model's id column, {self._encoder.roles['id']!r}")
        return stored_names(self._encoder.encode(X, ["id"]).ids, "X", 1)

    def _widened(self, classes: np.ndarray | None, shard_labels: np.ndarray | None) -> Widened:
        """The model's parts, with these sorted classes and shards too."""
        now = Widened(self._ensemble, getattr(self, "classes_", None), self.shard_labels_, self._class_totals)
        if classes is not None and len(classes := union("y", self.classes_, classes)) > len(self.classes_):
            positions, totals = _among(classes, self.classes_), np.zeros(len(classes), object)
            totals[positions] = now.class_totals
            ensemble = changes.widened(now.ensemble, "targets", positions, len(classes))
            now = now._replace(ensemble=ensemble, classes=classes, class_totals=totals)
        if shard_labels is not None and now.shard_labels is not None:
            labels = union("shards", now.shard_labels, shard_labels)
            ensemble = changes.widened(now.ensemble, "shards", _among(labels, now.shard_labels), len(labels))
            now = now._replace(ensemble=ensemble, shard_labels=labels)
        return now

    def _update(self, wider: Widened, ensemble: Ensemble, change: np.ndarray, new_ids: int = 0) -> Self:
        """Become the model with these packs, whose classes' totals differ by `change`."""
        recipe, totals = ensemble.recipe, wider.class_totals + change
        best, revisions = self.best_params_, self._revisions
        if wider.classes is not None:
            weights = parameters.class_weights_of(best["class_weight"], wider.classes, totals.astype(float))
            recipe = replace(recipe, rule=replace(recipe.rule, class_weights=weights))
        encoder = self._encoder and _knowing(self._encoder, wider.classes, wider.shard_labels)
        parts = ensemble.changed(recipe, ensemble.packs), wider.classes, wider.shard_labels, encoder
        self._adopt(*parts, self._next_id + new_ids, self.tuning_results_)
        self._class_totals, self.best_params_, self._revisions = totals, best, revisions
        return self


def union(name: str, known: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Two sorted lists of labels as one. NumPy alone would turn numbers into text."""

    def kind(labels: np.ndarray) -> str:
        labels = np.array(labels[:1].tolist()) if labels.dtype == object else labels
        return "f" if labels.dtype.kind in "biuf" else labels.dtype.kind

    if len(new) and kind(known) != kind(new):
        found, expected = new[:1].tolist()[0], known[:1].tolist()[0]
        raise ValueError(
            f"{name} holds {found!r}, which is not of the type of the labels such as {expected!r}"
        )
    new = new[known.take(np.searchsorted(known, new), mode="clip") != new]
    if not len(new):
        return known
    if known.dtype.kind in "iu" and new.dtype.kind in "iuf":  # whole numbers stay whole
        new = np.array(list(map(int, new.tolist())))
    return np.union1d(known, new)


def _among(labels: Any, some: np.ndarray) -> np.ndarray:
    return np.searchsorted(labels, some).astype(np.int32)


def _row_ids(given: np.ndarray) -> np.ndarray:
    if given.dtype.kind in "iu":
        return given.astype(np.int64)
    for value in given.tolist():
        if not (isinstance(value, str | int) and str(value).strip().isdecimal() and int(value) < 2**63):
            raise ValueError(
                f"{value!r} is no row id: the model has no id column, so ids count its rows from 0"
            )
    return given.astype(np.int64)


def _knowing(encoder: "Encoder", classes: np.ndarray | None, shard_labels: np.ndarray | None) -> "Encoder":
    """The encoder, with every label that the model has now."""
    from bignn.tables.labels import TYPES

    for role, labels in (("labels", classes), ("shard_labels", shard_labels)):
        known = getattr(encoder, role)
        if known and labels is not None and len(labels) != len(known.values):
            values = tuple(sorted(set(map(TYPES[known.type], labels.tolist()))))
            encoder = replace(encoder, **{role: replace(known, values=values)})
    if encoder.labels:
        label, reason = encoder.roles["label"], f"the label: {len(encoder.labels.values):,} classes"
        columns = (replace(each, reason=reason) if each.name == label else each for each in encoder.columns)
        encoder = replace(encoder, columns=tuple(columns))
    return encoder
