"""After any updates, a model answers as a fit of the rows that are left."""

import numpy as np
import pandas as pd
import pytest
from answers import assert_same_answers
from naive import Naive
from numpy.testing import assert_allclose, assert_array_equal

import bignn
from bignn import BigNNClassifier, BigNNRegressor
from bignn.shards import Recipe
from bignn.store import describe
from bignn.voting import VOTES


def test_a_new_class():
    model = BigNNClassifier(1).fit([[0], [10]], ["a", "b"]).partial_fit([[20]], ["c"])
    assert (model.predict([[19]]).tolist(), model.predict_proba([[19]]).tolist()) == (["c"], [[0, 0, 1]])


def test_ids_outlive_a_removal_and_are_never_given_again():
    model = BigNNClassifier(1).fit([[0], [10], [20]], list("abc")).remove([0])
    assert (model.predict([[19]]).tolist(), model.kneighbors([[19]])[1].tolist()) == (["c"], [[2]])
    assert model.remove({2}).partial_fit([[20]], ["c"]).explain([[19]])["id"].to_pylist() == [3]


@pytest.mark.parametrize("own_shards", [False, True])
@pytest.mark.parametrize("vote", VOTES)
def test_adding_equals_fitting(rows, tmp_path, small_packs, vote, own_shards):
    X, y, queries = rows
    rng, y = np.random.default_rng(VOTES.index(vote)), y.astype(object)
    y[2010:2030], y[2060:2100] = "known later", "first of all"
    weights = rng.random(len(X)) * (rng.random(len(X)) < 0.9) * 2.0 ** (np.arange(len(X)) // 1000)
    weights[2000:2010], shards = 1, rng.choice([5, 7, 9], len(X))
    shards[2040:2050], shards[2090:2100] = 6, 1
    parameters = {"vote": vote, "class_weight": "balanced"} | ({} if own_shards else {"n_shards": 5})

    def between(start, end):
        return X[start:end], y[start:end], weights[start:end], shards[start:end] if own_shards else None

    model, start = BigNNClassifier(4, **parameters), 0
    for end in [2000, 2001, 2040, 2050, 2100, 2110, 3000]:
        model.partial_fit(*between(start, end))
        if end in (2040, 2110):
            model.save(tmp_path)
            model = bignn.load(tmp_path, memory=70_000)
        if end in (2050, 2110, 3000):
            assert_same_answers(model, BigNNClassifier(4, **parameters).fit(*between(0, end)), queries)
        start = end
    before = model.predict_proba(queries)
    model.save(tmp_path)  # does the merge that did not fit in memory
    assert len({pack.level for pack in model._ensemble.packs}) == 1
    assert_array_equal(bignn.load(tmp_path).predict_proba(queries), before)


def test_a_regressor_keeps_its_choices(rows):
    X, _, queries = rows
    y = X.sum(axis=1)
    model = BigNNRegressor(3, gamma=0.3, scaling="standard").partial_fit(X[:1000], y[:1000])
    model.partial_fit(X[1000:1050], y[1000:1050])
    assert_same_answers(model, BigNNRegressor(**model.best_params_).fit(X[:1050], y[:1050]), queries)


@pytest.mark.parametrize("n_shards", [1, 9, 1000])
def test_removing_equals_the_oracle_on_the_rest(rows, small_packs, n_shards):
    X, y, queries = rows
    model = BigNNClassifier(2, n_shards=n_shards, class_weight="balanced").fit(X[:2900], y[:2900])
    model.partial_fit(X[2900:], y[2900:])
    left = np.flatnonzero((X[:, 1] > 3) | (y == "low"))
    model.remove(np.setdiff1d(np.arange(len(X)), left))
    weights = {label: len(left) / 3 / np.sum(y[left] == label) for label in model.classes_}
    oracle = Naive(X[left], y[left], 2, n_shards, ids=left, class_weight=weights)
    assert model.n_samples_fit_ == len(left)
    assert_allclose(model.predict_proba(queries[:4]), oracle.predict_proba(queries[:4]), atol=1e-9)


def test_each_added_row_is_copied_a_few_times(monkeypatch):
    rng, copied, pack = np.random.default_rng(0), [], Recipe.pack
    model = BigNNClassifier(1, n_shards=3).fit(rng.normal(size=(20_000, 2)), np.arange(20_000) % 2)
    monkeypatch.setattr(
        Recipe, "pack", lambda self, rows, *rest: (copied.append(len(rows)), pack(self, rows, *rest))[1]
    )
    for _ in range(300):
        model.partial_fit(rng.normal(size=(20, 2)), [0, 1] * 10)
        assert len(model._ensemble.packs) <= 7
    assert sum(copied) < 16 * 6000 and max(copied) > 20_000


def test_removed_rows_leave_the_files_and_other_packs_stay(rows, tmp_path):
    X, y, queries = rows
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, key=[f"person {n // 2}" for n in range(len(X))])
    frame.loc[[2468, 2469], "x0"] = 1234.5
    frame.to_csv(tmp_path / "rows.csv", index=False)
    folder = tmp_path / "model"
    early = bignn.fit_files(
        tmp_path / "rows.csv", "y", folder, BigNNClassifier(1, n_shards=9), id="key", memory=10**5
    )

    def held():
        data = b"".join(path.read_bytes() for path in folder.iterdir())
        return b"person 1234" in data, np.float32(1234.5).tobytes() in data

    before = set(folder.glob("*.pack"))
    assert held() == (True, True) and len(before) > 4
    assert bignn.remove_rows(folder, ["person 1234"]) == 2
    assert held() == (False, False) and len(before - set(folder.glob("*.pack"))) <= 2
    assert "person 1234" in early.explain([[1234, 0, 0, 0]])["id"].to_pylist()
    assert_same_answers(bignn.load(folder), early.remove(["person 1234"]), queries)


