"""bignn and its peers behind one face: a function that fits a workload and returns its `predict`."""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import bignn

from .workloads import Workload

Predict = Callable[[NDArray], NDArray]


@dataclass(frozen=True)
class Contender:
    name: str
    fit: Callable[[Workload, int], Predict]  # given the number of threads
    module: str = "bignn"
    batched: bool = True  # whether it needs hundreds of queries a call to reach its steady rate
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def is_peer(self) -> bool:
        return self.module != "bignn"


def classifier(workload: Workload, threads: int, **overrides: Any) -> Any:
    parameters = {"n_neighbors": workload.n_neighbors, "n_shards": workload.n_shards, "n_jobs": threads}
    if workload.early_stop:
        parameters["early_stop"] = workload.early_stop
    if workload.manhattan:
        parameters["metric"] = "manhattan"
    return bignn.BigNNClassifier(**parameters | overrides)


def ours(name: str = "bignn", environment: dict[str, str] | None = None, **overrides: Any) -> Contender:
    return Contender(name, partial(_bignn, **overrides), environment=environment or {})


def _bignn(workload: Workload, threads: int, **overrides: Any) -> Predict:
    parameters, (X, y) = workload.parameters | overrides, workload.data[:2]
    weighted, regressor = (parameters.pop(name, False) for name in ("sample_weight", "regressor"))
    model = classifier(workload, threads, **parameters)
    if weighted:
        return model.fit(X, y, np.random.default_rng(0).uniform(0.5, 1.5, len(X))).predict
    if regressor:
        model = bignn.BigNNRegressor(workload.n_neighbors, n_jobs=threads)
    if workload.denoised:
        model = bignn.DenoisedBigNNClassifier(teacher=model, n_jobs=threads)
    return model.fit(X, y).predict


def commonest(votes: NDArray, n_classes: int) -> NDArray:
    """Give each row's commonest label, the least of them where they tie."""
    if n_classes == 2:
        return (2 * votes.sum(axis=1) > votes.shape[1]).astype(votes.dtype)
    votes, places = np.sort(votes, axis=1), np.arange(votes.shape[1])
    run_starts = np.maximum.accumulate(np.where(np.diff(votes, prepend=-1) != 0, places, 0), axis=1)
    return votes[np.arange(len(votes)), (places - run_starts).argmax(axis=1)]


def _voting(search: Callable[[NDArray], NDArray], y: NDArray) -> Predict:
    n_classes = int(y.max()) + 1
    labels = y.astype(np.min_scalar_type(-n_classes))  # narrow, so that looking them up stays in the cache
    return lambda queries: commonest(labels.take(search(queries)).reshape(len(queries), -1), n_classes)


def _scikit(module: str, algorithm: str, X: NDArray, y: NDArray, k: int, p: int, threads: int) -> Predict:
    model = importlib.import_module(module).KNeighborsClassifier(k, algorithm=algorithm, p=p, n_jobs=threads)
    return model.fit(X, y).predict


def _faiss(X: NDArray, y: NDArray, k: int, p: int, threads: int, always_blas: bool = False) -> Predict:
    import faiss

    faiss.omp_set_num_threads(threads)
    if always_blas:
        faiss.cvar.distance_compute_blas_threshold = 0  # a global, but each contender has its own process
    index = faiss.IndexFlatL2(X.shape[1]) if p == 2 else faiss.IndexFlat(X.shape[1], faiss.METRIC_L1)
    index.add(X)
    return _voting(lambda queries: index.search(queries, k)[1], y)


def _napf(X: NDArray, y: NDArray, k: int, p: int, threads: int) -> Predict:
    import napf

    tree = napf.KDT(X, metric=p, nthread=threads)
    return _voting(lambda queries: tree.knn_search(queries, k, min(threads, len(queries)))[1], y)


def _pykdtree(X: NDArray, y: NDArray, k: int, p: int, threads: int) -> Predict:
    from pykdtree.kdtree import KDTree

    if p != 2:
        raise ValueError("only the Euclidean distance is offered")
    tree = KDTree(X)
    return _voting(lambda queries: tree.query(queries, k, sqr_dists=True)[1], y)


def _scipy(X: NDArray, y: NDArray, k: int, p: int, threads: int) -> Predict:
    from scipy.spatial import KDTree

    tree = KDTree(X)
    return _voting(lambda queries: tree.query(queries, k, p=p, workers=min(threads, len(queries)))[1], y)


def _sharded(fit_shard: Callable[..., Predict], workload: Workload, threads: int) -> Predict:
    """A peer's bigNN: one index a shard, and a NumPy vote."""
    shards = [
        fit_shard(X, y, workload.n_neighbors, 2 - workload.manhattan, threads) for X, y in workload.shards()
    ]
    if len(shards) == 1:
        return shards[0]
    n_classes = int(workload.data.y.max()) + 1
    return lambda queries: commonest(np.column_stack([predict(queries) for predict in shards]), n_classes)


def _peer(name: str, module: str, fit_shard: Callable[..., Predict], batched: bool = False) -> Contender:
    return Contender(name, partial(_sharded, fit_shard), module, batched)


_INTELEX, _SKLEARN = "sklearnex.neighbors", "sklearn.neighbors"
PEERS = {
    peer.name: peer
    for peer in (
        _peer("intelex-brute", _INTELEX, partial(_scikit, _INTELEX, "brute"), batched=True),
        _peer("intelex-tree", _INTELEX, partial(_scikit, _INTELEX, "kd_tree"), batched=True),
        _peer("faiss", "faiss", _faiss, batched=True),
        _peer("faiss-blas", "faiss", partial(_faiss, always_blas=True), batched=True),
        _peer("napf", "napf", _napf),
        _peer("pykdtree", "pykdtree.kdtree", _pykdtree),
        _peer("scipy", "scipy.spatial", _scipy),
        _peer("sklearn-brute", _SKLEARN, partial(_scikit, _SKLEARN, "brute"), batched=True),
        _peer("sklearn-tree", _SKLEARN, partial(_scikit, _SKLEARN, "kd_tree")),
    )
}


def is_installed(peer: Contender) -> bool:
    return importlib.util.find_spec(peer.module.partition(".")[0]) is not None
