"""A cluster gives exactly the local answers."""

from functools import partial

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import psutil
import pytest
from answers import assert_same_answers
from numpy.testing import assert_array_equal

import bignn
from bignn import BigNNClassifier, BigNNRegressor, DenoisedBigNNClassifier
from bignn.cluster import connect, jobs, worker
from bignn.voting import VOTES

#: The table makes about ten packs in this much memory, whose indexes take three workers to hold.
SMALL = 100_000


@pytest.mark.parametrize(
    "estimator",
    [
        *(BigNNClassifier(4, n_shards=21, vote=vote) for vote in VOTES),
        BigNNClassifier(3, n_shards=61, early_stop=0.2),
        BigNNClassifier(5, n_shards=2, weights="distance", class_weight="balanced", metric="manhattan"),
        BigNNClassifier(7, weights="optimal"),
        BigNNRegressor(4, n_shards=21),
        BigNNRegressor(4, n_shards=21, vote="selective"),
    ],
    ids=lambda estimator: " ".join(repr(estimator).split()),
)
def test_every_rule(client, table, queries, tmp_path, estimator):
    X, y, files = table
    estimator.fit(X, y).predict(queries)  # first, so that the workers find the kernels compiled
    shared_out = bignn.fit_files(files, "y", tmp_path, estimator, client, memory=SMALL)
    assert len(shared_out._ensemble._teams(client.nthreads())) == 1
    assert_same_answers(shared_out, estimator, queries[:8])  # in so little memory, each may be a batch
    for model in (shared_out, bignn.load(tmp_path, client)):
        assert_array_equal(model.predict(queries), estimator.predict(queries))


@pytest.mark.parametrize("n_workers", [1, 2, 3])
@pytest.mark.parametrize("memory", [SMALL, None])
def test_chunks_of_queries_on_few_workers(client, table, queries, tmp_path, monkeypatch, n_workers, memory):
    X, y, files = table
    estimator, look = BigNNClassifier(4, n_shards=21), jobs.Dispatcher.look
    bignn.fit_files(files, "y", tmp_path, estimator, memory=SMALL)

    def look_at_few(self):
        look(self)
        self.threads = dict(list(self.threads.items())[:n_workers])

    monkeypatch.setattr(jobs.Dispatcher, "look", look_at_few)
    model = bignn.load(tmp_path, client, memory=memory)
    answers = [model.predict(chunk) for chunk in np.split(queries, [1, 1, 61])]
    assert list(map(len, answers)) == [1, 0, 60, 29]
    assert_array_equal(np.concatenate(answers), estimator.fit(X, y).predict(queries))


def test_own_shards_weights_ids_and_updates(client, table, queries, tmp_path):
    X, y, _ = table
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y, key=[f"r{n}" for n in range(len(X))])
    frame = frame.assign(
        site=rng.choice(list("pqr"), len(X), p=[0.7, 0.2, 0.1]), w=rng.choice([0, 0.5, 2], len(X))
    )
    frame.to_parquet(tmp_path / "rows.parquet")
    roles = {"id": "key", "shard_column": "site", "weight_column": "w", "memory": SMALL}
    models = [
        bignn.fit_files(tmp_path / "rows.parquet", "y", tmp_path / name, BigNNClassifier(5), where, **roles)
        for name, where in [("here", None), ("there", client)]
    ][::-1]
    new = frame[:40].assign(key="new")
    for model in models:
        model.partial_fit(new, new["y"] - 1, shards=["a"] * 40).remove(frame["key"][frame["w"] > 0][:3])
    assert_same_answers(*models, queries[:20])
    models[0].save(tmp_path / "copy")
    assert_same_answers(models[0].remove(["new"]), models[1].remove(["new"]), queries[:8])


def test_tuning_and_denoising(client, table, queries, tmp_path):
    X, y, files = table
    model, expected = (
        bignn.fit_files(files, "y", tmp_path / "tuned", client=client),
        BigNNClassifier().fit(X, y),
    )
    assert_array_equal(model.predict_proba(queries), expected.predict_proba(queries))
    small = DenoisedBigNNClassifier(BigNNClassifier(4, n_shards=21), theta=0.6)
    model = bignn.fit_files(files, "y", tmp_path / "small", small, client, memory=SMALL)
    assert_same_answers(model, small.fit(X, y), queries)


