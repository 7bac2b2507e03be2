"""Commands that make a model or change one."""

from pathlib import Path
from typing import Annotated, Any

import typer

import bignn
from bignn.cli.describing import report_model, say_columns
from bignn.cli.flags import (
    Client,
    Columns,
    Data,
    Folder,
    Json,
    Label,
    Machine,
    Model,
    NewFolder,
    Parameters,
    Reading,
    Seed,
    Threads,
    argument,
    flag,
    number_or_word,
)
from bignn.cli.outputs import check_apart, drawing, write_tables
from bignn.cli.printing import counted, percent, say, say_json, say_table, tell

_SHOWN_SETTINGS = 15


def _as_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _roles(columns: dict[str, Any], parameters: dict[str, Any]) -> Any:
    from bignn.tables import Roles

    if "label" not in columns:
        raise typer.BadParameter(
            "name the column to predict, or say 'first' or 'last'.", param_hint="--label"
        )
    named = {name.removesuffix("_column"): value for name, value in columns.items()}
    return Roles(**named, task=parameters.get("task", "classification"))


def _estimator(
    data: list[str], options: Any, roles: Any, parameters: dict[str, Any], machine: dict[str, Any]
) -> Any:
    from bignn.tables import Source, learn_encoder

    estimator = bignn.BigNNRegressor() if roles.task == "regression" else bignn.BigNNClassifier()
    given = {name: value for name, value in parameters.items() if name != "task"}
    if foreign := given.keys() - estimator.get_params():
        raise ValueError(f"{_as_flag(min(foreign))} does not go with --task {roles.task}")
    if isinstance(weights := given.get("class_weight"), dict):
        labels = learn_encoder(Source(data, options), roles).labels
        assert labels
        if unknown := [name for name in weights if labels.value_of(name) not in labels.values]:
            raise ValueError(f"--class-weight names {unknown[0]!r}, which is not among the classes")
        given["class_weight"] = {labels.value_of(name): weight for name, weight in weights.items()}
    return estimator.set_params(**given, n_jobs=machine["n_jobs"], verbose=machine["verbose"])


def _chosen_setting(results: Any) -> dict[str, Any] | None:
    return None if results is None else next(row for row in results.to_pylist() if row["chosen"])


def _loss(value: float, scoring: str) -> str:
    return percent(value) if scoring.endswith("accuracy") else f"{value:.5g}"


def _loss_name(scoring: str) -> str:
    return scoring.removeprefix("neg_").replace("accuracy", "error").replace("_", " ")


