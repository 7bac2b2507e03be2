"""Making, changing and describing models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bignn


def test_fit_says_what_it_made_of_each_column(run, fruit):
    result = run("fit train.csv --label last --id tag --drop width -o model")
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    for line in ["tag the id", "mass number", "width left out, as asked", "colour 2 categories"]:
        assert line in lines
    assert f"Classes apple ({(fruit.train.kind == 'apple').sum()}), pear" in " ".join(lines)
    assert "In tuning, the error on" in result.out and result.err == "Wrote model.\n"
    assert result.out.startswith(run("info model").out)
    assert run("info model --verify --json").json["verified"]


@pytest.mark.parametrize(
    "flags, parameters",
    [
        ("--n-shards 5 --vote soft --seed 3", {"n_shards": 5, "vote": "soft", "random_state": 3}),
        (
            "--gamma 0.3 --vote selective --n-selected 2",
            {"n_shards": 5, "vote": "selective", "n_selected": 2},
        ),
        ("--weights distance --metric Manhattan", {"weights": "distance", "metric": "manhattan"}),
        ("--scaling 0.1,2,1,1 --algorithm scan --n-jobs 1", {"scaling": [0.1, 2, 1, 1]}),
        (
            "--scaling none --class-weight pear=3 --class-weight Apple=0.5",
            {"class_weight": {"pear": 3, "apple": 0.5}},
        ),
        ("--shard-column colour --vote pooled --memory 1MB", {"scaling": [1, 1, 0, 0]}),
    ],
)
def test_flags_are_the_estimators_parameters(run, fruit, flags, parameters):
    run(f"fit train.csv --label kind --drop tag --n-neighbors 4 -o other {flags}")
    found = run("predict other test.csv --proba").table
    expected = fruit.oracle(n_neighbors=4, **parameters).predict_proba(fruit.queries)
    assert np.allclose(found[["probability_apple", "probability_pear"]], expected)


def test_weights_and_numeric_class_names(run, fruit):
    weights = np.arange(200) % 3
    fruit.train.assign(kind=(fruit.train.kind == "pear") * 1, w=weights).to_csv("weighted.csv", index=False)
    run("fit weighted.csv --label kind --drop tag --weight-column w --class-weight 1=2 -k 5 -o other")
    expected = fruit.oracle(sample_weight=weights, class_weight={"pear": 2}).predict(fruit.queries)
    assert run("predict other test.csv").table.prediction.tolist() == (expected == "pear").tolist()


def test_tune_shows_what_fit_chooses(run, fruit):
    report = run("tune train.csv --label kind --drop tag --json -o settings.csv").json
    assert report["chosen"] == run("fit train.csv --label kind --drop tag -o tuned --json").json["tuning"]
    assert len(pd.read_csv("settings.csv")) == len(report["settings"]) > 10
    lines = run("tune train.csv --label kind --drop tag --scaling standard").out.splitlines()
    assert sum(line.startswith("*") for line in lines) == 1
    run(f"fit train.csv --label kind --drop tag -o again {lines[-1].removeprefix('Chosen:')}")
    run("fit train.csv --label kind --drop tag --scaling standard -o tuned")
    assert run("predict again test.csv --proba").out == run("predict tuned test.csv --proba").out


def test_tune_draws_a_figure(run, fruit):
    pytest.importorskip("matplotlib")
    run("tune train.csv --label kind --plot tuning.PNG")
    assert Path("tuning.PNG").read_bytes().startswith(b"\x89PNG")
    assert ".svg" in run("tune train.csv --label kind --plot tuning.doc", status=1).err


def test_denoise_writes_the_small_model(run, fruit):
    report = run("denoise model -o small --theta 0.6 --n-subsamples 3 --json").json
    assert (report["kind"], report["subsample_size"]) == ("DenoisedBigNNClassifier", 25)
    expected = bignn.load("model").denoise(0.6, 3).predict(fruit.test)
    assert run("predict small test.csv").table.prediction.tolist() == expected.tolist()
    assert "of 200 rows" in run("denoise model -o small --theta 0.6").out
    assert "is denoised" in run("add small test.csv", status=1).err


def test_add_and_remove_equal_a_fit_of_the_rows_left(run, fruit):
    more = fruit.test.assign(kind=np.where(fruit.test.mass > 150, "quince", fruit.test.kind))
    more.to_csv("more.csv", index=False, sep=";", decimal=",")
    assert run("add model more.csv").out == "Added 60 rows. The model has 260 rows.\n"
    Path("list.txt").write_text("f0010\nf1001\nf0012\n")
    fruit.train[20:25].to_csv("table.csv", index=False)
    assert run("remove model f0003 list.txt table.csv --json").json["n_removed"] == 9
    assert "'f0003'" in run("remove model f0004 f0003", status=1).err
    rows = pd.concat([fruit.train, more], ignore_index=True).drop([3, 10, 12, 201, *range(20, 25)])
    expected = fruit.oracle(rows, ids=rows.index).predict(fruit.queries)
    assert run("predict model test.csv").table.prediction.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "text",
    ["0\n1\n2\n", "Withdrawn\n\nId\n0\n1\n2\n", "id\r\n0\r\n1\r\n\r\n2\r\n", "\ufeffID;why\n0;a\n1;b\n2;c\n"],
)
def test_without_an_id_column_rows_are_counted_from_0(run, fruit, text):
    run("fit train.csv --label kind --drop tag -k 1 -o counted")
    Path("ids.csv").write_bytes(text.encode())
    assert run("remove counted ids.csv 5,6 7 --json").json["n_removed"] == 6
    fruit.train[:9].to_csv("first.csv", index=False)
    found = run("explain counted first.csv").table
    assert found.id[found.distance == 0].tolist() == [3, 4, 8]


def test_a_logs_time_stamps_do_not_decide_later_rows(run):
    times = pd.date_range("2024-03-01 08:00", periods=400, freq="min")
    lit = np.arange(400) // 50 % 2
    log = pd.DataFrame(
        {"when": times, "light": lit * 3 + np.random.default_rng(0).normal(size=400), "busy": lit}
    )
    log[:300].to_csv("past.csv", index=False)
    log[300:].to_parquet("future.parquet")
    assert "time stamps" in run("fit past.csv --label busy -o model").out
    assert run("evaluate model future.parquet --json").json["error"] < 0.15
    assert "date, as seconds" in run("fit past.csv --label busy --keep when -k 1 -o model").out
    log.sample(frac=1, random_state=0).to_csv("events.csv", index=False)
    assert "date, as seconds" in run("fit events.csv --label busy -k 1 -o model").out


def test_a_new_class_is_one_class_however_it_is_spelled(run, fruit):
    fruit.test[:2].assign(kind=["Quince", "quince"]).to_csv("more.csv", index=False)
    assert "'Quince' and 'quince' differ only in spelling" in run("add model more.csv", status=1).err
    fruit.test[:2].assign(kind=["n\u00e8fle", "ne\u0300fle"]).to_csv("more.csv", index=False)
    assert run("add model more.csv --json").json["classes"] == ["apple", "n\u00e8fle", "pear"]
