"""Every way of searching finds the oracle's neighbours."""

from itertools import pairwise

import numpy as np
import pytest
from naive import Naive
from samples import KINDS, rows_and_queries

from bignn.search import METRICS, Layout, Plan, Space, matrix, scan
from bignn.search.hits import HITS, new_desk
from bignn.search.vectors import MATRIX_GROUP
from bignn.shards import Ensemble, Recipe, Rows
from bignn.voting import Rule

PLANS = ("tree", "floats", "bytes", "projected floats", "projected bytes")
EDGES = [1, 2, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 511, 513, 1023, 1025]


def plan_named(name, space, rng):
    axes = None
    if name.startswith("projected") and space.metric != "manhattan":
        basis = np.linalg.qr(rng.normal(size=(space.width, space.width)))[0]
        axes = basis[: rng.integers(1, space.width, endpoint=True)].astype(np.float32, order="C")
    return Plan("tree" if name == "tree" else "scan", name.endswith("bytes"), axes, work=1e4)


def assert_exact(X, queries, k, plan, rng, metric="euclidean", scaling=None, n_shards=1, cuts=()):
    seed = int(rng.integers(2**63))
    space = Space(metric, np.ones(X.shape[1]) if scaling is None else scaling, seed)
    rows = Rows(X, np.arange(len(X)), np.zeros(len(X), np.int32))
    recipe, plan = Recipe(space, Rule(1), 1, n_shards), plan_named(plan, space, rng)
    pieces = [rows[start:end] for start, end in pairwise([0, *cuts, len(X)])]
    ensemble = Ensemble(recipe, [recipe.pack(recipe.deal(piece), plan, 2) for piece in pieces])
    ensemble.packs[0].layout.check(space, len(pieces[0]))
    distances, ids, _ = ensemble.answer(queries, "nearest", 2, k=k)
    expected = Naive(X, rows.targets, k, metric=metric, scaling=scaling, random_state=seed).kneighbors(
        queries, k
    )
    np.testing.assert_array_equal(ids, expected[1])
    np.testing.assert_array_equal(distances, expected[0])


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("kind", KINDS)
def test_hard_rows(kind, plan):
    rng = np.random.default_rng([list(KINDS).index(kind), PLANS.index(plan)])
    for metric, k in zip(METRICS, rng.permutation([1, 9, 150]), strict=True):
        width = int(rng.choice([1, 2, 3, 7, 8, 9, 16, 17, 33]))
        X, queries = rows_and_queries(kind, rng, int(rng.integers(600, 2500)), width, 7)
        scaling = rng.choice([0, 1e-3, 0.7, 1, 30], width) if rng.random() < 0.3 else None
        assert_exact(X, queries, int(k), plan, rng, metric, scaling, n_shards=int(rng.choice([1, 1, 4])))


@pytest.mark.parametrize("kind", KINDS)
def test_later_packs_are_searched_as_far_as_the_kth_row_so_far(kind):
    rng = np.random.default_rng(list(KINDS).index(kind))
    for plan in PLANS:
        X, queries = rows_and_queries(kind, rng, 2000, int(rng.choice([2, 9, 33])), 9)
        k, metric = int(rng.choice([1, 9, 40, 300])), str(rng.choice(METRICS))
        assert_exact(X, queries, k, plan, rng, metric, n_shards=int(rng.choice([1, 3])), cuts=[100, 900, 903])


@pytest.mark.parametrize("kind", KINDS)
def test_hard_wide_rows(kind):
    """These are scored in halves, or on a matrix unit, where the processor can."""
    rng = np.random.default_rng(list(KINDS).index(kind))
    for plan in PLANS[1:]:
        width, k = int(rng.choice([61, 64, 65, 100, 128, 129, 197])), int(rng.choice([1, 9, 150]))
        X, queries = rows_and_queries(
            kind, rng, int(rng.integers(600, 1200)), width, int(rng.integers(1, 24))
        )
        metric = str(rng.choice(["euclidean", "euclidean", "cosine"]))
        assert_exact(X, queries, k, plan, rng, metric, n_shards=int(rng.choice([1, 3])))


