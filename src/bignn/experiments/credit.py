"""The supplement's Figure 2: error and speed-up on the credit data, as γ grows to 0.9."""

from matplotlib.figure import Figure

from bignn.experiments import Table, drawing, public, real_data, timing
from bignn.experiments.study import GAMMAS, Record, Run, published, with_error


def measure(run: Run) -> list[Record]:
    X, y = public.load(run.data, ["credit"])["credit"]
    trials = []
    for split in real_data.splits(run, "credit", X, y, 4 if run.quick else 40):
        trials.append([(split.setting(gamma, len(split.y)), split.error(gamma)) for gamma in GAMMAS])
    records = [
        real_data.summary("credit", gamma, [setting for setting, _ in found], [error for _, error in found])
        for gamma, found in zip(GAMMAS, zip(*trials, strict=True), strict=True)
    ]
    settings = [(record["n_shards"], record["n_neighbors"]) for record in records]
    return [
        record | times | {"published_paper_speedup": timing.POSTER.get(record["gamma"])}
        for record, times in zip(
            records, timing.speedups(split.X, split.y, split.queries, settings), strict=True
        )
    ]


def tables(records: list[Record]) -> list[Table]:
    rows = [
        [f"{each['gamma']:g}", with_error(each, "error", 2), published(each, "error")] for each in records
    ]
    title = "Test error in %, ± one standard error; the paper's worsens from γ = 0.4"
    return [Table(title, ["γ", "error", "published"], rows), timing.table("Speed-up", records)]


def draw(figure: Figure, records: list[Record]) -> None:
    figure.suptitle("Credit data: what more shards cost and gain")
    errors, speeds = figure.subplots(1, 2)
    drawing.label(errors, "Test error", "γ", "%")
    drawing.curve(errors, records, "gamma", "error", color=drawing.colour(0, 3))
    timing.draw(speeds, "Speed-up, by CPU time", records)
    drawing.legend(figure, speeds, with_published=True)
