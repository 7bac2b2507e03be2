"""Fitting and adding from files gives the model of the same rows in memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from answers import assert_same_answers
from numpy.testing import assert_equal

import bignn
from bignn import BigNNClassifier, BigNNRegressor, DenoisedBigNNClassifier
from bignn.estimators.files import read_training
from bignn.store import describe
from bignn.tables import Roles, learn_encoder

SMALL = 70_000


def write(folder, frame):
    """As a text file, an empty table and two Parquet files."""
    folder.mkdir()
    frame[:300].to_csv(folder / "0.csv", index=False)
    for number, part in enumerate([frame[:0], frame[300:301], frame[301:]], 1):
        part.to_parquet(folder / f"{number}.parquet", row_group_size=700)
    return folder


@pytest.mark.parametrize(
    ("estimator", "memory"),
    [
        (BigNNClassifier(5), SMALL),
        (BigNNClassifier(5, n_shards=2, scaling="standard"), SMALL),
        (BigNNClassifier(2, n_shards=301, early_stop=0.1, class_weight="balanced"), SMALL),
        (BigNNClassifier(9, n_shards=7, vote="pooled"), None),
        (BigNNRegressor(3, n_shards=11), SMALL),
        (DenoisedBigNNClassifier(BigNNClassifier(3, n_shards=5), theta=0.6), SMALL),
    ],
)
def test_the_answers_of_a_fit_in_memory(rows, tmp_path, estimator, memory):
    X, y, queries = rows
    y = X.sum(axis=1, dtype=float) if isinstance(estimator, BigNNRegressor) else y
    files = write(tmp_path / "rows", pd.DataFrame(X).add_prefix("x").assign(y=y))
    model = bignn.fit_files(files, "last", tmp_path / "model", estimator, memory=memory)
    assert not hasattr(estimator, "n_samples_fit_")
    assert_same_answers(model, estimator.fit(X, y), queries)
    assert len(list((tmp_path / "model").iterdir())) == describe(tmp_path / "model")["n_packs"] + 2
    with pytest.raises(ValueError, match="NaN in row 0, column 1"):
        model.predict([[0, np.nan, 0, 0]])


def test_tuning_with_every_role(rows, tmp_path):
    X, y, queries = rows
    rng = np.random.default_rng(1)
    roles = {
        "sample_weight": rng.choice([0, 0.25, 1, 3], 1200),
        "shards": rng.choice(list("pqr"), 1200, p=[0.7, 0.2, 0.1]),
        "groups": rng.integers(200, size=1200),
    }
    files = write(tmp_path / "rows", pd.DataFrame(X[:1200]).add_prefix("x").assign(y=y[:1200], **roles))
    columns = dict(zip(["weight_column", "shard_column", "group"], roles, strict=True))
    model = bignn.fit_files(files, "y", tmp_path / "model", memory=SMALL, **columns)
    expected = BigNNClassifier().fit(X[:1200], y[:1200], **roles)
    assert_equal(model.best_params_, expected.best_params_)
    assert_same_answers(model, expected, queries)

    training = read_training(
        files, Roles("y", weight="sample_weight", drop=("shards", "groups")), memory=SMALL
    )
    ids = np.concatenate(list(training.dataset.map(lambda block: block.ids)))
    assert ids.tolist() == np.flatnonzero(roles["sample_weight"]).tolist() and len(training.dataset) == len(
        ids
    )


@pytest.mark.parametrize("own_shards", [False, True])
def test_adding_files(rows, tmp_path, own_shards):
    X, y, queries = rows
    frame = (
        pd.DataFrame(X).add_prefix("x").assign(y=y, site=np.where(X[:, 1] > 4, "q", "r"), w=1 + X[:, 2] / 8)
    )
    frame.loc[2010:2020, ["y", "site"]] = "first", "p"
    estimator = BigNNClassifier(4, n_shards="auto" if own_shards else 7, class_weight="balanced")
    roles = {"shard_column": "site"} if own_shards else {"drop": "site"}
    folder, start = tmp_path / "model", 2000
    bignn.fit_files(
        write(tmp_path / "rows", frame[:start]), "y", folder, estimator, weight_column="w", **roles
    )
    for end in (2050, 2050, 2100, 3000):
        new = frame[start:end]
        new.assign(y=new["y"].str.upper() if start > 2000 else new["y"]).to_csv(
            tmp_path / "new.csv", index=False
        )
        assert bignn.add_files(folder, tmp_path / "new.csv", memory=SMALL) == end - start
        estimator.fit(
            X[:end], frame["y"][:end], frame["w"][:end], frame["site"][:end] if own_shards else None
        )
        assert_same_answers(bignn.load(folder), estimator, queries)
        start = end
    assert ("y", "the label: 4 classes") in describe(folder)["columns"]


@pytest.mark.parametrize("as_frame", [False, True])
def test_adding_files_to_a_model_from_python(tmp_path, as_frame):
    X = pd.DataFrame({"u": [0, 9], "v": [0, 9]})
    BigNNClassifier(1).fit(X if as_frame else X.to_numpy(), ["007", "x"]).save(tmp_path / "model")
    (tmp_path / "new.csv").write_text("kind,u,v\n8,20.5,20\n007,30.5,30\n9,40.5,40\n")
    with pytest.raises(ValueError, match="labels must be named"):
        bignn.add_files(tmp_path / "model", tmp_path / "new.csv")
    assert bignn.add_files(tmp_path / "model", tmp_path / "new.csv", label="kind") == 3
    assert bignn.load(tmp_path / "model").predict([[21, 21], [31, 31]]).tolist() == ["8", "007"]


def test_a_given_encoder(tmp_path):
    common = pd.DataFrame({"colour": ["red", "blue", "green"] * 2, "size": [1.5, None, 3, 4, 5, 6]})
    (tmp_path / "site.csv").write_text("Size,kind,colour,extra\n1,a,red,5\n9,b,red,7\n")
    encoder = learn_encoder(common)
    model = bignn.fit_files(
        tmp_path / "site.csv", "kind", tmp_path / "model", BigNNClassifier(1), encoder=encoder
    )
    assert model._encoder.feature_names == encoder.feature_names
    assert model.predict(common[::5]).tolist() == ["a", "b"]


def test_a_failed_fit_leaves_nothing(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1.5,a\n2.5,b\n")
    for label, k, message in [("z", 1, "'z'"), ("y", 5, "n_neighbors=5 is more than the rows")]:
        with pytest.raises(ValueError, match=message):
            bignn.fit_files(tmp_path / "rows.csv", label, tmp_path / "model", BigNNClassifier(k))
    with pytest.raises(ValueError, match="not a model folder"):
        bignn.add_files(tmp_path / "model", tmp_path / "rows.csv")
    assert not (tmp_path / "model").exists()


def test_memory_follows_the_limit_and_not_the_rows(tmp_path):
    rng, peaks = np.random.default_rng(0), []
    for n_rows in (70_000, 70_000, 500_000):  # the first loads the kernels
        table = rng.normal(size=(n_rows, 9)).astype(np.float32)
        table[:, -1] = table[:, 0] > 0
        np.save(tmp_path / "rows.npy", table)
        estimator = BigNNClassifier(3, n_shards=n_rows // 10_000, n_jobs=1)
        tracemalloc.start()
        model = bignn.fit_files(tmp_path / "rows.npy", "last", tmp_path / "model", estimator, memory="4MB")
        model.predict_proba(table[:100, :-1])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < min(1.5 * peaks[1], table.nbytes / 2)
