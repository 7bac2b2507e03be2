"""Commands that show bignn at work."""

from pathlib import Path
from typing import Annotated

import typer

from bignn import experiments
from bignn.cli.flags import Json, Seed
from bignn.cli.printing import on_terminal, percent, say, say_json, say_table, tell
from bignn.progress import progress_bar


def demo(
    rows: Annotated[int, typer.Option(min=1000, help="How many rows to simulate.")] = 1_000_000,
    as_json: Json = False,
) -> None:
    """Race scikit-learn on real and simulated data, with no download.

    \b
    Examples:
      bignn demo
      bignn demo --rows 100000 --json
    """
    tell("The first run after installing also compiles the search for this processor. That is not timed.")
    from bignn.demo import races

    reports = []
    for race in races(rows):
        results = []
        with progress_bar(race.data, len(race.models), on_terminal()) as advance:
            for result in race.results():
                results.append(result)
                advance(1)
        (n_rows, width), n_queries = race.training[0].shape, len(race.test[0])
        sizes = {"n_rows": n_rows, "n_features": width, "n_queries": n_queries}
        listed = [result._asdict() for result in results]
        reports.append({"data": race.data, **sizes, "bayes_risk": race.bayes_risk, "results": listed})
        if as_json:
            continue
        say()
        say(f"{race.data}: {n_rows:,} rows of {width} features, {n_queries:,} test rows")
        table = [["Model", "Error", "Fit", "Queries/s", "Speed"]]
        for name, error, seconds, rate in results:
            speed = rate / results[0].queries_per_second
            table.append([name, percent(error), f"{seconds:.2f} s", f"{rate:,.0f}", f"{speed:.1f}x"])
        say_table(table)
        if race.bayes_risk is not None:
            risk, error_here = percent(race.bayes_risk), percent(race.bayes_error)
            say(f"The Bayes risk is {risk}. On these test rows the best possible rule errs on {error_here}.")
    if as_json:
        say_json(reports)


def reproduce(
    experiment: Annotated[
        str,
        typer.Argument(
            metavar="EXPERIMENT",
            help="\n\n".join(f"{name}: {shows}" for name, shows in experiments.NAMES.items()),
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FOLDER", help="Gets a table and a figure.")],
    quick: Annotated[bool, typer.Option("--quick", help="Make few repeats, to end within a minute.")] = False,
    data: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="The public data sets, for real-data and credit.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run one of the paper's experiments again.

    \b
    Examples:
      bignn reproduce simulation-1 -o results --quick
      bignn reproduce real-data -o results --data data
    """
    tables = experiments.reproduce(experiment, out, quick, data, seed, on_terminal())
    if as_json:
        say_json([table._asdict() for table in tables])
        return
    for title, header, rows in tables:
        say(title)
        say_table([header, *rows])
        say()
    tell(f"Wrote {out / experiment}.csv and {out / experiment}.png.")
