"""What the user asked for, and what was then chosen."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from bignn.search import Space
from bignn.shards import Recipe
from bignn.voting import Rule

SCORINGS = ("accuracy", "balanced_accuracy", "neg_log_loss")
REGRESSION_SCORINGS = ("neg_mean_squared_error", "neg_mean_absolute_error")


@dataclass(frozen=True)
class Request:
    """Checked parameters. Whatever is "auto" is to be tuned; with tuning off, nothing is."""

    n_neighbors: int | Literal["auto"]
    n_shards: int | Literal["auto"]
    vote: str
    weights: str
    scaling: Any  # "auto", None, "standard", "learned" or an array
    n_selected: int | None
    metric: str
    scoring: str
    early_stop: float
    seed: int
    n_classes: int  # 0 for regression
    class_weights: tuple[float, ...] | None
    random: bool  # False if the rows come with the user's own shards

    def recipe(self, n_neighbors: int, n_shards: int, vote: str, weights: str, scaling: np.ndarray) -> Recipe:
        rule = Rule(n_neighbors, vote, weights, self.n_selected, self.class_weights, self.early_stop)
        return Recipe(Space(self.metric, scaling, self.seed), rule, self.n_classes, n_shards, self.random)


class Choice(NamedTuple):
    recipe: Recipe
    results: pa.Table | None = None  # a row for each setting that was tried
