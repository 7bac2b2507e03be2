"""A folder gives back the model that was saved, and never loses anything else."""

import datetime
import pickle
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from answers import assert_same_answers
from naive import Naive
from numpy.testing import assert_array_equal, assert_equal
from samples import rows_and_queries

import bignn
from bignn import BigNNClassifier, BigNNRegressor, DenoisedBigNNClassifier
from bignn.store import ModelError, Writer, describe
from bignn.store.memory import parse_memory


def contents(folder):
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in folder.iterdir()}


@pytest.mark.parametrize(
    "estimator",
    [
        BigNNClassifier(),
        BigNNClassifier(4, n_shards=9, vote="soft", class_weight={"low": 2}, scaling=np.arange(4) / 3),
        BigNNClassifier(np.int64(3), gamma=0.4, early_stop=0.1, metric="cosine", algorithm="scan"),
        BigNNRegressor(5, n_shards=3, weights="distance"),
    ],
)
def test_answers_parameters_and_attributes_survive(rows, tmp_path, small_packs, estimator):
    X, y, queries = rows
    estimator.fit(X[:1500], (X.sum(axis=1) if isinstance(estimator, BigNNRegressor) else y)[:1500])
    unsaved = pickle.loads(pickle.dumps(estimator))
    estimator.save(tmp_path / "deep" / "model")
    model = bignn.load(tmp_path / "deep" / "model")
    for each in (model, estimator, pickle.loads(pickle.dumps(model))):
        assert_same_answers(each, unsaved, queries)
    assert type(model) is type(estimator)
    assert_equal(model.get_params(), estimator.get_params())
    for name, value in vars(estimator).items():
        if name == "tuning_results_":
            assert str(model.tuning_results_) == str(value)
        elif name.endswith("_"):
            assert_equal(getattr(model, name), value)


def test_a_denoised_model(rows, tmp_path):
    X, y, queries = rows
    teacher = BigNNClassifier(5, random_state=np.random.default_rng(0))
    small = DenoisedBigNNClassifier(teacher, theta=0.6).fit(X, y)
    small.save(tmp_path)
    model = bignn.load(tmp_path)
    assert_same_answers(model, small, queries)
    assert (model.theta_, model.subsample_size_, model.teacher.n_neighbors) == (0.6, small.subsample_size_, 5)
    with pytest.raises(ModelError, match="Update its teacher"):
        bignn.remove_rows(tmp_path, [0])


@pytest.mark.parametrize("algorithm", ["tree", "scan"])
@pytest.mark.parametrize("kind", ["gaussian", "repeated", "bytes", "low rank"])
def test_cutting_a_pack_changes_nothing(tmp_path, small_packs, kind, algorithm):
    X, queries = rows_and_queries(kind, np.random.default_rng(1), 9000, 6, 10)
    model = BigNNClassifier(3, n_shards=7, algorithm=algorithm).fit(X, np.arange(len(X)) % 3)
    expected = model.explain(queries)
    model.save(tmp_path)
    assert describe(tmp_path)["n_packs"] == 7
    assert bignn.load(tmp_path).explain(queries).equals(expected)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-7, 2**40]),
        np.array([2**63, 2**64 - 1], np.uint64),
        np.array([False, True]),
        np.array([1, 2], np.float32),
        np.array(["007", 'é\n"']),
        np.array(["a", "b"], object),
        np.array([b"\xfe", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
)
def test_labels_keep_their_type(tmp_path, labels):
    BigNNClassifier(1).fit([[0], [1]], labels, shards=labels[[0, 0]]).save(tmp_path)
    predictions = bignn.load(tmp_path).predict([[0], [1]])
    assert (predictions.tolist(), predictions.dtype) == (labels.tolist(), labels.dtype)


def test_a_frames_encoder_survives(tmp_path):
    frame = pd.DataFrame({"size": [1.0, None, 9.0, 8.0], "colour": ["red", "red", "blue", "blue"]})
    BigNNClassifier(1).fit(frame, list("aabb")).save(tmp_path)
    model = bignn.load(tmp_path)
    assert model.feature_names_in_.tolist() == ["size", "colour"]
    assert model.predict(frame[["colour", "size"]]).tolist() == list("aabb")


def test_the_first_format_still_opens():
    """The fixture has an id column, weights, two levels and a later class. It is never written again."""
    folder = Path(__file__).parent / "format-1"
    rows = pd.read_csv(folder.with_suffix(".csv")).drop(5)
    model, queries = bignn.load(folder), rows[["u", "v"]].to_numpy()[::7] + 0.25
    oracle = Naive(
        rows[["u", "v"]].to_numpy(), rows["y"].to_numpy(str), 3, 3, ids=rows.index, sample_weight=rows["w"]
    )
    np.testing.assert_allclose(model.predict_proba(queries), oracle.predict_proba(queries), atol=1e-9)
    assert set(model.explain(queries)["id"].to_pylist()) <= set(rows["key"])


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "inner/data.csv"])
def test_what_is_no_model_is_never_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    model, before = BigNNClassifier(1).fit([[0]], [0]), sorted(tmp_path.rglob("*"))
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(ModelError, match="not a model folder"):
            model.save(target)
        with pytest.raises(ModelError, match="not a model folder"):
            bignn.load(target)
    assert sorted(tmp_path.rglob("*")) == before and (tmp_path / name).read_text() == "{}"


