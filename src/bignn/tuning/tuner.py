"""Choose k by leave-one-out on a sample."""

import numpy as np

from bignn.shards import Dataset, Ensemble, Rows
from bignn.tuning.request import Choice, Request


def choose(dataset: Dataset, request: Request, threads: int, verbose: bool) -> Choice:
    """Settle everything that the request leaves open. The choice does not depend on how rows are held."""
    n_shards = 1 if request.n_shards == "auto" else request.n_shards
    vote = "majority" if request.vote == "auto" else request.vote
    weights = "uniform" if request.weights == "auto" else request.weights
    scaling = request.scaling if isinstance(request.scaling, np.ndarray) else np.ones(dataset.n_features)
    if request.n_neighbors != "auto":
        return Choice(request.recipe(request.n_neighbors, n_shards, vote, weights, scaling))
    step = 1 + len(dataset) // 4000
    sample = Rows.join(list(dataset.map(lambda rows: rows[rows.ids % step == 0])))
    most, best = min(31, len(sample) // n_shards - 1), 1
    if most > 1:
        ensemble = Ensemble.build(request.recipe(1, n_shards, "pooled", "uniform", scaling), sample)
        _, ids, targets = ensemble.answer(sample.X, "nearest", threads, k=most + 1)
        others = np.argsort(ids == sample.ids[:, None], axis=1, kind="stable")[:, :most]
        agreeing = np.cumsum(np.take_along_axis(targets, others, axis=1) == sample.targets[:, None], axis=1)
        best = 1 + int((2 * agreeing > np.arange(1, most + 1)).mean(axis=0).argmax())
    return Choice(request.recipe(best, n_shards, vote, weights, scaling))
