"""What a fitted classifier says at its own rows, with or without some of them.

The classifier may be in files or on a cluster, so it is never rebuilt. Rows are left out by asking it for
neighbours and counting again.
"""

from dataclasses import replace

import numpy as np

from bignn.estimators.asking import EnsembleClassifier
from bignn.estimators.denoising.pool import Pool
from bignn.threads import spans
from bignn.voting import Needs, Neighbours, Panel

#: One call's answer holds about this many neighbours or class totals at most.
_CELLS = 2**22


class Teacher:
    def __init__(self, model: EnsembleClassifier, seed: int) -> None:
        self._ask, self.recipe, self.pool = model._answer, model._ensemble.recipe, Pool(model._ensemble, seed)
        recipe, sizes = self.recipe, model._ensemble.sizes
        # Distances arrive as reported, which is the form that the Manhattan metric leaves as it is.
        space = replace(recipe.space, metric="manhattan")
        self._panel = Panel(space, recipe.rule, recipe.n_classes, sizes, recipe.random)
        self.class_weights = self._panel.class_weights

    def labels(self, X: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Two classes for each of some training rows: its label, and that if the ids `held` had no say."""
        if self._panel.pooled and (len(held) or self.recipe.rule.weights == "distance"):
            return self._pooled(X, held, int(1.5 * self.recipe.rule.n_neighbors) + 8)
        return self._sharded(X, held) if len(held) else np.tile(self._ask(X, "predictions")[0], (2, 1))

    def _pooled(self, X: np.ndarray, held: np.ndarray, depth: int) -> np.ndarray:
        depth, labels = min(depth, len(self.pool)), np.empty((2, len(X)), np.int32)
        short = np.zeros(len(X), bool)
        for span in spans(len(X), 1 + _CELLS // depth):
            distances, ids, targets = (part[:, None] for part in self._ask(X[span], "nearest", depth))
            lists = Neighbours(distances, ids, targets, self.pool.weights(ids), np.zeros(ids.shape, np.uint8))
            gone = np.isin(ids, held)
            left = lists._replace(weights=lists.weights * ~gone).picked(
                np.argsort(gone, axis=2, kind="stable")
            )
            filled = left.weights.sum(axis=(1, 2))
            short[span] = (filled < self.recipe.rule.n_neighbors) & (depth < len(self.pool))
            if (full := ~short[span]).any():
                labels[:, span][:, full] = [self._winners(each, full) for each in (lists, left)]
        if short.any():
            labels[:, short] = self._pooled(X[short], held, 4 * depth)
        return labels

    def _winners(self, lists: Neighbours, chosen: np.ndarray) -> np.ndarray:
        lists = lists.map(lambda field: field[chosen])
        # Under distance weights a row would outweigh all others and only repeat its own label. It gets the
        # say of the next nearest instead.
        first, second = lists.distances[..., 0], lists.distances[..., min(1, lists.ids.shape[2] - 1)]
        np.copyto(first, second, where=first == 0)
        return self._panel.report(Needs(winners=True), np.zeros(1, np.int64), lists).winners[:, 0]

    def _sharded(self, X: np.ndarray, held: np.ndarray) -> np.ndarray:
        """A row lies in one shard, so it can decide only the votes that one shard could turn."""
        panel, majority = self._panel, self._panel.vote == "majority"
        labels, close = np.zeros(len(X), np.int32), np.ones(len(X), bool)
        if self.recipe.random:
            swing = (
                2.001
                / panel.n_selected
                * (1 if majority else max(self.class_weights) / min(self.class_weights))
            )
            for span in spans(len(X), 1 + 4 * _CELLS // panel.n_classes):
                (scores,) = self._ask(X[span], "votes" if majority else "probabilities")
                labels[span], leaders = scores.argmax(axis=1), np.sort(scores, axis=1)[:, -2:]
                close[span] = np.ptp(leaders, axis=1) <= swing * scores.sum(axis=1)
        if panel.rule.early_stop or not self.recipe.random:
            (labels,) = self._ask(X, "predictions")
        both, again = np.tile(labels, (2, 1)), np.flatnonzero(close)
        for span in spans(len(again), 1 + _CELLS // int(np.maximum(panel.ks, panel.n_classes).sum())):
            both[1, again[span]] = self._recount(X[again[span]], held)
        return both

    def _recount(self, X: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Each shard votes by what is left of its neighbours, or abstains if nothing is."""
        counts, ids, targets, _, shards, weights = self._ask(X, "explanation")
        queries = np.repeat(np.arange(len(X)), counts)
        says = weights * ~np.isin(ids, held)
        # A say that falls ever so slightly with rank settles a shard's tie for its nearer rows.
        says *= 1 - 1e-10 * (np.arange(len(ids)) - (np.cumsum(counts) - counts)[queries])
        totals = np.zeros((len(X), self.recipe.n_shards, self.recipe.n_classes))
        np.add.at(totals, (queries, shards, targets), says)
        sums = totals.sum(axis=2, keepdims=True)
        shares = totals * self.class_weights / np.where(sums > 0, sums, 1)
        if self._panel.vote == "majority":
            shares = (shares.argmax(axis=2, keepdims=True) == np.arange(shares.shape[2])) & (sums > 0)
        return (shares * self._panel.masses[:, None]).sum(axis=1).argmax(axis=1)
