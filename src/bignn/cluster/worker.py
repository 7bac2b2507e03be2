"""What runs on a worker: it opens packs from the shared folder, keeps their indexes, and returns reports.

No task returns an index or a pack, so Dask never moves one, and any worker can take over from any other.
Tasks may run twice, so none changes its arguments.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
from distributed import get_worker

from bignn.cluster.jobs import ClusterError
from bignn.search import Index
from bignn.shards import Ensemble, Pack, Recipe
from bignn.shards.agenda import Agenda, Step
from bignn.shards.ensemble import Stage, joined
from bignn.shards.poll import Asker, Poll, merge
from bignn.shards.rows import Result
from bignn.store import ModelError
from bignn.store.packs import Entry, open_pack
from bignn.tables.options import printable
from bignn.threads import run, spans
from bignn.voting import Neighbours, Report
from bignn.voting.neighbours import side_by_side
from bignn.voting.tallies import Answer

_MOST_MODELS = 8

_turn = threading.Lock()
_models: OrderedDict[str, Ensemble] = OrderedDict()
_indexed: OrderedDict[Pack, None] = OrderedDict()  # the least recently used first


@dataclass(frozen=True)
class Version:
    """How a worker opens one version of a model. A pack that is in no file yet comes along."""

    key: str
    folder: Path
    recipe: Recipe
    packs: Sequence[Entry | Pack]
    memory: int
    deadline: float

    def ensemble(self) -> Ensemble:
        if self.key not in _models:
            _models[self.key] = Ensemble(self.recipe, list(map(self._open, self.packs)), self.memory)
        _models.move_to_end(self.key)
        if len(_models) > _MOST_MODELS:
            for pack in _models.popitem(last=False)[1].packs:
                _indexed.pop(pack, None)
        return _models[self.key]

    def _open(self, entry: Entry | Pack) -> Pack:
        if isinstance(entry, Pack):
            return entry
        pack = self._in_time(entry["file"], partial(open_pack, self.folder, entry, self.recipe))
        assert pack.doubt
        pack.doubt = partial(self._in_time, entry["file"], pack.doubt)
        return pack

    def _in_time(self, name: str, read: Callable[[], Result]) -> Result:
        """Storage that hangs cannot be interrupted, so it is read by a thread that can be left behind."""
        outcome: Future[Result] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(read())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=attempt, daemon=True).start()
        try:
            return outcome.result(self.deadline)
        except TimeoutError:
            raise ClusterError(
                f"{printable(self.folder / name)} was not read in {self.deadline:g} s"
            ) from None


@contextmanager
def turn() -> Iterator[int]:
    """Large tasks take a worker's memory and threads in turn. Gives the number of threads."""
    worker = get_worker()
    with _turn:
        try:
            yield worker.state.nthreads
        except (ModelError, ClusterError) as error:
            raise type(error)(f"On the worker {worker.address}, {error}") from None


def large(function: Callable[[Any, int], Result], job: Any) -> Result:
    with turn() as threads:
        return function(job, threads)


def each(function: Callable[[Pack], Result], number: int, version: Version) -> Result:
    with turn():
        pack = version.ensemble().packs[number]
        result = function(pack)
        if pack not in _indexed:
            pack.release()
        return result


def _make_room(packs: Sequence[Pack], memory: int) -> None:
    """Drop the indexes longest unused, until these packs' fit beside the rest."""
    for pack in packs:
        _indexed[pack] = None
        _indexed.move_to_end(pack)
    excess = sum(pack.index_bytes() for pack in _indexed) - memory // 2
    for pack in list(_indexed)[: -len(packs)]:
        if excess > 0:
            excess -= pack.index_bytes()
            pack.release()
            del _indexed[pack]


def answer(question: str, k: int, X: np.ndarray, version: Version) -> Answer:
    """Answer a batch alone."""
    with turn() as threads:
        ensemble = version.ensemble()
        _make_room(ensemble.packs, version.memory)
        return ensemble.answer(X, question, threads, k=k)


