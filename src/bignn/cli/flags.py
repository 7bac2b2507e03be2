"""The arguments and flags that commands share. Each function's parameters are a group of flags."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import bignn
from bignn.cli.groups import Group
from bignn.cli.printing import on_terminal


def flag(panel: str | None, metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text, show_default=False)


Data = Annotated[list[str], argument("DATA", "CSV, TSV, Parquet or .npy files, folders or patterns.")]
Folder = Annotated[Path, argument("MODEL", "A model folder.")]
NewFolder = Annotated[Path, flag(None, "MODEL", "The model folder to write.", "--out", "-o")]
Table = Annotated[
    Path | None,
    flag(None, "FILE", "A .csv, .tsv or .parquet file to write, in place of standard output.", "--out", "-o"),
]
Json = Annotated[bool, flag(None, None, "Print the report as JSON.", "--json")]
Proba = Annotated[bool, flag(None, None, "Add a column with each class's probability.", "--proba")]
Seed = Annotated[int, flag(None, "N", "Seeds all that is random. By default 0.", "--random-state", "--seed")]

_READING, _COLUMNS, _MODEL, _MACHINE = "Reading tables", "Columns", "Model", "Machine"

Label = Annotated[str | None, flag(_COLUMNS, "COLUMN", "What to predict: a name, 'first' or 'last'.")]
Id = Annotated[str | None, flag(_COLUMNS, "COLUMN", "Names each row in the output. It is no feature.")]
Threads = Annotated[int | None, flag(_MACHINE, "N", "Threads to use. By default, all usable cores.")]


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _reading(
    delimiter: Annotated[str | None, flag(_READING, "CHAR", "One character, 'tab' or 'space'.")] = None,
    header_line: Annotated[int | None, flag(_READING, "N", "The line of column names; 0 if none.")] = None,
    data_line: Annotated[int | None, flag(_READING, "N", "The line on which the data starts.")] = None,
    footer_rows: Annotated[int | None, flag(_READING, "N", "Rows to leave out at each file's end.")] = None,
    encoding: Annotated[str | None, flag(_READING, "NAME", "The text encoding, if not UTF-8.")] = None,
    decimal: Annotated[str | None, flag(_READING, "MARK", "The decimal mark: '.' or ','.")] = None,
    thousands: Annotated[str | None, flag(_READING, "MARK", "The mark between groups of digits.")] = None,
    date_order: Annotated[str | None, flag(_READING, "dmy|mdy", "How to read 01/02/2024.")] = None,
    missing: Annotated[list[str] | None, flag(_READING, "WORD", "Stands for a gap. Repeatable.")] = None,
) -> Any:
    given = _given(**locals())
    from bignn.tables import ReadOptions

    return ReadOptions(**given)


def _columns(
    label: Label = None,
    id: Id = None,
    group: Annotated[
        str | None, flag(_COLUMNS, "COLUMN", "In tuning, rows of one group never validate each other.")
    ] = None,
    shard_column: Annotated[
        str | None, flag(_COLUMNS, "COLUMN", "Each row's shard, in place of a random split.")
    ] = None,
    weight_column: Annotated[str | None, flag(_COLUMNS, "COLUMN", "How many times each row counts.")] = None,
    drop: Annotated[list[str] | None, flag(_COLUMNS, "COLUMNS", "Left out. Repeatable.")] = None,
    keep: Annotated[
        list[str] | None,
        flag(_COLUMNS, "COLUMNS", "Features, though they look like row numbers or time stamps."),
    ] = None,
    categorical: Annotated[
        list[str] | None, flag(_COLUMNS, "COLUMNS", "Categories, though they look like numbers or dates.")
    ] = None,
) -> dict[str, Any]:
    return _given(**locals())


def number_or_word(text: str) -> Any:
    """The estimators check the value."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return text.lower()


def _scaling(text: str) -> Any:
    values = [number_or_word(part.strip()) for part in text.split(",")]
    if len(values) == 1 and isinstance(values[0], str):
        return None if values[0] == "none" else values[0]
    if any(isinstance(value, str) for value in values):
        raise typer.BadParameter("give a word, or one number for each feature.", param_hint="--scaling")
    return values


