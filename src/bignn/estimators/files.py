"""Fitting a model from tables of any size, and updating its folder."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from bignn.estimators.base import BigNN
from bignn.estimators.classifier import BigNNClassifier
from bignn.estimators.denoised import DenoisedBigNNClassifier
from bignn.estimators.regressor import BigNNRegressor
from bignn.estimators.saving import commit, load, open_model
from bignn.shards import Ensemble
from bignn.shards.pack import building_bytes
from bignn.store import ModelError, Writer
from bignn.store.building import build_packs, grown, shard_sizes
from bignn.store.folder import Location
from bignn.store.memory import parse_memory
from bignn.store.reading import Blocks, Census, Reader, Threads, Workers, survey
from bignn.tables import ROLES, Encoder, ReadOptions, Roles, Source, learn_encoder
from bignn.tables.labels import Labels
from bignn.tables.options import printable
from bignn.tables.sources import Paths
from bignn.threads import usable_threads


class Training(NamedTuple):
    """Training rows in files. `estimator._choose(*training[:3])` tunes on them."""

    dataset: Blocks
    classes: np.ndarray | None
    shard_labels: np.ndarray | None
    encoder: Encoder | None
    weighted: bool
    class_totals: np.ndarray
    n_ids: int


def fit_files(
    paths: Any,
    label: Any,
    out: Location,
    estimator: Any = None,
    client: Any = None,
    *,
    id: str | None = None,
    group: str | None = None,
    shard_column: str | None = None,
    weight_column: str | None = None,
    drop: Iterable[str] = (),
    keep: Iterable[str] = (),
    categorical: Iterable[str] = (),
    options: ReadOptions | None = None,
    memory: int | str | None = None,
    encoder: Encoder | None = None,
) -> Any:
    """Stream tables of any size into a model folder. The answers are those of `fit` on the same rows.

    Parameters
    ----------
    paths : path, iterable of paths, Dask DataFrame or Dask array
        Files, folders and patterns, which are read in sorted order. A Dask collection needs `client`.
    label : str
        The column to predict: a name, "first" or "last". For a Dask array, an array of the labels.
    out : path
        The folder. It keeps any model that it has until the new one is complete.
    estimator : BigNNClassifier, BigNNRegressor or DenoisedBigNNClassifier, optional
        Gives the parameters, and is not changed. By default a classifier that tunes itself.
    client : distributed.Client, optional
        The cluster that reads the tables and writes the packs. Its workers must see `paths` and `out`.
    id : str, optional
        A column whose values `explain` and `remove` are to use in place of row numbers.
    group, shard_column, weight_column : str, optional
        The columns for the `groups`, `shards` and `sample_weight` of `fit`.
    drop, keep, categorical : iterable of str
        Columns to leave out; to use though they look like row numbers; and to take as categories.
    options : bignn.tables.ReadOptions, optional
        How the files are spelled, where that cannot be found out.
    memory : int or str, optional
        How much memory the rows may take at a time, as in `bignn.load`.
    encoder : bignn.tables.Encoder, optional
        Makes the features, in place of one learned from these rows.

    Returns
    -------
    estimator
        The fitted model, as `bignn.load` gives it.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "rows.csv").write_text("size,kind\\n1.5,small\\n9.5,large\\n")
    ...     model = fit_files(f"{folder}/rows.csv", "kind", f"{folder}/model", BigNNClassifier(1))
    ...     model.predict([[8]]).tolist()
    ['large']
    """
    estimator = BigNNClassifier() if estimator is None else clone(estimator)
    denoised = isinstance(estimator, DenoisedBigNNClassifier)
    model = estimator
    if denoised:
        estimator._check_parameters()
        teacher = estimator.teacher or BigNNClassifier(random_state=estimator.random_state)
        model = estimator._directed(clone(teacher))
    if not isinstance(model, BigNN):
        raise ValueError(f"estimator must be one of bignn's, not {estimator!r}")
    task = "regression" if isinstance(model, BigNNRegressor) else "classification"
    roles = Roles(label, id, group, shard_column, weight_column, drop, keep, categorical, task)  # type: ignore[arg-type]
    memory = parse_memory(memory)
    workers = _workers(client, model.n_jobs, model.verbose, memory)
    source = None if hasattr(paths, "__dask_graph__") else Source(paths, options)
    if source is None and client is None:
        raise ValueError("A Dask array or frame needs client=, the cluster that is to compute it")
    with Writer(out) as writer:
        if client is not None:
            workers.check_sees(writer.folder)
        if source is None:
            source, roles = workers.stage(paths, roles, options, writer.folder)
        training = _training(source, roles, encoder, workers, memory, writer.folder)
        if hasattr(paths, "chunks"):
            training = training._replace(encoder=None)
        _fit(model, training, writer.folder)
        if denoised:
            if client is not None:
                model._ensemble = workers.ensemble(model._ensemble, writer.folder, memory)
            estimator._learn_from(model)
        commit(estimator, estimator._ensemble, writer)
        return load(out, client, memory=memory, n_jobs=estimator.n_jobs, verbose=estimator.verbose)


def read_training(
    paths: Paths,
    roles: Roles,
    client: Any = None,
    *,
    options: ReadOptions | None = None,
    memory: int | str | None = None,
    encoder: Encoder | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Training:
    """Tables as a `Dataset`, with nothing written. The arguments are those of `fit_files`."""
    memory = parse_memory(memory)
    workers = _workers(client, n_jobs, verbose, memory)
    return _training(Source(paths, options), roles, encoder, workers, memory, None)


def _workers(client: Any, n_jobs: int | None, verbose: bool, memory: int | None) -> Any:
    if client is None:
        return Threads(usable_threads(n_jobs), verbose, memory)
    from bignn.cluster import Cluster

    return Cluster(client, verbose)


def _training(
    source: Source,
    roles: Roles,
    like: Encoder | None,
    workers: Workers,
    memory: int | None,
    scratch: Path | None,
) -> Training:
    if roles.label is None:
        raise ValueError("label must name the column to predict")
    encoder = learn_encoder(source, roles, partial(workers.map, "Surveying the columns"))
    encoder = encoder if like is None else _with_features_of(like, encoder)
    shards = encoder.shard_labels.array(encoder.shard_labels.values) if encoder.shard_labels else None
    census = _census(source, Reader(encoder, encoder.classes, shards, ROLES), workers, memory, scratch)
    return Training(census.blocks, encoder.classes, shards, encoder, *census[1:], source.n_rows or 0)


def _with_features_of(like: Encoder, own: Encoder) -> Encoder:
    """An encoder with the features of one, and the roles and labels of the other."""
    roles = {column.name: column for column in own.columns if column.name in own.roles.values()}
    if twice := [column.name for column in like.used if column.name == own.roles["label"]]:
        raise ValueError(f"column {twice[0]!r} cannot be the label: it is a feature of the encoder given")
    columns = [c if c.kind != "unused" else roles.get(c.name, c) for c in like.columns]
    columns += [column for name, column in roles.items() if all(each.name != name for each in columns)]
    spelling = own.spelling.completed_by(like.spelling)
    return replace(
        own, columns=tuple(columns), dtype=like.dtype, named=like.named and own.named, spelling=spelling
    )


def _census(
    source: Source, reader: Reader, workers: Workers, memory: int | None, scratch: Path | None
) -> Census:
    """The rows of a source with numbered parts, kept where they are quickest to read again."""
    encoder, n_rows = reader.encoder, source.n_rows or 0
    row_bytes = encoder.n_features * np.dtype(encoder.dtype).itemsize + 16 + 64 * ("id" in encoder.roles)
    at_once = n_rows * (row_bytes + building_bytes(encoder.n_features, row_bytes))
    pieces = [partial(reader, part) for part in source.parts]
    blocks = Blocks(
        pieces, n_rows, encoder.n_features, row_bytes, workers, workers.allowance(memory, at_once)
    )
    if isinstance(workers, Threads) and at_once <= blocks.memory:
        blocks = blocks.cached()
    elif scratch and any(part.format == "text" for part in source.parts):
        blocks = blocks.spilled(scratch)
    return blocks.counted(0 if reader.classes is None else len(reader.classes))


def _fit(model: BigNN, training: Training, folder: Path) -> None:
    blocks, classes, shard_labels, encoder, weighted, totals, n_ids = training
    recipe, results = model._choose(blocks, classes, shard_labels)
    sizes, places = shard_sizes(blocks, recipe, weighted)
    recipe.check_places(places)
    ensemble = Ensemble(recipe, build_packs(blocks, recipe, sizes, folder, model._algorithm()), blocks.memory)
    model._class_totals = totals
    model._adopt(ensemble, classes, shard_labels, encoder, n_ids, results)


def add_files(
    folder: Location,
    paths: Paths,
    options: ReadOptions | None = None,
    memory: int | str | None = None,
    *,
    label: str | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> int:
    """Add the rows of tables to a model folder, as `partial_fit` and `save` would, in bounded memory.

    Parameters
    ----------
    folder : path
    paths : path or iterable of paths
        Tables with the model's columns, its label among them.
    options, memory
        As in `fit_files`.
    label : str, optional
        The column of labels, for a model that was fitted from Python and so does not know it.
    n_jobs, verbose
        As in `bignn.load`.

    Returns
    -------
    int
        How many rows were added.
    """
    source, memory = Source(paths, options), parse_memory(memory)
    workers = _workers(None, n_jobs, verbose, memory)
    with Writer(folder, updating=True) as writer:
        model = _updatable(folder, memory, n_jobs, verbose)
        encoder = _labelled(model, label, source)
        roles = tuple(role for role in ROLES if role != "group")
        wider = model._widened(*survey(source, encoder, workers))
        reader = Reader(
            encoder, wider.classes, wider.shard_labels, roles, model._next_id, model._greatest_scaling
        )
        blocks, _, totals = _census(source, reader, workers, memory, writer.folder)
        if not source.n_rows:
            return 0
        blocks = replace(blocks, memory=model._ensemble.memory)
        ensemble = grown(wider.ensemble, blocks, writer.folder, model._algorithm())
        model._update(wider, ensemble, totals, source.n_rows)
        commit(model, model._ensemble, writer)
    return len(blocks)


def remove_rows(folder: Location, ids: ArrayLike, *, n_jobs: int | None = None) -> int:
    """Take rows out of a model folder, rewriting only the packs that hold them.

    Parameters
    ----------
    folder : path
    ids : array-like
        As in `BigNNClassifier.remove`. Row ids may also be given as text.
    n_jobs : int, optional

    Returns
    -------
    int
        How many rows were removed. They are then in none of the folder's files.
    """
    with Writer(folder, updating=True) as writer:
        model = _updatable(folder, None, n_jobs, False)
        before = model.n_samples_fit_
        model._remove(ids, partial(writer.store, model._ensemble.recipe))
        if model.n_samples_fit_ < before:
            commit(model, model._ensemble, writer)
    return before - model.n_samples_fit_


def _updatable(folder: Location, memory: int | None, n_jobs: int | None, verbose: bool) -> Any:
    model, _ = open_model(folder, memory, n_jobs, verbose)
    if not isinstance(model, BigNN):
        raise ModelError(f"{printable(folder)} is denoised. Update its teacher, and denoise that again.")
    return model


def _labelled(model: BigNN, label: str | None, source: Source) -> Encoder:
    """The encoder that reads a model's features and labels from a source."""
    encoder = model._encoder or Encoder.of_matrix(model.n_features_in_)
    if model.shard_labels_ is not None and "shard" not in encoder.roles:
        raise ValueError("The model's shards were given from Python, so rows must be added with partial_fit")
    if label is not None:
        encoder = encoder.with_roles({"label": label}, source.parts[0].head())
    if "label" not in encoder.roles:
        raise ValueError("The model was fitted from Python, so the column of labels must be named (--label)")
    return (
        replace(encoder, labels=Labels.of(model.classes_.tolist())) if hasattr(model, "classes_") else encoder
    )
