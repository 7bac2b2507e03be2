"""How good a model's predictions are, gathered a block at a time."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from bignn.streaming import Reader
from bignn.tables import TableError

#: The normal quantile of a 95% interval.
_Z = 1.959963984540054
MOST_IN_MATRIX = 1000  # classes


def evaluate(reader: Reader) -> dict[str, Any]:
    """The figures for the rows of a labelled reader, in which each row counts once."""
    labels = reader.encoder.labels
    figures: Any = _Confusion(reader.model.classes_.tolist()) if labels else _Residuals()
    for block, (answers,) in reader.answers("predictions"):
        figures.add(block.y, answers)
    if not figures.n_rows:
        raise TableError(f"{reader.head.origin}: there are no rows")
    return {"n_rows": figures.n_rows, **figures.report()}


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """The 95% interval for the chance of what happened `count` times in `total`."""
    middle, spread = count + _Z**2 / 2, _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4)
    low, high = (middle - spread) / (total + _Z**2), (middle + spread) / (total + _Z**2)
    return low if count else 0.0, high if count < total else 1.0


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class _Confusion:
    def __init__(self, classes: list[Any]) -> None:
        self.places = {label: place for place, label in enumerate(classes)}  # new labels come after them
        self.n_known, self.n_rows = len(classes), 0
        self.pairs: Counter[tuple[int, int]] = Counter()

    def add(self, labels: np.ndarray, predicted: np.ndarray) -> None:
        coded = pa.array(labels).dictionary_encode()
        places = np.array(
            [self.places.setdefault(each, len(self.places)) for each in coded.dictionary.to_pylist()]
        )
        cells, counts = np.unique(
            places[coded.indices.to_numpy()] * self.n_known + predicted, return_counts=True
        )
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            self.pairs[divmod(cell, self.n_known)] += count
        self.n_rows += len(labels)

    def report(self) -> dict[str, Any]:
        classes = list(self.places)
        actual, predicted = [0] * len(classes), [0] * len(classes)
        for (truth, answer), count in self.pairs.items():
            actual[truth] += count
            predicted[answer] += count
        right = [self.pairs[at, at] for at in range(len(classes))]
        by_class = [
            {
                "label": label,
                "n_rows": actual[at],
                "n_predicted": predicted[at],
                "precision": _ratio(right[at], predicted[at]),
                "recall": _ratio(right[at], actual[at]),
                "f1": _ratio(2 * right[at], actual[at] + predicted[at]),
            }
            for at, label in enumerate(classes)
        ]
        wrong, every = self.n_rows - sum(right), range(len(classes))
        errors = Counter({pair: count for pair, count in sorted(self.pairs.items()) if pair[0] != pair[1]})
        return {
            "n_errors": wrong,
            "error": wrong / self.n_rows,
            "error_interval": wilson_interval(wrong, self.n_rows),
            "accuracy": sum(right) / self.n_rows,
            "balanced_accuracy": float(np.mean([each["recall"] for each in by_class if each["n_rows"]])),
            "classes": classes,
            "unknown_classes": classes[self.n_known :],
            "by_class": by_class,
            "commonest_errors": [
                (classes[truth], classes[answer], count) for (truth, answer), count in errors.most_common(20)
            ],
            "confusion_matrix": None
            if len(classes) > MOST_IN_MATRIX
            else [[self.pairs[truth, answer] for answer in every] for truth in every],
        }


class _Residuals:
    """The means and the spreads of the targets, the absolute errors and the squared errors."""

    def __init__(self) -> None:
        self.n_rows, self.means, self.spreads = 0, np.zeros(3), np.zeros(3)

    def add(self, targets: np.ndarray, predicted: np.ndarray) -> None:
        values, n_rows = (
            np.stack([targets, abs(targets - predicted), (targets - predicted) ** 2]),
            len(targets),
        )
        shift, share = values.mean(axis=1) - self.means, n_rows / (self.n_rows + n_rows)
        self.spreads += n_rows * values.var(axis=1) + shift**2 * self.n_rows * share
        self.means += shift * share
        self.n_rows += n_rows

    def report(self) -> dict[str, Any]:
        margins = _Z * np.sqrt(self.spreads / (self.n_rows * max(self.n_rows - 1, 1)))
        _, absolute, squared = np.maximum(np.stack([self.means - margins, self.means + margins], axis=1), 0)
        unexplained = _ratio(self.means[2] * self.n_rows, self.spreads[0])
        return {
            "rmse": math.sqrt(self.means[2]),
            "rmse_interval": np.sqrt(squared).tolist(),
            "mae": float(self.means[1]),
            "mae_interval": absolute.tolist(),
            "r2": None if unexplained is None else 1 - float(unexplained),
        }
