"""Simulation 2: simulation 1 with k = 5 whatever the shards. No published figures are at hand."""

from matplotlib.figure import Figure

from bignn.experiments import Table, rates
from bignn.experiments.study import Record, Run, with_error


def measure(run: Run) -> list[Record]:
    return rates.measure(run, lambda n_rows, n_shards: 5)


def tables(records: list[Record]) -> list[Table]:
    rows = [
        [*rates.setting_cells(record), with_error(record, "regret", 3), with_error(record, "cis", 2)]
        for record in records
        if record["n_rows"] in rates.SHOWN_SIZES and record["gamma"] in (0, 0.3, 0.5, 0.7)
    ]
    title = "Regret and CIS in %, ± one standard error; no published figures are at hand"
    return [Table(title, ["γ", "N", "s", "k", "regret", "CIS"], rows), rates.slopes_table(records, {})]


def draw(figure: Figure, records: list[Record]) -> None:
    rates.draw(figure, records, "Simulation 2: two Gaussians, N^γ shards, k = 5")
