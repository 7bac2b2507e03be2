import csv
import io
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bignn.tables import TableError, TableWriter

TEXTS = ["007", 'a "b", c', "two\nlines", "é;\t", "-1.5", "<=50K"]
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx"]


def rows_of(path):
    text = pa.input_stream(path).read().decode()
    return list(csv.reader(io.StringIO(text), delimiter="\t" if ".tsv" in path.name else ","))


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz", "o.tsv.zst", "o.csv.bz2"])
def test_text_is_written_without_loss(name, tmp_path):
    numbers = np.random.default_rng(0).normal(size=len(TEXTS))
    with TableWriter(tmp_path / name) as writer:
        for at in (slice(0, 2), slice(0, 0), slice(2, None)):
            writer.write({"text": pa.array(TEXTS)[at], "number": numbers[at]})
        assert not (tmp_path / name).exists()
    header, *rows = rows_of(tmp_path / name)
    assert header == ["text", "number"]
    assert [(text, float(number)) for text, number in rows] == list(zip(TEXTS, numbers, strict=True))
    assert (writer.n_rows, writer.n_escaped) == (len(TEXTS), 0)


def test_formulas_are_escaped_in_text_files_alone(tmp_path):
    table = pa.table({"=name": pa.array(FORMULAS).dictionary_encode()})
    with TableWriter(tmp_path / "o.csv") as text, TableWriter(tmp_path / "o.parquet") as binary:
        text.write(table)
        binary.write(table)
    assert rows_of(tmp_path / "o.csv") == [["'" + cell] for cell in ["=name", *FORMULAS]]
    assert pq.read_table(tmp_path / "o.parquet").to_pydict() == {"=name": FORMULAS}
    assert (text.n_escaped, binary.n_escaped) == (7, 0)


def test_standard_output_keeps_an_empty_row(capsys):
    with TableWriter("-") as writer:
        writer.write({"prediction": ["a", None, "b"]})
    assert capsys.readouterr().out == 'prediction\na\n""\nb\n'


@pytest.mark.parametrize("name", ["o.csv", "o.parquet"])
def test_an_interruption_leaves_the_old_file_and_nothing_else(name, tmp_path, save):
    path = save("old", name)
    with pytest.raises(KeyboardInterrupt), TableWriter(path) as writer:
        writer.write({"x": [1]})
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_leaves_the_old_file(tmp_path, save):
    path = save("old", "o.parquet")
    code = """
import resource, sys, numpy
from bignn.tables import TableWriter
resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
with TableWriter(sys.argv[1]) as writer:
    writer.write({"x": numpy.random.default_rng(0).random(9999)})
"""
    run = subprocess.run([sys.executable, "-B", "-c", code, path], capture_output=True, text=True)
    assert "TableError" in run.stderr.splitlines()[-1] and "cannot write" in run.stderr.splitlines()[-1]
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_replaced_file_keeps_its_permissions(save):
    path = save("old")
    path.chmod(0o600)
    before = path.stat().st_mode
    with TableWriter(path) as writer:
        writer.write({"x": [1]})
    assert (path.read_text(), path.stat().st_mode) == ("x\n1\n", before)


@pytest.mark.parametrize(
    ("name", "cause"), [("o.xlsx", "must end in"), ("absent/o.csv", "cannot write"), ("d.csv", "not a file")]
)
def test_a_bad_name_is_refused_before_any_work(name, cause, tmp_path):
    (tmp_path / "d.csv").mkdir()
    with pytest.raises(TableError, match=cause):
        TableWriter(tmp_path / name).__enter__()
