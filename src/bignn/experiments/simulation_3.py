"""Simulation 3: the denoised classifier against the size and the number of its subsamples."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure

from bignn import datasets, theory
from bignn.estimators.classifier import BigNNClassifier
from bignn.experiments import Table, drawing, rates
from bignn.experiments.study import Record, Run, by_setting, estimate, published, where, with_error

_N_ROWS, _N_TEST = 27_000, 4000
_GAMMAS, _THETAS, _COUNTS = (0.2, 0.3), (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7), (5, 9, 13, 17, 21)
#: The poster's regret at γ = 0.3 with 9 subsamples, by θ. None stands for the teacher.
_POSTER = dict(zip((*_THETAS, None), (0.235, 0.139, 0.093, 0.065, 0.048, 0.038, 0.035, 0.034), strict=True))

_Setting = tuple[float | None, int | None]  # θ and the number of subsamples


def measure(run: Run) -> list[Record]:
    distribution = datasets.simulation_3()
    gammas, counts, repeats = (_GAMMAS[1:], _COUNTS[:2], 4) if run.quick else (_GAMMAS, _COUNTS, 30)

    def trial(item: tuple[int, float]) -> dict[tuple, tuple[float, float]]:
        repeat, gamma = item
        rng, s = run.rng(repeat), theory.n_shards(_N_ROWS, gamma)
        k = theory.matching_n_neighbors(_N_ROWS**0.7, s, distribution.n_features, "majority")
        queries = distribution.sample(_N_TEST, rng)[0]
        teacher = BigNNClassifier(k, n_shards=s, random_state=rng)
        first, second = (
            _predictions(teacher.fit(*distribution.sample(_N_ROWS, rng)), queries, counts) for _ in range(2)
        )
        return {
            (gamma, s, k, *setting): rates.regret_and_cis(
                distribution, queries, first[setting], second[setting]
            )
            for setting in first
        }

    found = by_setting(run.map(trial, list(product(range(repeats), gammas))))
    return [
        {"gamma": gamma, "n_shards": s, "n_neighbors": k, "theta": theta, "n_subsamples": count}
        | {"subsample_size": theta and theory.subsample_size(_N_ROWS, theta), "repeats": repeats}
        | estimate("regret", regrets)
        | estimate("cis", instabilities)
        | {"published_regret": _POSTER[theta] if gamma == 0.3 and count in (9, None) else None}
        for (gamma, s, k, theta, count), (regrets, instabilities) in found.items()
    ]


def _predictions(
    teacher: BigNNClassifier, queries: np.ndarray, counts: tuple[int, ...]
) -> dict[_Setting, np.ndarray]:
    """Subsamples are drawn apart, so the first few of a large model stand for a smaller one."""
    answers: dict[_Setting, np.ndarray] = {}
    for theta in _THETAS:
        votes = (
            teacher.denoise(theta, max(counts)).explain(queries)["label"].to_numpy().reshape(len(queries), -1)
        )
        answers |= {(theta, count): 2 * votes[:, :count].sum(axis=1) > count for count in counts}
    return answers | {(None, None): teacher.predict(queries)}


def tables(records: list[Record]) -> list[Table]:
    rows = [
        [
            f"{record['theta']:g}" if record["theta"] else "teacher",
            f"{record['subsample_size'] or _N_ROWS:,}",
            *(with_error(record, "regret", 2), published(record, "regret"), with_error(record, "cis", 2)),
        ]
        for record in records
        if record["published_regret"]
    ]
    title = "Regret and CIS in %, ± one standard error, at γ = 0.3 with 9 subsamples"
    return [Table(title, ["θ", "rows", "regret", "published", "CIS"], rows)]


def draw(figure: Figure, records: list[Record]) -> None:
    gammas = [gamma for gamma in _GAMMAS if where(records, gamma=gamma)]
    figure.suptitle("Simulation 3: denoised bigNN, I subsamples of 27,000^θ rows")
    figure.set_figheight(1.4 + 2.8 * len(gammas))
    for gamma, row in zip(gammas, figure.subplots(len(gammas), 2, squeeze=False, sharey="col"), strict=True):
        (teacher,) = where(records, gamma=gamma, theta=None)
        for axes, (name, caption) in zip(row, rates.MEASURES.items(), strict=True):
            drawing.label(axes, f"{caption}, γ = {gamma}", "θ", "%")
            axes.axhline(100 * teacher[name], color="0.3", linestyle="--", linewidth=1, label="teacher")
            for position, count in enumerate(_COUNTS):
                if line := where(records, gamma=gamma, n_subsamples=count):
                    colour = drawing.colour(position, len(_COUNTS))
                    drawing.curve(axes, line, "theta", name, color=colour, label=f"I = {count}")
    for axes in row:
        axes.set_ylim(bottom=0)
    drawing.legend(figure, axes, with_published=True)
