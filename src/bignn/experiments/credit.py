"""The supplement's Figure 2: error and speed-up on the credit data, as γ grows to 0.9."""

from matplotlib.figure import Figure

from bignn.experiments import Table, drawing, public, real_data, timing
from bignn.experiments.study import GAMMAS, Record, Run, by_setting, estimate, published, with_error

DATA_SETS = ["credit"]


def measure(run: Run) -> list[Record]:
    X, y = run.data_sets["credit"]

    def trial(repeat: int) -> dict[float, tuple]:
        split = public.Split(X, y, run.rng(repeat))
        return {gamma: (*split.setting(gamma, len(split.y)), split.error(gamma)) for gamma in GAMMAS}

    found = by_setting(run.map(trial, range(4 if run.quick else 40)))
    # The splits are the same for every γ, so a difference is far surer than the errors themselves.
    records = [
        real_data.summary("credit", gamma, shards, ks, errors) | estimate("rise", errors - found[0][2])
        for gamma, (shards, ks, errors) in found.items()
    ]
    timed = public.Split(X, y, run.rng(0))
    settings = [(record["n_shards"], record["n_neighbors"]) for record in records]
    timings = timing.speedups(run, timed.X, timed.y, timed.queries, settings)
    return [
        record | times | {"published_paper_speedup": timing.POSTER.get(record["gamma"])}
        for record, times in zip(records, timings, strict=True)
    ]


def tables(records: list[Record]) -> list[Table]:
    rows = [
        [
            f"{each['gamma']:g}",
            with_error(each, "error", 2),
            published(each, "error"),
            with_error(each, "rise", 2),
        ]
        for each in records
    ]
    title = "Test error in %, ± one standard error; the paper's worsens from γ = 0.4"
    return [
        Table(title, ["γ", "error", "published", "above the oracle's"], rows),
        timing.table("Speed-up", records),
    ]


def draw(figure: Figure, records: list[Record]) -> None:
    figure.suptitle("Credit data: what more shards cost and gain")
    errors, speeds = figure.subplots(1, 2)
    drawing.label(errors, "Test error", "γ", "%")
    drawing.curve(errors, records, "gamma", "error", color=drawing.colour(0, 3))
    timing.draw(speeds, "Speed-up, by CPU time", records)
    drawing.legend(figure, speeds, with_published=True)
