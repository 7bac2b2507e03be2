"""The public data sets of the paper: finding them in a folder, and the protocol that they are put through."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from bignn import theory
from bignn.estimators.classifier import BigNNClassifier
from bignn.tables import Roles, Source, learn_encoder
from bignn.tables.options import printable


class DataSet(NamedTuple):
    n_features: int
    other_names: str  # a pattern for the names under which its files are published
    n_files: int = 1


DATA_SETS = {
    "htru2": DataSet(8, "htru2"),
    "credit": DataSet(23, "creditcard"),
    "occupancy": DataSet(5, "datatraining|datatest", n_files=3),
    "musk1": DataSet(166, "clean1"),
    "musk2": DataSet(166, "clean2"),
}
_TABLE = re.compile(r"(.*)\.(parquet|csv|tsv|txt|data)(\.(gz|bz2|xz|zst))?")
_LEAST_ROWS, _MOST_TEST_ROWS, _MOST_NEIGHBOURS = 100, 1000, 75


def load(folder: Path | None, names: list[str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The features and 0/1 labels of those of the data sets that the folder has. It must have one."""
    wanted = f"{' or '.join(names)} (.parquet or .csv, with the label last)"
    if folder is None or not folder.is_dir():
        given = "" if folder is None else f"{printable(folder)} is not a folder. "
        raise ValueError(f"{given}This experiment needs --data, a folder that holds {wanted}")
    found = {name: _read(name, files) for name in names if (files := _files(folder, name))}
    if not found:
        raise ValueError(f"{printable(folder)} has no file named {wanted}")
    return found


def _files(folder: Path, name: str) -> list[Path]:
    tables = ((path, _TABLE.fullmatch(path.name.lower())) for path in sorted(folder.glob("[!.]*")))
    stems = {path: re.sub(r"[\W_]", "", match[1]) for path, match in tables if match}
    exact = [path for path, stem in stems.items() if stem == name]
    files = exact or [path for path, stem in stems.items() if re.search(DATA_SETS[name].other_names, stem)]
    if len(files) > min(DATA_SETS[name].n_files, len({stems[path] for path in files})):
        raise ValueError(f"several files could be {name}: {', '.join(printable(f.name) for f in files)}")
    return files


def _read(name: str, files: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """As published, the features come last before the label, after any names, ids and dates."""
    source, width = Source(files), DATA_SETS[name].n_features
    encoder = learn_encoder(source, Roles(label="last"))
    blocks = list(encoder.stream(source.batches(), ["label"]))
    classes, y = np.unique(np.concatenate([np.asarray(block.y) for block in blocks]), return_inverse=True)
    numeric = sum(column.kind == "number" and not column.gaps for column in encoder.used[-width:])
    if numeric < width or len(classes) != 2 or len(y) < _LEAST_ROWS:
        raise ValueError(
            f"{printable(files[0])} is not the {name} data, whose rows end in {width} numbers and a label"
            f" of 2 classes: it has {len(y):,} rows, {numeric} such columns and {len(classes):,} classes"
        )
    return np.concatenate([block.X[:, -width:] for block in blocks]).astype(np.float64), y


class Split:
    """Training and test rows as z-scores, and the oracle's K by leave-one-out on the training rows."""

    def __init__(self, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        test, train = np.split(rng.permutation(len(y)), [min(_MOST_TEST_ROWS, len(y) // 5)])
        scaler = StandardScaler().fit(X[train])
        self.X, self.y = scaler.transform(X[train]), y[train]
        self.queries, self.answers = scaler.transform(X[test]), y[test]
        model = BigNNClassifier(_MOST_NEIGHBOURS).fit(self.X, self.y)
        agreeing = np.cumsum(self.y[model.kneighbors(return_distance=False)] == self.y[:, None], axis=1)
        odd = np.arange(1, _MOST_NEIGHBOURS + 1, 2)
        self.oracle_neighbours = int(odd[(2 * agreeing[:, odd - 1] > odd).sum(axis=0).argmax()])

    def setting(self, gamma: float, n_rows: int) -> tuple[int, int]:
        """The s and k for so many rows. γ = 0 is the oracle."""
        s = theory.n_shards(n_rows, gamma)
        matching = theory.matching_n_neighbors(self.oracle_neighbours, s, self.X.shape[1], "majority")
        return s, min(matching if gamma else self.oracle_neighbours, n_rows // s)

    def _predict(self, gamma: float, rows: slice) -> np.ndarray:
        s, k = self.setting(gamma, len(self.y[rows]))
        return BigNNClassifier(k, n_shards=s).fit(self.X[rows], self.y[rows]).predict(self.queries)

    def error(self, gamma: float) -> float:
        return float(np.mean(self._predict(gamma, slice(None)) != self.answers))

    def instability(self, gamma: float) -> float:
        """How often fits on the two halves of the training rows disagree."""
        first, second = (self._predict(gamma, slice(start, None, 2)) for start in range(2))
        return float(np.mean(first != second))
