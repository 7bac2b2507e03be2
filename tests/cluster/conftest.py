import numpy as np
import pandas as pd
import pytest

pytest.importorskip("distributed")

from bignn.cluster import connect


@pytest.fixture(scope="session")
def client():
    with connect("local:3") as client:
        yield client


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """Rows with many equal distances and close votes, as arrays and as a folder of files."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("table")
    X = rng.integers(12, size=(6000, 4)).astype(np.float32)
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame["y"] = np.digitize(X[:, 0] + rng.normal(size=len(X)) * 4, [4, 8])
    for number, start in enumerate(range(0, len(X), 1500)):
        part = frame[start : start + 1500]
        part.to_parquet(folder / f"{number}.parquet") if number else part.to_csv(
            folder / "0.csv", index=False
        )
    return X, frame["y"].to_numpy(), folder


@pytest.fixture(scope="session")
def queries():
    return np.random.default_rng(1).integers(12, size=(90, 4)) + 0.5
