import pytest

import bignn


@pytest.mark.parametrize("n_shards", [1, 5])
def test_a_teacher_on_a_cluster_gives_the_same_model(client, n_shards, tmp_path):
    X, y = bignn.datasets.two_gaussians(2).sample(4000)
    teacher = bignn.BigNNClassifier(9, n_shards=n_shards).fit(X, y, sample_weight=1 + y)
    teacher.save(tmp_path / "teacher")
    small, expected = bignn.load(tmp_path / "teacher", client).denoise(), teacher.denoise()
    assert small.explain(X[:50]).equals(expected.explain(X[:50]))
    assert (small.n_subsamples_, small.teacher_error_) == (9, expected.teacher_error_)
