"""Every rule and option gives the oracle's answer, however the rows are packed."""

import numpy as np
import pytest
from naive import Naive, deal
from samples import rows_and_queries

from bignn import BigNNClassifier, BigNNRegressor
from bignn.shards import Ensemble, Rows, random_shards
from bignn.voting import VOTES, WEIGHTS


def draw(seed, vote, weights):
    """Rows, queries, parameters and the arguments of `fit`."""
    rng = np.random.default_rng([seed, VOTES.index(vote), WEIGHTS.index(weights)])
    # With weights that are not whole, exact ties between sums would be left to rounding.
    kind = rng.choice(["gaussian", "bits", "repeated", "integers"] if weights == "uniform" else ["float64"])
    n_rows, width = int(rng.integers(60, 900)), int(rng.integers(2, 12))
    X, queries = rows_and_queries(kind, rng, n_rows, width, 8)
    y = rng.integers(rng.choice([2, 3, 20]), size=n_rows)
    parameters = {
        "n_neighbors": int(rng.choice([1, 2, 4, 5])),
        "vote": vote,
        "weights": weights,
        "metric": str(rng.choice(["euclidean", "manhattan", "cosine"])),
        "random_state": seed,
    }
    arguments = {}
    if seed % 3 == 1:
        arguments["shards"] = rng.choice(["a", "b", "c", "d"], n_rows, p=[0.6, 0.25, 0.12, 0.03])
    else:
        parameters["n_shards"] = int(rng.choice([1, 2, n_rows // 60 + 2, n_rows // 30 + 1]))
    if seed % 4 == 2:
        arguments["sample_weight"] = rng.choice([0, 0.25, 0.5, 1, 3], n_rows)
    if vote == "selective" and seed % 2:
        parameters["n_selected"] = 2
    if seed % 5 == 3:
        parameters["scaling"] = rng.random(width)
    return X, y, queries, parameters, arguments


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("vote", VOTES)
def test_classifier(vote, weights, seed):
    X, y, queries, parameters, arguments = draw(seed, vote, weights)
    if seed % 5 == 4:
        parameters["class_weight"] = {0: 2, 1: 0.5}
    model = BigNNClassifier(**parameters, algorithm=["tree", "scan"][seed % 2]).fit(X, y, **arguments)
    oracle = Naive(X, y, **parameters, **arguments)
    predictions, probabilities = model.predict(queries), model.predict_proba(queries)

    np.testing.assert_array_equal(model.shard_votes(queries), oracle.shard_votes(queries))
    np.testing.assert_array_equal(predictions, oracle.predict(queries))
    np.testing.assert_allclose(probabilities, oracle.predict_proba(queries), atol=1e-9)
    np.testing.assert_array_equal(model.classes_[probabilities.argmax(axis=1)], predictions)

    table = model.explain(queries)
    expected = [
        (number, row, y[row], distance, oracle.shards[row])
        for number, query in enumerate(queries)
        for rows in oracle.lists(query).values()
        for row, _, distance in rows
    ]
    assert list(zip(*table.drop_columns("weight").to_pydict().values(), strict=True)) == expected
    np.testing.assert_allclose(np.bincount(table["query"], table["weight"]), 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("vote", VOTES)
def test_regressor(vote, weights, seed):
    X, y, queries, parameters, arguments = draw(seed, vote, weights)
    y = np.sqrt(y + 1.0)
    predictions = BigNNRegressor(**parameters).fit(X, y, **arguments).predict(queries)
    np.testing.assert_allclose(
        predictions, Naive(X, y, **parameters, **arguments).regress(queries), rtol=1e-9
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("vote", VOTES)
@pytest.mark.parametrize("estimator", [BigNNClassifier, BigNNRegressor])
def test_packs_and_memory_change_nothing(estimator, vote, seed):
    X, y, queries, parameters, arguments = draw(seed, vote, WEIGHTS[seed % 2])
    whole = estimator(**parameters).fit(X, y, **arguments)._ensemble
    rows, rng = whole.packs[0].rows, np.random.default_rng(seed)
    by_shard = rows.shards // 2
    cuts = [rng.integers(4, size=len(rows)), by_shard, np.where(rng.random(len(rows)) < 0.02, -1, by_shard)]
    questions = ["predictions", "explanation", "nearest"] + ["probabilities", "votes"] * bool(
        whole.recipe.n_classes
    )
    for cut, memory in zip(cuts, rng.permutation([None, 2000, 20_000]), strict=True):
        packs = [
            whole.recipe.pack(rows[cut == number], "auto", 1) for number in rng.permutation(np.unique(cut))
        ]
        for question in questions:
            parts = Ensemble(whole.recipe, packs, memory).answer(queries, question, 2, k=7)
            for part, expected in zip(parts, whole.answer(queries, question, 1, k=7), strict=True):
                np.testing.assert_array_equal(part, expected)


@pytest.mark.parametrize("vote", VOTES)
def test_thousands_of_tiny_shards(vote):
    rng = np.random.default_rng(0)
    X, queries = rows_and_queries("gaussian", rng, 9003, 4, 3)
    y = rng.integers(3, size=len(X))
    parameters = {"n_neighbors": 2, "n_shards": 3001, "vote": vote}
    model, oracle = BigNNClassifier(**parameters).fit(X, y), Naive(X, y, **parameters)
    np.testing.assert_array_equal(model.predict(queries), oracle.predict(queries))


@pytest.mark.parametrize("algorithm", ["tree", "scan"])
@pytest.mark.parametrize("k", [15, 245])
def test_radii_guessed_from_earlier_shards(algorithm, k):
    """The user's shards may be unlike each other, so that every guess is wrong."""
    rng = np.random.default_rng(k)
    X, queries = rows_and_queries("gaussian", rng, 9000, 6, 12)
    y, shards = rng.integers(2, size=len(X)), np.arange(len(X)) // 600
    for rows in (X, X * (1 + shards[:, None])):
        model = BigNNClassifier(k, algorithm=algorithm).fit(rows, y, shards=shards)
        expected = Naive(rows, y, k, shards=shards).predict_proba(queries)
        np.testing.assert_allclose(model.predict_proba(queries), expected, atol=1e-12)


@pytest.mark.parametrize("n_shards", [1, 2, 7, 64, 300, 70_000])
def test_the_split_is_balanced_and_depends_on_the_id_alone(n_shards):
    ids = np.arange(140_001)
    shards = random_shards(ids, n_shards, 5)
    assert np.ptp(np.bincount(shards)) <= 1
    some = np.random.default_rng(0).permutation(ids)[:20]
    np.testing.assert_array_equal(random_shards(some, n_shards, 5), shards[some])
    np.testing.assert_array_equal(random_shards(ids[77:999], n_shards, 5), shards[77:999])
    np.testing.assert_array_equal(shards[some], deal(some, n_shards, 5))


def test_rows_join_with_and_without_weights():
    plain = Rows(np.zeros((2, 1), np.uint8), np.arange(2), np.zeros(2, np.int32))
    weighted = Rows(np.full((1, 1), 0.5), np.array([2]), np.ones(1, np.int32), np.array([3.0]))
    joined = Rows.join([plain, weighted])
    assert (joined.X.ravel().tolist(), joined.weights.tolist()) == ([0, 0, 0.5], [1, 1, 3])
