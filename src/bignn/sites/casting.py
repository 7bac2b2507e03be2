"""A site answers the common queries with its own model."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bignn.estimators import inputs, parameters
from bignn.estimators.classifier import BigNNClassifier
from bignn.progress import Advance, progress_bar
from bignn.shards import Rows
from bignn.sites import digests, records
from bignn.sites.votes import Nearest, Votes, check_size
from bignn.streaming import Reader
from bignn.tables import Source
from bignn.threads import spans
from bignn.voting import Rule


def vote(
    model: BigNNClassifier, X: Any, *, shares: bool = False, distances: int = 0, name: str | None = None
) -> Votes:
    """Answer the common queries at one site. By default only a class for each query leaves it.

    Parameters
    ----------
    model : BigNNClassifier
        Fitted on the site's rows.
    X : array-like or data frame of shape (n_queries, n_features), path or bignn.tables.Source
        The queries, in the same order at every site.
    shares : bool, default=False
        Whether to reveal class probabilities, which allow the soft vote.
    distances : int, default=0
        How many nearest rows' distances and labels to reveal for each query. They allow the pooled vote,
        and let whoever chooses the queries work out where those rows lie.
    name : str, optional
        The site's name. Two files of one name are never both counted.

    Returns
    -------
    Votes
        Its `save` writes the file to send.

    Examples
    --------
    >>> model = BigNNClassifier(1).fit([[0], [1], [10]], ["low", "low", "high"])
    >>> votes = vote(model, [[2], [8]])
    >>> votes.classes, votes.class_counts, votes.winners.tolist()
    (['high', 'low'], [1, 2], [1, 0])
    """
    check_votes_on_classes(model)
    places = 0 if distances == 0 else parameters.count("distances", distances, "0 or ")
    records.require(name is None or records.is_text(name), f"name must be text, not {name!r}")
    n_classes = len(model.classes_)
    X = Source(X) if isinstance(X, str | os.PathLike) else X
    cells, encoded = digests.ColumnDigests(), digests.ColumnDigests()
    choices, lists = [], []
    with progress_bar("Voting", X.n_rows if isinstance(X, Source) else len(X), model.verbose) as advance:
        for queries in _blocks(model, X, cells):
            encoded.add(queries)
            check_size(encoded.n_rows, n_classes * shares, min(places, model.n_samples_fit_))
            for span in spans(len(queries), max(1, 2**24 // n_classes)):
                choices.append(_choose(model, queries[span], shares, advance))
            if places and len(queries):
                lists.append(_nearest(model, queries, places))
    records.require(choices, "there are no queries to vote on")
    winners, probabilities = map(np.concatenate, zip(*choices, strict=True))
    nearest = None
    if places:
        rule, scaling = model._ensemble.recipe.rule, model._ensemble.recipe.space.scaling
        space, class_weights = digests.space_digest(model, encoded), rule.class_weights or [1.0] * n_classes
        nearest = Nearest(*_padded(lists), places, space, rule.weights, len(scaling), list(class_weights))
    return Votes(
        name=name,
        classes=model.classes_.tolist(),
        class_counts=np.sum(list(model._ensemble.map(partial(_class_counts, n_classes))), 0).tolist(),
        n_neighbors=model.n_neighbors_,
        rows_digest=digests.rows_digest(model),
        query_digests=sorted(cells.result()),
        winners=winners,
        shares=probabilities if shares else None,
        nearest=nearest,
    )


def check_votes_on_classes(model: Any) -> None:
    if not isinstance(model, BigNNClassifier):
        raise ValueError(f"sites vote with a BigNNClassifier of their own rows, not a {type(model).__name__}")
    check_is_fitted(model)
    records.require(
        records.is_class_list(model.classes_.tolist()), "sites' labels must be text, numbers or truth values"
    )


def _class_counts(n_classes: int, rows: Rows) -> np.ndarray:
    return np.bincount(rows.targets, minlength=n_classes)


def _blocks(model: BigNNClassifier, X: Any, cells: digests.ColumnDigests) -> Iterator[np.ndarray]:
    """The checked queries. `cells` sees them as given, so that sites with different encodings agree."""
    if isinstance(X, Source):
        reader = Reader(model, X)
        for block in reader.blocks(watch=lambda batch: cells.add(reader.encoder.cells(batch))):
            yield block.X
        return
    queries, encoder = model._queries(X), model._encoder
    if encoder and inputs.is_table(X):
        cells.add(encoder.cells(X))
    elif encoder and np.asarray(X).dtype.kind not in "fiub":
        cells.add(encoder.cells(inputs._unnamed_table(X)))
    else:
        cells.add(np.asarray(X) if encoder else queries)
    yield queries


def _choose(
    model: BigNNClassifier, queries: np.ndarray, with_shares: bool, advance: Advance
) -> tuple[np.ndarray, np.ndarray]:
    """The site's class for each query, and its class shares or none."""
    ensemble, threads = model._ensemble, model._threads()
    if not (with_shares or ensemble.recipe.pooled):
        return ensemble.answer(queries, "predictions", threads, advance)[0], np.empty((len(queries), 0))
    (shares,) = ensemble.answer(queries, "probabilities", threads, advance)
    winners, leading = shares.argmax(axis=1), shares >= shares.max(axis=1, keepdims=True) * (1 - 1e-13)
    tied = np.flatnonzero(leading.sum(axis=1) > 1)
    if ensemble.recipe.pooled and len(tied):
        # As in any shard, the nearest row settles a tie: a majority would amplify a leaning to one class.
        counts, _, labels, *_ = ensemble.answer(queries[tied], "explanation", threads)
        asked = np.repeat(tied, counts)
        eligible = leading[asked, labels]
        winners[tied] = labels[eligible][np.unique(asked[eligible], return_index=True)[1]]
    return winners, shares if with_shares else np.empty((len(queries), 0))


def _nearest(model: BigNNClassifier, queries: np.ndarray, places: int) -> tuple[np.ndarray, ...]:
    """How many rows fill each query's places; then those rows' distances, labels and weights."""
    own = model._ensemble
    pooled = own.changed(replace(own.recipe, rule=Rule(places, "pooled")), own.packs)
    counts, _, labels, distances, _, says = pooled.answer(queries, "explanation", model._threads())
    held = float(model._class_totals.sum())
    # The says sum to 1. Rounding their last bits gives whole weights back exactly.
    fractions, exponents = np.frexp(says * min(places, held))
    return counts, distances, labels, np.ldexp(np.rint(fractions * 2**44), exponents - 44)


def _padded(lists: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    counts, *listed = map(np.concatenate, zip(*lists, strict=True))
    check_size(len(counts), 0, int(counts.max()))
    real = np.arange(counts.max()) < counts[:, None]
    fields: Any = np.full(real.shape, np.inf), np.zeros(real.shape, np.int32), np.zeros(real.shape)
    for field, values in zip(fields, listed, strict=True):
        field[real] = values
    return fields
