"""Stopping early saves work, and differs from the full vote no more often than allowed."""

import numpy as np
import pytest

from bignn import BigNNClassifier, datasets
from bignn.search import Space
from bignn.shards import Ensemble
from bignn.shards.poll import Asker
from bignn.voting import Panel, Report, Rule, tally_class


def stopped_winners(votes, n_classes, chance):
    n_shards = votes.shape[1]
    rule, sizes = Rule(1, early_stop=chance), np.ones(n_shards, np.int64)
    panel = Panel(Space("euclidean", np.ones(1), 0), rule, n_classes, sizes, random=True)
    tally = tally_class(panel, "predictions")(panel, len(votes))
    tally.add(Report(np.arange(n_shards), votes))
    return tally.answer()[0]


@pytest.mark.parametrize("chance", [0.0, 0.002, 0.05])
@pytest.mark.parametrize(
    "counts", [(50, 51), (50, 50), (7, 8), (500, 501), (49, 50, 2), (33, 34, 33), (20, 20, 21, 20, 20)]
)
def test_the_bound_holds_for_a_near_tie(counts, chance):
    trials = 4_000_000 // sum(counts)
    votes = np.tile(np.repeat(np.arange(len(counts), dtype=np.int32), counts), (trials, 1))
    votes = np.random.default_rng(0).permuted(votes, axis=1)
    differing = np.mean(stopped_winners(votes, len(counts), chance) != np.argmax(counts))
    assert differing <= chance + 3 * np.sqrt(chance / trials)
    if counts == (50, 51):
        assert differing >= chance / 2  # and the boundary is no stricter than it must be


@pytest.fixture(scope="module")
def data():
    distribution = datasets.two_gaussians(4)
    return *distribution.sample(20_200, 0), distribution.sample(3000, 1)[0]


def test_shards_that_cannot_matter_are_not_asked(data, monkeypatch):
    X, y, queries = data
    asked, report = [], Asker.report

    def counted(self, step, asking):
        asked.append(len(step.shards) * len(asking))
        return report(self, step, asking)

    def share_asked(**parameters):
        model = BigNNClassifier(5, n_shards=101, **parameters).fit(X, y)
        asked.clear()
        model.predict(queries)
        return sum(asked) / 101 / len(queries)

    monkeypatch.setattr(Asker, "report", counted)
    assert 0.5 < share_asked() < 0.7
    assert 0.5 < share_asked(vote="soft") < 0.85
    assert share_asked(early_stop=1e-3) < 0.35


def test_an_early_stop_depends_on_no_batch_thread_or_pack(data):
    X, y, queries = data
    model = BigNNClassifier(5, n_shards=101, early_stop=0.2).fit(X, y)
    expected = model.predict(queries)
    assert 0 < np.mean(expected != model.predict_proba(queries).argmax(axis=1)) < 0.2
    batches = [model.set_params(n_jobs=1).predict(batch) for batch in np.array_split(queries, 77)]
    np.testing.assert_array_equal(np.concatenate(batches), expected)
    recipe, rows = model._ensemble.recipe, model._ensemble.packs[0].rows
    packs = [recipe.pack(rows[rows.shards // 7 == number], "auto", 1) for number in range(15)]
    np.testing.assert_array_equal(Ensemble(recipe, packs).answer(queries, "predictions", 3)[0], expected)


def test_the_users_own_shards_stop_only_when_certain():
    """The first 40 of these 101 shards all say a."""
    shards = np.arange(101)
    model = BigNNClassifier(1, early_stop=0.1).fit(
        np.zeros((101, 1)), np.where(shards < 40, "a", "b"), shards=shards
    )
    assert model.predict([[0]]) == ["b"]
