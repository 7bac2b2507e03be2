"""Sites' votes against the oracle, which is given all the rows and their sites."""

import itertools

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from naive import Naive

from bignn import BigNNClassifier, BigNNRegressor
from bignn.sites import Council, Spec, UnlikeSitesError, combine, vote


def scattered(seed, sizes, n_classes=3):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=sum(sizes))
    X = rng.normal(size=(len(y), 3)) + 0.7 * y[:, None]
    return X, y, np.repeat(np.arange(len(sizes)), sizes), rng.normal(size=(40, 3)) + 0.7


def site_models(spec, X, y, site, weights=None):
    masks = [site == each for each in np.unique(site)]
    return [spec.fit(X[mask], y[mask], None if weights is None else weights[mask]) for mask in masks]


def fitted(X, y, k=1, **parameters):
    return BigNNClassifier(k, **parameters).fit(X, y)


@pytest.mark.parametrize("k", [2, 4, 7])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("rule", ["majority", "soft"])
def test_unequal_sites_vote_as_the_users_own_shards_do(rule, weights, k):
    X, y, site, queries = scattered(k, [20, 45, 60, 75, 100])
    spec = Spec.of(fitted(X, y, k, weights=weights, scaling=[1, 2, 0.5]), mean_rows=60)
    votes = [vote(model, queries, shares=True) for model in site_models(spec, X, y, site)]
    oracle = Naive(X, y, k, vote=rule, weights=weights, scaling=[1, 2, 0.5], shards=site)
    council = Council(votes, rule)
    assert [each.n_neighbors for each in votes] == list(oracle.ks.values())
    assert np.array_equal(council.predict(), oracle.predict(queries))
    assert np.allclose(council.predict_proba(), oracle.predict_proba(queries))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"weights": "distance", "metric": "manhattan"},
        {"weights": "optimal", "scaling": [3, 1, 0.2]},
        {"metric": "cosine", "class_weight": {0: 2.5, 1: 1, 2: 0.75}},
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_distances_give_knn_on_everyones_rows(settings, weighted):
    X, y, site, queries = scattered(1, [4, 30, 150])  # the first site has fewer rows than k
    weights = np.random.default_rng(2).choice([0.25, 1, 3], len(y)) if weighted else None
    spec = Spec.of(fitted(X, y, **settings))
    votes = [vote(model, queries, distances=12) for model in site_models(spec, X, y, site, weights)]
    for k, council in [(12, Council(votes)), (6, Council(votes, n_neighbors=6))]:
        oracle = Naive(X, y, k, sample_weight=weights, **settings)
        assert np.array_equal(council.predict(), oracle.predict(queries))
        assert np.allclose(council.predict_proba(), oracle.predict_proba(queries))


@pytest.mark.parametrize("shares", [False, True])
def test_a_site_with_shards_of_its_own_votes_its_prediction_and_sends_its_nearest_rows(shares):
    X, y, _, queries = scattered(3, [200])
    model = fitted(X, y, 3, n_shards=7)
    votes = vote(model, queries, shares=shares, distances=5)
    assert np.array_equal(combine([votes], vote="majority"), model.predict(queries))
    assert np.array_equal(combine([votes]), Naive(X, y, 5).predict(queries))


def test_the_order_of_sites_changes_nothing_even_among_equal_distances():
    rng = np.random.default_rng(0)
    X, y, queries = rng.integers(2, size=(90, 4)), rng.integers(2, size=90), rng.integers(2, size=(30, 4))
    votes = [vote(fitted(X[at::3], y[at::3]), queries, distances=3) for at in range(3)]
    assert len({combine(order).tobytes() for order in itertools.permutations(votes)}) == 1


def test_ties_within_sites_do_not_lean_to_the_first_class():
    rng = np.random.default_rng(0)
    queries = rng.random((20, 1))
    sites = [fitted(rng.random((30, 1)), np.where(rng.random(30) < 0.6, "b", "a"), 2) for _ in range(201)]
    assert (combine([vote(model, queries) for model in sites]) == "b").mean() >= 0.9


