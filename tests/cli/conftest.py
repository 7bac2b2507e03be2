import json
from typing import NamedTuple

import pytest

from bignn.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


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
