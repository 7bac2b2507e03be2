"""What the experiments share: their settings, repeats, standard errors and output.

An experiment is a module with three functions. `measure(run)` gives records, which are the rows of its CSV;
`tables(records)` and `draw(figure, records)` show them. One that needs public data names it in `DATA_SETS`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bignn.experiments import Table, public
from bignn.progress import progress_bar
from bignn.tables import TableWriter

Item = TypeVar("Item")
Result = TypeVar("Result")
Setting = TypeVar("Setting", bound=Hashable)
Record = dict[str, Any]

GAMMAS = [tenths / 10 for tenths in range(10)]


@dataclass(frozen=True)
class Run:
    name: str
    quick: bool
    data: Path | None
    seed: int
    verbose: bool
    data_sets: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise ValueError(f"the seed must be a whole number from 0 up, not {self.seed!r}")

    def rng(self, *stream: int) -> np.random.Generator:
        """A generator for one repeat, which no other repeat affects."""
        return np.random.default_rng([self.seed, *stream])

    def map(self, trial: Callable[[Item], Result], items: Sequence[Item], what: str = "") -> list[Result]:
        """`trial` of each item, under a progress bar."""
        results = []
        with progress_bar(f"{self.name} {what}".strip(), len(items), self.verbose) as advance:
            for item in items:
                results.append(trial(item))
                advance(1)
        return results

    def carry_out(self, experiment: ModuleType, out: Path) -> list[Table]:
        if needed := getattr(experiment, "DATA_SETS", None):
            self.data_sets.update(public.load(self.data, needed))
        out.mkdir(parents=True, exist_ok=True)
        with TableWriter(out / f"{self.name}.csv") as writer:  # opened first, to fail before the work
            records = experiment.measure(self)
            names = dict.fromkeys(name for record in records for name in record)
            writer.write({name: [record.get(name) for record in records] for name in names})
        figure = Figure(figsize=(9.6, 4.2), layout="constrained")
        experiment.draw(figure, records)
        figure.savefig(out / f"{self.name}.png", dpi=90)
        return experiment.tables(records)


def by_setting(trials: Iterable[Mapping[Setting, tuple]]) -> dict[Setting, np.ndarray]:
    """Each setting's numbers from all the trials, as an array of measures by repeats."""
    found = defaultdict(list)
    for trial in trials:
        for setting, measures in trial.items():
            found[setting].append(measures)
    return {setting: np.transpose(repeats) for setting, repeats in found.items()}


def estimate(name: str, repeats: ArrayLike) -> Record:
    """The mean of independent repeats, and its standard error."""
    values = np.asarray(repeats, np.float64)
    return {name: float(values.mean()), f"{name}_se": float(values.std(ddof=1)) / math.sqrt(len(values))}


def where(records: Sequence[Record], **wanted: Any) -> list[Record]:
    return [record for record in records if all(record.get(name) == wanted[name] for name in wanted)]


def column(records: Sequence[Record], name: str) -> np.ndarray:
    return np.array([record[name] for record in records])


def distinct(records: Sequence[Record], name: str) -> list[Any]:
    return list(dict.fromkeys(record[name] for record in records))


def with_error(record: Record, name: str, decimals: int, scale: float = 100) -> str:
    return f"{scale * record[name]:.{decimals}f} ± {scale * record[f'{name}_se']:.{decimals}f}"


def published(record: Record, name: str, scale: float = 100, source: str = "published") -> str:
    value = record.get(f"{source}_{name}")
    return "-" if value is None else f"{scale * value:.4g}"


def from_percent(value: float | None) -> float | None:
    return None if value is None else round(value / 100, 10)
