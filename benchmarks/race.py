"""One workload: screen the peers, time the rest in interleaved runs, and check the answers."""

import statistics
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from .contenders import Contender, classifier, commonest
from .oracle import acceptable_labels
from .worker import Bench, Failure, Worker
from .workloads import Workload

TOTAL_QUERIES = 10_000
_THINNING = 8
_STEADY_QUERIES = 1024
_SHORT_BUILD = 2  # seconds
_MARGIN = 1.5  # trials are short and noisy, so a peer stays unless it trails by more
_MOST_WRONG = 0.05  # float32 peers miss a few near ties; beyond this a peer is not exact
_DENOISED_LOSS = 0.003


@dataclass(frozen=True)
class Settings:
    threads: int
    runs: int
    seconds: float  # of one timed run
    limit: float | None  # of one step of screening; None keeps every peer


@dataclass
class Timing:
    name: str
    is_peer: bool
    build: float
    rate: float
    total: float  # of the build and TOTAL_QUERIES queries
    rates: list[float] = field(default_factory=list)
    queries: int = 0  # in each timed run
    check: str = ""
    correct: bool = True


@dataclass
class Outcome:
    timings: list[Timing]
    dropped: dict[str, str]


def race(workload: Workload, ours: list[Contender], peers: list[Contender], settings: Settings) -> Outcome:
    """Time `ours`, and those of `peers` that could have the best rate or the best total."""
    dropped: dict[str, str] = {}
    with ExitStack() as stack:
        workers = {
            contender.name: stack.enter_context(closing(Worker(contender, workload, settings.threads)))
            for contender in ours + peers
        }
        timings = [_warm(workers[contender.name]) for contender in ours]
        timings += _screen([workers[peer.name] for peer in peers], settings.limit, dropped)
        entrants = [(workers[timing.name], timing) for timing in timings]
        _check(entrants, workload)
        interleave(entrants, settings)
        _build_again(entrants, settings)
        for timing in timings:
            # Rates rise with the batch, so the total is timed as such unless that would take long.
            seconds = TOTAL_QUERIES / timing.rate
            if seconds < settings.seconds * workers[timing.name].bench.scale and not workload.single_calls:
                seconds = workers[timing.name].ask(Bench.run, TOTAL_QUERIES)
            timing.total = timing.build + seconds
    return Outcome(timings, dropped)


def compare(entries: list[tuple[Contender, Workload]], settings: Settings) -> list[float]:
    """Give the rates of variants of bignn, from interleaved runs."""
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(*entry, settings.threads))) for entry in entries]
        entrants = [(worker, _warm(worker)) for worker in workers]
        interleave(entrants, settings)
    return [timing.rate for _, timing in entrants]