class Findings:
    """What one worker's parts say about some queries in one round."""

    def __init__(self, X: np.ndarray) -> None:
        self.X = X
        self.reports: list[Report] = []
        self.lists: dict[int, tuple[Step, Neighbours, int]] = {}  # unfinished steps, and their parts so far

    def visit(self, agenda: Agenda, visits: Stage, packs: Sequence[Pack], indexes: dict[int, Index]) -> None:
        asker, asking = Asker(agenda, packs, indexes, self.X), np.arange(len(self.X))
        for step, part in visits:
            if step.is_whole:
                self.reports.append(asker.report(step, asking))
            else:
                earlier = self.lists.get(int(step.shards[0]))
                more = asker.neighbours(step, part, asking, earlier[1] if earlier else None)
                self.take(agenda, step, more, 1)

    def take(self, agenda: Agenda, step: Step, lists: Neighbours, n_parts: int) -> None:
        """Merge lists from some of a step's parts, and make its report once all are in."""
        if earlier := self.lists.pop(int(step.shards[0]), None):
            lists, n_parts = merge(agenda, step, [earlier[1], lists]), n_parts + earlier[2]
        if n_parts < len(step.parts):
            self.lists[int(step.shards[0])] = step, lists, n_parts
        else:
            self.reports.append(agenda.panel.report(agenda.tally.needs, step.shards, lists))


def _combined(reports: Sequence[Report]) -> list[Report]:
    """Reports about different shards as one, in the order of the shards."""
    if len(reports) < 2:
        return list(reports)
    shards, winners, shares, lists = zip(*reports, strict=True)
    order = np.argsort(np.concatenate(shards))
    whole = Report(np.concatenate(shards)[order])
    if lists[0] is not None:
        return [whole._replace(neighbours=side_by_side(lists).map(lambda field: field.take(order, 1)))]
    return [whole._replace(winners=np.hstack(winners).take(order, 1), shares=np.sum(shares, axis=0))]


def start(question: str, k: int, X: np.ndarray, version: Version) -> list[Poll]:
    with turn() as threads:
        agenda = version.ensemble().agenda(question, k)
    return [Poll(agenda, X[span]) for span in spans(len(X), agenda.batches(len(X), threads)[0])]


def undecided(polls: list[Poll]) -> list[np.ndarray]:
    return [poll.X[poll.tally.open] for poll in polls]


def ask(question: str, k: int, visits: Stage, version: Version, batches: list[np.ndarray]) -> list[tuple]:
    """For each batch, this worker's report, and its lists for the shards that it shares with others."""
    findings = [Findings(X) for X in batches]
    if busy := [each for each in findings if len(each.X)]:
        with turn() as threads:
            ensemble = version.ensemble()
            agenda, packs = ensemble.agenda(question, k), ensemble.packs
            for stage in ensemble.stages(visits):
                numbers = {part.pack for _, part in stage}
                _make_room([packs[number] for number in numbers], version.memory)
                indexes = {number: packs[number].index(version.recipe.space, threads) for number in numbers}
                run(methodcaller("visit", agenda, stage, packs, indexes), busy, threads)
                del indexes
    return [(_combined(each.reports), list(each.lists.values())) for each in findings]


def count(polls: list[Poll], *findings: list[tuple]) -> list[Poll]:
    """The polls after a round, from what each worker found in it."""
    agenda = polls[0].agenda
    polls = deepcopy(polls, {id(shared): shared for shared in (agenda, agenda.panel, *(p.X for p in polls))})
    for poll, *found in zip(polls, *findings, strict=True):
        whole = Findings(poll.X)
        for reports, unfinished in found:
            whole.reports += reports
            for lists in unfinished:
                whole.take(agenda, *lists)
        assert not whole.lists, "a shard lacks some of its parts"
        for report in _combined(whole.reports):
            poll.tally.add(report)
    return polls


def finish(polls: list[Poll], *findings: list[tuple]) -> Answer:
    return joined([poll.tally.answer() for poll in count(polls, *findings)])
