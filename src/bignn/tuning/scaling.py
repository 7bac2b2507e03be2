"""A weight for each feature: from its spread, or learned from the targets.

Learning lowers the loss of a soft vote among each row's nearest others, by stochastic gradient descent on the
logarithms of the weights. It is neighbourhood components analysis (Goldberger et al. 2004) with a kernel of
relative distances, which like k-NN is as wide as the rows are sparse. Sums go through `einsum`, never BLAS,
so that they have one order on any number of threads.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bignn.search import Space
from bignn.shards import Recipe, Rows
from bignn.threads import run, spans
from bignn.tuning.sample import folds_of, weights_of
from bignn.tuning.trial import Searcher
from bignn.voting import Rule

_NEIGHBOURS = 64
#: Each round finds the neighbours of new rows under the weights so far, and takes a step for each batch.
_ROUNDS, _BATCH, _LEAST_STEPS = 8, 128, 12
_LEARNING_RATE = 0.3
#: The kernel is (r + _CORE)^−sharpness, for a distance r relative to the mean of the neighbours'.
_CORE, _FIRST_SHARPNESS = 0.1, 4.0
#: Added to the true class's share, so that a hopeless row does not pull without limit.
_SLACK = 0.05
#: The rows that may be neighbours hold about this many numbers at most.
_MOST_CELLS = 2**24


def standard(rows: Rows) -> np.ndarray:
    """The inverse of each standard deviation, or 1 for a constant feature."""
    spreads = _spreads(rows.X, weights_of(rows))
    return _usable(1 / np.where(spreads > 1e-300, spreads, 1), rows.X)


def _spreads(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights / weights.sum()
    low = X.min(axis=0).astype(np.float64)
    ranges = X.max(axis=0) - low
    units, blocks = np.where(ranges > 0, ranges, 1), spans(len(X), 1 + 2**16 // X.shape[1])
    mean = sum(np.einsum("i,ij->j", weights[span], X[span] - low) for span in blocks)
    variances = sum(
        np.einsum("i,ij->j", weights[span], ((X[span] - low - mean) / units) ** 2) for span in blocks
    )
    return np.sqrt(variances) * ranges


def _usable(scaling: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Shrink weights that would make squares overflow. Only their ratios matter."""
    largest = max(1.0, -float(X.min()), float(X.max()))
    return scaling / scaling.max() if float(scaling.max()) * largest > 1e100 else scaling