def test_id_columns_of_numbers_and_text(tmp_path):
    pd.DataFrame({"key": [70, -3], "x": [0.5, 9.5], "y": ["a", "b"]}).to_parquet(tmp_path / "rows.parquet")
    model = bignn.fit_files(tmp_path / "rows.parquet", "y", tmp_path / "model", BigNNClassifier(1), id="key")
    assert model.explain([[0], [9]])["id"].to_pylist() == [70, -3]
    with pytest.raises(ValueError, match="id column, 'key'"):
        model.partial_fit([[1]], ["a"])
    model.partial_fit(pd.DataFrame({"key": ["070", "é"], "x": [20, 30]}), ["c", "d"])
    assert model.explain([[0], [20], [30]])["id"].to_pylist() == ["70", "070", "é"]
    assert model.remove([70]).remove(["-3", "é"]).explain([[0]])["id"].to_pylist() == ["070"]


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda model: model.remove([1, 7]), "No row has the id 7"),
        (lambda model: model.remove([-1]), "No row has the id -1"),
        (lambda model: model.remove([True, False, False]), "True is no row id"),
        (lambda model: model.remove(["one"]), "'one' is no row id"),
        (lambda model: model.remove([0, 1]), "1 rows would be left"),
        (lambda model: model.partial_fit([[1, 2]], [1]), "2 features"),
        (lambda model: model.partial_fit([[np.nan]], [1]), "NaN in row 0"),
        (lambda model: model.partial_fit([[1]], ["1"]), "not of the type"),
        (lambda model: model.partial_fit([[1]], [5], sample_weight=[-1]), "sample_weight"),
        (lambda model: model.partial_fit([[1]], [1], shards=[0]), "cannot take shards"),
    ],
)
def test_a_wrong_update_changes_nothing(update, message):
    model = BigNNClassifier(2).fit([[0], [1], [2]], [1, 2, 2])
    with pytest.raises(ValueError, match=message):
        update(model)
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]] and model.n_samples_fit_ == 3


def test_classes_named_in_advance(tmp_path):
    model = BigNNClassifier(1, class_weight="balanced").partial_fit([[0]], [5], classes=[9, 5, 1])
    model.partial_fit(np.empty((0, 1)), []).partial_fit([[3]], [7.0]).save(tmp_path)
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0, 0]] and model.classes_.dtype.kind == "i"
    assert describe(tmp_path)["class_totals"] == [0, 1, 1, 0]
