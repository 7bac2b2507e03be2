"""A race against scikit-learn that needs no download."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from bignn import datasets, theory
from bignn.estimators.classifier import BigNNClassifier
from bignn.estimators.denoised import DenoisedBigNNClassifier

_LEAST_SECONDS = 0.2


class Result(NamedTuple):
    model: str
    error: float
    fit_seconds: float
    queries_per_second: float


class Race(NamedTuple):
    """Models to compare on one split. The first is scikit-learn's, and the second asks bignn for the same."""

    data: str
    bayes_risk: float | None
    bayes_error: float | None  # of the best possible rule, on these test rows
    training: tuple[np.ndarray, np.ndarray]
    test: tuple[np.ndarray, np.ndarray]
    models: dict[str, Any]

    def results(self) -> Iterator[Result]:
        (X, y), (queries, truth) = self.training, self.test
        for name, model in self.models.items():
            clone(model).fit(X[:20_000], y[:20_000]).predict(queries[:1000])  # so that no compiling is timed
            start = time.perf_counter()
            model.fit(X, y)
            fitted, answered = time.perf_counter(), 0
            while (seconds := time.perf_counter() - fitted) < _LEAST_SECONDS or not answered:
                predictions = model.predict(queries)
                answered += len(queries)
            yield Result(name, float(np.mean(predictions != truth)), fitted - start, answered / seconds)


def _plain_models(k: int) -> dict[str, Any]:
    return {
        f"scikit-learn, k = {k}": KNeighborsClassifier(k, n_jobs=-1),
        f"bignn, k = {k}": BigNNClassifier(k),
    }


def races(n_rows: int) -> Iterator[Race]:
    """scikit-learn's handwritten digits, then `n_rows` rows of the paper's simulation 3."""
    X, y = load_digits(return_X_y=True)
    X, queries, y, truth = train_test_split(X, y, test_size=1 / 3, random_state=0, stratify=y)
    models = _plain_models(5) | {"bignn, no settings": BigNNClassifier()}
    yield Race("Handwritten digits", None, None, (X, y), (queries, truth), models)

    simulation, n_shards = datasets.simulation_3(), theory.n_shards(n_rows, 0.3)
    training = simulation.sample(n_rows, 0, dtype=np.float32)
    test = simulation.sample(min(n_rows, 5000), 1, dtype=np.float32)
    sharded = BigNNClassifier(5, n_shards=n_shards)
    models = _plain_models(15) | {
        f"bignn, {n_shards} shards, k = 5": sharded,
        "bignn, the same denoised": DenoisedBigNNClassifier(sharded, theta=0.6),
    }
    best = float(np.mean(simulation.bayes_rule(test[0]) != test[1]))
    yield Race("The paper's simulation 3", simulation.bayes_risk, best, training, test, models)
