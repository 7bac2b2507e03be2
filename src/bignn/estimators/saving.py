"""Estimators to model folders, and back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bignn import store
from bignn.estimators.asking import EnsembleEstimator
from bignn.estimators.base import BigNN
from bignn.estimators.classifier import BigNNClassifier
from bignn.estimators.denoised import DenoisedBigNNClassifier
from bignn.estimators.regressor import BigNNRegressor
from bignn.shards import Ensemble
from bignn.store import ModelError, Writer, manifest
from bignn.store.arrays import need
from bignn.store.building import grown
from bignn.store.folder import Location, verify
from bignn.store.memory import allowance, parse_memory
from bignn.store.packs import reading
from bignn.store.reading import Blocks, Threads
from bignn.store.values import Unfitted
from bignn.tables.options import printable

_KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (BigNNClassifier, BigNNRegressor, DenoisedBigNNClassifier)
}
#: Attributes that the rest of a folder implies.
_IMPLIED = {"classes_", "shard_labels_", "feature_names_in_", "n_features_in_", "n_samples_fit_"}
#: A model up to this size is checked whole as it is loaded.
_CHECKED_AT_ONCE = 2**28


def load(
    path: Location,
    client: Any = None,
    *,
    memory: int | str | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Any:
    """Open a model folder.

    The rows are memory-mapped, and the model keeps its version whatever is written to the folder later.
    Each pack is checked before it is used; those of a model of up to 256 MB, here and now.

    Parameters
    ----------
    path : path
    client : distributed.Client, optional
        The cluster to predict on. Its workers must see the folder under the same name.
    memory : int or str, optional
        How much memory searching may take, here or on each worker: bytes, or a size such as "2GB". Indexes
        that do not fit are built in turn, for each call. By default a quarter of the machine's if all fit in
        that, and otherwise 1 GB; on a cluster, half of each worker's limit.
    n_jobs : int, optional
        How many threads to use. By default, all usable cores.
    verbose : bool, default=False
        Whether to show progress bars.

    Returns
    -------
    BigNNClassifier, BigNNRegressor or DenoisedBigNNClassifier

    Raises
    ------
    ValueError
        If the folder is no model, is damaged, or needs a newer bignn.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     BigNNClassifier(n_neighbors=1).fit([[0], [10]], ["a", "b"]).save(folder)
    ...     load(folder).predict([[9]]).tolist()
    ['b']
    """
    memory = parse_memory(memory)
    estimator, model = open_model(path, memory, n_jobs, verbose)
    packs = model.ensemble.packs
    if memory is not None and (largest := max(pack.index_bytes() for pack in packs)) > memory:
        raise ModelError(
            f"{printable(path)} has a pack whose index may take {largest / 1e6:,.1f} MB. Allow that much"
            " memory, or fit the model from files under the lower limit, which makes smaller packs."
        )
    if client is not None:
        from bignn.cluster import Cluster

        estimator._ensemble = Cluster(client, verbose).ensemble(model.ensemble, Path(path).resolve(), memory)
    elif sum(pack.held.nbytes for pack in packs) <= _CHECKED_AT_ONCE:
        verify(model, estimator._threads())
    return estimator


def open_model(
    path: Location, memory: int | None, n_jobs: int | None, verbose: bool
) -> tuple[Any, store.Model]:
    """The estimator of a folder, none of whose rows have been read yet."""
    model, folder = store.read(path), Path(path).resolve()
    packs = model.ensemble.packs
    memory = allowance(memory, 2 * sum(pack.index_bytes() for pack in packs))
    parts = Ensemble(model.ensemble.recipe, packs, memory), model.classes, model.shard_labels, model.encoder
    with reading(folder / manifest.NAME):
        estimator = _estimator(
            Unfitted(model.kind, model.parameters | {"n_jobs": n_jobs, "verbose": verbose})
        )
        need(
            (model.classes is None) == isinstance(estimator, BigNNRegressor),
            "the classes do not fit its kind",
        )
        if isinstance(estimator, BigNN):
            need(len(model.class_totals) == model.ensemble.recipe.n_classes, "the classes have no totals")
            estimator._class_totals = model.class_totals
            estimator._adopt(*parts, model.next_id, None)
        else:
            estimator._hold(*parts)
    vars(estimator).update({name: value for name, value in model.attributes.items() if name not in _IMPLIED})
    estimator._revisions[str(folder)] = model.revision
    return estimator, model


def _estimator(value: Any) -> Any:
    if not isinstance(value, Unfitted):
        return value
    need(value.kind in _KINDS, f"{value.kind!r} is no estimator of bignn's")
    return _KINDS[value.kind](**{name: _estimator(each) for name, each in value.parameters.items()})


def save(estimator: EnsembleEstimator, path: Location) -> None:
    with Writer(path) as writer:
        known = estimator._revisions.get(str(writer.folder))
        if known and writer.revision not in (None, known):
            raise ModelError(
                f"{printable(path)} has been changed since this model read or wrote it, and saving would undo"
                " that. Load it again and repeat the update, or save under another name."
            )
        ensemble = estimator._ensemble
        if isinstance(estimator, BigNN) and ensemble.memory and not ensemble.packs[-1].file:
            # Merges too large for memory have waited for a folder to work in.
            workers = Threads(estimator._threads(), estimator.verbose)
            nothing = Blocks([], 0, ensemble.n_features, 0, workers, ensemble.memory)
            ensemble = grown(ensemble, nothing, writer.folder, estimator._algorithm())
        commit(estimator, ensemble, writer)


def commit(estimator: EnsembleEstimator, ensemble: Ensemble, writer: Writer) -> None:
    """Make the estimator, with the rows of this ensemble, the model of a writer's folder."""
    packs = tuple(piece for pack in ensemble.packs for piece in pack.cut())
    ensemble = ensemble if packs == ensemble.packs else ensemble.changed(ensemble.recipe, packs)
    seed, fitted = ensemble.recipe.space.seed, vars(estimator)
    unfitted = _plain(estimator, seed)
    public = (name for name in fitted if name.endswith("_") and name[0] != "_" and name not in _IMPLIED)
    model = store.Model(
        unfitted.kind,
        unfitted.parameters,
        {name: _plain(fitted[name], seed) for name in public},
        ensemble,
        estimator._encoder,
        fitted.get("classes_"),
        estimator.shard_labels_,
        fitted.get("_next_id") or 1 + max(int(pack.checked().held.ids.max()) for pack in packs),
        fitted.get("_class_totals", np.empty(0, object)),
    )
    estimator._revisions = estimator._revisions | {str(writer.folder): writer.commit(model).revision}
    estimator._ensemble = ensemble


def _plain(value: Any, seed: int) -> Any:
    """A parameter or attribute as a folder holds it. A random generator becomes the seed that it gave."""
    if isinstance(value, EnsembleEstimator):
        kind = next(name for name, kind in _KINDS.items() if isinstance(value, kind))
        return Unfitted(
            kind, {name: _plain(getattr(value, name), seed) for name in _KINDS[kind]().get_params(False)}
        )
    if isinstance(value, Mapping):
        return {name: _plain(each, seed) for name, each in value.items()}
    return seed if isinstance(value, np.random.Generator | np.random.RandomState) else value
