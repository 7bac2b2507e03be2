"""All the shards of a model, and their answer to any number of queries."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller
from typing import Any

import numpy as np

from bignn.progress import Advance, silent
from bignn.search import Index, Plan, Space, choose_plan
from bignn.shards.agenda import Agenda, Part, Step
from bignn.shards.pack import Pack
from bignn.shards.poll import Poll
from bignn.shards.rows import Result, Rows
from bignn.shards.split import random_shards, shard_type
from bignn.threads import run, spans
from bignn.voting import Panel, Rule
from bignn.voting.tallies import Answer

Stage = list[tuple[Step, Part]]


@dataclass(frozen=True)
class Recipe:
    """Everything but the rows that decides an answer."""

    space: Space
    rule: Rule
    n_classes: int  # 0 for regression
    n_shards: int = 1
    random: bool = True  # whether the shards are a random split, and not the user's own

    @property
    def pooled(self) -> bool:
        return self.rule.vote == "pooled" or self.n_shards == 1

    def deal(self, rows: Rows) -> Rows:
        """The rows, each with its shard."""
        return self.dealt(replace(rows, shards=None) if self.random else rows)

    def dealt(self, rows: Rows) -> Rows:
        """The same, for rows that may have been dealt by this recipe before."""
        if rows.shards is None:
            assert self.random
            return replace(rows, shards=random_shards(rows.ids, self.n_shards, self.space.seed))
        return replace(rows, shards=rows.shards.astype(shard_type(self.n_shards), copy=False))

    def plan(self, rows: Rows, algorithm: str, threads: int) -> Plan:
        """The best plan that an algorithm allows for dealt rows."""
        assert rows.shards is not None
        size = len(rows) // (1 if self.pooled else int(np.count_nonzero(np.bincount(rows.shards))))
        return choose_plan(self.space, rows.X, size, self.rule.n_neighbors, algorithm, threads)

    def pack(self, rows: Rows, algorithm: str | Plan, threads: int, level: int = 0) -> Pack:
        """A pack of dealt rows, searched by the given plan or by the best one of an algorithm."""
        plan = self.plan(rows, algorithm, threads) if isinstance(algorithm, str) else algorithm
        return replace(Pack.build(self.space, plan, rows, self.pooled, threads), level=level)

    def check_places(self, places: np.ndarray) -> None:
        """Refuse a k that shards with these totals of weight, or numbers of rows, cannot fill."""
        k, shared = self.rule.n_neighbors, self.random and not self.pooled
        available = float(places.sum() if self.pooled else places.min() if shared else places.max())
        if k > available * (1 + 1e-9):
            where = (
                ""
                if self.pooled
                else f" in the {'smallest' if shared else 'largest'} of {self.n_shards:,} shards"
            )
            raise ValueError(
                f"n_neighbors={k} is more than the rows available{where}: n_samples={available:.10g},"
                " a row counting as its sample weight"
            )


class Ensemble:
    """Packs under a recipe. Indexes are kept if they fit in `memory` bytes, and otherwise built in turn."""

    def __init__(self, recipe: Recipe, packs: Sequence[Pack], memory: int | None = None) -> None:
        self.recipe, self.packs, self.memory = recipe, tuple(packs), memory
        self._agendas: dict[tuple[str, int], tuple[Agenda, list[Stage]]] = {}

    @classmethod
    def build(
        cls, recipe: Recipe, rows: Rows, algorithm: str | Plan = "auto", threads: int = 1
    ) -> "Ensemble":
        """One pack of rows in memory."""
        rows = recipe.deal(rows)
        assert rows.shards is not None
        recipe.check_places(np.bincount(rows.shards, rows.weights, recipe.n_shards))
        pack = recipe.pack(rows, algorithm, threads)
        pack.index(recipe.space, threads)
        return cls(recipe, [pack])

    def __reduce__(self) -> tuple[Any, ...]:
        return Ensemble, (self.recipe, self.packs, self.memory)

    def changed(self, recipe: Recipe, packs: Sequence[Pack]) -> "Ensemble":
        """An ensemble of other packs that works where and as this one does."""
        return Ensemble(recipe, packs, self.memory)

    def each(self, function: Callable[[Pack], Result]) -> Iterable[Result]:
        """Apply a picklable function to every pack, where the packs are searched."""
        return map(function, self.packs)

    def map(self, function: Callable[[Rows], Result]) -> Iterable[Result]:
        """As for a `Dataset`, except that the rows come in no order."""
        return self.each(partial(_with_rows, function))

    def __len__(self) -> int:
        return sum(map(len, self.packs))

    @property
    def n_features(self) -> int:
        return len(self.recipe.space.scaling)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of rows of each voter: of each shard, or of all if they are pooled."""
        sizes = np.zeros(1 if self.recipe.pooled else self.recipe.n_shards, np.int64)
        for pack in self.packs:
            np.add.at(sizes, pack.shards * (not self.recipe.pooled), pack.sizes)
        return sizes

    def agenda(self, question: str, k: int = 0) -> Agenda:
        """The agenda for a question of `voting.tally_class`. Only "nearest" takes a k."""
        return self._planned(question, k)[0]

    def _planned(self, question: str, k: int) -> tuple[Agenda, list[Stage]]:
        if (question, k) not in self._agendas:
            recipe = self.recipe
            rule = Rule(k, "pooled") if question == "nearest" else recipe.rule
            panel = Panel(recipe.space, rule, recipe.n_classes, self.sizes, recipe.random)
            agenda = Agenda(panel, question, self.packs)
            self._agendas[question, k] = (
                agenda,
                self.stages([(step, part) for step in agenda.steps for part in step.parts]),
            )
        return self._agendas[question, k]

    def stages(self, visits: Stage) -> list[Stage]:
        """Cut some of an agenda's parts into runs whose indexes fit in half the memory."""
        stages: list[Stage] = [[]]
        loaded: dict[int, int] = {}
        for step, part in visits:
            if self.memory and part.pack not in loaded:
                size = self.packs[part.pack].index_bytes()
                if loaded and sum(loaded.values()) + size > self.memory // 2:
                    stages.append([])
                    loaded = {}
                loaded[part.pack] = size
            stages[-1].append((step, part))
        return stages

    def answer(
        self, X: np.ndarray, question: str, threads: int, advance: Advance = silent, k: int = 0
    ) -> Answer:
        """Answer a question about checked queries, of which there is at least one. `advance` counts them."""
        agenda, stages = self._planned(question, k)
        size, busy = agenda.batches(len(X), threads)
        if len(stages) == 1:
            indexes = self._indexes(stages[0], {}, threads, keep=True)
            if (sharing := agenda.sharing(len(X), threads)) > 1:
                size, busy = agenda.batches(len(X), 1)
                indexes = {number: index.on_threads(sharing) for number, index in indexes.items()}

            def answer_batch(span: slice) -> Answer:
                poll = Poll(agenda, X[span])
                poll.visit(stages[0], self.packs, indexes)
                advance(len(poll.X))
                return poll.tally.answer()

            answers = run(answer_batch, spans(len(X), size), busy)
        else:
            assert self.memory is not None
            waves = spans(len(X), max(1, self.memory // (32 * (agenda.held + 4))))
            answers = [
                each for wave in waves for each in self._in_turn(X[wave], agenda, stages, threads, advance)
            ]
        return joined(answers)

    def _in_turn(
        self, X: np.ndarray, agenda: Agenda, stages: list[Stage], threads: int, advance: Advance
    ) -> list[Answer]:
        """Build each stage's indexes once for all these queries."""
        size, busy = agenda.batches(len(X), threads)
        polls = [Poll(agenda, X[span]) for span in spans(len(X), size)]
        indexes: dict[int, Index] = {}
        for stage in stages:
            if waiting := [poll for poll in polls if len(poll.tally.open)]:
                indexes = self._indexes(stage, indexes, threads, keep=False)
                run(methodcaller("visit", stage, self.packs, indexes), waiting, busy)
            advance(len(X) / len(stages))
        self._indexes([], indexes, threads, keep=False)
        return [poll.tally.answer() for poll in polls]

    def _indexes(self, stage: Stage, indexes: dict[int, Index], threads: int, keep: bool) -> dict[int, Index]:
        """Bring `indexes` to those that a stage needs, dropping the others first."""
        needed = {part.pack for _, part in stage}
        for number in indexes.keys() - needed:
            del indexes[number]
            self.packs[number].release()
        for number in needed - indexes.keys():
            indexes[number] = self.packs[number].index(self.recipe.space, threads, keep)
        return indexes


def joined(answers: Sequence[Answer]) -> Answer:
    """One answer from those of consecutive batches."""
    return answers[0] if len(answers) == 1 else tuple(map(np.concatenate, zip(*answers, strict=True)))


def _with_rows(function: Callable[[Rows], Result], pack: Pack) -> Result:
    return function(pack.checked().rows)
