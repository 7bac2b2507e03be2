"""A tally takes the shards' reports in order, and answers one question about a batch of queries."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from bignn.voting.counting import DECIDED, LEADER, count_votes
from bignn.voting.neighbours import Neighbours, side_by_side
from bignn.voting.panel import Needs, Panel, Report, mean

Answer = tuple[np.ndarray, ...]


class Tally(ABC):
    needs: ClassVar[Needs]
    stops: ClassVar[bool] = False  # whether queries can be decided before the last shard

    def __init__(self, panel: Panel, n_queries: int) -> None:
        self.panel = panel
        self.open = np.arange(n_queries)  # the queries that the next report must be about

    @classmethod
    def cells(cls, panel: Panel) -> int:
        """About how many numbers are held for each query."""
        return panel.n_classes * (6 if cls.needs.shares else 1)

    @abstractmethod
    def add(self, report: Report) -> None: ...

    @abstractmethod
    def answer(self) -> Answer: ...


class OneVoter(Tally):
    """The class that the only voter chose, with no table of classes."""

    needs = Needs(winners=True)

    @classmethod
    def cells(cls, panel: Panel) -> int:
        return 1

    def add(self, report: Report) -> None:
        self.winners = report.winners[:, 0]

    def answer(self) -> Answer:
        return (self.winners,)


class Majority(Tally):
    """The class with the most votes."""

    needs, stops = Needs(winners=True), True

    def __init__(self, panel: Panel, n_queries: int) -> None:
        super().__init__(panel, n_queries)
        self.votes = np.zeros((n_queries, panel.n_classes), np.int64)
        self.standings = np.zeros((n_queries, 3), np.int64)
        self.enough = panel.enough

    def add(self, report: Report) -> None:
        limits = (values[report.shards] for values in (self.panel.masses, self.panel.remaining, self.enough))
        count_votes(report.winners, self.open, *limits, self.votes, self.standings)
        if self.stops:
            self.open = self.open[self.standings[self.open, DECIDED] == 0]

    def answer(self) -> Answer:
        return (self.standings[:, LEADER],)


class Votes(Tally):
    """How many shards chose each class."""

    needs = Needs(winners=True)

    def __init__(self, panel: Panel, n_queries: int) -> None:
        super().__init__(panel, n_queries)
        self.votes = np.zeros((n_queries, panel.n_classes), np.int64)

    def add(self, report: Report) -> None:
        cells = self.open[:, None] * self.panel.n_classes + report.winners
        np.add.at(self.votes.reshape(-1), cells.ravel(), 1)

    def answer(self) -> Answer:
        return (self.votes,)


class Soft(Tally):
    """The class of greatest mean share."""

    needs, stops = Needs(shares=True), True

    def __init__(self, panel: Panel, n_queries: int) -> None:
        super().__init__(panel, n_queries)
        self.shares = np.zeros((n_queries, panel.n_classes), np.int64)

    def add(self, report: Report) -> None:
        self.shares[self.open] += report.shares
        remaining = self.panel.remaining[report.shards[-1]]
        if self.stops and 0 < 2 * remaining < self.panel.remaining[0]:
            shares = self.shares[self.open]
            lead = (shares * self.panel.class_weights).max(axis=1, keepdims=True)
            rivals = (shares + remaining * (self.panel.unit + 1)) * self.panel.class_weights >= lead
            self.open = self.open[rivals.sum(axis=1) > 1]

    def answer(self) -> Answer:
        return (_top_class(self.panel, self.shares),)


class SoftProbabilities(Soft):
    stops = False

    def answer(self) -> Answer:
        return (_probabilities(self.panel, self.shares, *super().answer()),)


class MajorityProbabilities(Majority):
    needs, stops = Needs(winners=True, shares=True), False

    def __init__(self, panel: Panel, n_queries: int) -> None:
        super().__init__(panel, n_queries)
        self.shares = np.zeros_like(self.votes)
        self.enough = panel.remaining + panel.masses.sum() + 1  # out of reach: this is the full vote

    def add(self, report: Report) -> None:
        super().add(report)
        self.shares += report.shares

    def answer(self) -> Answer:
        return (_probabilities(self.panel, self.shares, *super().answer()),)


class _Selection(Tally):
    """Keeps the lists of the shards that count: all, or under the selective rule the nearest."""

    needs = Needs(neighbours=True)

    def __init__(self, panel: Panel, n_queries: int) -> None:
        super().__init__(panel, n_queries)
        self.parts: list[Neighbours] = []

    @classmethod
    def cells(cls, panel: Panel) -> int:
        return panel.n_classes + 12 * panel.n_selected * (1 if cls.needs.means else int(panel.ks.max()))

    def add(self, report: Report) -> None:
        assert report.neighbours is not None
        self.parts.append(report.neighbours)
        if sum(part.ids.shape[1] for part in self.parts) > 2 * self.panel.n_selected:
            self.parts = [self.kept()[0]]

    def kept(self) -> tuple[Neighbours, np.ndarray]:
        """The lists in the order of their shards, and each one's voter."""
        lists = side_by_side(self.parts)
        if lists.ids.shape[1] > self.panel.n_selected:
            chosen = np.sort(lists.last().pooled().order(self.panel.space)[:, 0, : self.panel.n_selected])
            lists = lists.map(lambda field: field[self.open[:, None], chosen])
        return lists, lists.shards[..., 0] * (not self.panel.pooled)