@pytest.mark.parametrize("n_a, n_b", [(1, 1), (3, 3), (500, 500), (500, 5), (5, 500)])
@pytest.mark.parametrize("shares", [False, True])
def test_sites_that_each_know_one_class_are_refused_unless_they_send_distances(n_a, n_b, shares):
    rng = np.random.default_rng(0)
    rows = [(0, "a", n_a), (0, "a", n_a), (100, "b", n_b)]
    models = [fitted(rng.normal(at, 1, (n, 1)), [label] * n) for at, label, n in rows]
    votes = [vote(model, [[100], [0]], shares=shares) for model in models]
    with pytest.raises(UnlikeSitesError, match=r"sites differ.*100% .* 0% .*--distances"):
        combine(votes)
    assert len(set(combine(votes, allow_unlike=True))) == 1  # the bias that the refusal is about
    assert combine([vote(model, [[100], [0]], distances=1) for model in models]).tolist() == ["b", "a"]


def test_a_class_that_most_sites_hardly_know_is_refused():
    rng = np.random.default_rng(0)
    models = [
        fitted(
            np.append(rng.normal(size=n_a), rng.normal(100, 1, n_b))[:, None], ["a"] * n_a + ["b"] * n_b, 5
        )
        for n_a, n_b in [(100, 1), (100, 1), (0, 5)]
    ]
    with pytest.raises(UnlikeSitesError, match="class 'b'"):
        combine([vote(model, [[100]]) for model in models])


@pytest.mark.parametrize("seed", range(5))
def test_a_random_split_is_not_blamed_for_its_rare_classes(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(900, 2)), rng.choice(12, 900, p=[0.5, 0.48] + [0.002] * 10)
    parts = np.split(np.arange(900), [15, 100, 300, 550])
    assert set(combine([vote(fitted(X[part], y[part], 9), X[:50]) for part in parts])) == {0, 1}


@pytest.mark.parametrize(
    "lists, expected",
    [
        ([[1, 2], [2, 10], [1, 10]], [1, 2, 10]),
        ([[1, 2], ["1", "x"], ["2", "x"]], ["1", "2", "x"]),
        ([["No", "Yes"], ["no", "yes"], ["No.", "Yes."]], ["No", "Yes"]),
        ([["Ab", "ab"], ["ab", "c"], ["Ab", "c"]], ["Ab", "ab", "c"]),
        ([[0, 1], [0.0, 1.0], [0, 1]], [0.0, 1.0]),
    ],
)
def test_class_lists_are_united(lists, expected):
    models = [fitted([[at], [10 + at]], labels) for at, labels in enumerate(lists)]
    council = Council([vote(model, [[-1], [20]], distances=1) for model in models])
    assert council.classes.tolist() == expected
    assert council.predict().tolist() == [expected[0], expected[-1]]


def test_different_queries_are_refused():
    X, y, site, queries = scattered(0, [50, 50])
    first, second = site_models(Spec.of(fitted(X, y)), X, y, site)
    changed = queries.copy()
    changed[17, 1] = np.nextafter(changed[17, 1], 9)
    for others in (queries[:-1], queries[::-1], changed):
        with pytest.raises(ValueError, match="site 2 and site 1 answer different queries"):
            combine([vote(first, queries), vote(second, others)])


def test_no_site_counts_twice():
    X, y, _, queries = scattered(0, [1200])
    once = vote(fitted(X[:1100], y[:1100]), queries)
    for again in (fitted(X[:1100], y[:1100], 5, n_shards=3, random_state=1), fitted(X, y)):
        with pytest.raises(ValueError, match="same site: they have the same rows"):
            combine([once, vote(again, queries)])
    with pytest.raises(ValueError, match="same site: they have the same name"):
        combine([vote(fitted(X[at::2], y[at::2]), queries, name="north") for at in range(2)])


