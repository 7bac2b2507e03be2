"""The experiments of the bigNN paper, run again and set beside its figures."""

import importlib
import importlib.util
import os
from pathlib import Path
from typing import NamedTuple

__all__ = ["NAMES", "Table", "reproduce"]

#: Each experiment's name, and what it shows.
NAMES = {
    "simulation-1": "regret and instability against N, with k by the theory's rule",
    "simulation-2": "the same with k = 5",
    "simulation-3": "the denoised classifier against the size and number of its subsamples",
    "real-data": "test error and instability on five public data sets",
    "speedup": "the speed-up against γ (the supplement's Figure 1)",
    "credit": "error and speed-up against γ on the credit data (the supplement's Figure 2)",
    "bounds": "observed disagreement and regret under Theorem A.1 and Lemma 1",
}


class Table(NamedTuple):
    """Results to print. Every cell is text."""

    title: str
    header: list[str]
    rows: list[list[str]]


def reproduce(
    name: str,
    out: str | os.PathLike[str],
    quick: bool = False,
    data: str | os.PathLike[str] | None = None,
    seed: int = 0,
    verbose: bool = False,
) -> list[Table]:
    """Run an experiment, and write its results to `name`.csv and its figure to `name`.png.

    Parameters
    ----------
    name : str
        One of `NAMES`.
    out : path
        The folder for the two files. It is made if need be.
    quick : bool, default=False
        Whether to make so few repeats that the run takes under a minute.
    data : path, optional
        The folder of public data sets that "real-data" and "credit" need.
    seed : int, default=0
        The same seed gives the same results, timings aside.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    list of Table
        The results, beside the published ones where there are any.

    Raises
    ------
    ValueError, OSError, ModuleNotFoundError
        Before the work starts: for bad arguments or data, a folder that cannot be made, or no Matplotlib.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tables = reproduce("simulation-2", folder, quick=True)
    >>> tables[0].header[:2]
    ['γ', 'N']
    """
    if name not in NAMES:
        raise ValueError(f"there is no experiment {name!r}: choose one of {', '.join(NAMES)}")
    if not importlib.util.find_spec("matplotlib"):
        raise ModuleNotFoundError("the figure needs Matplotlib: pip install 'bignn[plot]'", name="matplotlib")
    # Imported late, so that the command's help can list the names at once.
    from bignn.experiments.study import Run

    module = importlib.import_module(f"bignn.experiments.{name.replace('-', '_')}")
    run = Run(name, quick, None if data is None else Path(data), seed, verbose)
    return run.carry_out(module, Path(out))