def fit(
    data: Data,
    out: NewFolder,
    columns: Columns,
    parameters: Parameters,
    options: Reading,
    machine: Machine,
    client: Client,
    like: Annotated[
        Path | None, flag(None, "SPEC", "Take the encoding, scaling and k from a file that 'spec' wrote.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Fit a model on tables of any size. Whatever is not given is tuned.

    \b
    Examples:
      bignn fit train.csv --label species -o model
      bignn fit train.csv --label last --id patient --drop notes -k 5 -o model
      bignn fit 'logs/*.parquet' --label click --gamma 0.3 --memory 2GB -o model
      bignn fit houses.csv --label price --task regression -o model
    """
    if like:
        given = columns | parameters
        if settled := given.keys() - {"label", "id", "weight_column", "algorithm", "random_state"}:
            raise ValueError(f"{_as_flag(min(settled))} does not go with --like: the spec settles the model")
        model = bignn.sites.Spec.load(like).fit_files(data, out, client, options=options, **given, **machine)
    else:
        estimator = _estimator(data, options, _roles(columns, parameters), parameters, machine)
        model = bignn.fit_files(
            data,
            out=out,
            estimator=estimator,
            client=client,
            options=options,
            memory=machine["memory"],
            **columns,
        )
    chosen = _chosen_setting(model.tuning_results_)
    report_model(out, as_json, tuning=chosen)
    if chosen and not as_json:
        loss, rows = _loss(chosen["error"], model.scoring), counted(chosen["n_validation"], "row")
        say()
        say(f"In tuning, the {_loss_name(model.scoring)} on {rows} was {loss}.")
    tell(f"Wrote {out}.")


def tune(
    data: Data,
    columns: Columns,
    parameters: Parameters,
    options: Reading,
    machine: Machine,
    client: Client,
    out: Annotated[
        Path | None, flag(None, "FILE", "A table to write every setting to.", "--out", "-o")
    ] = None,
    plot: Annotated[Path | None, flag(None, "FILE", "A .png, .svg or .pdf figure to draw.")] = None,
    as_json: Json = False,
) -> None:
    """Show the settings that 'fit' would try, and the one that it would choose.

    \b
    Examples:
      bignn tune train.csv --label species
      bignn tune train.csv --label species --n-shards 15 --plot tuning.png
    """
    from bignn.estimators.files import read_training
    from bignn.tables import Source, TableWriter

    roles = _roles(columns, parameters)
    estimator = _estimator(data, options, roles, {"tune": True} | parameters, machine)
    check_apart(out, Source(data, options).files)
    TableWriter(out)  # so that a wrong ending is refused before the work
    with drawing(plot) as draw:
        training: Any = read_training(data, roles, client, options=options, **machine)
        recipe, results = estimator._choose(*training[:3])
        if (chosen := _chosen_setting(results)) is None:
            raise ValueError("there is nothing to tune: leave a setting open, and give two rows or more")
        draw(results)
    choices = {name: chosen[name] for name in ("n_neighbors", "n_shards", "vote", "weights", "scaling")}
    if not recipe.random or "gamma" in parameters:
        del choices["n_shards"]
    if chosen["scaling"] == "given":
        del choices["scaling"]
    if as_json:
        scaling = dict(zip(training.encoder.feature_names, recipe.space.scaling.tolist(), strict=True))
        say_json(
            {
                "scoring": estimator.scoring,
                "chosen": chosen,
                "scaling": scaling,
                "settings": results.to_pylist(),
            }
        )
    else:
        say_columns(training.encoder.describe())
        _say_settings(results.to_pylist(), chosen, estimator.scoring)
        say("Chosen: " + " ".join(f"{_as_flag(name)} {value}" for name, value in choices.items()))
    if out:
        write_tables(out, [results])


def _say_settings(settings: list[dict[str, Any]], chosen: dict[str, Any], scoring: str) -> None:
    """The best of each scaling, and then the best of the last stage."""
    ranked = sorted(settings, key=lambda row: row["error"])
    scalings = {row["scaling"]: row for row in reversed(ranked) if row["stage"] != chosen["stage"]}
    final = [row for row in ranked if row["stage"] == chosen["stage"]]
    final = [row for at, row in enumerate(final) if at < _SHOWN_SETTINGS or row["chosen"]]
    header = ["", "Stage", "Scaling", "Vote", "Weights", "Shards", "k", _loss_name(scoring).capitalize()]
    rows = [
        [
            "*" * row["chosen"],
            *(row[name] for name in ("stage", "scaling", "vote", "weights", "n_shards", "n_neighbors")),
            *(_loss(row[name], scoring) for name in ("error", "standard_error")),
            percent(row["instability"]),
        ]
        for row in [*sorted(scalings.values(), key=lambda row: row["error"]), *final]
    ]
    say_table([[*header, "SE of gap to best", "Instability"], *rows], left=5)
    say()
    say(f"These are {len(rows)} of {counted(len(settings), 'setting')}. --out or --json gives them all.")


def denoise(
    folder: Folder,
    model: Model,
    out: NewFolder,
    theta: Annotated[
        str, flag(None, "T", "Each subsample holds N^T rows. By default the fewest that keep the accuracy.")
    ] = "auto",
    n_subsamples: Annotated[int, flag(None, "I", "How many subsamples vote. By default 9.")] = 9,
    random_state: Seed = 0,
    as_json: Json = False,
) -> None:
    """Make a small, fast classifier from a fitted one.

    \b
    Examples:
      bignn denoise model -o small
      bignn denoise model -o small --theta 0.6 --n-subsamples 5
    """
    from bignn.store import Writer

    check_apart(out, [folder])
    if not isinstance(model, bignn.BigNNClassifier):
        raise ValueError(
            f"only a BigNNClassifier can be denoised, and {folder} holds a {type(model).__name__}"
        )
    with Writer(out):
        pass  # so that a name that is taken is refused before the work
    small = model.denoise(number_or_word(theta), n_subsamples, random_state=random_state)
    small.save(out)
    names = ["theta", "subsample_size", "n_subsamples", "validation_error", "teacher_error"]
    report_model(out, as_json, **{name: getattr(small, f"{name}_") for name in names})
    if not as_json:
        say()
        say(f"Kept {small.n_samples_fit_:,} of {model.n_samples_fit_:,} rows, at theta = {small.theta_:.3f}.")
        if small.validation_error_ is not None:
            ours, theirs = percent(small.validation_error_), percent(small.teacher_error_)
            say(f"The error on held-out rows was {ours}, and the teacher's {theirs}.")
    tell(f"Wrote {out}.")


def _report_change(folder: Path, change: str, count: int, as_json: bool) -> None:
    from bignn.store import describe

    facts = describe(folder)
    if as_json:
        say_json({f"n_{change}": count} | facts)
    else:
        say(
            f"{change.capitalize()} {counted(count, 'row')}. The model has {counted(facts['n_rows'], 'row')}."
        )


def add(
    folder: Folder, data: Data, options: Reading, machine: Machine, label: Label = None, as_json: Json = False
) -> None:
    """Add labelled rows to a model, which keeps its settings. New classes are welcome.

    \b
    Examples:
      bignn add model march.csv
      bignn add model 'new/*.parquet' --memory 1GB
    """
    _report_change(folder, "added", bignn.add_files(folder, data, options, label=label, **machine), as_json)


def remove(
    folder: Folder,
    ids: Annotated[list[str], argument("IDS", "Ids, or files that list them.")],
    options: Reading,
    n_jobs: Threads = None,
    as_json: Json = False,
) -> None:
    """Take rows out of a model and its files. If any id is unknown, nothing is removed.

    Ids are the values of the model's id column, or else count the training rows from 0. A file has one id
    on each line, or a column named as the model's id column or, without one, 'id'.

    \b
    Examples:
      bignn remove model 17 204
      bignn remove model withdrawn.csv
    """
    from bignn.store import describe
    from bignn.streaming import listed_ids

    column, given = describe(folder)["roles"].get("id"), []
    for each in ids:
        if Path(each).is_file():
            given += listed_ids(Path(each), options, column or "id")
        else:
            given += [each] if column else each.split(",")
    _report_change(folder, "removed", bignn.remove_rows(folder, given, n_jobs=n_jobs), as_json)
