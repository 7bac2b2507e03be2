import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    """The folder of public data sets, which is not part of the repository."""
    folder = Path(os.environ.get("BIGNN_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent: set BIGNN_DATA to their folder")
    return folder
