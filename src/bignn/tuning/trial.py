"""Ask a model about its own rows as if they were new: one search, then the answer of any rule."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bignn.shards import Recipe, Rows
from bignn.threads import run, spans
from bignn.tuning.sample import folds_of, usual_weight, weights_of
from bignn.voting import Neighbours, Panel, Rule, tally_class

#: A batch of queries holds about this many neighbours, or class shares.
_BATCH_CELLS = 2**17


class Searcher:
    """Finds each shard's nearest among some dealt rows, but never the query's own row."""

    def __init__(self, recipe: Recipe, rows: Rows, threads: int) -> None:
        assert rows.shards is not None
        self.recipe, self.rows, self.weights = recipe, rows, weights_of(rows)
        self.sizes = np.bincount(rows.shards, minlength=recipe.n_shards)
        self.pack = recipe.pack(
            Rows(rows.X, rows.ids, np.arange(len(rows)), None, rows.shards), "auto", threads
        )
        self.index = self.pack.index(recipe.space, threads)

    def nearest(self, queries: Rows, counts: np.ndarray) -> Neighbours:
        """Up to `counts[j]` rows of each shard that has any. Their targets are their positions."""
        placed, asking = self.index.frame.queries(queries.X), np.arange(len(queries))
        lists = self.pack.neighbours(self.index, placed, asking, 0, counts + 1, False)
        own = (lists.ids == queries.ids[:, None, None]) & (lists.weights > 0)
        lists.distances[own], lists.weights[own] = np.inf, 0
        return lists.picked(np.argsort(own, axis=2, kind="stable")[..., : max(1, own.shape[2] - 1)])

    def filling(self, queries: Rows, ks: np.ndarray) -> Neighbours:
        """Enough rows of each shard, with their targets and weights, to fill `ks[j]` places."""
        counts = np.ceil(ks / usual_weight(self.rows))
        while True:
            lists = self.nearest(queries, np.minimum(counts, self.pack.sizes).astype(np.int64))
            weights = self.weights[lists.targets] * lists.weights
            if ((weights.sum(axis=2) >= ks) | (counts >= self.pack.sizes)).all():
                return lists._replace(targets=self.rows.targets[lists.targets], weights=weights)
            counts *= 2

    def answers(self, queries: Rows, rules: Sequence[Rule]) -> Iterator[np.ndarray]:
        """What the model would say under each rule: class probabilities, or expected targets."""
        recipe = self.recipe
        panels = [Panel(recipe.space, rule, recipe.n_classes, self.sizes, recipe.random) for rule in rules]
        lists = self.filling(queries, np.max([panel.ks[panel.voters] for panel in panels], axis=0))
        # Where every list has filled fewer than k places.
        unfilled = (np.cumsum(lists.weights, axis=2) - lists.weights).min(axis=(0, 1))
        for panel in panels:
            width = np.count_nonzero(unfilled < panel.ks.max())
            nearest = Neighbours(*(np.ascontiguousarray(field[..., :width]) for field in lists))
            question = "probabilities" if recipe.n_classes else "predictions"
            tally = tally_class(panel, question)(panel, len(queries))
            tally.add(panel.report(tally.needs, panel.voters, nearest))
            yield tally.answer()[0]


class Outcomes(NamedTuple):
    """What came of each rule for each query. Every field has shape (rules, queries)."""

    predictions: np.ndarray
    squared_errors: np.ndarray  # for a classifier, of its probabilities: the Brier score
    chances: np.ndarray  # that were given to the true class


def outcomes(recipe: Recipe, rows: Rows, queries: Rows, rules: Sequence[Rule], threads: int) -> Outcomes:
    """Put each query to a model of the rows that lacks it and its group. The rules all pool, or none does."""
    rows = recipe.deal(rows)
    assert rows.shards is not None
    depth = min(max(rule.n_neighbors for rule in rules) / usual_weight(rows), len(rows))
    recipe = replace(recipe, rule=replace(rules[0], n_neighbors=math.ceil(depth)))
    # A shard of one row would have nothing to report without it.
    if rows.groups is None and (recipe.pooled or (np.bincount(rows.shards) != 1).all()):
        return Outcomes(*_ask(Searcher(recipe, rows, threads), queries, rules, threads))
    table, folds, asked = np.zeros((3, len(rules), len(queries))), folds_of(rows), folds_of(queries)
    for fold in np.unique(asked):
        if (folds != fold).any():
            searcher = Searcher(recipe, rows[folds != fold], threads)
            table[..., asked == fold] = _ask(searcher, queries[asked == fold], rules, threads)
    return Outcomes(*table)


def _ask(searcher: Searcher, queries: Rows, rules: Sequence[Rule], threads: int) -> np.ndarray:
    def ask_batch(span: slice) -> np.ndarray:
        truth = queries.targets[span]
        return np.stack(
            [_outcome(answer, truth) for answer in searcher.answers(queries[span], rules)], axis=1
        )

    recipe = searcher.recipe
    listed = min((recipe.rule.n_neighbors + 1) * len(searcher.pack.sizes), len(searcher.rows))
    size = min(2048, max(16, _BATCH_CELLS // max(listed, recipe.n_classes)))
    return np.concatenate(run(ask_batch, spans(len(queries), size), threads), axis=2)


def _outcome(answer: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if answer.ndim == 1:
        return answer, (answer - truth) ** 2, np.zeros(len(answer))
    chances = answer[np.arange(len(answer)), truth]
    return answer.argmax(axis=1), np.einsum("ij,ij->i", answer, answer) - 2 * chances + 1, chances