def test_a_users_file_in_a_model_folder_stays(tmp_path):
    BigNNClassifier(1).fit([[0]], [0]).save(tmp_path)
    (tmp_path / "notes.pack").write_text("mine")
    BigNNClassifier(1).fit([[0]], [1]).save(tmp_path)
    assert (tmp_path / "notes.pack").read_text() == "mine" and len(list(tmp_path.glob("*.pack"))) == 2


def test_a_second_writer_is_refused(tmp_path):
    model = BigNNClassifier(1).fit([[0], [1]], [0, 1])
    model.save(tmp_path)
    with Writer(tmp_path):
        for write in (lambda: model.save(tmp_path), lambda: bignn.remove_rows(tmp_path, [0])):
            with pytest.raises(ModelError, match="is being written"):
                write()
        assert bignn.load(tmp_path).n_samples_fit_ == 2


def test_no_save_undoes_anothers_update(tmp_path, monkeypatch):
    BigNNClassifier(1).fit([[0], [1]], [0, 1]).save(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    first, second = bignn.load("model"), bignn.load(tmp_path / "model")
    first.partial_fit([[2]], [2]).save("model")
    first.partial_fit([[3]], [3]).save("model")
    second.remove([0]).save("other")
    with pytest.raises(ModelError, match="has been changed since"):
        second.save("model")
    assert bignn.load("model").n_samples_fit_ == 4
    second.fit([[5]], [5]).save("model")  # a new model replaces any


def test_unchanged_packs_are_not_written_again(rows, tmp_path, small_packs):
    X, y, _ = rows
    model = BigNNClassifier(3, n_shards=9).fit(X, y)
    model.save(tmp_path)
    for each in (model, None):
        before = contents(tmp_path)
        (each or bignn.load(tmp_path)).partial_fit(X[:1], ["first"]).save(tmp_path)
        after = contents(tmp_path)
        assert sum(after.get(name) == before[name] for name in before if name.endswith(".pack")) == 3


def test_readers_keep_their_version_and_always_find_one(rows, tmp_path, small_packs):
    X, y, queries = rows
    models = [BigNNClassifier(3, n_shards=9, random_state=seed).fit(X, y) for seed in range(2)]
    models[0].save(tmp_path / "model")
    early, done = bignn.load(tmp_path / "model"), threading.Event()

    def write():
        for model in models * 15:
            model._revisions.clear()
            model.save(tmp_path / "model")
        done.set()

    writer = threading.Thread(target=write)
    writer.start()
    while writer.is_alive():
        assert bignn.load(tmp_path / "model").n_samples_fit_ == len(X)
    assert done.is_set()
    shutil.rmtree(tmp_path / "model")
    assert_array_equal(early.predict_proba(queries), models[0].predict_proba(queries))


def test_memory_limits(rows, tmp_path):
    assert list(map(parse_memory, ["2GB", "1.5 g", "64KiB", 1e6])) == [2 * 10**9, 15 * 10**8, 2**16, 10**6]
    for wrong in ("lots", "2", -1, 2, float("nan"), "2 GBs"):
        with pytest.raises(ValueError, match="memory must be"):
            parse_memory(wrong)
    BigNNClassifier(3).fit(*rows[:2]).save(tmp_path)
    with pytest.raises(ModelError, match="Allow that much memory"):
        bignn.load(tmp_path, memory="70kB")
