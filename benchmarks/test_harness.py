"""The harness must be right for its figures to mean anything. Run with `pytest benchmarks`."""

import os
import time
from contextlib import closing

import numpy as np
import pytest
from scipy.stats import mode
from sklearn.neighbors import KNeighborsClassifier

from .contenders import PEERS, Contender, commonest, is_installed
from .oracle import acceptable_labels
from .race import Settings, race
from .worker import Bench, Failure, Worker
from .workloads import KINDS, Workload, shaped

QUICK = Settings(threads=1, runs=1, seconds=0.01, limit=None)


@pytest.mark.parametrize(("n_classes", "n_votes"), [(2, 1), (2, 4), (3, 1), (5, 6), (100, 301)])
def test_the_vote_is_the_mode(n_classes, n_votes):
    votes = np.random.default_rng(0).integers(n_classes, size=(200, n_votes), dtype=np.int8)
    assert np.array_equal(commonest(votes, n_classes), mode(votes, axis=1).mode)


def test_the_oracle_accepts_one_label_where_nothing_ties():
    X, y, queries, _ = shaped("gaussian", 500, 5, 2, seed=0)
    expected = KNeighborsClassifier(5).fit(X, y).predict(queries[:200])
    assert np.array_equal(acceptable_labels([(X, y)], queries[:200], 5, 2), np.eye(2, dtype=bool)[expected])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([0, 1, 0, 1], [True, True]), ([0, 0, 1, 1], [True, False])],
    ids=["open", "settled"],
)
def test_the_oracle_accepts_either_side_of_a_tie_that_matters(labels, expected):
    shard = np.array([[0.0], [1], [2], [-2]]), np.array(labels)
    assert acceptable_labels([shard], np.zeros((1, 1)), 3, 2).tolist() == [expected]


@pytest.mark.parametrize("kind", KINDS)
def test_shapes_are_learnable_but_noisy(kind):
    X, y, queries, labels = shaped(kind, 5000, 4, 2, seed=0)
    assert 0.17 < 1 - KNeighborsClassifier(51).fit(X, y).score(queries[:3000], labels[:3000]) < 0.26


def always_zero(workload, threads):
    return lambda queries: np.zeros(len(np.sort(queries)), dtype=int)


def test_right_peers_pass_the_check_and_a_wrong_one_fails():
    peers = list(filter(is_installed, PEERS.values()))
    workload = Workload(shaped("gaussian", 1800, 30, 3, seed=0), n_neighbors=5, n_shards=9)
    outcome = race(workload, [], [*peers, Contender("wrong", always_zero, "numpy")], QUICK)
    verdicts = {timing.name: timing.correct for timing in outcome.timings}
    assert verdicts == {peer.name: True for peer in peers} | {"wrong": False}


@pytest.mark.parametrize(
    ("fit", "limit", "cause"),
    [
        (lambda *_: time.sleep(60), 0.1, "no build within"),
        (lambda *_: os._exit(3), None, "status 3"),
        (lambda *_: 1 / 0, None, "ZeroDivisionError"),
    ],
)
def test_a_peer_that_hangs_dies_or_raises_is_reported(fit, limit, cause):
    worker = Worker(Contender("peer", fit, "numpy"), Workload(shaped("gaussian", 10, 300, 2, seed=0), 1), 1)
    with closing(worker), pytest.raises(Failure, match=cause):
        worker.ask(Bench.build, limit=limit)
