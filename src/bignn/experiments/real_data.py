"""Test error and instability of the oracle and of bigNN on five public data sets."""

import statistics

import numpy as np
from matplotlib.figure import Figure

from bignn.experiments import Table, drawing, public
from bignn.experiments.study import (
    Record,
    Run,
    by_setting,
    distinct,
    estimate,
    from_percent,
    published,
    where,
    with_error,
)

DATA_SETS = list(public.DATA_SETS)

_GAMMAS = (0.0, 0.1, 0.2, 0.3)
#: The poster's figures in %, for the oracle and then each γ.
_POSTER_ERROR: dict[str, tuple[float | None, ...]] = {
    "htru2": (2.11, 2.04, 2.09, 2.20),
    "credit": (18.87, 18.83, 18.85, 18.93),
    "occupancy": (0.62, 0.62, 0.61, 0.65),
    "musk1": (14.98, 14.76, None, None),
    "musk2": (3.44, None, 3.83, None),
}
_POSTER_CIS: dict[str, tuple[float | None, ...]] = {
    "htru2": (0.62, 0.37, 0.63, 0.50),
    "credit": (3.53, 2.79, 4.39, 4.25),
    "occupancy": (0.44, 0.38, 0.37, 0.31),
    "musk1": (23.1, 24.2, None, None),
    "musk2": (5.19, None, 4.76, None),
}


def summary(name: str, gamma: float, shards: np.ndarray, ks: np.ndarray, errors: np.ndarray) -> Record:
    """The mean error over some splits, with their median k."""
    known = _POSTER_ERROR[name][_GAMMAS.index(gamma)] if gamma in _GAMMAS else None
    setting = {"gamma": gamma, "n_shards": int(shards[0]), "n_neighbors": int(statistics.median_low(ks))}
    return setting | {
        "repeats": len(errors),
        **estimate("error", errors),
        "published_error": from_percent(known),
    }


def measure(run: Run) -> list[Record]:
    return [record for name, (X, y) in run.data_sets.items() for record in _measure_one(run, name, X, y)]


def _measure_one(run: Run, name: str, X: np.ndarray, y: np.ndarray) -> list[Record]:
    def trial(repeat: int) -> dict[float, tuple]:
        split = public.Split(X, y, run.rng(repeat))
        return {g: (*split.setting(g, len(split.y)), split.error(g), split.instability(g)) for g in _GAMMAS}

    found = by_setting(run.map(trial, range(4 if run.quick else 40), name))
    return [
        {"data": name, "n_rows": len(y)}
        | summary(name, gamma, *found[gamma][:3])
        | estimate("cis", found[gamma][3])
        | {"published_cis": from_percent(known)}
        for gamma, known in zip(_GAMMAS, _POSTER_CIS[name], strict=True)
    ]


def tables(records: list[Record]) -> list[Table]:
    rows = [
        [
            *(record["data"], f"{record['n_rows']:,}", f"{record['gamma']:g}"),
            *(str(record["n_shards"]), str(record["n_neighbors"])),
            *(with_error(record, "error", 2), published(record, "error")),
            *(with_error(record, "cis", 2), published(record, "cis")),
        ]
        for record in records
    ]
    title = "Test error and CIS in %, ± one standard error; γ = 0 is the oracle"
    if absent := [name for name in DATA_SETS if not where(records, data=name)]:
        title += f". Not in the folder: {', '.join(absent)}"
    return [Table(title, ["data", "rows", "γ", "s", "k", "error", "published", "CIS", "published"], rows)]


def draw(figure: Figure, records: list[Record]) -> None:
    figure.suptitle("Real data: the oracle (γ = 0) and bigNN")
    figure.set_figheight(5)
    names = distinct(records, "data")
    for row, (measured, caption) in zip(
        figure.subplots(2, len(names), squeeze=False),
        [("error", "Test error, %"), ("cis", "CIS, %")],
        strict=True,
    ):
        for axes, name in zip(row, names, strict=True):
            drawing.label(axes, name, "γ", caption * (name == names[0]))
            line = where(records, data=name)
            drawing.curve(axes, line, "gamma", measured, color=drawing.colour(1, 4), label="measured")
            axes.set(xticks=_GAMMAS, xlim=(-0.04, 0.34), ylim=(0, 1.1 * axes.get_ylim()[1]))
    drawing.legend(figure, axes, with_published=True)
