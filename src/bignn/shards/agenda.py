"""The order in which shards are asked a question, in steps short enough to interrupt and to stop between."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bignn.shards.pack import Pack
from bignn.voting import Panel, tally_class

#: A step gives a query about this many neighbours at most, and takes about this many nanoseconds.
_STEP_NEIGHBOURS, _STEP_WORK = 2**13, 5e5
#: A batch takes about this much work in a step, and holds about this many numbers.
_BATCH_WORK, _BATCH_CELLS = 6e7, 2**22
#: Work that repays starting a thread.
_THREAD_WORK = 1.5e5
#: Queries that are too few for a thread of their own.
_FEW = 12


class Part(NamedTuple):
    """Consecutive segments of one pack."""

    pack: int
    first: int
    columns: np.ndarray  # for each segment, the position of its shard in the step


class Step(NamedTuple):
    """Consecutive shards, and the parts that hold all their rows."""

    shards: np.ndarray
    parts: list[Part]

    @property
    def is_whole(self) -> bool:
        """Whether each shard is one segment, so that no lists need merging."""
        return len(self.parts) == 1 and len(self.parts[0].columns) == len(self.shards)


class Agenda:
    """How one question is put to some packs."""

    def __init__(self, panel: Panel, question: str, packs: Sequence[Pack]) -> None:
        self.panel, self.tally = panel, tally_class(panel, question)
        self.weighted = question != "nearest" and any(pack.held.weights is not None for pack in packs)
        lightest = min(pack.usual_weight for pack in packs) / 2 if self.weighted else 1.0
        depth = int(min(panel.ks.max() / lightest, max(pack.sizes.max() for pack in packs))) + 1
        # Where light rows gather, lists grow far longer. As that is rare, it may take eight times the memory.
        longest = max(depth, *(pack.deepest(int(panel.ks.max())) // 8 * self.weighted for pack in packs))
        work = max(pack.layout.plan.work for pack in packs) + 3 * depth
        length = int(max(1, min(_STEP_NEIGHBOURS // longest, _STEP_WORK // work)))
        # Looking over the shares of very many classes would cost more than stopping saves.
        stops = self.tally.stops and self.tally.needs.shares * 2 * panel.n_classes < work
        self.steps = _pooled_steps(packs, length) if panel.pooled else self._steps(packs, length, stops)

        segments = [len(part.columns) for step in self.steps for part in step.parts]
        self.work = work * sum(segments)  # of one query
        self._step_work = self.work / len(segments)
        scanning = all(pack.layout.plan.algorithm == "scan" for pack in packs)
        # A scan reads the same rows for one query as for a group.
        self._least_queries, self._divisible = 8 if scanning else 1, scanning or min(segments) > 1
        counted = panel.counts_suffice(self.tally.needs) and not self.weighted
        whole = all(step.is_whole for step in self.steps)
        listed = longest * max(segments)
        #: About how many numbers are held for a query between the parts of a step. Within one there are more.
        self.held = self.tally.cells(panel) + (0 if len(segments) == len(self.steps) else 5 * listed)
        cells = self.held + listed * (1 if counted and whole else 12) + 2 * panel.space.width + 16
        self._batch = int(max(1, min(max(_BATCH_WORK / (work * max(segments)), 384), _BATCH_CELLS // cells)))

    def _steps(self, packs: Sequence[Pack], length: int, stops: bool) -> list[Step]:
        voters = self.panel.voters
        edges = [pack.shards[[0, -1]] + [0, 1] for pack in packs]
        cuts = set(np.searchsorted(voters, np.concatenate(edges)).tolist())
        asked = self.panel.earliest_stop() if stops else len(voters)
        while asked < len(voters):
            cuts.add(asked)
            asked += 1 + asked // 24
        steps = []
        for start, end in pairwise(sorted(cuts)):
            holders = [n for n, edge in enumerate(edges) if edge[0] <= voters[start] < edge[1]]
            for shards in np.array_split(voters[start:end], -(-(end - start) // length)):
                parts = []
                for number in holders:
                    first, last = np.searchsorted(packs[number].shards, [shards[0], shards[-1] + 1]).tolist()
                    if first < last:
                        parts.append(
                            Part(number, first, np.searchsorted(shards, packs[number].shards[first:last]))
                        )
                steps.append(Step(shards, parts))
        return steps

    def sharing(self, n_queries: int, threads: int) -> int:
        """How many threads should share each step, where the queries are too few to share out."""
        if not self._divisible or n_queries >= _FEW * threads:
            return 1
        return int(
            max(1, min(threads, max(n_queries, self._least_queries) * self._step_work // _THREAD_WORK))
        )

    def batches(self, n_queries: int, threads: int) -> tuple[int, int]:
        """How many queries go in a batch, and how many threads they can keep busy."""
        threads = int(max(1, min(threads, n_queries * self.work // _THREAD_WORK)))
        # Several batches a thread even out their ends, but short ones would each read all the rows.
        rounds = max(
            -(-n_queries // (self._batch * threads)), min(4 * (threads > 1), n_queries // (384 * threads)), 1
        )
        return max(1, -(-n_queries // (rounds * threads))), threads


def _pooled_steps(packs: Sequence[Pack], length: int) -> list[Step]:
    parts = [
        Part(number, first, np.zeros(min(length, len(pack.sizes) - first), np.int64))
        for number, pack in enumerate(packs)
        for first in range(0, len(pack.sizes), length)
    ]
    return [Step(np.zeros(1, np.int64), parts)]