def test_sites_with_encodings_of_their_own_may_vote_but_not_pool(tmp_path):
    frames = [
        pd.DataFrame({"size": [1, None, 9, 8], "colour": ["red", "red", "blue", "blue"]}),
        pd.DataFrame({"Colour": ["red", "pink", "blue", "blue"], "size": [2, 1, 7, 9]}),
    ]
    labels = ["low", "low", "high", "high"]
    queries = pd.DataFrame({"size": [0, 10, None], "colour": ["red", "blue", "blue"]})
    queries.to_csv(tmp_path / "queries.csv", sep=";", index=False)
    asked = [queries, tmp_path / "queries.csv"]
    votes = [vote(fitted(frame, labels), X, distances=1) for frame, X in zip(frames, asked, strict=True)]
    assert combine(votes, vote="majority").tolist() == ["low", "high", "high"]
    with pytest.raises(ValueError, match=r"do not compare.*--like"):
        combine(votes)
    spec = Spec.of(fitted(frames[0], labels))
    votes = [vote(spec.fit(frame, labels), X, distances=1) for frame, X in zip(frames, asked, strict=True)]
    assert combine(votes).tolist() == ["low", "high", "high"]


def test_what_cannot_be_had_from_the_files_is_refused():
    X, y, _, queries = scattered(0, [60])
    first, second = fitted(X[::2], y[::2]), fitted(X[1::2], y[1::2])
    plain, open_ = vote(first, queries), vote(second, queries, shares=True, distances=3)
    assert plain.shares is None and plain.nearest is None
    weighing = [{"weights": "distance"}, {"class_weight": {0: 2}}]
    by_distance, by_class = (vote(fitted(X[::2], y[::2], **each), queries, distances=3) for each in weighing)
    for attempt, cause in [
        (lambda: combine([plain, open_], vote="soft"), "site 1 .*--shares"),
        (lambda: combine([open_, plain], vote="pooled"), "site 2 .*--distances"),
        (lambda: Council([plain, open_]).predict_proba(), "site 1 .*--shares"),
        (lambda: combine([open_], n_neighbors=4), "site 1 sent 3"),
        (lambda: combine([plain], n_neighbors=4), "goes with the pooled vote"),
        (lambda: combine([vote(first, queries, distances=31)]), "more than the sites' 30 rows"),
        (lambda: combine([open_, by_distance]), "weigh neighbours differently"),
        (lambda: combine([open_, by_class]), "weighs classes differently"),
        (lambda: combine([]), "no votes"),
        (lambda: vote(first, queries[:0]), "no queries"),
        (lambda: vote(first, queries, distances=True), "distances must be"),
        (lambda: vote(BigNNRegressor(1).fit(X, y), queries), "not a BigNNRegressor"),
    ]:
        with pytest.raises(ValueError, match=cause):
            attempt()


def test_credit_among_five_unequal_sites(data_folder):
    table = pq.read_table(data_folder / "credit.parquet").to_pandas().sample(frac=1, random_state=0)
    X, y = table.drop(columns="label").to_numpy(float), table["label"].to_numpy()
    (queries, X), (truth, y) = np.split(X, [5000]), np.split(y, [5000])
    site = np.repeat(np.arange(5), [1000, 2500, 4500, 7000, 10_000])
    spec = Spec.of(
        fitted(X[site == 2], y[site == 2], 9, scaling=1 / X[site == 2].std(axis=0)), mean_rows=5000
    )
    everyone = fitted(X, y, 45, scaling=spec.scaling)
    expected = everyone.predict(queries)
    votes = [vote(model, queries, shares=True, distances=45) for model in site_models(spec, X, y, site)]
    for rule in ("majority", "soft"):
        assert np.mean(combine(votes, vote=rule) != truth) <= np.mean(expected != truth) + 0.005
    distances = everyone.kneighbors(queries, 46)[0]
    untied = distances[:, 44] < distances[:, 45]
    assert untied.mean() > 0.98
    assert np.array_equal(combine(votes)[untied], expected[untied])
