import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from bignn.tables import Roles, Source, TableError, learn_encoder, sources


def mixed_table(n=1000):
    rng = np.random.default_rng(0)
    return pa.table(
        {
            "wide": pa.array(rng.normal(size=n) * 10.0 ** rng.integers(-9, 9, n), mask=rng.random(n) < 0.1),
            "count": rng.integers(0, 50, n),
            "colour": rng.choice(["red", "green", "blue"], n),
            "day": np.datetime64("2020-01-01") + rng.integers(0, 999, n),
            "member": rng.random(n) < 0.5,
            "label": rng.integers(0, 3, n),
        }
    )


def test_one_encoder_and_matrix_whatever_the_format_and_the_split(tmp_path, read, monkeypatch):
    monkeypatch.setattr(sources, "PART_ROWS", 300)
    table = mixed_table()
    expected = learn_encoder(table, Roles(label="label"))
    pq.write_table(table, tmp_path / "whole.parquet", row_group_size=70)
    pa.csv.write_csv(table, tmp_path / "whole.csv")
    (tmp_path / "split").mkdir()
    pa.csv.write_csv(table[:333], tmp_path / "split/a.csv")
    pq.write_table(table[:0], tmp_path / "split/b.parquet")
    pq.write_table(table[333:].select(table.column_names[::-1]), tmp_path / "split/c.parquet")
    for name in ("whole.parquet", "whole.csv", "split"):
        found = read(tmp_path / name)
        assert found.encoder == expected
        assert np.array_equal(found.X, expected.transform(table))
        assert found.y == table["label"].to_pylist()


def test_other_processes_learn_from_parts_that_know_their_row_ids(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "PART_ROWS", 300)
    table = mixed_table()
    pa.csv.write_csv(table[:100], tmp_path / "a.csv")
    pq.write_table(table[100:], tmp_path / "b.parquet", row_group_size=130)
    source = Source(tmp_path)
    assert source.n_rows is None
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        encoder = learn_encoder(source, Roles(label="label"), pool.map)
    assert encoder == learn_encoder(table, Roles(label="label"))
    assert [part.first_id for part in source.parts] == [0, 100, 360, 620, 880]
    assert source.n_rows == 1000
    for part in source.parts:
        X = np.concatenate([block.X for block in encoder.stream(part.batches())])
        assert np.array_equal(X, encoder.transform(table.slice(part.first_id, part.n_rows)))


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "f2", "u1", "i8"])
@pytest.mark.parametrize("order", "CF")
def test_npy(dtype, order, tmp_path, read, monkeypatch):
    monkeypatch.setattr(sources, "PART_ROWS", 16)
    array = np.random.default_rng(0).integers(0, 9, (50, 4)).astype(dtype, order=order)
    np.save(tmp_path / "t.npy", array)
    table = read(tmp_path / "t.npy")
    assert (table.X.tolist(), table.y) == (array[:, :3].tolist(), array[:, 3].tolist())


def test_npy_with_named_fields(tmp_path, read):
    np.save(tmp_path / "t.npy", np.array([(1.5, "a"), (2.5, "bb")], [("x", "f4"), ("kind", "U2")]))
    table = read(tmp_path / "t.npy")
    assert (table.names, table.X.tolist(), table.y) == (["x"], [[1.5], [2.5]], ["a", "bb"])


@pytest.mark.parametrize("array", [np.zeros((2, 2, 2)), np.array([{}, {}]), np.zeros((2, 2), complex)])
def test_npy_that_is_no_table(array, tmp_path, read):
    np.save(tmp_path / "t.npy", array)
    with pytest.raises(TableError, match=r"t\.npy"):
        read(tmp_path / "t.npy")


def test_folders_and_patterns_give_each_table_once_in_sorted_order(tmp_path, save):
    tables = [save("x\n1\n", name) for name in ("a/z.csv", "b.csv", "c.csv")]
    for name in ("_SUCCESS", ".hidden/x.csv", "README.md"):
        save("", name)
    assert Source(tmp_path).files == tables
    assert Source([tables[2], tmp_path / "**/*.csv", tables[0]]).files == tables
    with pytest.raises(TableError, match="no such file"):
        Source(tmp_path / "*.parquet")


def test_columns_kept_in_folder_names(tmp_path, read):
    table = pa.table({"x": [1.5, 2.5, 3.5], "city": ["New York", "Oslo", "Oslo"], "kind": list("aab")})
    pq.write_to_dataset(table, tmp_path / "split=train", partition_cols=["city", "kind"])
    found = read(tmp_path, Roles(label="kind"))
    assert (found.names, found.y) == (["x", "city=new york", "city=oslo"], list("aab"))
    assert np.array_equal(found.X, found.encoder.transform(table))


@pytest.mark.parametrize(
    ("second", "cause"), [("x,y\n1,2\n", "no column 'kind'"), ("x,z,kind\n1,2,a\n", "'z'")]
)
def test_training_files_must_agree(second, cause, save, read):
    with pytest.raises(TableError, match=rf"b\.csv.*{cause}"):
        read([save("x,kind\n1,a\n", "a.csv"), save(second, "b.csv")])


@pytest.mark.parametrize("later", ["x\n1.5\n", "x\n1.5\n2.5\n3.5\n"])
def test_a_file_that_changes_between_passes(later, save):
    source = Source(save("x\n1.5\n2.5\n"))
    learn_encoder(source)
    save(later)
    with pytest.raises(TableError, match="changed while"):
        list(source.batches())


def test_a_parquet_file_cut_short(tmp_path, save):
    pq.write_table(mixed_table(), tmp_path / "t.parquet")
    with pytest.raises(TableError, match=r"cut\.parquet.*cannot be read"):
        Source(save((tmp_path / "t.parquet").read_bytes()[:-50], "cut.parquet"))


def test_batches_of_long_lists_have_few_rows(tmp_path):
    lists = pa.FixedSizeListArray.from_arrays(np.zeros(9000 * 1024, np.int8), 1024)
    pq.write_table(pa.table({"embedding": lists}), tmp_path / "t.parquet")
    assert [len(batch) for batch in Source(tmp_path / "t.parquet").batches()] == [8192, 808]


def test_parquet_needs_neither_duckdb_nor_the_numeric_libraries(tmp_path):
    pq.write_table(mixed_table(), tmp_path / "t.parquet")
    code = (
        "import sys, bignn.tables as tables; tables.learn_encoder(tables.Source(sys.argv[1]));"
        "assert not {'duckdb', 'numba', 'sklearn'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "t.parquet"], check=True)
