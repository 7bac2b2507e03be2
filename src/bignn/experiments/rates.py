"""Regret and instability on two Gaussians as N and γ grow: the work of simulations 1 and 2."""

from collections.abc import Callable
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from bignn import datasets, theory
from bignn.estimators.classifier import BigNNClassifier
from bignn.experiments import Table, drawing
from bignn.experiments.study import (
    GAMMAS,
    Record,
    Run,
    by_setting,
    column,
    distinct,
    estimate,
    where,
    with_error,
)

SIZES = [1000 * thousands for thousands in (1, 2, 3, 4, 8, 9, 16, 27, 32)]
#: The sizes at which the poster's curves were read.
SHOWN_SIZES = (1000, 8000, 32_000)
MEASURES = {"regret": "Regret", "cis": "CIS"}
_N_TEST = 1000


def measure(run: Run, neighbours: Callable[[int, int], int]) -> list[Record]:
    """`neighbours(N, s)` gives k. Settings whose shards hold fewer rows than that are left out."""
    distribution = datasets.simulation_1()

    def trial(item: tuple[int, int]) -> dict[tuple, tuple[float, float]]:
        (repeat, n_rows), rng = item, run.rng(*item)
        found: dict[tuple, tuple[float, float]] = {}
        samples = [distribution.sample(n_rows, rng) for _ in range(2)]
        queries = distribution.sample(_N_TEST, rng)[0]
        # Thousands of shards take far longer, so the greatest γ are in every fifth repeat.
        for gamma in GAMMAS if repeat % 5 == 0 else GAMMAS[:8]:
            s = theory.n_shards(n_rows, gamma)
            if (k := neighbours(n_rows, s)) <= n_rows // s:
                model = BigNNClassifier(k, n_shards=s, algorithm="tree")
                fits = (model.fit(*sample).predict(queries) for sample in samples)
                found[gamma, n_rows, s, k] = regret_and_cis(distribution, queries, *fits)
        return found

    sizes, repeats = (SHOWN_SIZES, 10) if run.quick else (SIZES, 50)
    found = by_setting(run.map(trial, list(product(range(repeats), sizes))))
    return [
        {"gamma": gamma, "n_rows": n_rows, "n_shards": s, "n_neighbors": k, "repeats": len(regrets)}
        | estimate("regret", regrets)
        | estimate("cis", instabilities)
        for (gamma, n_rows, s, k), (regrets, instabilities) in sorted(found.items())
    ]


def regret_and_cis(
    distribution: datasets.Distribution, queries: np.ndarray, first: np.ndarray, second: np.ndarray
) -> tuple[float, float]:
    """From the predictions of two independent fits."""
    regret = (distribution.regret(queries, first) + distribution.regret(queries, second)) / 2
    return regret, float(np.mean(first != second))


def slope(records: list[Record], name: str) -> Record:
    """The least-squares slope of a measure against N, both in logarithms, and its standard error."""
    sizes, values = np.log(column(records, "n_rows")), column(records, name)
    leverage = (sizes - sizes.mean()) / (len(sizes) * sizes.var())
    error = np.linalg.norm(leverage * column(records, f"{name}_se") / values)
    return {name: float(leverage @ np.log(values)), f"{name}_se": float(error)}


def setting_cells(record: Record) -> list[str]:
    return [f"{record['gamma']:g}", *(f"{record[name]:,}" for name in ("n_rows", "n_shards", "n_neighbors"))]


def slopes_table(records: list[Record], known: dict[float, tuple[float, float]]) -> Table:
    rows = []
    for gamma in distinct(records, "gamma"):
        if len(line := where(records, gamma=gamma)) > 1:
            regret, cis = (with_error(slope(line, name), name, 2, scale=1) for name in MEASURES)
            theirs = [f"{value:.2f}" for value in known[gamma]] if gamma in known else ["-", "-"]
            rows.append([f"{gamma:g}", regret, theirs[0], cis, theirs[1]])
    return Table("Slopes against N, in logarithms", ["γ", "regret", "published", "CIS", "published"], rows)


def draw(figure: Figure, records: list[Record], title: str) -> None:
    figure.suptitle(title)
    for axes, (name, caption) in zip(figure.subplots(1, 2), MEASURES.items(), strict=True):
        drawing.label(axes, caption, "N, the training rows", "%", log="xy")
        for gamma in distinct(records, "gamma"):
            colour = drawing.colour(GAMMAS.index(gamma), len(GAMMAS))
            line = where(records, gamma=gamma)
            drawing.curve(axes, line, "n_rows", name, color=colour, label=f"γ = {gamma:g}")
        axes.set_xticks([1000, 2000, 4000, 8000, 16_000, 32_000])
        axes.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
    drawing.legend(figure, axes, any(record.get("published_cis") for record in records))
