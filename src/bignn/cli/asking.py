"""Commands that put queries to a model."""

from contextlib import closing
from typing import Annotated, Any

from bignn.cli.flags import Folder, Id, Json, Model, Proba, Source, Table, flag
from bignn.cli.outputs import bar_fits, check_apart, write_tables
from bignn.cli.printing import counted, percent, say, say_json, say_table, tell

_MOST_IN_MATRIX = 30  # classes


def predict(
    folder: Folder, model: Model, source: Source, out: Table = None, proba: Proba = False, id: Id = None
) -> None:
    """Predict each row of some tables, in order.

    Columns are found by name, and others are ignored. The model's id column is copied to the output.

    \b
    Examples:
      bignn predict model new.csv
      bignn predict model queries/ -o predictions.parquet --proba --memory 2GB
    """
    from bignn.streaming import Reader, predictions

    check_apart(out, [folder, *source.files])
    model.verbose = bar_fits(out)
    with closing(predictions(Reader(model, source, id=id), proba)) as tables:
        write_tables(out, tables)


def explain(
    folder: Folder, model: Model, source: Source, out: Table = None, id: Id = None, as_json: Json = False
) -> None:
    """List the training rows that decide each prediction.

    Queries and training rows are named by their id column, or else counted from 0.

    \b
    Examples:
      bignn explain model doubtful.csv
      bignn explain model doubtful.csv -o neighbours.parquet
    """
    from bignn.streaming import Reader, explanations

    if as_json and out:
        raise ValueError("--json prints the rows and --out writes them to a file: give one of the two")
    check_apart(out, [folder, *source.files])
    model.verbose = bar_fits(out)
    with closing(explanations(Reader(model, source, id=id))) as tables:
        if as_json:
            say_json([row for table in tables for row in table.to_pylist()])
        else:
            write_tables(out, tables)


def evaluate(
    model: Model,
    source: Source,
    label: Annotated[
        str | None, flag("Columns", "COLUMN", "The true labels. By default, the model's label column.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure a model's error on labelled rows that it was not fitted on.

    \b
    Examples:
      bignn evaluate model test.csv
      bignn evaluate model test.csv --label truth --json
    """
    from bignn import evaluation
    from bignn.streaming import Reader

    report = evaluation.evaluate(Reader(model, source, labelled=True, label=label))
    if unknown := report.get("unknown_classes"):
        tell(f"The model lacks {counted(len(unknown), 'class', 'classes')}, such as {unknown[0]!r}.")
    if as_json:
        say_json(report)
    elif "error" in report:
        _say_classification(report)
    else:
        _say_regression(report)


def _say_classification(report: dict[str, Any]) -> None:
    low, high = map(percent, report["error_interval"])
    wrong = f"{report['n_errors']:,} of {counted(report['n_rows'], 'row')}"
    say(f"Error: {percent(report['error'])} ({wrong}; 95% interval {low} to {high})")
    say(f"Balanced accuracy: {percent(report['balanced_accuracy'])}")
    say()
    rows = [
        [
            each["label"],
            f"{each['n_rows']:,}",
            *(percent(each[name]) for name in ("precision", "recall", "f1")),
        ]
        for each in report["by_class"]
    ]
    say_table([["Class", "Rows", "Precision", "Recall", "F1"], *rows])
    say()
    classes, matrix = report["classes"], report["confusion_matrix"]
    if len(classes) <= _MOST_IN_MATRIX:
        rows = [[label, *(f"{count:,}" for count in row)] for label, row in zip(classes, matrix, strict=True)]
        say_table([["True \\ predicted", *classes], *rows])
    else:
        say_table([["True", "Predicted", "Rows"], *report["commonest_errors"]], left=2)


def _say_regression(report: dict[str, Any]) -> None:
    say(f"Rows: {report['n_rows']:,}")
    for name, title in [("rmse", "Root mean squared error"), ("mae", "Mean absolute error")]:
        low, high = report[f"{name}_interval"]
        say(f"{title}: {report[name]:.5g} (95% interval {low:.5g} to {high:.5g})")
    if report["r2"] is not None:
        say(f"R squared: {report['r2']:.4f}")
