"""Settle what a request leaves open: first the scaling, then k, the weights, the shards and the vote."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bignn.progress import Advance, progress_bar
from bignn.search import Space
from bignn.shards import Dataset, Rows
from bignn.tuning import scaling as scalings
from bignn.tuning.bench import Bench
from bignn.tuning.judging import Contest, Result, Setting, table_of
from bignn.tuning.request import Choice, Request
from bignn.tuning.sample import Validation, draw, validation
from bignn.voting import WEIGHTS

#: The totals of neighbours at which scalings are compared, and those among which k is then chosen.
_COARSE = (1, 3, 9, 27, 81)
_FINE = (1, 2, 3, 4, 5, 7, 9, 13, 17, 25, 35, 49, 69, 97, 137, 193, 273, 387, 547, 773, 1093)
_SHARD_COUNTS = (3, 15, 63, 255)
#: With fewer rows, no scaling is learned unasked; and with fewer in a shard, the rows are not split unasked.
_ROWS_TO_LEARN, _ROWS_IN_A_SHARD = 100, 300
#: The most rows that validate: in comparing scalings, and then in choosing the rest.
_COARSE_ROWS, _FINE_ROWS = 2**13, 2**15
#: Fewer validate where they would list more neighbours than this, or meet more numbers of the sample.
_MOST_LISTED, _MOST_MET = 2**23, 2**39


def choose(dataset: Dataset, request: Request, threads: int, verbose: bool) -> Choice:
    """Settle everything that the request leaves open. The choice does not depend on how rows are held."""
    given: tuple[Any, ...] = (request.n_neighbors, request.n_shards, request.vote, request.weights)
    k, n_shards, vote, weights = (
        plain if value == "auto" else value
        for value, plain in zip(given, (1, 1, "majority", "uniform"), strict=True)
    )
    wish = request.scaling if isinstance(request.scaling, str) else "given"
    scaling = request.scaling if isinstance(request.scaling, np.ndarray) else np.ones(dataset.n_features)
    tuning = "auto" in (*given, wish)
    if (tuning or wish != "given") and len(dataset) > 1:
        with progress_bar("Tuning", 4 if tuning else 1, verbose) as advance:
            bench = Bench(request, draw(dataset, request.n_classes, request.seed), len(dataset), threads)
            if (
                (tuning or wish == "learned")
                and bench.rows.groups is not None
                and not bench.rows.groups.any()
            ):
                raise ValueError(
                    "groups has one value only, so no row can validate another: give two or more"
                )
            if tuning:
                return _Tuner(bench, n_shards, advance).tune(wish, scaling)
            scaling = (
                scalings.standard(bench.sample.enriched)
                if wish == "standard"
                else _learned(bench, bench.rows)
            )
            advance(1)
    return Choice(request.recipe(k, n_shards, vote, weights, scaling))


def _learned(bench: Bench, rows: Rows, start: np.ndarray | None = None) -> np.ndarray:
    request = bench.request
    space = Space(request.metric, np.ones(rows.n_features), request.seed)
    return scalings.learned(space, rows, request.n_classes, bench.importance(rows), bench.threads, start)


class _Tuner:
    def __init__(self, bench: Bench, n_shards: int, advance: Advance) -> None:
        self.bench, self.request, self.rows = bench, bench.request, bench.rows
        self.n_shards, self.advance = n_shards, advance  # as given, or 1
        met = _MOST_MET // (len(self.rows) * self.rows.n_features)
        self.most_rows = max(1024, min(_FINE_ROWS, met, _MOST_LISTED // max(1, self.request.n_classes)))

    def tune(self, wish: str, given: np.ndarray) -> Choice:
        self._add_scalings(wish, given)
        self.advance(1)
        coarse = self._compare_scalings()
        self.advance(1)
        fine = self._choose_the_rest(coarse)
        self.advance(1)
        winner = fine.winner()
        name, n_shards, vote, weights, k = winner.setting
        scaling = self._relearned(winner) if name == "learned" else self.bench.scalings[name]
        self.advance(1)
        recipe = self.request.recipe(k, n_shards, vote, weights, scaling)
        return Choice(recipe, table_of([coarse, fine], self.request.scoring))

    def _validation(self, settings: Sequence[Setting], most: int) -> Validation:
        """Rows on which the settings can be afforded. None that is scored has taught the scaling."""
        size = min(most, self.most_rows, max(256, int(_MOST_LISTED / max(map(self.bench.depth, settings)))))
        taught = any(setting.scaling == "learned" for setting in settings)
        return validation(self.rows, self.request.n_classes, size, 0.5 if taught else 1.0)

    def _add_scalings(self, wish: str, given: np.ndarray) -> None:
        bench, rows = self.bench, self.rows
        if wish in ("auto", "given"):
            name = "given" if isinstance(self.request.scaling, np.ndarray) else "none"
            bench.add_scaling(name, given, self.n_shards)
        if wish in ("auto", "standard"):
            bench.add_scaling("standard", scalings.standard(bench.sample.enriched), self.n_shards)
        if wish == "learned" or (wish == "auto" and len(rows) >= _ROWS_TO_LEARN and rows.n_features > 1):
            held = validation(rows, self.request.n_classes, self.most_rows, 0.5)
            teaching = np.delete(np.arange(len(rows)), held.positions[held.stands_for > 0])
            teaching = teaching if len(teaching) else np.arange(len(rows))
            bench.add_scaling("learned", _learned(bench, rows[teaching]), self.n_shards)

    def _relearned(self, winner: Result) -> np.ndarray:
        """Let the validation rows teach the scaling too, if they are many and no class is lost by it."""
        bench, first = self.bench, self.bench.scalings["learned"]
        if 5 * self.most_rows < len(self.rows):
            return first
        bench.scalings["learned"] = _learned(bench, self.rows, first)
        lost = bench.classes_lost(bench.recalls([winner.setting])[0])
        return bench.scalings["learned"] if lost <= winner.classes_lost else first

    def _settings(
        self,
        scaling: str,
        n_shards: int,
        votes: Sequence[str],
        weights: Sequence[str],
        totals: Sequence[float],
    ) -> list[Setting]:
        """Combine choices, the request's own in the place of any. `totals` count rows of the sample."""
        request, bench, settings = self.request, self.bench, []
        for vote in votes if request.vote == "auto" else [request.vote]:
            voters = 1 if vote == "pooled" else n_shards
            ks: list[Any] = [request.n_neighbors]
            if request.n_neighbors == "auto":
                most, growth = (
                    max(1, int(min(bench.places(voters), bench.unit * bench.n_rows / 3))),
                    bench.growth(voters),
                )
                counts = (1 + (max(1, round(total / voters)) - 1) * growth for total in totals)
                ks = sorted({min(most, max(1, round(count * bench.unit))) for count in counts})
            settings += [
                Setting(scaling, n_shards, vote, weighting, k)
                for weighting in (weights if request.weights == "auto" else [request.weights])
                for k in ks
                if k > bench.unit or weighting in (request.weights, weights[0])  # one row has all the say
            ]
        return settings

    def _contest(self, stage: str, results: list[Result], checks: Validation) -> Contest:
        for result in results:
            result.classes_lost = self.bench.classes_lost(result.recalls)
        return Contest(stage, results, self.bench.importance(self.rows[checks.positions], checks.stands_for))

    def _compare_scalings(self) -> Contest:
        votes = [
            "majority" if self.n_shards == 1 else "pooled" if self.request.n_neighbors == "auto" else "soft"
        ]
        settings = [
            setting
            for name in self.bench.scalings
            for setting in self._settings(name, self.n_shards, votes, ["distance"], _COARSE)
        ]
        checks = self._validation(settings, _COARSE_ROWS)
        return self._contest("scaling", self.bench.measure(settings, checks), checks)

    def _choose_the_rest(self, coarse: Contest) -> Contest:
        request, bench, name = self.request, self.bench, coarse.winner().setting.scaling
        rivals = [result for result in coarse.results if result.setting.scaling == name]
        sharpest = Contest(name, rivals, coarse.shares).sharpest()
        total = bench.depth(sharpest.setting)
        most = max(4 * total, 17, 2 * math.sqrt(len(self.rows)) * (sharpest is rivals[-1]))
        totals = [each for each in _FINE if each <= most]

        several = ["majority", "soft", "selective"] if request.n_classes else ["soft", "selective"]
        settings = self._settings(name, self.n_shards, ["majority"], WEIGHTS, totals)
        if self.n_shards > 1:
            deeper = [*totals, 1.5 * totals[-1], 2 * self.n_shards, 3 * self.n_shards]
            settings = self._settings(name, self.n_shards, [*several, "pooled"], WEIGHTS, deeper)
        elif request.n_shards == "auto" and request.vote != "pooled":
            # Shards that outnumber the neighbours worth consulting can only blur the answer.
            reach = max(3, total if request.n_neighbors == "auto" else 2048 / total)
            near = [total * factor for factor in (0.5, 1, 2, 4)]
            for n_shards in _SHARD_COUNTS:
                if n_shards <= min(reach, len(self.rows) / _ROWS_IN_A_SHARD):
                    split = self._settings(name, n_shards, several, WEIGHTS[:2], near)
                    settings += [each for each in split if each.n_neighbors <= bench.places(n_shards)]
        checks = self._validation(settings, _FINE_ROWS)
        return self._contest("final", bench.measure(settings, checks, stability=True), checks)
