"""What happens against what the theorems allow, where X is uniform on [0, 1] and η(x) = x."""

import numpy as np
from matplotlib.figure import Figure

from bignn import datasets, theory
from bignn.estimators.classifier import BigNNClassifier
from bignn.experiments import Table, drawing
from bignn.experiments.study import Record, Run, column, distinct, estimate, where, with_error

_RAMP = datasets.ramp()

#: Theorem A.1: N, s, the values of k, and δ.
_N_ROWS, _N_SHARDS, _KS, _DELTA = 50_000, 11, (15, 31, 63, 127, 255, 511), 0.05
#: At single points: the rows of a shard, k, the values of s, and the margins |η(x) − ½|.
_SHARD_ROWS, _K, _SHARD_COUNTS = 2000, 51, (1, 3)
_MARGINS = np.arange(2, 15) / 50


def measure(run: Run) -> list[Record]:
    masses = _masses(run, 20 if run.quick else 200)
    return masses + [record for s in _SHARD_COUNTS for record in _points(run, s, 200 if run.quick else 5000)]


def _wrong(sample: tuple[np.ndarray, np.ndarray], s: int, k: int, points: np.ndarray) -> np.ndarray:
    """Where a fit differs from the Bayes rule."""
    return BigNNClassifier(k, n_shards=s, algorithm="tree").fit(*sample).predict(points) != (
        points[:, 0] > 0.5
    )


def _masses(run: Run, repeats: int) -> list[Record]:
    grid = (np.arange(500)[:, None] + 0.5) / 500

    def trial(repeat: int) -> list[np.floating]:
        sample = _RAMP.sample(_N_ROWS, run.rng(0, repeat))
        return [np.mean(_wrong(sample, _N_SHARDS, k, grid)) for k in _KS]

    masses = run.map(trial, range(repeats), "of Theorem A.1")
    records = []
    for k, observed in zip(_KS, np.transpose(masses), strict=True):
        p, gap = theory.effective_boundary(_N_ROWS, _N_SHARDS, k, _DELTA)
        boundary = theory.boundary_mass(_RAMP, p, gap, n_reference=4000, random_state=run.rng(1))
        bound = boundary.mass + _DELTA
        records.append(
            {"measure": "disagreement", "n_rows": _N_ROWS, "n_shards": _N_SHARDS, "n_neighbors": k}
            | {"repeats": repeats, **estimate("observed", observed), "greatest": float(observed.max())}
            | {"bound": bound, "bound_se": boundary.standard_error, "fits_over": int(sum(observed > bound))}
        )
    return records


def _points(run: Run, s: int, repeats: int) -> list[Record]:
    """A repeat is two fits, and each margin is tried on both sides of ½."""
    points, n_rows = 0.5 + np.concatenate([_MARGINS, -_MARGINS])[:, None], s * _SHARD_ROWS

    def trial(fit: int) -> np.ndarray:
        return _wrong(_RAMP.sample(n_rows, run.rng(2, s, fit)), s, _K, points)

    wrong = np.reshape(run.map(trial, range(2 * repeats), f"at points, s = {s}"), (repeats, 2, 2, -1))
    regrets, instabilities = 2 * _MARGINS * wrong.mean(axis=(1, 2)), (wrong[:, 0] != wrong[:, 1]).mean(axis=1)
    records = []
    for name, observed, log_bound in (
        ("regret", regrets, theory.log_regret_bound),
        ("cis", instabilities, theory.log_instability_bound),
    ):
        for margin, values in zip(_MARGINS.tolist(), observed.T, strict=True):
            bound = float(np.exp(log_bound(margin, n_rows, s, _K, _RAMP.alpha, _RAMP.lipschitz)))
            worst = 2 * margin if name == "regret" else 0.5  # that any classifier can have
            records.append(
                {"measure": name, "n_rows": n_rows, "n_shards": s, "n_neighbors": _K, "margin": margin}
                | {
                    "repeats": repeats,
                    **estimate("observed", values),
                    "bound": bound,
                    "vacuous": bound >= worst,
                }
            )
    return records


def tables(records: list[Record]) -> list[Table]:
    masses = [
        [
            *(
                str(record["n_neighbors"]),
                with_error(record, "observed", 2),
                f"{100 * record['greatest']:.1f}",
            ),
            *(with_error(record, "bound", 1), f"{record['fits_over']} of {record['repeats']}"),
        ]
        for record in where(records, measure="disagreement")
    ]
    points = [
        [
            *(record["measure"].replace("cis", "CIS"), str(record["n_shards"]), f"{record['margin']:g}"),
            *(with_error(record, "observed", 4), f"{100 * record['bound']:.3g}"),
        ]
        for record in where(records, vacuous=False)
    ]
    return [
        Table(
            f"Theorem A.1: the mass in % that differs from the Bayes rule; N = {_N_ROWS:,}, s = {_N_SHARDS},"
            f" δ = {_DELTA}",
            ["k", "mean", "greatest", "bound", "fits over it"],
            masses,
        ),
        Table(
            f"Lemma 1 and Theorem 2 at a point, in %, where not vacuous; n = {_SHARD_ROWS:,}, k = {_K}",
            ["measure", "s", "margin", "observed", "bound"],
            points,
        ),
    ]


def draw(figure: Figure, records: list[Record]) -> None:
    figure.suptitle("The theorems' bounds (dashed) and what is observed, for η(x) = x on [0, 1]")
    mass, *at_points = figure.subplots(1, 3)
    line, colour = where(records, measure="disagreement"), drawing.colour(0, 3)
    drawing.label(mass, f"Theorem A.1, s = {_N_SHARDS}", "k", "mass unlike the Bayes rule, %", log="xy")
    drawing.curve(mass, line, "n_neighbors", "bound", color=colour, linestyle="--", marker="", label="bound")
    drawing.curve(mass, line, "n_neighbors", "greatest", color=drawing.colour(1, 3), label="worst fit")
    drawing.curve(mass, line, "n_neighbors", "observed", color=colour, label="mean")
    mass.set_xticks(_KS)
    mass.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
    mass.legend(frameon=False, fontsize=9)
    captions = [("regret", "Lemma 1", "regret at x, %"), ("cis", "Theorem 2", "CIS at x, %")]
    for axes, (name, title, caption) in zip(at_points, captions, strict=True):
        drawing.label(axes, f"{title}, k = {_K}", "margin |η(x) − ½|", caption, log="y")
        for position, s in enumerate(distinct(where(records, measure=name), "n_shards")):
            line, colour = where(records, measure=name, n_shards=s), drawing.colour(position, 3)
            bounds = np.where(column(line, "vacuous"), np.nan, 100 * column(line, "bound"))
            axes.plot(_MARGINS, bounds, "--", color=colour, linewidth=1.2)
            seen = [record for record in line if record["observed"]]
            drawing.curve(axes, seen, "margin", "observed", color=colour, label=f"s = {s}")
        axes.legend(frameon=False, fontsize=9, loc="lower left")