def _class_weight(texts: list[str]) -> Any:
    if texts == ["balanced"]:
        return "balanced"
    pairs = [text.rpartition("=") for text in texts]
    weights = {label.strip(): number_or_word(weight) for label, _, weight in pairs}
    if "" in weights or any(isinstance(weight, str) for weight in weights.values()):
        raise typer.BadParameter("give 'balanced', or LABEL=WEIGHT for a class.", param_hint="--class-weight")
    return weights


def _parameters(
    task: Annotated[str | None, flag(_MODEL, "TASK", "classification (the default) or regression.")] = None,
    n_neighbors: Annotated[
        str | None,
        flag(
            _MODEL, "K", "Rows that each shard consults. Giving it turns tuning off.", "--n-neighbors", "-k"
        ),
    ] = None,
    n_shards: Annotated[str | None, flag(_MODEL, "S", "Shards to deal the rows to, at random.")] = None,
    gamma: Annotated[float | None, flag(_MODEL, "G", "About N^G shards, for N rows.")] = None,
    vote: Annotated[str | None, flag(_MODEL, "RULE", "majority, soft, selective or pooled.")] = None,
    n_selected: Annotated[int | None, flag(_MODEL, "L", "Shards that count in the selective vote.")] = None,
    weights: Annotated[str | None, flag(_MODEL, "NAME", "uniform, distance or optimal.")] = None,
    scaling: Annotated[
        str | None, flag(_MODEL, "NAME", "none, standard, learned, or a weight for each feature: 1,0.5,2.")
    ] = None,
    tune: Annotated[
        bool | None, flag(_MODEL, None, "Whether to tune what is not given.", "--tune/--no-tune")
    ] = None,
    scoring: Annotated[
        str | None,
        flag(
            _MODEL,
            "NAME",
            "What tuning seeks: accuracy, balanced_accuracy or neg_log_loss; in regression,"
            " neg_mean_squared_error or neg_mean_absolute_error.",
        ),
    ] = None,
    metric: Annotated[
        str | None, flag(_MODEL, "NAME", "euclidean (the default), cosine or manhattan.")
    ] = None,
    class_weight: Annotated[
        list[str] | None, flag(_MODEL, "WEIGHT", "'balanced', or LABEL=WEIGHT. Repeatable.")
    ] = None,
    early_stop: Annotated[
        float | None, flag(_MODEL, "P", "The allowed chance that an answer differs from the full vote.")
    ] = None,
    algorithm: Annotated[str | None, flag(_MODEL, "NAME", "scan or tree. It changes no answer.")] = None,
    random_state: Seed = 0,
) -> dict[str, Any]:
    given = _given(**locals())
    parsers: dict[str, Any] = {"scaling": _scaling, "class_weight": _class_weight}
    words = {name: number_or_word for name, value in given.items() if isinstance(value, str)}
    return {name: (words | parsers).get(name, lambda same: same)(value) for name, value in given.items()}


def _machine(
    memory: Annotated[str | None, flag(_MACHINE, "SIZE", "Memory for rows and indexes, such as 2GB.")] = None,
    n_jobs: Threads = None,
) -> dict[str, Any]:
    return {"memory": memory, "n_jobs": n_jobs, "verbose": on_terminal()}


def _cluster(
    cluster: Annotated[
        str | None, flag(_MACHINE, "ADDRESS", "A Dask scheduler's address, or local:N to start N workers.")
    ] = None,
) -> Iterator[Any]:
    if cluster is None:
        yield None
        return
    from bignn.cluster import connect

    with connect(cluster) as client:
        yield client


Reading = Annotated[Any, Group(_reading)]
Columns = Annotated[dict[str, Any], Group(_columns)]
Parameters = Annotated[dict[str, Any], Group(_parameters)]
Machine = Annotated[dict[str, Any], Group(_machine)]
Client = Annotated[Any, Group(_cluster)]


def _model(folder: Folder, machine: Machine, client: Client) -> Any:
    return bignn.load(folder, client, **machine)


def _source(data: Data, options: Reading) -> Any:
    from bignn.tables import Source

    return Source(data, options, as_given=True)


Model = Annotated[Any, Group(_model)]
Source = Annotated[Any, Group(_source)]
