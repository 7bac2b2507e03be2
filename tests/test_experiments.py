import csv
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from bignn import datasets
from bignn.experiments import NAMES, public, rates, reproduce, simulation_3, study, timing


def results(folder, name):
    """The rows of the CSV, with numbers as numbers; and the figure must be there too."""
    assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    return pyarrow.csv.read_csv(folder / f"{name}.csv").to_pylist()


def run(name, folder, **options):
    tables = reproduce(name, folder, quick=True, **options)
    assert all(table.rows and {len(row) for row in table.rows} == {len(table.header)} for table in tables)
    return results(folder, name)


def write(path, n_features, n_rows=300, seed=0, header=True, names=False):
    X, y = datasets.two_gaussians(n_features).sample(n_rows, seed)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerows([["name"] * names + [f"x{n}" for n in range(n_features)] + ["class"]] * header)
        writer.writerows([f"m-{n}"] * names + [*row, y[n]] for n, row in enumerate(X.tolist()))
    return X, y


@pytest.fixture
def smaller(monkeypatch):
    monkeypatch.setattr(rates, "SHOWN_SIZES", (1000, 2000))
    monkeypatch.setattr(simulation_3, "_THETAS", (0.4, 0.6))
    monkeypatch.setattr(timing, "_LEAST_SECONDS", 1e-4)


def test_simulation_1_finds_the_published_levels(tmp_path, smaller):
    known = [row for row in run("simulation-1", tmp_path) if row["n_rows"] == 1000 and row["published_cis"]]
    assert len(known) == 4
    for row in known:
        assert row["regret"] == pytest.approx(row["published_regret"], rel=0.35)
        assert row["cis"] == pytest.approx(row["published_cis"], rel=0.15)


def test_simulation_2_leaves_out_shards_of_under_five_rows(tmp_path, smaller):
    rows = run("simulation-2", tmp_path)
    assert {row["n_neighbors"] for row in rows} == {5}
    assert max(row["gamma"] for row in rows) == 0.7


def test_simulation_3_finds_the_published_regret(tmp_path, smaller):
    known = [row for row in run("simulation-3", tmp_path) if row["published_regret"]]
    assert [row["theta"] for row in known] == [0.4, 0.6, None]
    for row, regret in zip(known, [0.065, 0.038, 0.034], strict=True):
        assert row["regret"] == pytest.approx(regret, abs=0.005 + 2 * row["regret_se"])
        assert row["regret_se"] < 0.008


def test_nothing_observed_passes_a_bound(tmp_path):
    rows = [row for row in run("bounds", tmp_path) if not row["vacuous"]]
    assert {row["measure"] for row in rows} == {"disagreement", "regret", "cis"}
    assert all(row["observed"] < row["bound"] < 1 for row in rows)
    # For η(x) = x the effective boundary is the points within Δ of ½.
    for row in study.where(rows, measure="disagreement"):
        gap = np.sqrt(np.log(4 / 0.05 ** (2 / row["n_shards"])) / row["n_neighbors"])
        assert row["bound"] == pytest.approx(2 * gap + 0.05, abs=0.04)
        assert row["observed"] > 0 == row["fits_over"]


def test_speedups_are_ratios_of_the_times(tmp_path, smaller):
    rows = run("speedup", tmp_path)
    oracle = rows[0]["all_shards_cpu_seconds"]
    assert [row["n_shards"] for row in rows[:4]] == [1, 3, 5, 9]
    for row in rows:
        assert row["paper_speedup"] == pytest.approx(oracle / row["slowest_shard_cpu_seconds"])
        assert row["one_core_speedup"] == pytest.approx(oracle / row["all_shards_cpu_seconds"])