def learned(space: Space, rows: Rows, n_classes: int, importance: np.ndarray, threads: int) -> np.ndarray:
    """Learn from rows in random order, each counting as its `importance`. The greatest weight is 1."""
    rng = np.random.default_rng(space.seed)
    per_round = int(np.clip(2**19 // rows.n_features, 1024, 4096))
    anchors = _anchors(rows, n_classes, importance, _ROUNDS * min(per_round, len(rows)), rng)
    kept = np.union1d(np.arange(min(len(rows), max(1024, _MOST_CELLS // rows.n_features))), anchors)
    rows, anchors = rows[kept], np.searchsorted(kept, anchors)
    centre, start = _frame(space.metric, rows.X)
    if not start.any():
        return np.ones(rows.n_features)
    targets = rows.targets if n_classes else rows.targets / (np.ptp(rows.targets) or 1)
    points = replace(rows, X=_points(space.metric, rows.X, centre, start), targets=targets, shards=None)

    power = 1 if space.metric == "manhattan" else 2
    descent = _Descent(np.append(np.zeros(rows.n_features), np.log(_FIRST_SHARPNESS)))
    for number, drawn in enumerate(np.array_split(anchors, _ROUNDS)):
        others = points
        if points.groups is not None:
            folds = folds_of(points)
            held = folds == folds[anchors[number]]
            others, drawn = points[~held], rng.choice(anchors[held[anchors]], len(drawn))
        if len(others) < 3:
            continue
        scaled = replace(space, scaling=np.exp(descent.values[:-1] / power))
        nearest = _nearest(scaled, others, points[drawn], threads)
        batches = spans(len(drawn), _BATCH)
        batches *= -(-_LEAST_STEPS // len(batches))
        for step, span in enumerate(batches):
            slope = _slope(descent.values, points[drawn[span]], others[nearest[span]], n_classes, power)
            descent.step(slope, _LEARNING_RATE * min(1, 2 - 2 * (number + step / len(batches)) / _ROUNDS))
    scaling = start / start.max() * np.exp((descent.values[:-1] - descent.values[:-1].max()) / power)
    return scaling / scaling.max()


def blend(scalings: np.ndarray) -> np.ndarray:
    """The geometric mean of scalings, for each feature of those that saw it vary."""
    seen = scalings > 0
    logs = np.log(np.where(seen, scalings, 1)).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    mean = np.exp(logs) * seen.any(axis=0)
    return mean / mean.max()


def _anchors(
    rows: Rows, n_classes: int, importance: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """The rows whose losses are lowered, drawn evenly by importance. The classes share a tenth equally."""
    chances = importance / importance.sum()
    if n_classes:
        counts = np.bincount(rows.targets)
        chances = 0.9 * chances + 0.1 / counts[rows.targets] / np.count_nonzero(counts)
    drawn = np.searchsorted(np.cumsum(chances), (np.arange(size) + 0.5) / size)
    return rng.permutation(drawn)


def _frame(metric: str, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle of the rows, and first weights under which they are about 1 apart. Constants get 0."""
    few = X[: max(256, 2**20 // X.shape[1])].astype(np.float64)
    low, middle, high = np.quantile(few, [0.01, 0.5, 0.99], axis=0, method="nearest")
    # A few wild values, such as 99999 for "unknown", must not flatten a feature.
    spreads, tame = _spreads(X, np.ones(len(X))), _spreads(few.clip(low, high), np.ones(len(few)))
    spreads = np.where(tame > 0, np.minimum(spreads, 4 * tame), spreads)
    scaling = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-300)
    return middle * (metric != "cosine"), scaling


def _points(metric: str, X: np.ndarray, centre: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Scaled rows, in float32 for speed. For the cosine they have length 1."""
    points = np.empty(X.shape, np.float32)
    for span in spans(len(X), 1 + 2**16 // X.shape[1]):
        with np.errstate(over="ignore"):
            block = ((X[span] - centre) * scaling).clip(-1e8, 1e8)
        points[span] = Space(metric, np.ones(len(scaling)), 0).prepare(block)[:, : len(scaling)]
    return points


def _nearest(space: Space, rows: Rows, queries: Rows, threads: int) -> np.ndarray:
    counts = np.array([min(_NEIGHBOURS, len(rows) - 1)])
    recipe = Recipe(space, Rule(int(counts[0])), 0)
    search = partial(Searcher(recipe, recipe.deal(rows), threads).nearest, counts=counts)
    return np.concatenate(
        run(lambda span: search(queries[span]).targets[:, 0], spans(len(queries), 512), threads)
    )


def _slope(logs: np.ndarray, anchors: Rows, neighbours: Rows, n_classes: int, power: int) -> np.ndarray:
    """The loss's gradient, for the logarithms of each feature's multiplier and then of the sharpness."""
    terms = neighbours.X
    terms -= anchors.X[:, None]
    (np.abs if power == 1 else np.square)(terms, out=terms)
    multipliers, sharpness = np.exp(logs[:-1] - logs[:-1].max()), np.exp(logs[-1])
    distances = np.einsum("ikj,j->ik", terms, multipliers.astype(np.float32)).astype(np.float64)
    means = distances.mean(axis=1, keepdims=True) + 1e-20
    relative = distances / means
    exponents = np.log(relative + _CORE)
    says = np.exp(sharpness * (exponents.min(axis=1, keepdims=True) - exponents))
    if neighbours.weights is not None:
        says *= neighbours.weights
    says /= says.sum(axis=1, keepdims=True)

    truth = anchors.targets[:, None]
    values = neighbours.targets == truth if n_classes else neighbours.targets
    vote = (says * values).sum(axis=1, keepdims=True)
    by_vote = -1 / (vote + _SLACK) if n_classes else 2 * (vote - truth)
    by_exponent = -sharpness * by_vote * says * (values - vote)
    by_relative = by_exponent / (relative + _CORE)
    by_distance = (by_relative - (by_relative * relative).mean(axis=1, keepdims=True)) / means
    by_multiplier = np.einsum("ikj,ik->j", terms, by_distance.astype(np.float32))
    return np.append(by_multiplier * multipliers, (by_exponent * exponents).sum())


class _Descent:
    """Adam (Kingma and Ba 2015): steps of about one size in every direction, however slight its slope."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.mean, self.square = values, np.zeros_like(values), np.zeros_like(values)
        self.steps = 0

    def step(self, slope: np.ndarray, size: float) -> None:
        self.steps += 1
        self.mean += 0.2 * (slope - self.mean)
        self.square += max(0.03, 1 / self.steps) * (slope**2 - self.square)
        self.values -= size * self.mean / (np.sqrt(self.square) + 1e-12)