def interleave(entrants: list[tuple[Worker, Timing]], settings: Settings) -> None:
    for worker, timing in entrants:
        real_rate = timing.rate * worker.bench.scale
        steady = worker.bench.contender.batched and not worker.bench.workload.single_calls
        # Where a steady batch takes seconds, the costs of a call are small beside it anyway.
        least = int(np.clip(2 * real_rate, _STEADY_QUERIES // 4, _STEADY_QUERIES)) if steady else 16
        timing.queries = max(least, round(real_rate * settings.seconds))
    for _ in range(settings.runs):
        for worker, timing in entrants:
            timing.rates.append(timing.queries / worker.ask(Bench.run, timing.queries))
            timing.rate = statistics.median(timing.rates)


def _build_again(entrants: list[tuple[Worker, Timing]], settings: Settings) -> None:
    """A short build is as noisy as a short run, so it too is the median of interleaved ones."""
    short = [(worker, timing, [timing.build]) for worker, timing in entrants if timing.build < _SHORT_BUILD]
    for _ in range(settings.runs - 1):
        for worker, timing, builds in short:
            builds.append(worker.ask(Bench.build))
            timing.build = statistics.median(builds)


def _try(worker: Worker, step: int = 1, limit: float | None = None) -> Timing:
    build, rate = worker.ask(Bench.build, step, limit=limit), worker.ask(Bench.trial, limit=limit)
    contender = worker.bench.contender
    return Timing(contender.name, contender.is_peer, build, rate, build + TOTAL_QUERIES / rate)


def _warm(worker: Worker) -> Timing:
    # Compiles, or loads from the cache, just the kernels that this workload needs. Denoising takes minutes.
    _try(worker, 64 if worker.bench.workload.denoised else 1)
    return _try(worker)


def _screen(workers: list[Worker], limit: float | None, dropped: dict[str, str]) -> list[Timing]:
    """Try each peer on some of the rows, then on all of them unless it already trails one that had all."""
    leaders: list[Timing] = []

    def attempt(worker: Worker, step: int) -> Timing | None:
        try:
            return _try(worker, step, limit)
        except Failure as failure:
            dropped[worker.bench.contender.name] = str(failure)
            return None

    def stays(worker: Worker, timing: Timing, margin: float, note: str = "") -> bool:
        if limit is None or not leaders or timing.rate * margin >= max(other.rate for other in leaders):
            return True
        if not worker.bench.workload.single_calls and timing.total <= margin * min(t.total for t in leaders):
            return True
        dropped[timing.name] = f"{timing.rate:,.0f}/s{note}"
        worker.close()
        return False

    thinned = [(worker, timing) for worker in workers if (timing := attempt(worker, _THINNING))]
    full = []
    for worker, timing in sorted(thinned, key=lambda pair: -pair[1].rate):
        if stays(worker, timing, 1, f" on 1/{_THINNING} of the rows") and (trial := attempt(worker, 1)):
            leaders.append(trial)
            full.append((worker, trial))
    return [timing for worker, timing in full if stays(worker, timing, _MARGIN)]


def _check(entrants: list[tuple[Worker, Timing]], workload: Workload) -> None:
    shards = workload.shards()
    count = int(np.clip(5e8 / sum(X.size + 10 * len(X) for X, _ in shards), 32, 500))
    queries, n_classes = workload.data.queries[:count], int(workload.data.y.max()) + 1
    acceptable = acceptable_labels(shards, queries, workload.n_neighbors, n_classes, workload.manhattan)
    for worker, timing in entrants:
        if workload.denoised and not timing.is_peer:
            error, teachers = worker.ask(_denoised_errors)
            timing.check = f"error {error:.2%}, teacher's {teachers:.2%}"
            timing.correct = error <= teachers + _DENOISED_LOSS
            continue
        sharded = workload.n_shards > 1 and not timing.is_peer
        optional = bool(workload.parameters) and not timing.is_peer
        job = _answers_on_known_shards if sharded else _plain_vote if optional else Bench.answers
        answers = worker.ask(job, count)
        wrong = int(np.count_nonzero(~acceptable[np.arange(len(answers)), answers]))
        timing.check = f"{wrong} of {len(answers)} wrong"
        timing.correct = wrong <= _MOST_WRONG * len(answers) * timing.is_peer
        if sharded and not optional:
            unlike = worker.ask(_unlike_full_vote, count)
            timing.check += f", {unlike} unlike the full vote"
            timing.correct &= unlike <= (2 if workload.early_stop else 0)


def _answers_on_known_shards(bench: Bench, count: int) -> NDArray:
    """The timed model's random split is its own affair, so a twin is given the oracle's shards."""
    shards = bench.workload.shards()
    X, y = (np.concatenate(arrays) for arrays in zip(*shards, strict=True))
    twin = classifier(replace(bench.workload, early_stop=0), bench.threads, n_shards="auto")
    twin.fit(X, y, shards=np.arange(len(shards)).repeat(len(X) // len(shards)))
    return twin.predict(bench.workload.data.queries[:count])


def _plain_vote(bench: Bench, count: int) -> NDArray:
    """The oracle knows no options, so it judges the model's neighbours. The tests check the options."""
    _, y, queries, _ = bench.workload.data
    ids = bench.predict.__self__.kneighbors(queries[:count], return_distance=False)  # type: ignore[attr-defined]
    return commonest(y[ids], int(y.max()) + 1)


def _unlike_full_vote(bench: Bench, count: int) -> int:
    model = bench.predict.__self__  # type: ignore[attr-defined]
    full_vote = model.classes_[model.shard_votes(bench.workload.data.queries[:count]).argmax(axis=1)]
    return int(np.count_nonzero(bench.answers(count) != full_vote))


def _denoised_errors(bench: Bench) -> tuple[float, float]:
    X, y, queries, labels = bench.workload.data
    count = 30_000  # makes the standard error of the difference about 0.06 points
    teachers = classifier(bench.workload, bench.threads).fit(X, y).predict(queries[:count])
    return float(np.mean(bench.answers(count) != labels[:count])), float(np.mean(teachers != labels[:count]))
