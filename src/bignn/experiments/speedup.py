"""The supplement's Figure 1: the speed-up against γ, on the data and with the k of simulation 1."""

from matplotlib.figure import Figure

from bignn import datasets, theory
from bignn.experiments import Table, drawing, rates, timing
from bignn.experiments.simulation_1 import ALPHA
from bignn.experiments.study import GAMMAS, Record, Run, distinct, where

_N_QUERIES = 1000


def measure(run: Run) -> list[Record]:
    records, distribution = [], datasets.simulation_1()
    for n_rows in rates.SHOWN_SIZES[-1:] if run.quick else rates.SHOWN_SIZES:
        rng = run.rng(n_rows)
        shards = [theory.n_shards(n_rows, gamma) for gamma in GAMMAS]
        settings = [(s, theory.n_neighbors(n_rows, s, ALPHA)) for s in shards]
        X, y = distribution.sample(n_rows, rng)
        timings = timing.speedups(run, X, y, distribution.sample(_N_QUERIES, rng)[0], settings)
        for gamma, (s, k), times in zip(GAMMAS, settings, timings, strict=True):
            known = timing.POSTER.get(gamma) if n_rows == rates.SHOWN_SIZES[-1] else None
            setting = {"n_rows": n_rows, "gamma": gamma, "n_shards": s, "n_neighbors": k}
            records.append(setting | times | {"published_paper_speedup": known})
    return records


def tables(records: list[Record]) -> list[Table]:
    return [
        timing.table(f"N = {size:,}", where(records, n_rows=size)) for size in distinct(records, "n_rows")
    ]


def draw(figure: Figure, records: list[Record]) -> None:
    figure.suptitle(f"Speed-up over plain k-NN, by the CPU time of {_N_QUERIES:,} queries")
    sizes = distinct(records, "n_rows")
    for axes, size in zip(figure.subplots(1, len(sizes), squeeze=False, sharey=True)[0], sizes, strict=True):
        timing.draw(axes, f"N = {size:,}", where(records, n_rows=size))
        axes.label_outer()
    drawing.legend(figure, axes, with_published=True)
