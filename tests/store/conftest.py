import numpy as np
import pytest


@pytest.fixture
def rows():
    """Features with many equal distances, labels of three classes, and queries."""
    rng = np.random.default_rng(0)
    X = rng.integers(9, size=(3000, 4)).astype(np.float32)
    y = np.array(["high", "low", "middle"])[np.digitize(X[:, 0] + 3 * rng.normal(size=len(X)), [3, 6])]
    return X, y, rng.integers(9, size=(40, 4)) + 0.5


@pytest.fixture
def small_packs(monkeypatch):
    monkeypatch.setattr("bignn.shards.pack.USUAL_BYTES", 20_000)
