"""A batch of queries on its way through the shards."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from bignn.search import Index, Queries
from bignn.shards.agenda import Agenda, Part, Step
from bignn.shards.pack import Pack
from bignn.threads import checkpoint
from bignn.voting import Neighbours, Report
from bignn.voting.neighbours import end_to_end


class Asker:
    """Puts a batch of queries to packs whose indexes are at hand."""

    def __init__(
        self, agenda: Agenda, packs: Sequence[Pack], indexes: Mapping[int, Index], X: np.ndarray
    ) -> None:
        self.agenda, self.packs, self.indexes, self.X = agenda, packs, indexes, X
        self._queries: dict[int, Queries] = {}

    def report(self, step: Step, asking: np.ndarray) -> Report:
        """The report of a step that is whole."""
        (part,), panel, needs = step.parts, self.agenda.panel, self.agenda.tally.needs
        if self.agenda.weighted or not panel.counts_suffice(needs):
            return panel.report(needs, step.shards, self.neighbours(step, part, asking))
        pack, index, queries = self.packs[part.pack], self.indexes[part.pack], self._placed(step, part)
        ks = np.minimum(panel.ks[step.shards], pack.sizes[part.first : part.first + len(step.shards)])
        found = index.nearest(queries, asking, part.first, ks)[0]
        sort = partial(index.sort, queries, asking, found)
        return panel.report_found(needs, step.shards, found, ks, pack.labels, sort)

    def neighbours(
        self, step: Step, part: Part, asking: np.ndarray, earlier: Neighbours | None = None
    ) -> Neighbours:
        """A sorted list for each shard of a step, from the rows in one of its parts.

        Rows that could not enter the `earlier` lists, from other parts, need not be found.
        """
        panel, ks = self.agenda.panel, self.agenda.panel.ks[step.shards]
        index, queries = self.indexes[part.pack], self._placed(step, part)
        if earlier and not self.agenda.weighted and earlier.ids.shape[2] >= ks.max():
            queries = queries._replace(ceilings=queries.ceilings.copy())
            queries.ceilings[asking] = earlier.distances[:, np.arange(len(ks)), ks - 1].max(axis=1)
        lists = self.packs[part.pack].neighbours(
            index, queries, asking, part.first, ks[part.columns], self.agenda.weighted
        )
        if len(part.columns) > len(ks):
            return lists.pooled().nearest(panel.space, ks)
        return lists.placed((slice(None), part.columns), (len(asking), len(ks), lists.ids.shape[2]))

    def _placed(self, step: Step, part: Part) -> Queries:
        if part.pack not in self._queries:
            # Only a step's last packs, the small appended ones, come back in the next.
            recent = {other.pack for other in step.parts[-8:]}
            self._queries = {pack: queries for pack, queries in self._queries.items() if pack in recent}
            self._queries[part.pack] = self.indexes[part.pack].frame.queries(self.X)
        return self._queries[part.pack]


def merge(agenda: Agenda, step: Step, parts: Sequence[Neighbours]) -> Neighbours:
    """The lists of a step's shards, from those of their parts in any order."""
    if len(parts) == 1:
        return parts[0]
    return end_to_end(parts).nearest(agenda.panel.space, agenda.panel.ks[step.shards])


class Poll:
    """A batch's tally, and the lists of the step that it is partway through."""

    def __init__(self, agenda: Agenda, X: np.ndarray) -> None:
        self.agenda, self.X, self.tally = agenda, X, agenda.tally(agenda.panel, len(X))
        self._lists: list[Neighbours] = []

    def visit(
        self, visits: Sequence[tuple[Step, Part]], packs: Sequence[Pack], indexes: Mapping[int, Index]
    ) -> None:
        """Take the agenda's next parts."""
        agenda, tally = self.agenda, self.tally
        asker = Asker(agenda, packs, indexes, self.X)
        for step, part in visits:
            checkpoint()
            if not len(tally.open):
                return
            if step.is_whole:
                tally.add(asker.report(step, tally.open))
                continue
            more = asker.neighbours(step, part, tally.open, *self._lists)
            self._lists = [merge(agenda, step, [*self._lists, more])]
            if part is step.parts[-1]:
                tally.add(agenda.panel.report(tally.needs, step.shards, self._lists.pop()))