class Selective(_Selection):
    def shares(self) -> np.ndarray:
        lists, voters = self.kept()
        return self.panel.count(True, voters, lists)[1]

    def answer(self) -> Answer:
        return (_top_class(self.panel, self.shares()),)


class SelectiveProbabilities(Selective):
    def answer(self) -> Answer:
        shares = self.shares()
        return (_probabilities(self.panel, shares, _top_class(self.panel, shares)),)


class Mean(_Selection):
    """The mean of the shards' mean targets."""

    needs = Needs(means=True)

    def answer(self) -> Answer:
        lists, voters = self.kept()
        return (mean(lists.targets[..., 0], self.panel.masses[voters])[:, 0],)


class Explanation(_Selection):
    """How many rows each query consulted; then their ids, targets, distances, shards and weights."""

    def answer(self) -> Answer:
        lists, voters = self.kept()
        masses = self.panel.masses[voters][..., None]
        totals = np.cumsum(lists.weights, axis=2)[..., -1:]
        weights = lists.weights / totals * (masses / masses.sum(axis=1, keepdims=True))
        real = np.isfinite(lists.distances)
        columns = (
            lists.ids,
            lists.targets,
            self.panel.space.reported(lists.distances),
            lists.shards,
            weights,
        )
        return real.sum(axis=(1, 2)), *(column[real] for column in columns)


class Nearest(_Selection):
    """The distances, ids and targets of the only voter's rows."""

    def answer(self) -> Answer:
        (lists,) = self.parts
        return self.panel.space.reported(lists.distances[:, 0]), lists.ids[:, 0], lists.targets[:, 0]


def tally_class(panel: Panel, question: str) -> type[Tally]:
    """The tally for "predictions", "probabilities", "votes", "explanation" or "nearest"."""
    if question == "predictions":
        if not panel.n_classes:
            return Mean
        return OneVoter if panel.pooled else _BY_VOTE[panel.vote][0]
    if question == "probabilities":
        return _BY_VOTE[panel.vote][1]
    return _BY_QUESTION[question]


_BY_VOTE: dict[str, tuple[type[Tally], type[Tally]]] = {
    "majority": (Majority, MajorityProbabilities),
    "soft": (Soft, SoftProbabilities),
    "selective": (Selective, SelectiveProbabilities),
}
_BY_QUESTION: dict[str, type[Tally]] = {"votes": Votes, "explanation": Explanation, "nearest": Nearest}


def _top_class(panel: Panel, shares: np.ndarray) -> np.ndarray:
    return (shares * panel.class_weights).argmax(axis=1)


def _probabilities(panel: Panel, shares: np.ndarray, winners: np.ndarray) -> np.ndarray:
    if panel.rule.class_weights is None:  # whole numbers can be summed in any order, which is quicker
        return level(shares / shares.sum(axis=1, keepdims=True), winners)
    weighted = shares * panel.class_weights
    return level(weighted / np.cumsum(weighted, axis=1)[:, -1:], winners)


def level(probabilities: np.ndarray, winners: np.ndarray) -> np.ndarray:
    """Where a winner is not on top, level it with the classes above it, and break the tie its way."""
    rows = np.flatnonzero(probabilities.argmax(axis=1) != winners)
    values, places = probabilities[rows], (np.arange(len(rows)), winners[rows])
    levelled = values > values[places][:, None]
    levelled[places] = True
    values = np.where(levelled, mean(values, levelled), values)
    values[places] = np.nextafter(values.max(axis=1), 1)
    probabilities[rows] = values
    return probabilities
