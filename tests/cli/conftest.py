import io
import json
import shutil
from contextlib import chdir
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from naive import Naive

from bignn.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out))


class Fruit(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame

    @staticmethod
    def numbers(frame):
        return np.column_stack([frame.mass, frame.width, frame.colour == "green", frame.colour == "red"])

    def oracle(self, train=None, n_neighbors=5, **parameters):
        train = self.train if train is None else train
        return Naive(self.numbers(train), train.kind.to_numpy(str), n_neighbors, **parameters)

    @property
    def queries(self):
        return self.numbers(self.test)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and checks its exit status. Later arguments are not split."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        capsys.readouterr()
        result = Run(main([*line.split(), *map(str, more)]), *capsys.readouterr())
        assert result.status == status, result.err
        if status:
            assert result.err.count("Error: ") == 1 and "Traceback" not in result.err
        return result

    return run


def write_fruit(name, n_rows, seed, first=0):
    """Apples are lighter and redder than pears, and a few rows say otherwise."""
    rng = np.random.default_rng(seed)
    pear = rng.random(n_rows) < 0.4
    frame = pd.DataFrame(
        {
            "tag": [f"f{first + at:04}" for at in range(n_rows)],
            "mass": np.round(rng.normal(120 + 30 * pear, 15), 3),
            "width": np.round(rng.normal(7 - pear, 0.7), 3),
            "colour": np.where(rng.random(n_rows) < 0.2 + 0.6 * pear, "green", "red"),
            "kind": np.where(pear, "pear", "apple"),
        }
    )
    frame.to_csv(name, index=False)
    return frame


@pytest.fixture(scope="session")
def orchard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orchard")
    with chdir(folder):
        train, test = write_fruit("train.csv", 200, 0), write_fruit("test.csv", 60, 1, first=1000)
        assert main(["fit", "train.csv", "--label", "kind", "--id", "tag", "-k", "5", "-o", "model"]) == 0
    return folder, Fruit(train, test)


@pytest.fixture
def fruit(run, orchard, tmp_path):
    """train.csv and test.csv, and the folder `model`, which is plain 5-NN on the first."""
    shutil.copytree(orchard[0], tmp_path, dirs_exist_ok=True)
    return orchard[1]
