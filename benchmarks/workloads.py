"""The data to time on: the named rows with their targets, and random shapes."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.special import ndtri

from bignn import datasets

BAYES_RISK = 0.2
KINDS = ("gaussian", "clustered", "low-rank", "heavy-tailed")
_MOST_SHARDS_IN_FULL = 7
_SAMPLED_SHARDS = 3


class Data(NamedTuple):
    """Float rows with labels 0, 1, …; no query is a training row."""

    X: NDArray
    y: NDArray
    queries: NDArray
    query_labels: NDArray


@dataclass(frozen=True)
class Workload:
    data: Data
    n_neighbors: int
    n_shards: int = 1
    early_stop: float = 0.0
    denoised: bool = False
    single_calls: bool = False
    manhattan: bool = False
    # Further parameters for bignn. Peers run the plain search, the least that an option costs them.
    parameters: dict = field(default_factory=dict)

    @property
    def sampled_shards(self) -> int:
        """Random shards all cost the same, so a peer runs a few of them and its times are scaled."""
        return self.n_shards if self.n_shards <= _MOST_SHARDS_IN_FULL else _SAMPLED_SHARDS

    def shards(self) -> list[tuple[NDArray, NDArray]]:
        """The sampled shards. Sharded rows are independent draws, so slices are a random split."""
        size = len(self.data.X) // self.n_shards
        starts = range(0, self.sampled_shards * size, size)
        return [(self.data.X[start : start + size], self.data.y[start : start + size]) for start in starts]

    def thinned(self, step: int) -> "Workload":
        """The same on every `step`-th row, as far as that leaves each shard its neighbours."""
        step = max(1, min(step, len(self.data.X) // (self.n_shards * self.n_neighbors)))
        X, y = (np.ascontiguousarray(array[::step]) for array in self.data[:2])
        return replace(self, data=self.data._replace(X=X, y=y))


class Row(NamedTuple):
    """A named workload, and the ratio to the fastest peer that it should reach with AMX and without."""

    title: str
    target: float
    target_without_amx: float
    load: Callable[[], Data]
    options: dict

    def workload(self) -> Workload:
        return Workload(self.load(), **self.options)


def _n_queries(n_features: int) -> int:
    return int(np.clip(3_000_000 // n_features, 10_000, 500_000))


@lru_cache(maxsize=1)  # neighbouring rows share their data
def _simulated(distribution: datasets.Distribution, n_rows: int) -> Data:
    queries = distribution.sample(_n_queries(distribution.n_features), 1, dtype=np.float32)
    return Data(*distribution.sample(n_rows, 0, dtype=np.float32), *queries)


def _gaussian(n_rows: int, n_features: int) -> Callable[[], Data]:
    return partial(_simulated, datasets.two_gaussians(n_features, BAYES_RISK), n_rows)


def _simulation_3(n_rows: int) -> Callable[[], Data]:
    return partial(_simulated, datasets.simulation_3(), n_rows)


def _real(name: str, *, z_scored: bool = False, n_train: int | None = None) -> Data:
    """Hold out a random fifth as queries, or the rows after `n_train` where the set has its own split."""
    folder = Path(os.environ.get("BIGNN_DATA", Path(__file__).parents[2] / "shared" / "data"))
    path = folder / f"{name}.parquet"
    if not path.is_file():
        raise FileNotFoundError(f"{path} is absent: set BIGNN_DATA to the folder of public data sets")
    table = pq.read_table(path)
    X = np.array([column.to_numpy() for column in table.drop_columns("label").columns]).T
    y = np.unique(table["label"].to_numpy(), return_inverse=True)[1]
    if n_train is None:
        n_train = len(X) - len(X) // 5
        order = np.random.default_rng(0).permutation(len(X))
        X, y = X[order], y[order]
    if z_scored:
        spread = X[:n_train].std(axis=0)
        X = (X - X[:n_train].mean(axis=0)) / np.where(spread > 0, spread, 1)
    X = np.ascontiguousarray(X, dtype=np.float32)
    return Data(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def _row(
    title: str, targets: tuple[float, float], load: Callable[[], Data], k: int, **options: object
) -> Row:
    settings = f", k = {k}" + (f", s = {options['n_shards']}" if "n_shards" in options else "")
    return Row(title + settings, *targets, load, {"n_neighbors": k, **options})


_SUSY_SHAPE = _gaussian(5_000_000, 18)
ROWS = {
    "P1": _row("Gaussian 1M × 3", (2.5, 2.5), _gaussian(1_000_000, 3), 15),
    "P2": _row("Gaussian 1M × 8", (6, 6), _gaussian(1_000_000, 8), 15),
    "P3": _row("Gaussian 1M × 18", (8, 2.5), _gaussian(1_000_000, 18), 15),
    "P4": _row("Gaussian 200k × 128", (6, 1.3), _gaussian(200_000, 128), 15),
    "P5": _row("Fashion-MNIST", (6, 2), partial(_real, "fashion_mnist", n_train=60_000), 5),
    "P6": _row("covertype as stored", (2, 2), partial(_real, "covertype_sample"), 5),
    "P7": _row("covertype z-scored", (2, 2), partial(_real, "covertype_sample", z_scored=True), 5),
    "P8": _row("credit z-scored", (2, 2), partial(_real, "credit", z_scored=True), 25),
    "P9": _row("skin", (2, 2), partial(_real, "skin"), 5),
    "B1": _row("simulation 3, 27,000 × 8", (12, 12), _simulation_3(27_000), 245, n_shards=7),
    "B2": _row("Gaussian 5M × 18", (10, 4), _SUSY_SHAPE, 15, n_shards=101),
    "B3": _row("Gaussian 5M × 18", (8, 4), _SUSY_SHAPE, 651, n_shards=101),
    "B4": _row("B2, early_stop=1e-3", (25, 10), _SUSY_SHAPE, 15, n_shards=101, early_stop=1e-3),
    "D1": _row(
        "denoised simulation 3, 1M", (40, 40), _simulation_3(1_000_000), 5, n_shards=63, denoised=True
    ),
}


def _embeddings() -> Data:
    """Rows of length 1, on which the peers' Euclidean search gives the cosine's neighbours."""
    data = shaped("clustered", 200_000, 384, 10, seed=0)
    X, queries = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (data.X, data.queries))
    return data._replace(X=X, queries=queries)


def _option(title: str, n_shards: int = 1, **parameters: object) -> Row:
    options = {"n_shards": n_shards} if n_shards > 1 else {}
    return _row(title, (2, 2), ROWS["P3"].load, 15, parameters=parameters, **options)


#: Each option on P3's data, and the cosine on embeddings.
OPTIONS = {
    "soft": _option("soft vote", 63, vote="soft"),
    "selective": _option("selective vote", 63, vote="selective"),
    "pooled": _row(
        "pooled vote of 63 shards", (2, 2), ROWS["P3"].load, 15, parameters={"vote": "pooled", "n_shards": 63}
    ),
    "distance": _option("distance weights", weights="distance"),
    "optimal": _option("optimal weights", weights="optimal"),
    "sample-weight": _option("sample weights", sample_weight=True),
    "class-weight": _option("class weights", class_weight={0: 1, 1: 2}),
    "scaling": _option("a weight for each feature", scaling=np.full(18, 0.7)),
    "regressor": _option("regressor", regressor=True),
    "manhattan": _row("Manhattan distance", (2, 2), ROWS["P3"].load, 15, manhattan=True),
    "cosine": _row("cosine, clustered 200k × 384", (4, 4), _embeddings, 15, parameters={"metric": "cosine"}),
}


def random_row(seed: int, index: int, most_features: int) -> Row:
    """Draw a shape. It depends on the seed and its own index only, so that one shape can be run again."""
    rng = np.random.default_rng([seed, index])

    def draw(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    n_features, k, n_classes = draw(2, most_features), draw(1, 5000), draw(2, 10_000)
    n_rows = draw(100_000, max(100_000, 20_000_000 / n_features))
    kind = KINDS[index % len(KINDS)]
    load = partial(shaped, kind, n_rows, n_features, n_classes, seed=int(rng.integers(2**32)))
    return _row(f"{kind} {n_rows:,} × {n_features}, {n_classes:,} classes", (4, 2), load, k)


def shaped(kind: str, n_rows: int, n_features: int, n_classes: int, seed: int) -> Data:
    """Make rows of one of the `KINDS`. Classes are equally large bands of a projection, with noise added."""
    rng = np.random.default_rng(seed)
    total = n_rows + _n_queries(n_features)
    X = rng.standard_normal((total, n_features), dtype=np.float32)
    if kind == "clustered":
        centres = 3 * rng.standard_normal((rng.integers(10, 1000), n_features), dtype=np.float32)
        X += centres[rng.integers(len(centres), size=total)]
    elif kind == "low-rank":
        rank = rng.integers(1, min(n_features // 2, 32), endpoint=True)
        directions = rng.standard_normal((rank, n_features), dtype=np.float32)
        X *= 0.05
        X += rng.standard_normal((total, rank), dtype=np.float32) @ directions
    elif kind == "heavy-tailed":
        X /= np.sqrt(rng.chisquare(3, (total, 1)) / 3).astype(np.float32)  # Student's t, 3 degrees of freedom

    def ranks(values: NDArray) -> NDArray:
        return values.argsort().argsort()

    signal = ndtri((ranks(X @ rng.standard_normal(n_features, dtype=np.float32)) + 0.5) / total)
    # With two classes, noise of deviation σ on a standard normal gives a Bayes risk of arctan(σ)/π.
    y = ranks(signal + rng.normal(0, math.tan(math.pi * BAYES_RISK), total)) * n_classes // total
    return Data(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])
