"""A voting rule applied to shards of known sizes: what each shard consults, reports and counts for."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bignn import theory
from bignn.search import Space
from bignn.search.compiling import frozen
from bignn.voting.counting import FIRST_CLASS, FIRST_ROW, TIED, UNSETTLED, count_classes
from bignn.voting.neighbours import Neighbours
from bignn.voting.stopping import boundary

VOTES = ("majority", "soft", "selective", "pooled")
WEIGHTS = ("uniform", "distance", "optimal")

_NO_AMOUNTS = np.empty((0, 0, 0))


@dataclass(frozen=True)
class Rule:
    """How neighbours become an answer."""

    n_neighbors: int
    vote: str = "majority"
    weights: str = "uniform"
    n_selected: int | None = None
    class_weights: tuple[float, ...] | None = None
    early_stop: float = 0.0


class Needs(NamedTuple):
    """Which parts of a report a tally reads."""

    winners: bool = False
    shares: bool = False
    neighbours: bool = False
    means: bool = False  # neighbours, each list reduced to its last row, which carries the list's mean target


class Report(NamedTuple):
    """What some consecutive shards say about a batch of queries."""

    shards: np.ndarray
    winners: np.ndarray = np.empty(0)  # (queries, shards)
    shares: np.ndarray = np.empty(0)  # (queries, classes): the sum over the shards, in fixed point
    neighbours: Neighbours | None = None  # with each row's say in its shard as its weight


class Panel:
    """The shards that vote. Pooled shards are one voter, number 0.

    `n_classes` is 0 for regression. `random` says that the shards are a random split, and so count alike.
    """

    def __init__(self, space: Space, rule: Rule, n_classes: int, sizes: np.ndarray, random: bool) -> None:
        self.space, self.rule, self.n_classes = space, rule, n_classes
        self.pooled = rule.vote == "pooled" or len(sizes) == 1
        sizes = sizes.sum(keepdims=True) if self.pooled else sizes
        self.voters = np.flatnonzero(sizes)
        self.vote = "majority" if self.pooled else rule.vote
        self.n_selected = len(self.voters)
        if self.vote == "selective":
            wanted = rule.n_selected or theory.n_selected(len(self.voters), rule.n_neighbors)
            self.n_selected = min(wanted, len(self.voters))
        self.class_weights = frozen(np.array(rule.class_weights or np.ones(n_classes)), np.float64)

        self.masses = np.sign(sizes) if random or self.pooled else sizes
        self.ks = np.full(len(sizes), rule.n_neighbors)
        if not (random or self.pooled):
            self.ks = np.maximum(1, np.rint(self.ks * sizes * len(self.voters) / sizes.sum())).astype(
                np.int64
            )
        self.remaining = self.masses.sum() - np.cumsum(self.masses)
        alike = random and len(self.voters) == len(sizes) and self.vote == "majority"
        self.enough = boundary(len(sizes), n_classes, rule.early_stop if alike else 0.0)

        # Shares are whole numbers, so their sum has no order. A unit that every k divides keeps ties exact.
        places = np.union1d(self.ks[self.voters], np.minimum(self.ks, sizes)[self.voters])
        unit, mass = math.lcm(*places.tolist()), int(self.masses.sum())
        unit = unit if unit * mass < 2**52 else 1
        self.unit = unit << (52 - (unit * mass).bit_length())

    def earliest_stop(self) -> int:
        """The least number of shards after which a query can be decided."""
        asked = np.cumsum(self.masses)
        return 1 + int(np.argmax((asked > self.remaining) | (asked >= self.enough)))

    def counts_suffice(self, needs: Needs) -> bool:
        """Whether rows of equal weight can be reported without their distances."""
        return self.rule.weights == "uniform" and not (needs.neighbours or needs.means)

    def report_found(
        self,
        needs: Needs,
        shards: np.ndarray,
        found: np.ndarray,
        ks: np.ndarray,
        labels: np.ndarray,
        sort: Callable,
    ) -> Report:
        """Report on unordered rows of equal weight. `sort(counts)` sorts that much of each list in place."""
        ties = FIRST_CLASS if self.pooled or not needs.winners else UNSETTLED
        winners, shares = self._count(needs.shares, shards[None], found, ks, labels, _NO_AMOUNTS, ties)
        if ties == UNSETTLED and winners.min() == TIED:
            sort((winners == TIED) * ks)
            winners = self._count(False, shards[None], found, ks, labels, _NO_AMOUNTS, FIRST_ROW)[0]
        return Report(shards, winners, shares)

    def report(self, needs: Needs, shards: np.ndarray, neighbours: Neighbours) -> Report:
        """Report on each shard's sorted neighbours."""
        weighed = self._weigh(neighbours, self.ks[shards, None])
        if needs.means:
            return Report(
                shards, neighbours=weighed.last()._replace(targets=mean(weighed.targets, weighed.weights))
            )
        if needs.neighbours:
            return Report(shards, neighbours=weighed)
        return Report(shards, *self.count(needs.shares, shards[None], weighed))

    def count(
        self, with_shares: bool, shards: np.ndarray, weighed: Neighbours
    ) -> tuple[np.ndarray, np.ndarray]:
        """The winner of each list, and the sum of their class shares. `shards` may differ by query."""
        ks, ties = np.full(shards.shape[1], weighed.ids.shape[2]), FIRST_CLASS if self.pooled else FIRST_ROW
        labels = frozen(np.arange(self.n_classes), np.int32)
        return self._count(with_shares, shards, weighed.targets, ks, labels, weighed.weights, ties)

    def _count(
        self,
        with_shares: bool,
        shards: np.ndarray,
        found: np.ndarray,
        ks: np.ndarray,
        labels: np.ndarray,
        amounts: np.ndarray,
        ties: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        winners = np.empty(found.shape[:2], np.int32)
        shares = np.zeros((len(found) * with_shares, self.n_classes), np.int64)
        units, totals = self.masses[shards] * self.unit, np.zeros(self.n_classes)
        count_classes(found, ks, labels, amounts, self.class_weights, ties, units, winners, shares, totals)
        return winners, shares

    def _weigh(self, neighbours: Neighbours, ks: np.ndarray) -> Neighbours:
        """Give each row its say: a row of weight w fills w of the k places, the last one in part."""
        filled = np.minimum(np.cumsum(neighbours.weights, axis=2), ks)
        before = np.concatenate([np.zeros_like(filled[..., :1]), filled[..., :-1]], axis=2)
        says = np.minimum(neighbours.weights, ks - before)
        distances = np.where(says > 0, neighbours.distances, np.inf)
        if self.rule.weights == "distance":
            # Relative to the nearest row, so that nothing overflows. Rows at the query outweigh all others.
            lengths = self.space.reported(distances)
            says *= np.divide(lengths[..., :1], lengths, out=np.ones_like(lengths), where=lengths > 0)
        elif self.rule.weights == "optimal":
            within = theory.optimal_weight_within(filled / filled[..., -1:], len(self.space.scaling))
            # Rounding hides the last bits of a power, in which processors differ.
            says = np.maximum(np.diff(np.rint(within * 2**36), axis=2, prepend=0), 0)
        return neighbours._replace(distances=distances, weights=says)


def mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean along the last axis, summed from the left so that padding changes nothing."""
    return np.cumsum(values * weights, axis=-1)[..., -1:] / np.cumsum(weights, axis=-1)[..., -1:]
