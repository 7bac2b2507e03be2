"""An ensemble whose packs are searched by the workers of a cluster.

Workers form teams, each just large enough to hold the model, and a batch of queries goes to one team. It is
asked in rounds of consecutive shards. In a round each member reports on its own packs, and one of them adds
the reports to the tally in the order of the shards. Only undecided queries go on to the next round.
"""

import math
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, Future

from bignn.cluster import worker
from bignn.cluster.jobs import Dispatcher, deadline
from bignn.progress import Advance, silent
from bignn.shards import Ensemble, Pack, Recipe
from bignn.shards.agenda import Agenda
from bignn.shards.ensemble import Stage, joined
from bignn.shards.rows import Result
from bignn.store.packs import entry_of
from bignn.tables.options import printable
from bignn.threads import spans
from bignn.voting.tallies import Answer

#: Where there are workers enough, none builds more bytes of indexes than this before it can answer.
_SHARE = 2**30
#: A batch gives each thread about this many nanoseconds of work, and has at most this many bytes of queries.
_BATCH_WORK, _BATCH_BYTES = 2e9, 2**23
#: The first round asks this many times the shards that can decide a query, and each next one grows likewise.
_FIRST_ROUND, _NEXT_ROUND = 1.02, 1.2


class ClusterEnsemble(Ensemble):
    memory: int

    def __init__(
        self,
        recipe: Recipe,
        packs: Sequence[Pack],
        memory: int,
        client: Client,
        folder: Path,
        files: set[str],
    ) -> None:
        """`files` names the packs that the workers are to find in the folder."""
        super().__init__(recipe, packs, memory)
        self.client, self.folder, self.files = client, folder, files
        self._index_bytes = [pack.index_bytes() for pack in packs]
        self._rounds: dict[tuple[str, int, int], list[list[Stage]]] = {}

    def changed(self, recipe: Recipe, packs: Sequence[Pack]) -> Ensemble:
        return ClusterEnsemble(recipe, packs, self.memory, self.client, self.folder, self.files)

    def _submit(self, function: Callable[..., Any], *futures: Future, on: str | None = None) -> Future:
        name = getattr(function, "func", function).__name__
        return self.client.submit(function, *futures, key=f"bignn-{name}-{uuid.uuid4().hex}", workers=on)

    @cached_property
    def _version(self) -> Future:
        """Made by a task, and so made again if its worker dies, which scattered data is not."""
        packs = [entry_of(pack, pack.file) if self._is_shared(pack) else pack for pack in self.packs]
        fields = uuid.uuid4().hex, self.folder, self.recipe, packs, self.memory, deadline()
        return self._submit(partial(worker.Version, *fields))

    def _is_shared(self, pack: Pack) -> bool:
        return bool(pack.file and (pack.file.name in self.files or (self.folder / pack.file.name).exists()))

    def _dispatcher(self) -> Dispatcher:
        first = self.packs[0].file
        others = f" and {len(self.packs) - 1:,} more packs" * (len(self.packs) > 1)
        return Dispatcher(
            self.client, f"search {printable(self.folder / (first.name if first else ''))}{others}"
        )

    def each(self, function: Callable[[Pack], Result]) -> Iterable[Result]:
        def submit(number: int, _: Any) -> tuple[Future, tuple[()]]:
            return self._submit(partial(worker.each, function, number), self._version), ()

        return self._dispatcher().results(submit, range(len(self.packs)))

    def answer(
        self, X: np.ndarray, question: str, threads: int, advance: Advance = silent, k: int = 0
    ) -> Answer:
        dispatcher, answers = self._dispatcher(), []
        batches = spans(len(X), self._batch_size(self.agenda(question, k), X, dispatcher.threads))

        def submit(number: int, workers: dict[str, int]) -> tuple[Future, Sequence[str]]:
            teams, queries = self._teams(workers), np.asarray(X[batches[number]])
            turn, team = divmod(number, len(teams))
            return self._submit_batch(question, k, queries, teams[team], turn)

        results = dispatcher.results(submit, range(len(batches)), lambda workers: len(self._teams(workers)))
        for span, answer in zip(batches, results, strict=True):
            answers.append(answer)
            advance(span.stop - span.start)
        return joined(answers)

    def _submit_batch(
        self, question: str, k: int, X: np.ndarray, team: list[str], turn: int
    ) -> tuple[Future, Sequence[str]]:
        version, home = self._version, team[turn % len(team)]
        if len(team) == 1:
            return self._submit(partial(worker.answer, question, k, X), version, on=home), team
        if (question, k, len(team)) not in self._rounds:
            self._rounds[question, k, len(team)] = self._shared_out(self.agenda(question, k), len(team))
        rounds = self._rounds[question, k, len(team)]
        polls = self._submit(partial(worker.start, question, k, X), version, on=home)
        for shares in rounds:
            queries = self._submit(worker.undecided, polls, on=home)
            findings = [
                self._submit(partial(worker.ask, question, k, visits), version, queries, on=member)
                for member, visits in zip(team, shares, strict=True)
                if visits
            ]
            polls = self._submit(
                worker.finish if shares is rounds[-1] else worker.count, polls, *findings, on=home
            )
        return polls, team

    def _teams(self, workers: Iterable[str]) -> list[list[str]]:
        addresses = list(workers)
        size = min(len(self.packs), math.ceil(sum(self._index_bytes) / min(self.memory // 2, _SHARE)))
        count = max(1, len(addresses) // size)
        return [addresses[first::count] for first in range(count)]

    def _batch_size(self, agenda: Agenda, X: np.ndarray, workers: dict[str, int]) -> int:
        teams = self._teams(workers)
        members, threads = len(teams[-1]), min(workers.values())
        most = _BATCH_BYTES // X[0].nbytes
        if sum(self._index_bytes) <= members * self.memory // 2:  # or else each batch builds indexes again
            most = min(most, max(512, _BATCH_WORK * members / agenda.work) * threads)
        if members > 1:
            shared = sum(
                len(step.shards) * min(members, len(step.parts)) for step in agenda.steps if not step.is_whole
            )
            voters = len(agenda.panel.voters)
            listed = (shared + voters * agenda.tally.needs.neighbours) * int(agenda.panel.ks.max())
            most = min(most, self.memory // (64 * (agenda.held + 4 * (voters + listed))))
        # A team needs a second batch to work on while the first one's reports are counted.
        at_once = len(teams) * min(members, 2)
        count = at_once * math.ceil(len(X) / max(1, most) / at_once)
        return int(max(math.ceil(len(X) / count), min(most, 32), 1))

    def _shared_out(self, agenda: Agenda, members: int) -> list[list[Stage]]:
        """For each round and member, what to visit. Packs are dealt in turn, as later ones are asked less."""
        sizes, loads = self._index_bytes, np.zeros(members)
        owners: dict[int, int] = {}

        def owner(pack: int) -> int:
            if pack not in owners:
                owners[pack] = int(loads.argmin())
                loads[owners[pack]] += sizes[pack]
            return owners[pack]

        rounds: list[list[Stage]] = []
        asked, limit = 0, 0.0
        first = _FIRST_ROUND * agenda.panel.earliest_stop() if agenda.tally.stops else math.inf
        for step in agenda.steps:
            if asked >= limit:
                rounds.append([[] for _ in range(members)])
                limit = max(first, _NEXT_ROUND * asked)
            asked += len(step.shards)
            # A shard's parts stay together where they fit, so that a vote travels and not lists of rows.
            packs = {part.pack for part in step.parts}
            together = sum(sizes[pack] for pack in packs) <= min(self.memory // 2, sum(sizes) / members)
            largest = max(packs, key=sizes.__getitem__)
            for part in step.parts:
                rounds[-1][owner(largest if together else part.pack)].append((step, part))
        return rounds