@pytest.mark.parametrize("plan", ["floats", "bytes"])
def test_wide_rows_whose_rounding_errors_all_point_one_way(plan):
    """Equal columns make the errors add up to their bound, and rows that nearly tie leave no slack."""
    rng = np.random.default_rng(7)
    for place in 1 + np.linspace(0, 1 / 64, 9) + 1e-4:  # across a step of the codes
        along = np.concatenate([place + 1e-4 * rng.random(300), 2 + 1e-4 * rng.random(20), [901.7]])
        X = np.outer(rng.permutation(np.append(along, -along)), np.ones(64))
        assert_exact(X, np.outer(np.append(0, rng.uniform(-1.4, 1.4, 15)), np.ones(64)), 3, plan, rng)


@pytest.mark.parametrize("as_bytes", [True, False])
@pytest.mark.parametrize("width", [18, 64, 100, 530])
def test_narrow_or_wide_most_rows_are_ruled_out(width, as_bytes, monkeypatch):
    """A filter that let everything through would be exact too."""
    desks = []
    monkeypatch.setattr(scan, "new_desk", lambda *needs: desks.append(new_desk(*needs)) or desks[-1])
    X, queries = rows_and_queries("gaussian", np.random.default_rng(6), 6000, width, 17)
    rows, space = (
        Rows(X, np.arange(len(X)), np.zeros(len(X), np.int32)),
        Space("euclidean", np.ones(width), 0),
    )
    Ensemble.build(Recipe(space, Rule(1), 1), rows, Plan("scan", as_bytes), 1).answer(
        queries, "nearest", 1, k=1
    )
    assert 0 < sum(desk.work[HITS] for desk in desks) < len(queries) * len(X) / 20
    assert (len(desks[0].codes) == MATRIX_GROUP) == (width > 60 and matrix.allowed())


@pytest.mark.parametrize("plan", PLANS)
def test_sizes_at_the_edges_of_tiles(plan):
    rng = np.random.default_rng(1)
    for n_rows in EDGES:
        X, queries = rows_and_queries(
            "gaussian", rng, n_rows, int(rng.choice(EDGES[:11])), int(rng.integers(1, 14))
        )
        for k in {1, min(n_rows, 16), min(n_rows, 17), n_rows}:
            assert_exact(X, queries, k, plan, rng)


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("kind", ["gaussian", "far clusters", "repeated", "heavy tails"])
def test_many_blocks_and_levels(kind, plan):
    rng = np.random.default_rng(2)
    X, queries = rows_and_queries(kind, rng, 40_000, 5, 12)
    assert_exact(X, queries, 20, plan, rng)


@pytest.mark.parametrize("plan", PLANS)
def test_queries_far_from_every_row(plan):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(1000, 6))
    assert_exact(X, X[:12] * 10.0 ** np.arange(0, 144, 12)[:, None], 5, plan, rng)


@pytest.mark.parametrize("plan", PLANS[:3])
def test_a_large_batch_is_answered_in_its_own_order(plan):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(50_000, 3))
    space = Space("euclidean", np.ones(3), 0)
    rows = Rows(X, np.arange(len(X)), np.zeros(len(X), np.int32))
    ensemble = Ensemble.build(Recipe(space, Rule(1), 1), rows, plan_named(plan, space, rng), 2)
    np.testing.assert_array_equal(ensemble.answer(X[:3000], "nearest", 2, k=1)[1][:, 0], np.arange(3000))


def test_a_damaged_layout_is_refused():
    space, X = Space("euclidean", np.ones(2), 0), np.random.default_rng(5).normal(size=(3000, 2))
    rows = Rows(X, np.arange(len(X)), np.zeros(len(X), np.int32))
    layout = Ensemble.build(Recipe(space, Rule(1), 1, 3), rows, "tree").packs[0].layout
    edges = layout.edges.copy()
    edges[0, 5] = 10**6
    for change in [
        {"bounds": layout.bounds[:-1]},
        {"edges": edges},
        {"edges": layout.edges[1:]},
        {"leaf": 0},
    ]:
        with pytest.raises(ValueError, match=r"segments|index"):
            Layout(**vars(layout) | change).check(space, len(X))
