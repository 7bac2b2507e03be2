"""bigNN written slowly and plainly in float64, from the manual. It imports nothing from bignn."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np


def splitmix(number, seed):
    state = (int(number) * 0x9E3779B97F4A7C15 + seed) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def deal(ids, n_shards, seed):
    """Each run of s ids goes to the shards in the order of the leading bits of their hashes."""
    bits, runs = (n_shards - 1).bit_length(), {}
    for run in {int(id_) // n_shards for id_ in ids}:
        keys = [
            splitmix(run * n_shards + place, seed ^ 0x5851F42D4C957F2D) >> bits for place in range(n_shards)
        ]
        runs[run] = sorted(range(n_shards), key=keys.__getitem__)
    return np.array([runs[id_ // n_shards][id_ % n_shards] for id_ in ids])


def ordered_sum(terms):
    """Column j adds to partial sum j mod 8; then the upper half is added to the lower until one is left."""
    sums = np.zeros((len(terms), 8))
    for column in range(terms.shape[1]):
        sums[:, column % 8] += terms[:, column]
    for half in (4, 2, 1):
        sums = sums[:, :half] + sums[:, half:]
    return sums[:, 0]


def directions(rows):
    squared = ordered_sum(rows * rows)
    zero = squared < 1e-300
    return rows * np.where(zero, 0, 1 / np.sqrt(np.where(zero, 1, squared)))[:, None], zero


def deciding_distances(rows, query, metric, scaling):
    if metric == "cosine":
        (rows, zero), (query, query_zero) = directions(rows * scaling), directions(query[None] * scaling)
        return np.where(zero | query_zero, 2.0 * (zero != query_zero), ordered_sum((rows - query) ** 2))
    gaps = (rows - query) * scaling
    return ordered_sum(np.abs(gaps) if metric == "manhattan" else gaps * gaps)


class Naive:
    """Takes the estimators' parameters, with nothing left to tune, and `ids` for rows that are not 0, 1, …"""

    def __init__(
        self,
        X,
        y,
        n_neighbors,
        n_shards=1,
        vote="majority",
        n_selected=None,
        weights="uniform",
        scaling=None,
        metric="euclidean",
        class_weight=None,
        random_state=0,
        sample_weight=None,
        shards=None,
        ids=None,
    ):
        self.X, self.y = np.asarray(X, np.float64), np.asarray(y)
        self.classes, self.class_weight = sorted(set(self.y.tolist())), class_weight or {}
        self.ids = np.arange(len(self.X)) if ids is None else np.asarray(ids)
        self.ranks = np.array([splitmix(id_, random_state) for id_ in self.ids], np.uint64)
        self.row_weights = np.ones(len(self.X)) if sample_weight is None else np.asarray(sample_weight, float)
        self.scaling = np.ones(self.X.shape[1]) if scaling is None else np.asarray(scaling, float)
        self.metric, self.weights = metric, weights

        self.shards = deal(self.ids, n_shards, random_state) if shards is None else np.asarray(shards)
        self.voter = np.zeros(len(self.X), int) if vote == "pooled" else self.shards
        sizes = Counter(self.voter[self.row_weights > 0].tolist())
        mean_size = Fraction(sum(sizes.values()), len(sizes))
        self.masses = {shard: 1 if shards is None else size for shard, size in sorted(sizes.items())}
        self.ks = {
            shard: n_neighbors if shards is None else max(1, round(n_neighbors * size / mean_size))
            for shard, size in sizes.items()
        }
        self.vote = vote if len(sizes) > 1 else "soft"
        self.n_selected = len(sizes)
        if vote == "selective":
            self.n_selected = n_selected or math.ceil(len(sizes) * (1 - math.exp(-n_neighbors / 4)))

    def sorted_rows(self, query):
        deciding = deciding_distances(self.X, np.asarray(query, np.float64), self.metric, self.scaling)
        lengths = {"euclidean": np.sqrt(deciding), "cosine": deciding / 2, "manhattan": deciding}[self.metric]
        order = np.lexsort((self.ranks, deciding))
        return order[self.row_weights[order] > 0], lengths

    def kneighbors(self, queries, k):
        found = [self.sorted_rows(query) for query in queries]
        return (
            np.array([lengths[order[:k]] for order, lengths in found]),
            np.array([self.ids[order[:k]] for order, _ in found]),
        )

    def lists(self, query, selected=True):
        """For each shard that counts, its rows from the nearest on, as (row, say, distance)."""
        order, lengths = self.sorted_rows(query)
        lists, last_places = {}, {}
        for shard in self.masses:
            filled, rows = 0.0, []
            for place in np.flatnonzero(self.voter[order] == shard):
                if filled >= self.ks[shard]:
                    break
                row, last_places[shard] = order[place], place
                rows.append((row, filled, min(self.row_weights[row], self.ks[shard] - filled)))
                filled += self.row_weights[row]
            filled, nearest = min(filled, self.ks[shard]), lengths[rows[0][0]]
            lists[shard] = [
                (row, self.say(start, size, filled, nearest, lengths[row]), lengths[row])
                for row, start, size in rows
            ]
        counting = sorted(lists, key=last_places.get)[: self.n_selected if selected else None]
        return {shard: lists[shard] for shard in sorted(counting)}

    def say(self, start, size, filled, nearest, length):
        if self.weights == "distance":
            return size * (nearest / length) if length > 0 else size
        if self.weights == "optimal":
            d, low, high = self.X.shape[1], start / filled, (start + size) / filled
            return (high - low) * (1 + d / 2) - d / 2 * (high ** (1 + 2 / d) - low ** (1 + 2 / d))
        return size

    def totals(self, rows):
        """Each class's say, in the order of their nearest rows."""
        totals = {}
        for row, say, _ in rows:
            label = self.y[row].item() if isinstance(self.y[row], np.generic) else self.y[row]
            totals[label] = totals.get(label, 0.0) + say
        return totals

    def winner(self, rows):
        totals = self.totals(rows)
        order = totals if len(self.masses) > 1 else sorted(totals)
        return max(order, key=lambda label: totals[label] * self.class_weight.get(label, 1))

    def shard_votes(self, queries):
        votes = [Counter(map(self.winner, self.lists(query, selected=False).values())) for query in queries]
        return np.array([[counts[label] for label in self.classes] for counts in votes])

    def scores(self, query):
        """The weighted class shares as exact fractions, and what the rule maximises."""
        shares, votes = dict.fromkeys(self.classes, Fraction(0)), dict.fromkeys(self.classes, 0)
        for shard, rows in self.lists(query).items():
            totals = {label: Fraction(total) for label, total in self.totals(rows).items()}
            for label, total in totals.items():
                weight = self.masses[shard] * Fraction(self.class_weight.get(label, 1))
                shares[label] += weight * total / sum(totals.values())
            votes[self.winner(rows)] += self.masses[shard]
        return shares, votes if self.vote == "majority" or len(self.masses) == 1 else shares

    def predict(self, queries):
        return np.array([max(self.classes, key=self.scores(query)[1].get) for query in queries])

    def predict_proba(self, queries):
        table = []
        for query in queries:
            shares, scores = self.scores(query)
            winner = max(self.classes, key=scores.get)
            levelled = [label for label in self.classes if shares[label] > shares[winner] or label == winner]
            level = sum(map(shares.get, levelled)) / len(levelled)
            total = sum(shares.values())
            table.append(
                [float((level if label in levelled else shares[label]) / total) for label in self.classes]
            )
        return np.array(table)

    def regress(self, queries):
        answers = []
        for query in queries:
            lists = self.lists(query)
            means = [
                sum(self.y[row] * say for row, say, _ in rows) / sum(say for _, say, _ in rows)
                for rows in lists.values()
            ]
            answers.append(np.average(means, weights=[self.masses[shard] for shard in lists]))
        return np.array(answers)