def test_dask_arrays_and_frames(client, table, queries, tmp_path):
    X, y, _ = table
    estimator = BigNNClassifier(4, n_shards=5)
    rows = dask.array.from_array(X, chunks=(700, 3))
    model = bignn.fit_files(rows, dask.array.from_array(y, chunks=2500), tmp_path, estimator, client)
    assert_same_answers(model, estimator.fit(X, y), queries)

    frame = pd.DataFrame({"id": range(len(X)), "colour": np.where(X[:, 1] > 5, "red", None), "a": X[:, 0]})
    frame["size"] = pd.Categorical(X[:, 2].astype(int))
    rows = dask.dataframe.from_pandas(frame.assign(y=y), npartitions=4)
    model = bignn.fit_files(rows, "y", tmp_path, estimator, client)
    assert_same_answers(model, estimator.fit(frame, y), frame[::97])
    assert not list(tmp_path.glob("*.scratch"))

    with pytest.raises(ValueError, match="NaN in row 4000, column 0"):
        broken = np.where(np.arange(len(X))[:, None] == 4000, np.nan, X)
        bignn.fit_files(dask.array.from_array(broken, chunks=700), y, tmp_path, estimator, client)
    with pytest.raises(ValueError, match="needs client="):
        bignn.fit_files(rows, "y", tmp_path)


def bytes_between_workers(client, work):
    client.run(lambda dask_worker: dask_worker.transfer_outgoing_log.clear())
    work()
    sent = client.run(lambda dask_worker: sum(e["compressed"] for e in dask_worker.transfer_outgoing_log))
    return sum(sent.values())


def test_traffic_does_not_grow_with_the_rows(client, tmp_path):
    rng, moved = np.random.default_rng(3), []
    queries = rng.normal(size=(1000, 2))
    for n_rows in (10_000, 40_000):
        X = rng.normal(size=(n_rows, 2)).astype(np.float32)
        np.save(tmp_path / "rows.npy", np.column_stack([X, X[:, 0] > 0]))
        estimator = BigNNClassifier(3, n_shards=101)
        bignn.fit_files(tmp_path / "rows.npy", "last", tmp_path / "model", estimator, memory=SMALL)
        model = bignn.load(tmp_path / "model", client, memory="100MB")
        model._ensemble._teams = lambda workers: [list(workers)]
        model.predict(queries[:1])
        moved.append(bytes_between_workers(client, partial(model.predict, queries)))
    assert 0 < moved[1] < 1.15 * moved[0]


@pytest.mark.parametrize(("early_stop", "most"), [(0.0, 60), (1e-3, 20)])
def test_stopping_early_asks_fewer_shards(client, table, tmp_path, early_stop, most):
    estimator = BigNNClassifier(9, n_shards=101, early_stop=early_stop)
    X = table[0]
    np.save(tmp_path / "rows.npy", np.column_stack([X, X[:, 0] > 5]))
    bignn.fit_files(tmp_path / "rows.npy", "last", tmp_path / "model", estimator, memory=SMALL)
    model, clear = bignn.load(tmp_path / "model", client, memory=SMALL), X[X[:, 0] == 0][:50]

    def watch():
        worker.Asker.asked, worker.Asker.plain = [], worker.Asker.report

        def report(self, step, asking):
            self.asked.append(len(step.shards) * len(asking))
            return self.plain(step, asking)

        worker.Asker.report = report

    def stop_watching():
        worker.Asker.report = worker.Asker.plain
        return sum(worker.Asker.asked)

    client.run(watch)
    predictions = model.predict(clear)
    asked = sum(client.run(stop_watching).values()) / len(clear)
    assert not predictions.any() and most / 4 < asked < most


def test_workers_keep_their_own_indexes_and_the_client_reads_no_rows(client, table, queries, tmp_path):
    bignn.fit_files(table[2], "y", tmp_path, BigNNClassifier(4, n_shards=21), memory=SMALL)
    model = bignn.load(tmp_path, client, memory=180_000)

    def indexes():
        model.predict_proba(queries)
        key = model._ensemble._version.result().key
        return client.run(
            lambda: {n: id(p._index) for n, p in enumerate(worker._models[key].packs) if p._index}
        )

    first = indexes()
    assert sorted(number for held in first.values() for number in held) == list(
        range(len(model._ensemble.packs))
    )
    assert indexes() == first
    assert all(pack.doubt and not pack._index for pack in model._ensemble.packs)


def test_a_local_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(lambda: psutil.Process().pid).values())]
    listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 4 and set(listening) == {"127.0.0.1"}


@pytest.mark.parametrize("where", ["local", "local:0", "local:two", "local:100000"])
def test_a_wrong_number_of_workers(where):
    with pytest.raises(ValueError, match="local:N needs"), connect(where):
        pass
