"""Settle what a request leaves open: first the scaling, then k, the weights, the shards and the vote."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bignn.progress import Advance, progress_bar
from bignn.search import Space
from bignn.shards import Dataset, Rows
from bignn.tuning import scaling as scalings
from bignn.tuning.bench import Bench, stretched
from bignn.tuning.judging import Contest, Result, Setting, table_of
from bignn.tuning.request import Choice, Request
from bignn.tuning.sample import N_FOLDS, Validation, draw, folds_of, validation
from bignn.voting import VOTES, WEIGHTS

_PLAIN = {"n_neighbors": 1, "n_shards": 1, "vote": "majority", "weights": "uniform"}
#: The totals of neighbours at which scalings are compared, and those among which k is then chosen.
_COARSE = (1, 3, 9, 27, 81)
_FINE = (1, 2, 3, 4, 5, 7, 9, 13, 17, 25, 35, 51, 75, 115, 175, 275, 451, 751, 1251)
_SHARD_COUNTS = (3, 15, 63, 255)
#: With fewer rows, no scaling is learned unasked; and with fewer in a shard, the rows are not split unasked.
_ROWS_TO_LEARN, _ROWS_IN_A_SHARD = 100, 300
#: The most rows that validate: in comparing scalings, and then in choosing the rest.
_COARSE_ROWS, _FINE_ROWS = 2**13, 2**15
#: Fewer validate past this many votes counted for a million rows, numbers searched, or shares of classes.
_MOST_COUNTED, _MOST_MET, _MOST_SHARES = 2**25, 2**39, 2**22
#: Folds enough to validate on this many numbers each get a learned scaling.
_MOST_TAUGHT = 2**20


def choose(dataset: Dataset, request: Request, threads: int, verbose: bool) -> Choice:
    """Settle everything that the request leaves open. The choice does not depend on how rows are held."""
    wish = request.scaling if isinstance(request.scaling, str) else "given"
    scaling = request.scaling if isinstance(request.scaling, np.ndarray) else np.ones(dataset.n_features)
    given = {name: getattr(request, name) for name in _PLAIN}
    plain: dict[str, Any] = _PLAIN | {name: value for name, value in given.items() if value != "auto"}
    tuning = "auto" in (*given.values(), wish)
    if len(dataset) == 1 or (wish == "given" and not tuning):
        return Choice(request.recipe(**plain, scaling=scaling))

    with progress_bar("Tuning", 4 if tuning else 1, verbose) as advance:
        sample = draw(dataset, request.n_classes, request.seed)
        if (tuning or wish == "learned") and sample.rows.groups is not None and not sample.rows.groups.any():
            raise ValueError("groups has one value only, so no row can validate another: give two or more")
        bench = Bench(request, sample, len(dataset), threads)
        if tuning:
            return _Tuner(bench, plain["n_shards"], advance).tune(wish, scaling)
        scaling = scalings.standard(sample.enriched) if wish == "standard" else _learned(bench, sample.rows)
        advance(1)
    return Choice(request.recipe(**plain, scaling=scaling))


def _learned(bench: Bench, rows: Rows) -> np.ndarray:
    request = bench.request
    if not len(rows):
        return np.ones(rows.n_features)
    space = Space(request.metric, np.ones(rows.n_features), request.seed)
    return scalings.learned(space, rows, request.n_classes, bench.importance(rows), bench.threads)


class _Tuner:
    def __init__(self, bench: Bench, n_shards: int, advance: Advance) -> None:
        self.bench, self.request, self.rows = bench, bench.request, bench.rows
        self.n_shards, self.advance = n_shards, advance  # as given, or 1
        self.n_folds = N_FOLDS  # that can judge a learned scaling
        met = _MOST_MET // (len(self.rows) * self.rows.n_features)
        self.most_rows = max(1024, min(_FINE_ROWS, met, _MOST_SHARES // max(1, self.request.n_classes)))

    def tune(self, wish: str, given: np.ndarray) -> Choice:
        self._add_scalings(wish, given)
        self.advance(1)
        coarse = self._compare_scalings()
        self.advance(1)
        fine = self._choose_the_rest(coarse)
        self.advance(1)
        winner = fine.winner()
        (_, n_shards, vote, weights, k), scaling = winner.setting, self._final_scaling(winner)
        self.advance(1)
        recipe = self.request.recipe(k, n_shards, vote, weights, scaling)
        return Choice(recipe, table_of([coarse, fine], self.request.scoring))

    def _validation(self, settings: Sequence[Setting], most: int) -> Validation:
        """Rows on which the settings can be afforded. None that is scored has taught the scaling."""
        counted = _MOST_COUNTED * np.clip(self.bench.n_rows / 2**20, 1, 2)
        size = min(most, self.most_rows, max(256, int(counted / sum(map(self.bench.depth, settings)))))
        taught = any(setting.scaling == "learned" for setting in settings)
        return validation(self.rows, self.request.n_classes, size, self.n_folds if taught else N_FOLDS)

    def _add_scalings(self, wish: str, given: np.ndarray) -> None:
        bench, rows = self.bench, self.rows
        if wish in ("auto", "given"):
            name = "given" if isinstance(self.request.scaling, np.ndarray) else "none"
            bench.add_scaling(name, given, self.n_shards)
        if wish in ("auto", "standard"):
            bench.add_scaling("standard", scalings.standard(bench.sample.enriched), self.n_shards)
        if wish == "learned" or (wish == "auto" and len(rows) >= _ROWS_TO_LEARN and rows.n_features > 1):
            # Each fold is judged under weights that the others taught. Of many rows, fewer folds will do.
            wanted = min(self.most_rows, _MOST_TAUGHT // rows.n_features)
            folds = folds_of(rows)
            self.n_folds = int(
                np.clip(math.ceil(N_FOLDS * wanted / len(rows)), 1 + folds.min(), 1 + folds.max())
            )
            teachers = (rows[folds != fold] for fold in range(self.n_folds))
            bench.add_scaling(
                "learned", np.array([_learned(bench, each) for each in teachers]), self.n_shards
            )

    def _final_scaling(self, winner: Result) -> np.ndarray:
        """The blend of the folds' versions, unless one of them keeps more of the rare classes."""
        bench, name = self.bench, winner.setting.scaling
        versions, tried = bench.scalings[name], []
        if len(versions) == 1:
            return versions[0]
        for scaling in [scalings.blend(versions), *versions]:
            bench.scalings[name] = scaling[None]
            tried.append((bench.classes_lost(bench.recalls([winner.setting])[0]), scaling))
            if tried[-1][0] <= winner.classes_lost:
                break
        return min(tried, key=lambda pair: pair[0])[1]

    def _ks(self, voters: int, totals: Sequence[float]) -> list[int]:
        """The values of k for all the rows, given how many of the sample's the voters consult in all."""
        if self.request.n_neighbors != "auto":
            return [self.request.n_neighbors]
        bench, growth = self.bench, self.bench.growth(voters)
        most = int(min(bench.places(voters), bench.unit * bench.n_rows / 3))
        counts = (stretched(max(1, round(total / voters)), growth) for total in totals)
        return sorted({max(1, min(most, round(count * bench.unit))) for count in counts})

    def _settings(
        self,
        scaling: str,
        n_shards: int,
        votes: Sequence[str],
        weights: Sequence[str],
        totals: Sequence[float],
    ) -> list[Setting]:
        """Every combination of these, with the request's own choices in their place."""
        votes = votes if self.request.vote == "auto" else [self.request.vote]
        weights = weights if self.request.weights == "auto" else [self.request.weights]
        return [
            Setting(scaling, n_shards, vote, weighting, k)
            for vote in votes
            for k in self._ks(1 if vote == "pooled" else n_shards, totals)
            for weighting in (weights if k > self.bench.unit else weights[:1])  # one row has all the say
        ]

    def _contest(self, stage: str, results: list[Result], checks: Validation) -> Contest:
        for result in results:
            result.classes_lost = self.bench.classes_lost(result.recalls)
        return Contest(stage, results, self.bench.importance(self.rows[checks.positions], checks.stands_for))

    def _compare_scalings(self) -> Contest:
        # Pooled shards take one search of a few rows, and can stand for any vote if k is free to follow.
        vote = "pooled" if self.request.n_neighbors == "auto" else "soft"
        votes, settings = ["majority" if self.n_shards == 1 else vote], []
        for name in self.bench.scalings:
            settings += self._settings(name, self.n_shards, votes, ["distance"], _COARSE)
        checks = self._validation(settings, _COARSE_ROWS)
        return self._contest("scaling", self.bench.measure(settings, checks), checks)

    def _choose_the_rest(self, coarse: Contest) -> Contest:
        bench, name = self.bench, coarse.winner().setting.scaling
        rivals = [result for result in coarse.results if result.setting.scaling == name]
        sharpest = coarse.sharpest(rivals)
        most = max(17, 3.5 * bench.depth(sharpest.setting))
        if sharpest is rivals[-1]:  # the best k may be far larger than any tried
            most = max(most, 1.5 * math.sqrt(len(self.rows)))
        votes, totals = ["majority"], [each for each in _FINE if each <= most]
        if self.n_shards > 1:
            votes = [vote for vote in VOTES if vote != "majority" or self.request.n_classes]
            totals += [2 * self.n_shards, 3 * self.n_shards]
        settings = self._settings(name, self.n_shards, votes, WEIGHTS, totals)
        checks = self._validation(settings, _FINE_ROWS)
        contest = self._contest("final", bench.measure(settings, checks, stability=True), checks)
        splits = self._splits(contest)
        return self._contest(
            "final", [*contest.results, *bench.measure(splits, checks, stability=True)], checks
        )

    def _splits(self, unsplit: Contest) -> list[Setting]:
        """Random splits that might match the best of one shard, or outdo it."""
        request, bench, results = self.request, self.bench, unsplit.results
        if request.n_shards != "auto" or request.vote == "pooled":
            return []
        best = unsplit.sharpest(
            [each for each in results if each.setting.weights == results[0].setting.weights]
        )
        votes, total = ["majority", "soft"] if request.n_classes else ["soft"], bench.depth(best.setting)
        # Shards that outnumber the neighbours worth consulting can only blur the answer.
        reach = max(3, total if request.n_neighbors == "auto" else _FINE[-1] / total)
        return [
            setting
            for n_shards in _SHARD_COUNTS
            if n_shards <= min(reach, len(self.rows) / _ROWS_IN_A_SHARD)
            for setting in self._settings(
                best.setting.scaling, n_shards, votes, ["uniform"], [total / 2, total, 1.6 * total]
            )
            if setting.n_neighbors <= bench.places(n_shards)
        ]
