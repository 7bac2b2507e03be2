"""Measure settings on a sample, as they would do on all the rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from bignn import theory
from bignn.shards import Rows
from bignn.tuning import trial
from bignn.tuning.judging import Result, Setting, cost_of, losses_of
from bignn.tuning.request import Request
from bignn.tuning.sample import Sample, Validation, folds_of, usual_weight, validation, weights_of

#: Of more random shards than this, only this many are tried: by then their vote has settled.
_MOST_SHARDS = 1023
#: How many rows show a setting's instability, at most.
_STABILITY_ROWS = 2048
#: A class of this many rows counts, if this many neighbours recall it half the time.
_RARE = 5
#: One in this many classes with few validation rows may be lost, as that happens by chance.
_CHANCE_LOSSES, _FEW_ROWS = 20, 32


def stretched(count: int, factor: float) -> int:
    """About the product, but 1 stays 1, and odd stays odd: ties make even counts quite another matter."""
    least = 2 - count % 2
    return least + 2 * round((count - least) * factor / 2)


class Bench:
    """A sample, the scalings to try on it, and the recalls that a setting has to keep."""

    def __init__(self, request: Request, sample: Sample, n_rows: int, threads: int) -> None:
        self.request, self.sample, self.n_rows, self.threads = request, sample, n_rows, threads
        self.rows, self.unit = sample.rows, usual_weight(sample.rows)
        self.scalings: dict[str, np.ndarray] = {}  # one version, or one for each of the first folds
        self._plain_recalls = np.zeros(request.n_classes)

    def importance(self, rows: Rows, stands_for: np.ndarray | float = 1.0) -> np.ndarray:
        """How much each row's loss counts under the scoring."""
        request, weights = self.request, weights_of(rows) / weights_of(rows).max() * stands_for
        if request.scoring == "balanced_accuracy":
            totals = np.bincount(rows.targets, weights)[rows.targets]
            return np.divide(weights, totals, out=np.zeros_like(weights), where=totals > 0)
        return weights * np.array(request.class_weights)[rows.targets] if request.class_weights else weights

    def _stand_in(self, voters: int) -> tuple[int, Rows]:
        """How many shards, of which rows, are tried for this many of all the rows."""
        if voters <= _MOST_SHARDS or not self.request.random:
            return voters, self.rows
        return _MOST_SHARDS, self.rows[: math.ceil(_MOST_SHARDS * self.n_rows / voters)]

    def growth(self, voters: int) -> float:
        """The best k of a whole shard over that of its stand-in.

        In theory it grows as the size to the power 4/(d+4). Real rows fill fewer than their d dimensions.
        """
        if self.sample.thinning == 1:
            return 1.0
        tried, rows = self._stand_in(voters)
        power = theory.vote_gamma_limit(min(rows.n_features, 8), "soft")
        return max(1.0, self.n_rows / voters / (len(rows) / tried)) ** power

    def places(self, voters: int) -> float:
        """The greatest k that this many shards of all the rows are sure to fill."""
        weights = weights_of(self.rows)
        if self.sample.thinning > 1:
            return min(self.unit, weights.mean()) * self.n_rows / voters / 2
        if voters == 1 or not self.request.random:
            return weights.sum() / voters
        shards = self.request.recipe(1, voters, "soft", "uniform", np.ones(1)).deal(self.rows).shards
        assert shards is not None
        return float(np.bincount(shards, weights, voters).min())

    def depth(self, setting: Setting) -> float:
        """About how many rows a query lists when the setting is tried."""
        rows_a_shard = 1 + self._thinned(setting) / self.unit
        return min(len(self.rows), self._stand_in(setting.voters)[0] * rows_a_shard)

    def _thinned(self, setting: Setting) -> int:
        growth, count = self.growth(setting.voters), round(setting.n_neighbors / self.unit)
        if growth == 1 or count < 3:
            return setting.n_neighbors
        return max(1, round(self.unit * stretched(count, 1 / growth)))

    def _outcomes(
        self, settings: Sequence[Setting], rows: Rows, queries: Rows, folds: bool = True
    ) -> trial.Outcomes:
        """Of settings with one scaling. Each fold's queries get its own version of it, or all the first."""
        request, versions = replace(self.request, early_stop=0.0), self.scalings[settings[0].scaling]
        table, own = np.empty((3, len(settings), len(queries))), folds * folds_of(queries) % len(versions)
        for fold in np.unique(own):
            recipes = [
                request.recipe(k, s, vote, weights, versions[fold]) for _, s, vote, weights, k in settings
            ]
            rules = [recipe.rule for recipe in recipes]
            table[..., own == fold] = trial.outcomes(
                recipes[0], rows, queries[own == fold], rules, self.threads
            )
        return trial.Outcomes(*table)

    def measure(
        self, settings: Sequence[Setting], checks: Validation, stability: bool = False
    ) -> list[Result]:
        """Try settings, with one search for each run of them that has the same scaling and voters."""
        request, queries, results = self.request, self.rows[checks.positions], []
        for (_, voters), run in groupby(settings, lambda setting: (setting.scaling, setting.voters)):
            alike, (tried, rows) = list(run), self._stand_in(voters)
            stand_ins = [
                each._replace(
                    n_neighbors=self._thinned(each), n_shards=each.n_shards if voters == 1 else tried
                )
                for each in alike
            ]
            outcomes = self._outcomes(stand_ins, rows, queries)
            exact = self.sample.thinning == 1 and tried == voters
            recalls = self._recalls(outcomes, queries) if exact else self.recalls(alike)
            losses = losses_of(outcomes, queries.targets, request.scoring)
            unstable = (
                self._instability(stand_ins, rows, len(queries)) if stability else [math.nan] * len(alike)
            )
            for n, setting in enumerate(alike):
                in_rows = setting._replace(
                    n_neighbors=math.ceil(min(setting.n_neighbors / self.unit, self.n_rows))
                )
                cost = cost_of(
                    in_rows, self.n_rows, rows.n_features, request.early_stop, request.n_classes > 0
                )
                squared_errors = outcomes.squared_errors[n].copy()
                results.append(
                    Result(setting, losses[n].copy(), squared_errors, recalls[n], cost, unstable[n])
                )
        return results

    def _instability(self, settings: Sequence[Setting], rows: Rows, n_validating: int) -> list[float]:
        """How far models of two halves of the rows disagree on others."""
        size = min(_STABILITY_ROWS, n_validating // 2, len(rows) // 4)
        if not size:
            return [math.nan] * len(settings)
        one, other = (
            self._outcomes(settings, rows[size + n :: 2], rows[:size], folds=False).predictions
            for n in (0, 1)
        )
        return (one != other if self.request.n_classes else np.abs(one - other)).mean(axis=1).tolist()

    def recalls(self, settings: Sequence[Setting]) -> np.ndarray:
        """Each class's recall at the true k, among rows that weigh as all those that they stand for."""
        if not self.request.n_classes:
            return np.empty((len(settings), 0))
        rows, depth = (
            self.sample.enriched,
            max(each.voters * each.n_neighbors for each in settings) / self.unit,
        )
        size = int(np.clip(2**22 / max(depth, self.request.n_classes), 64, 2048))
        queries = rows[validation(rows, self.request.n_classes, size).positions]
        return self._recalls(self._outcomes(settings, rows, queries), queries)

    def _recalls(self, outcomes: trial.Outcomes, queries: Rows) -> np.ndarray:
        n_classes = self.request.n_classes
        if not n_classes:
            return np.empty((len(outcomes.predictions), 0))
        counts = np.bincount(queries.targets, minlength=n_classes)
        hits = [
            np.bincount(queries.targets, each == queries.targets, n_classes) for each in outcomes.predictions
        ]
        return np.array(hits) / np.where(counts < _RARE, np.nan, counts)

    def add_scaling(self, name: str, scaling: np.ndarray, n_shards: int) -> None:
        """Make a scaling known, and note which classes plain 5-NN recalls under it."""
        self.scalings[name] = np.atleast_2d(scaling)
        plain = Setting(name, n_shards, "pooled", "uniform", max(1, round(_RARE * self.unit)))
        self._plain_recalls = np.fmax(self._plain_recalls, self.recalls([plain])[0])

    def classes_lost(self, recalls: np.ndarray) -> int:
        """How many of the classes that 5-NN recalls half the time keep less than half of that recall."""
        if not self.request.n_classes:
            return 0
        counting = self._plain_recalls >= 0.5
        small = np.bincount(self.sample.enriched.targets, minlength=len(recalls)) < _FEW_ROWS
        lost = np.count_nonzero(counting & (recalls < self._plain_recalls / 2))
        return max(0, int(lost - np.count_nonzero(counting & small) // _CHANCE_LOSSES))
