"""Comparing two fitted models."""

from numpy.testing import assert_array_equal


def assert_same_answers(model, expected, queries):
    for method in ("predict", "predict_proba", "shard_votes", "kneighbors"):
        if hasattr(expected, method):
            assert_array_equal(getattr(model, method)(queries), getattr(expected, method)(queries))
    assert model.explain(queries).equals(expected.explain(queries))
