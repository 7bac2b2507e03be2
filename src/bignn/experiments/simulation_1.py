"""Simulation 1: regret and instability against N, with k by the rule of Theorems 1 and 2."""

from functools import partial

from matplotlib.figure import Figure

from bignn import theory
from bignn.experiments import Table, rates
from bignn.experiments.study import Record, Run, from_percent, published, with_error

#: The smoothness whose k matches the poster. The authors' released script has 1, which does not.
ALPHA = 0.2

#: Regret and CIS in %, read off the poster's plots at `rates.SHOWN_SIZES`; and their slopes.
_POSTER = {
    0.0: [(2.00, 10.3), (0.88, 6.7), (0.47, 5.1)],
    0.3: [(1.96, 10.1), (0.80, 6.4), (0.42, 4.4)],
    0.5: [(0.63, 5.6), (0.20, 3.0), (0.074, 2.0)],
    0.7: [(0.24, 3.6), (0.061, 1.5), (0.024, 0.87)],
}
_POSTER_SLOPES = {0.0: (-0.39, -0.20), 0.3: (-0.43, -0.24), 0.5: (-0.61, -0.30), 0.7: (-0.67, -0.41)}


def measure(run: Run) -> list[Record]:
    records = rates.measure(run, partial(theory.n_neighbors, alpha=ALPHA))
    for record in records:
        if record["gamma"] in _POSTER and record["n_rows"] in rates.SHOWN_SIZES:
            regret, cis = map(
                from_percent, _POSTER[record["gamma"]][rates.SHOWN_SIZES.index(record["n_rows"])]
            )
            record.update(published_regret=regret, published_cis=cis)
    return records


def tables(records: list[Record]) -> list[Table]:
    rows = [
        [
            *rates.setting_cells(record),
            *(with_error(record, "regret", 3), published(record, "regret")),
            *(with_error(record, "cis", 2), published(record, "cis")),
        ]
        for record in records
        if "published_cis" in record
    ]
    header = ["γ", "N", "s", "k", "regret", "published", "CIS", "published"]
    levels = Table("Regret and CIS in %, ± one standard error", header, rows)
    return [levels, rates.slopes_table(records, _POSTER_SLOPES)]


def draw(figure: Figure, records: list[Record]) -> None:
    rates.draw(figure, records, f"Simulation 1: two Gaussians, N^γ shards, k by the rule for α = {ALPHA}")
