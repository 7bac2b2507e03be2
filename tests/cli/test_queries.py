"""predict, evaluate and explain."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from naive import Naive
from scipy import stats
from sklearn import metrics

import bignn
from bignn.streaming import Reader
from bignn.tables import Source


@pytest.mark.parametrize("name, read", [("out.csv.gz", pd.read_csv), ("out.parquet", pd.read_parquet)])
def test_predict_writes_a_row_for_each_query(run, fruit, name, read):
    result = run(f"predict model test.csv -o {name}")
    assert (result.out, result.err) == ("", f"Wrote 60 rows to {name}.\n")
    expected = {"tag": fruit.test.tag.tolist(), "prediction": fruit.oracle().predict(fruit.queries).tolist()}
    assert read(name).to_dict("list") == expected == run("predict model test.csv").table.to_dict("list")


def test_queries_need_only_the_features(run, fruit):
    expected = fruit.oracle().predict(fruit.queries).tolist()
    fruit.test[["colour", "width", "mass"]].rename(columns=str.upper).assign(key="007").to_csv(
        "q.csv", index=False
    )
    assert run("predict model q.csv").table.to_dict("list") == {"prediction": expected}
    assert run("predict model q.csv --id key").out.splitlines()[:2] == [
        "key,prediction",
        f"007,{expected[0]}",
    ]
    fruit.test[:0].to_csv("none.csv", index=False)
    assert run("predict model none.csv --proba").out == "tag,prediction,probability_apple,probability_pear\n"


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_little_memory_changes_no_answer(run, n_jobs):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(9000, 4)).astype(np.float32)
    rows[:, 3] = rows[:, 0] + rows[:, 3] > 0
    np.save("rows.npy", rows[:6000])
    Path("queries").mkdir()
    for at, part in enumerate(np.split(rows[6000:, :3], [1, 1, 1700])):
        np.save(f"queries/{at}.npy", part)
    run("fit rows.npy --label last -k 3 --n-shards 7 --memory 100kB -o model")
    found = run(f"predict model queries --memory 100kB --n-jobs {n_jobs}").table.prediction
    expected = (
        bignn.BigNNClassifier(3, n_shards=7).fit(rows[:6000, :3], rows[:6000, 3]).predict(rows[6000:, :3])
    )
    assert np.array_equal(found, expected)
    sizes = [
        block.X.nbytes for block in Reader(bignn.load("model", memory="100kB"), Source("queries")).blocks()
    ]
    assert len(sizes) > 3 and 3 * max(sizes) < 100_000 / 4


def test_evaluate_agrees_with_scikit_learn(run, fruit):
    truth = fruit.test.kind.where(np.arange(60) % 20 > 0, "quince")
    fruit.test.assign(kind=truth.replace("pear", "Pear")).to_csv("test.csv", index=False)
    result, predicted = run("evaluate model test.csv --json"), fruit.oracle().predict(fruit.queries)
    report, wrong = result.json, int((predicted != truth).sum())
    assert (report["n_rows"], report["error"], report["unknown_classes"]) == (60, wrong / 60, ["quince"])
    assert np.allclose(report["error_interval"], stats.binomtest(wrong, 60).proportion_ci(method="wilson"))
    assert report["confusion_matrix"] == metrics.confusion_matrix(truth, predicted).tolist()
    assert report["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    found = pd.DataFrame(report["by_class"])[["precision", "recall", "f1", "n_rows"]].to_numpy(float).T
    expected = metrics.precision_recall_fscore_support(truth, predicted, zero_division=np.nan)
    assert np.allclose(found, expected, equal_nan=True) and "'quince'" in result.err
    lines = [line.split() for line in run("evaluate model test.csv").out.splitlines()]
    assert lines[0][:4] == ["Error:", f"{wrong / 60:.2%}", f"({wrong}", "of"]
    assert lines[-3] == ["apple", *map(str, report["confusion_matrix"][0])]


def test_with_many_classes_the_commonest_errors_replace_the_matrix(run):
    pd.DataFrame({"x": np.arange(40) / 2, "y": [f"c{at}" for at in range(40)]}).to_csv(
        "rows.csv", index=False
    )
    Path("test.csv").write_text("x,y\n0.5,c0\n0.6,c0\n1.0,c2\n")
    run("fit rows.csv --label y -k 1 -o model")
    assert run("evaluate model test.csv").out.split()[-6:] == ["True", "Predicted", "Rows", "c0", "c1", "2"]


def test_regression(run, fruit):
    run("fit train.csv --label mass --task regression --drop tag,kind,colour -k 3 -o masses")
    expected = Naive(fruit.train[["width"]], fruit.train.mass, 3).regress(fruit.test[["width"]].to_numpy())
    assert np.allclose(run("predict masses test.csv").table.prediction, expected)
    for at in range(0, 60, 2):
        fruit.test[at : at + 2].to_csv(f"part{at:02}.csv", index=False)
    pd.concat([fruit.test] * 10).to_csv("part99.csv", index=False)
    report, truth = run("evaluate masses part*.csv --memory 66kB --json").json, fruit.test.mass
    assert report["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, expected))
    assert report["r2"] == pytest.approx(metrics.r2_score(truth, expected))
    errors = np.tile(abs(truth - expected), 11)
    assert np.allclose(report["mae_interval"], stats.norm.interval(0.95, errors.mean(), stats.sem(errors)))
    assert f"Mean absolute error: {errors.mean():.5g}" in run("evaluate masses test.csv").out
    assert "classifier" in run("predict masses test.csv --proba", status=1).err


def test_explain_speaks_in_ids(run, fruit):
    found, oracle = run("explain model test.csv").table, fruit.oracle()
    distances, rows = oracle.kneighbors(fruit.queries, 5)
    assert found["query"].tolist() == fruit.test.tag.repeat(5).tolist()
    assert found.id.tolist() == fruit.train.tag[rows.ravel()].tolist()
    assert found.prediction.tolist() == oracle.predict(fruit.queries).repeat(5).tolist()
    assert np.allclose(found.distance, distances.ravel()) and np.allclose(found.weight, 0.2)
    fruit.test.drop(columns="tag").to_csv("untagged.csv", index=False)
    listed = run("explain model untagged.csv --json --memory 66kB").json
    assert [row["query"] for row in listed] == np.arange(60).repeat(5).tolist()


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_models_saved_from_python(run, fruit, form, header):
    features = ["mass", "width"]
    bignn.BigNNClassifier(5).fit(form(fruit.train[features]), fruit.train.kind).save("saved")
    expected = fruit.oracle(scaling=[1, 1, 0, 0]).predict(fruit.queries)
    fruit.test[features].to_csv("plain.csv", index=False, header=header)
    fruit.test[["kind", *features]].to_csv("labelled.csv", index=False, header=header)
    assert run("predict saved plain.csv").table.prediction.tolist() == expected.tolist()
    report = run("evaluate saved labelled.csv --label first --json").json
    assert report["error"] == np.mean(expected != fruit.test.kind)
    assert "--label" in run("evaluate saved plain.csv", status=1).err
    run("evaluate saved plain.csv --label last", status=1)


def test_users_text_stays_text(run):
    labels = ["=1+1", "[bold]x[/", "\x1b[2Jgone", "007"]
    frame = pd.DataFrame({"[red]\x1b]0;a\x07": np.arange(4) * 2.5, "'; DROP TABLE t; --": labels})
    frame.to_csv("[b]\x1b[1m.csv", index=False)
    commands = [
        "fit --label last -k 1 -o model",
        "tune --label last",
        "evaluate model",
        "vote model -o votes",
    ]
    for command in commands:
        result = run(command, "[b]\x1b[1m.csv")
        assert all(line.isprintable() for line in (result.out + result.err).splitlines())
    assert r"\x1b[2Jgone" in result.out and "[bold]x[/" in result.out
    assert run("fit --label \x1b[0m -o model", "[b]\x1b[1m.csv", status=1).err[:-1].isprintable()
    assert run("fit --\x1b[0m", status=2).err[:-1].isprintable()
    assert (
        "before 1 cell that a spreadsheet would run" in run("predict model -o out.csv", "[b]\x1b[1m.csv").err
    )
    assert pd.read_csv("out.csv").prediction.tolist() == ["'=1+1", *labels[1:]]
    run("predict model -o out.parquet", "[b]\x1b[1m.csv")
    assert pd.read_parquet("out.parquet").prediction.tolist() == labels


@pytest.mark.parametrize(
    "line, status, cause",
    [
        ("fit train.csv -o new", 2, "--label"),
        ("fit train.csv --label kind", 2, "--out"),
        ("fit train.csv --label kind -o new --scaling 1,x", 2, "--scaling"),
        ("fit train.csv --label kind -o new --class-weight heavy", 2, "LABEL=WEIGHT"),
        ("fit train.csv --label kind -o new --class-weight plum=2", 1, "'plum'"),
        ("fit train.csv --label knd -o new", 1, "no column 'knd'. Its columns are 'tag', 'mass'"),
        ("fit absent.csv --label kind -o new", 1, "absent.csv: there is no such file"),
        ("fit train.csv --label kind -o test.csv", 1, "not a model folder"),
        ("fit train.csv --label kind -o new -k 201", 1, "n_neighbors=201"),
        ("fit train.csv --label kind -o new -k five", 1, "'five'"),
        ("fit train.csv --label kind -o new --vote best", 1, "'majority'"),
        ("fit train.csv --label kind -o new --memory lots", 1, "2GB"),
        ("fit train.csv --label kind -o new --n-jobs 0", 1, "n_jobs"),
        ("fit train.csv --label mass -o new", 1, "--task regression"),
        ("fit train.csv --label mass --task regression --early-stop 0.1 -o new", 1, "--early-stop"),
        ("fit bad.csv --label kind -o model", 1, "bad.csv, row 2, column 'mass': '12 g'"),
        ("tune train.csv --label kind -k 3 --no-tune", 1, "nothing to tune"),
        ("tune train.csv --label kind -o train.csv", 1, "is an input"),
        ("predict model bad.csv -o new.csv", 1, "bad.csv, row 2, column 'mass': '12 g'"),
        ("predict model huge.csv -o new.csv", 1, "huge.csv, row 1, column 'width'"),
        ("predict model narrow.csv", 1, "no column 'width'"),
        ("predict test.csv model", 1, "not a model folder"),
        ("predict model test.csv -o test.csv", 1, "is an input"),
        ("predict model test.csv -o model/new.csv", 1, "is an input"),
        ("predict model test.csv -o new.xlsx", 1, "must end in .csv"),
        ("predict model test.csv -o absent/new.csv", 1, "absent/new.csv: cannot write"),
        ("predict model test.csv --delimiter ab", 1, "--delimiter"),
        ("evaluate model narrow.csv", 1, "no column 'kind'"),
        ("add model bad.csv", 1, "row 2"),
        ("remove model nobody", 1, "Nothing was removed"),
        ("denoise model -o model", 1, "is an input"),
        ("denoise model -o new --theta 2", 1, "theta"),
        ("info absent", 1, "not a model folder"),
        ("info train.csv", 1, "cannot be read as a vote file"),
        ("vote model test.csv -o absent/new", 1, "absent/new: No such file"),
        ("combine absent.votes", 1, "absent.votes: No such file"),
        ("reproduce simulation-9 -o new", 1, "simulation-1"),
        ("prodict", 2, "predict"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(run, fruit, line, status, cause):
    Path("bad.csv").write_text(
        "tag,mass,width,colour,kind\na,1,2,red,pear\nb,12 g,3,red,apple\nc,4,5,red,pear\n"
    )
    Path("huge.csv").write_text("colour,mass,width\nred,1,1e200\n")
    Path("narrow.csv").write_text("mass,colour\n1,red\n")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before, result = files(), run(line, status=status)
    assert cause in result.err.replace(os.sep, "/") and result.err.count("\n") == 1 and not result.out
    assert files() == before


@pytest.mark.parametrize("dates", ["28/02/2024\n01/10/2024", "2/28/2024\n10/1/2024"])
def test_queries_may_show_an_order_of_dates_that_training_left_open(run, dates):
    Path("rows.csv").write_text("day,season\n2024-01-20,winter\n2024-09-30,autumn\n")
    Path("queries.csv").write_text(f"day\n{dates}\n")
    run("fit rows.csv --label season -k 1 -o model")
    assert run("predict model queries.csv").out == "prediction\nwinter\nautumn\n"


def test_query_files_are_answered_in_the_order_given(run, fruit):
    fruit.test[:2].assign(tag=[5, 6]).to_parquet("z.parquet")
    fruit.test[2:3].assign(tag="007").to_csv("a.csv", index=False)
    run("predict model z.parquet a.csv z.parquet -o out.parquet")
    found = pd.read_parquet("out.parquet")
    assert found.tag.tolist() == ["5", "6", "007", "5", "6"]
    assert found.prediction.tolist() == fruit.oracle().predict(fruit.queries[[0, 1, 2, 0, 1]]).tolist()
