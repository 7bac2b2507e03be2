"""Result files."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bignn
from bignn.cli.printing import counted, on_terminal, tell


def check_apart(out: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse to write over an input, or into a model folder."""
    for path in inputs:
        if out and out.resolve().is_relative_to(path.resolve()):
            raise ValueError(f"writing {out} would change {path}, which is an input. Choose another name.")


def bar_fits(out: Path | None) -> bool:
    """Whether to show progress while a table is written. On one terminal they would garble each other."""
    return on_terminal() and not (str(out or "-") == "-" and sys.stdout.isatty())


def write_tables(out: Path | None, tables: Iterable[Any]) -> None:
    from bignn.tables import TableWriter

    with TableWriter(None if str(out) == "-" else out) as writer:
        for table in tables:
            writer.write(table)
    if writer.path:
        tell(f"Wrote {counted(writer.n_rows, 'row')} to {out}.")
    if writer.n_escaped:
        tell(
            f"Put a ' before {counted(writer.n_escaped, 'cell')} that a spreadsheet would run as a formula."
            " A .parquet file keeps all text as it is."
        )


@contextmanager
def drawing(path: Path | None) -> Iterator[Callable[[Any], None]]:
    """Give a function that draws the results of tuning. What would stop it is found before they are made."""
    from bignn.tables.writing import appearing

    if path is None:
        yield lambda _: None
        return
    kind, figure_of = path.suffix[1:].lower(), bignn.plot.tuning
    if kind not in ("png", "svg", "pdf"):
        raise ValueError(f"{path}: the name must end in .png, .svg or .pdf")
    with appearing(path) as partial:
        yield lambda results: figure_of(results).savefig(partial, format=kind)
    tell(f"Wrote {path}.")
