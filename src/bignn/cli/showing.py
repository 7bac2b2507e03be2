"""Commands that show bignn at work."""

from typing import Annotated

import typer

from bignn.cli.flags import Json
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
