"""Compare settings by their losses on the same rows, and keep the record of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bignn.tuning.trial import Outcomes

#: Costs count as alike within this factor, once each has this much added for what any query takes.
_ALIKE, _NEGLIGIBLE = 1.5, 2e5
#: About what share of the shards a vote asks before it is certain.
_ASKED = {"majority": 0.7, "soft": 0.9}


class Setting(NamedTuple):
    scaling: str  # "none", "standard", "learned" or "given"
    n_shards: int
    vote: str
    weights: str
    n_neighbors: int

    @property
    def voters(self) -> int:
        return 1 if self.vote == "pooled" else self.n_shards


@dataclass
class Result:
    setting: Setting
    losses: np.ndarray  # of each validation row, under the scoring
    squared_errors: np.ndarray
    recalls: np.ndarray  # of each class; NaN where fewer than five rows show it
    cost: float
    instability: float = math.nan
    classes_lost: int = 0


def losses_of(outcomes: Outcomes, truth: np.ndarray, scoring: str) -> np.ndarray:
    if scoring == "neg_log_loss":
        return -np.log(np.maximum(outcomes.chances, np.finfo(np.float64).eps))
    if scoring == "neg_mean_squared_error":
        return outcomes.squared_errors
    if scoring == "neg_mean_absolute_error":
        return np.abs(outcomes.predictions - truth)
    return outcomes.predictions != truth


def cost_of(setting: Setting, n_rows: int, n_features: int, early_stop: float, classifying: bool) -> float:
    """About how many processor cycles a query takes: a formula, so that no choice depends on a clock."""
    size = n_rows / setting.n_shards
    k, d = min(setting.n_neighbors, size), min(n_features, 64)
    # A tree looks at the rows in a box around the k nearest; a scan looks at all, but far faster.
    search = 400 + n_features * min(size / 140, 4 * (1 + k ** (1 / d)) ** d)
    # About k·ln(size/k) rows enter the k nearest so far. Only a plain count can do without their distances.
    counted = classifying and setting.weights == "uniform" and setting.vote != "selective"
    keeping = k * (13 * math.log1p(size / k) * math.log2(1 + k) + (0 if counted else 350))
    asked = float(setting.n_shards)
    if asked > 1 and classifying:
        asked *= _ASKED.get(setting.vote, 1)
        if early_stop and setting.vote == "majority":
            asked = min(asked, 3 - 2 * math.log2(early_stop))
    return asked * (search + keeping)


class Contest:
    """Results on the same validation rows, each of which counts as its share."""

    def __init__(self, stage: str, results: Sequence[Result], importance: np.ndarray) -> None:
        self.stage, self.results, self.shares = stage, results, importance / importance.sum()

    def mean(self, losses: np.ndarray) -> float:
        return float((losses * self.shares).sum())

    def standard_error(self, losses: np.ndarray, rival: np.ndarray) -> float:
        """That of the difference between two mean losses on the same rows."""
        gaps = losses.astype(np.float64) - rival
        deviations = (gaps - self.mean(gaps)) * self.shares
        largest = float(np.abs(deviations).max()) or 1.0
        return largest * math.sqrt(((deviations / largest) ** 2).sum())

    def _near_the_best(self, results: Sequence[Result], field: str, within: float) -> list[Result]:
        losses = [getattr(result, field) for result in results]
        best = min(losses, key=self.mean)
        return [
            result
            for result, own in zip(results, losses, strict=True)
            if self.mean(own) - self.mean(best) <= within * self.standard_error(own, best)
        ]

    def sharpest(self, results: Sequence[Result]) -> Result:
        return min(results, key=lambda result: self.mean(result.squared_errors))

    def winner(self) -> Result:
        """Of those that keep the rare classes and may be the best, a cheap one that is stable."""
        fewest = min(result.classes_lost for result in self.results)
        left = self._near_the_best(
            [each for each in self.results if each.classes_lost == fewest], "losses", 1
        )
        affordable = _ALIKE * (_NEGLIGIBLE + min(result.cost for result in left))
        left = [each for each in left if each.cost + _NEGLIGIBLE <= affordable]
        # A split that saves no work is not worth its risk to rare classes and fine detail.
        left = [each for each in left if each.setting.n_shards == 1] or left
        # Squared errors tell settings apart on far fewer rows than counts of errors do.
        left = self._near_the_best(left, "squared_errors", 0.5)
        return min(
            left,
            key=lambda each: (np.nan_to_num(each.instability), self.mean(each.squared_errors), each.cost),
        )


def table_of(contests: Sequence[Contest], scoring: str) -> pa.Table:
    """A row for each setting of each contest. The last contest's winner is the one chosen."""
    records, chosen = [], contests[-1].winner()
    for contest in contests:
        best = min((result.losses for result in contest.results), key=contest.mean)
        records += [
            {
                "stage": contest.stage,
                **result.setting._asdict(),
                "error": contest.mean(result.losses),
                "standard_error": contest.standard_error(result.losses, best),
                "squared_error": contest.mean(result.squared_errors),
                "instability": result.instability,
                "cost": result.cost,
                "classes_lost": result.classes_lost,
                "n_validation": int(np.count_nonzero(contest.shares)),
                "chosen": result is chosen,
            }
            for result in contest.results
        ]
    columns = {
        name: pa.array(np.array([each[name] for each in records]), from_pandas=True) for name in records[0]
    }
    return pa.table(columns, metadata={"scoring": scoring})