def test_real_data_is_seeded_and_says_what_is_absent(tmp_path):
    write(tmp_path / "htru2.csv", 8)
    (table,) = reproduce("real-data", tmp_path / "first", quick=True, data=tmp_path)
    assert table.title.endswith("Not in the folder: credit, occupancy, musk1, musk2")
    first = results(tmp_path / "first", "real-data")
    assert first == run("real-data", tmp_path / "again", data=tmp_path)
    assert first != run("real-data", tmp_path / "other", data=tmp_path, seed=1)


def test_credit_pairs_each_error_with_the_oracles(tmp_path, smaller):
    write(tmp_path / "UCI_Credit_Card.csv", 23)
    rows = run("credit", tmp_path / "out", data=tmp_path)
    assert [row["rise"] for row in rows] == pytest.approx([row["error"] - rows[0]["error"] for row in rows])
    assert 0.15 < rows[0]["error"] < 0.4


def test_the_oracles_k_is_the_best_by_leave_one_out(monkeypatch):
    monkeypatch.setattr(public, "_MOST_NEIGHBOURS", 7)
    split = public.Split(*datasets.two_gaussians(2).sample(100), np.random.default_rng(0))
    scores = {
        k: cross_val_score(KNeighborsClassifier(k), split.X, split.y, cv=LeaveOneOut()).sum()
        for k in (1, 3, 5, 7)
    }
    assert split.oracle_neighbours == max(scores, key=scores.get)


def test_the_slope_of_a_power_law():
    records = [{"n_rows": n, "cis": 3 * n**-0.4, "cis_se": 0.3 * n**-0.4} for n in (np.e, np.e**3)]
    assert rates.slope(records, "cis") == pytest.approx({"cis": -0.4, "cis_se": 0.1 / np.sqrt(2)})


def test_files_are_found_under_their_published_names(tmp_path):
    musk = write(tmp_path / "clean1.data", 166, header=False, names=True)
    (tmp_path / "clean1.names").write_text("A description.")
    days = [
        write(tmp_path / f"data{part}.txt", 5, seed=n) for n, part in enumerate(["test", "test2", "training"])
    ]
    found = public.load(tmp_path, list(public.DATA_SETS))
    assert list(found) == ["occupancy", "musk1"]
    for read, written in zip(found["musk1"], musk, strict=True):
        assert_array_equal(read, written)
    assert_array_equal(found["occupancy"][0], np.vstack([X for X, _ in days]))


def test_raw_files_hold_the_same_rows_as_clean_ones(data_folder):
    raw = public.load(data_folder / "raw", ["htru2", "occupancy", "musk1"])
    for name, (X, _) in public.load(data_folder, list(raw)).items():
        assert np.isclose(X, raw[name][0][0]).all(axis=1).any()


def test_bad_requests_are_refused_before_the_work(tmp_path):
    out, data = tmp_path / "out", tmp_path / "data"

    def refused(message, name="credit", **options):
        with pytest.raises(ValueError, match=message):
            reproduce(name, out, **options)
        assert not out.exists()

    refused(", ".join(NAMES), "simulation-4")
    refused("seed must be", "bounds", seed=-1)
    refused("needs --data")
    refused("is not a folder", data=data)
    data.mkdir()
    refused("has no file named credit", data=data)
    write(data / "credit.csv", 5)
    refused("credit.csv is not the credit data", data=data)
    pa.output_stream(data / "Credit.tsv").close()
    refused("several files could be credit", data=data)
    out.touch()
    with pytest.raises(OSError):
        reproduce("simulation-1", out)


def test_a_lack_of_matplotlib_is_told_at_once(tmp_path):
    script = (
        "import sys; from bignn.experiments import reproduce; assert 'numba' not in sys.modules;"
        "sys.modules['matplotlib'] = None; reproduce('simulation-1', sys.argv[1])"
    )
    failure = subprocess.run([sys.executable, "-c", script, tmp_path / "out"], capture_output=True, text=True)
    assert "pip install 'bignn[plot]'" in failure.stderr.splitlines()[-1]
    assert not (tmp_path / "out").exists()
