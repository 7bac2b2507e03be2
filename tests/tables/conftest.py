from types import SimpleNamespace

import numpy as np
import pytest

from bignn.tables import ROLES, ReadOptions, Roles, Source, learn_encoder


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, exactly as given."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read():
    """Learn an encoder from files, and encode them all."""

    def read(paths, roles=None, **options):
        source = Source(paths, ReadOptions(**options))
        encoder = learn_encoder(source, roles or Roles(label="last"))
        blocks = list(encoder.stream(source.batches(), ROLES))
        y = None if blocks[0].y is None else np.concatenate([block.y for block in blocks]).tolist()
        X = np.concatenate([block.X for block in blocks])
        return SimpleNamespace(X=X, y=y, encoder=encoder, names=encoder.feature_names, first=blocks[0])

    return read
