"""Figures of what tuning tried. They need Matplotlib: ``pip install 'bignn[plot]'``."""

from collections import defaultdict
from typing import Any

import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

try:
    from matplotlib import ticker
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("A figure needs Matplotlib: pip install 'bignn[plot]'") from error

Record = dict[str, Any]

_ERRORS = {
    "accuracy": "Error rate",
    "balanced_accuracy": "Balanced error rate",
    "neg_log_loss": "Log loss",
    "neg_mean_squared_error": "Mean squared error",
    "neg_mean_absolute_error": "Mean absolute error",
}


def tuning(model: Any) -> Figure:
    """Draw error, instability and cost against k and against the number of shards.

    On the left, a line is one number of shards under its best vote and weights. On the right, a line is one
    vote at its best k and weights. Bands are one paired standard error from the best setting.

    Parameters
    ----------
    model : fitted BigNNClassifier or BigNNRegressor, or its `tuning_results_`

    Returns
    -------
    matplotlib.figure.Figure
        Three rows by two columns of axes. No window opens: call its `savefig`, or show it in a notebook.

    Examples
    --------
    >>> import bignn
    >>> X, y = bignn.datasets.simulation_1().sample(1000)
    >>> figure = tuning(bignn.BigNNClassifier().fit(X, y))
    >>> len(figure.axes)
    6
    """
    table = _results(model)
    records = [record for record in table.to_pylist() if record["stage"] == "final"]
    chosen = next(record for record in records if record["chosen"])
    scoring = getattr(model, "scoring", None) or (table.schema.metadata or {}).get(b"scoring", b"").decode()
    measures = {
        "error": _ERRORS.get(scoring, "Error"),
        "instability": "Instability",
        "cost": "Cost of a query",
    }
    columns = {
        "n_neighbors": ("Neighbours in each shard, k", _by_k(records, chosen)),
        "n_shards": ("Shards, s", _by_shards(records, chosen)),
    }

    figure = Figure(figsize=(10, 8), layout="constrained")
    figure.suptitle(
        "Chosen (★): k = {n_neighbors:,}, s = {n_shards:,}, vote {vote}, weights {weights},"
        " scaling {scaling}".format(**chosen)
    )
    grid = figure.subplots(3, 2, sharex="col", sharey="row")
    for column, (x, (name, lines)) in zip(grid.T, columns.items(), strict=True):
        for axes, y in zip(column, measures, strict=True):
            _draw(axes, lines, chosen, x, y)
        column[0].legend(frameon=False, fontsize="small")
        column[-1].set(xlabel=name, yscale="log")
    for axes, name in zip(grid[:, 0], measures.values(), strict=True):
        axes.set_ylabel(name)
    return figure


def _results(model: Any) -> pa.Table:
    if isinstance(model, pa.Table):
        return model
    check_is_fitted(model)
    if getattr(model, "tuning_results_", None) is None:
        raise ValueError("this model was not tuned, so there is nothing to draw: fit it with tune=True")
    return model.tuning_results_


def _grouped(records: list[Record], *names: str) -> dict[tuple, list[Record]]:
    groups = defaultdict(list)
    for record in sorted(records, key=lambda record: (record["n_shards"], record["n_neighbors"])):
        groups[tuple(record[name] for name in names)].append(record)
    return groups


def _best(records: list[Record], chosen: Record) -> Record:
    return min(records, key=lambda record: (record is not chosen, record["error"]))


def _by_k(records: list[Record], chosen: Record) -> dict[str, list[Record]]:
    lines, rules = {}, _grouped(records, "n_shards", "vote", "weights")
    for (n_shards,), rivals in _grouped(records, "n_shards").items():
        best = _best(rivals, chosen)
        vote = f"{best['vote']}, " * (n_shards > 1)
        lines[f"s = {n_shards:,}: {vote}{best['weights']}"] = rules[n_shards, best["vote"], best["weights"]]
    return lines


def _by_shards(records: list[Record], chosen: Record) -> dict[str, list[Record]]:
    """One shard has no vote to choose, so every line starts from it."""
    lines = {}
    for vote in dict.fromkeys(record["vote"] for record in records):
        rivals = [record for record in records if record["vote"] == vote or record["n_shards"] == 1]
        lines[vote] = [_best(alike, chosen) for alike in _grouped(rivals, "n_shards").values()]
    return {vote: line for vote, line in lines.items() if line[-1]["n_shards"] > 1} or lines


def _draw(axes: Axes, lines: dict[str, list[Record]], chosen: Record, x: str, y: str) -> None:
    for name, line in lines.items():
        xs = [record[x] for record in line]
        (drawn,) = axes.plot(xs, [record[y] for record in line], marker="o", markersize=3, label=name)
        if y == "error":
            low, high = ([each[y] + sign * each["standard_error"] for each in line] for sign in (-1, 1))
            axes.fill_between(xs, low, high, color=drawn.get_color(), alpha=0.15, linewidth=0)
    axes.plot([chosen[x]], [chosen[y]], marker="*", markersize=13, color="black")
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.grid(color="0.92")
