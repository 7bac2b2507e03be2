"""The sites' votes become shards' reports, and the usual tallies give the answer."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from bignn.estimators import parameters
from bignn.search import Space, scramble
from bignn.sites.likeness import check_alike
from bignn.sites.records import PathLike, require
from bignn.sites.votes import Nearest, Votes
from bignn.tables.labels import united
from bignn.threads import spans
from bignn.voting import Needs, Neighbours, Panel, Report, Rule, tally_class
from bignn.voting.neighbours import end_to_end

VOTES = ("auto", "majority", "soft", "pooled")
_AGREE = "Have every site fit with --like and the same spec."


class Council:
    """The checked votes of several sites. The parameters are those of `combine`.

    Attributes
    ----------
    sites : list of Votes
    titles : list of str
        What each site is called in messages.
    classes : ndarray of shape (n_classes,)
        Those of all the sites, sorted.
    class_counts : ndarray of shape (n_sites, n_classes)
    vote : str
        The rule in use.
    n_neighbors : int
        The k of the pooled vote, or else the mean of the sites' own.
    """

    def __init__(
        self,
        votes: Iterable[Votes | PathLike],
        vote: str = "auto",
        n_neighbors: int | None = None,
        allow_unlike: bool = False,
    ) -> None:
        require(not isinstance(votes, str), f"votes must be a list with one entry a site, not {votes!r}")
        self.sites = [each if isinstance(each, Votes) else Votes.load(each) for each in votes]
        require(self.sites, "there are no votes to combine")
        self.titles = [site.origin or site.name or f"site {at}" for at, site in enumerate(self.sites, 1)]
        self._check_queries()
        self._check_distinct()
        self.classes, self._places = united([site.classes for site in self.sites])
        self.class_counts = np.zeros((len(self.sites), len(self.classes)), np.int64)
        chosen = np.zeros(len(self.classes), bool)
        for counts, site, places in zip(self.class_counts, self.sites, self._places, strict=True):
            counts[places], chosen[places[site.winners]] = site.class_counts, True

        self.vote = self._allowed_vote(parameters.one_of("vote", vote, VOTES))
        if self.vote == "pooled":
            rule, n_features = self._pooled_rule(n_neighbors), self._nearest[0].n_features
        else:
            require(
                n_neighbors is None, "n_neighbors goes with the pooled vote: otherwise each site has its own"
            )
            rule, n_features = Rule(round(np.mean([site.n_neighbors for site in self.sites])), self.vote), 1
            if not allow_unlike:
                check_alike(self.class_counts, chosen, self.titles, self.classes.tolist())
        self.n_neighbors = rule.n_neighbors
        # Sites send distances as users know them, and the Manhattan metric takes those as they are.
        space = Space("manhattan", np.ones(n_features), 0)
        self._panel = Panel(space, rule, len(self.classes), self.class_counts.sum(axis=1), random=False)

    @property
    def n_queries(self) -> int:
        return len(self.sites[0].winners)

    @property
    def _nearest(self) -> list[Nearest]:
        return [site.nearest for site in self.sites if site.nearest]

    def predict(self) -> np.ndarray:
        """Give each query's class, as an array of shape (n_queries,)."""
        return self.classes.take(self.answer("predictions"))

    def predict_proba(self) -> np.ndarray:
        """Give class probabilities, of shape (n_queries, n_classes). Votes alone are not enough for them."""
        return self.answer("probabilities")

    def _check_queries(self) -> None:
        """A site may leave a column out, but may not have one that the fullest lacks."""
        fullest = max(range(len(self.sites)), key=lambda at: len(self.sites[at].query_digests))
        model, its_title = self.sites[fullest], self.titles[fullest]
        for site, title in zip(self.sites, self.titles, strict=True):
            differ = f"{title} and {its_title} answer different queries"
            count, expected = len(site.winners), len(model.winners)
            require(count == expected, f"{differ}: {count:,} and {expected:,} of them")
            require(
                Counter(site.query_digests) <= Counter(model.query_digests),
                f"{differ}, or read different columns of them. All need the same rows in the same order.",
            )

    def _check_distinct(self) -> None:
        seen: dict[tuple[str, str], int] = {}
        for at, site in enumerate(self.sites):
            for trait, value in [("rows", site.rows_digest), ("name", site.name)]:
                if value is not None and (earlier := seen.setdefault((trait, value), at)) != at:
                    raise ValueError(
                        f"{self.titles[earlier]} and {self.titles[at]} come from the same site: they have the"
                        f" same {trait}. Leave one out."
                    )

    def _lacking(self, part: str) -> list[str]:
        return [
            title for site, title in zip(self.sites, self.titles, strict=True) if getattr(site, part) is None
        ]

    def _require_sent(self, part: str, advice: str) -> None:
        if lacking := self._lacking(part):
            raise ValueError(f"{lacking[0]} reveals too little, as {advice}.")

    def _allowed_vote(self, vote: str) -> str:
        if vote == "auto":
            return (
                "pooled"
                if not self._lacking("nearest")
                else "majority"
                if self._lacking("shares")
                else "soft"
            )
        if vote == "soft":
            self._require_sent("shares", "the soft vote needs class shares: have it vote with --shares")
        if vote == "pooled":
            self._require_sent("nearest", "the pooled vote needs distances: have it vote with --distances K")
        return vote

    def _pooled_rule(self, n_neighbors: int | None) -> Rule:
        lists, class_weights = self._nearest, np.zeros(len(self.classes))
        for nearest, places, title in zip(lists, self._places, self.titles, strict=True):
            pair = f"{title} and {self.titles[0]}"
            require(
                (nearest.space_digest, nearest.n_features) == (lists[0].space_digest, lists[0].n_features),
                f"the distances of {pair} do not compare: encoding, scaling or metric differs. {_AGREE}",
            )
            require(nearest.weighting == lists[0].weighting, f"{pair} weigh neighbours differently. {_AGREE}")
            agreed = (class_weights[places] == 0) | (class_weights[places] == nearest.class_weights)
            require(agreed.all(), f"{title} weighs classes differently from an earlier site. {_AGREE}")
            class_weights[places] = nearest.class_weights
        most, title = min(zip((nearest.places for nearest in lists), self.titles, strict=True))
        k = most if n_neighbors is None else parameters.count("n_neighbors", n_neighbors)
        require(k <= most, f"n_neighbors={k} needs that many from every site, and {title} sent {most}")
        available = sum(nearest.weights[0].sum() for nearest in lists)
        require(k <= available * (1 + 1e-9), f"n_neighbors={k} is more than the sites' {available:.10g} rows")
        return Rule(k, "pooled", lists[0].weighting, class_weights=tuple(class_weights.tolist()))

    def answer(self, question: str) -> np.ndarray:
        """The "predictions", as positions among the classes, or the "probabilities"."""
        if question == "probabilities" and self.vote != "pooled":
            self._require_sent("shares", "probabilities need class shares: have it vote with --shares")
        kind, answers = tally_class(self._panel, question), []
        widths = [nearest.distances.shape[1] for nearest in self._nearest]
        for span in spans(self.n_queries, 1 + 2**20 // (len(self.classes) + len(self.sites) + sum(widths))):
            tally = kind(self._panel, span.stop - span.start)
            tally.add(
                self._pooled_report(kind.needs, span)
                if self.vote == "pooled"
                else self._report(kind.needs, span)
            )
            answers.append(tally.answer()[0])
        return np.concatenate(answers)

    def _report(self, needs: Needs, span: slice) -> Report:
        panel, pairs = self._panel, list(zip(self.sites, self._places, strict=True))
        winners = np.stack([places[site.winners[span]] for site, places in pairs], axis=1)
        shares = np.zeros((len(winners) * needs.shares, panel.n_classes), np.int64)
        for (site, places), mass in zip(pairs, panel.masses, strict=True):
            if needs.shares and site.shares is not None:
                shares[:, places] += np.rint(site.shares[span] * panel.unit).astype(np.int64) * mass
        return Report(panel.voters, winners, shares)

    def _pooled_report(self, needs: Needs, span: slice) -> Report:
        parts = []
        for site, nearest, places in zip(self.sites, self._nearest, self._places, strict=True):
            distances, labels, weights = (field[span, None] for field in nearest[:3])
            # Stand-ins for the ids, which settle equal distances whatever the order of the files.
            ids: Any = scramble(
                np.arange(labels.shape[2], dtype=np.uint64), np.uint64(int(site.rows_digest, 16))
            )
            ids = np.broadcast_to(ids, labels.shape)
            parts.append(Neighbours(distances, ids, places[labels], weights, np.zeros_like(labels)))
        panel = self._panel
        return panel.report(needs, panel.voters, end_to_end(parts).nearest(panel.space, panel.ks))


def combine(
    votes: Iterable[Votes | PathLike],
    *,
    vote: str = "auto",
    n_neighbors: int | None = None,
    allow_unlike: bool = False,
) -> np.ndarray:
    """Give the answer of all the sites together. `Council` takes the same arguments, and has probabilities.

    Parameters
    ----------
    votes : iterable of Votes or paths
        One for each site, in any order.
    vote : {"auto", "majority", "soft", "pooled"}, default="auto"
        The commonest class; the mean class shares; or k-NN on everyone's rows. In the first two a site
        weighs as much as its rows. "auto" is the last of these that every site revealed enough for.
    n_neighbors : int, optional
        The k of the pooled vote. By default, the fewest distances that a site sent.
    allow_unlike : bool, default=False
        Whether to vote even if the sites' mixes of classes differ so much that the vote is biased.

    Returns
    -------
    ndarray of shape (n_queries,)

    Raises
    ------
    UnlikeSitesError
        If the class counts show that a majority or soft vote would be wrong.
    ValueError
        If a file is damaged, the queries differ, or a site comes twice.

    Examples
    --------
    >>> from bignn import BigNNClassifier, sites
    >>> models = [BigNNClassifier(1).fit([[low], [10]], ["low", "high"]) for low in (0, 1, 4)]
    >>> combine([sites.vote(model, [[2], [6]]) for model in models]).tolist()
    ['low', 'high']
    """
    return Council(votes, vote, n_neighbors, allow_unlike).predict()
