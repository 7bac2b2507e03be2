"""Threads, processes, interruptions, memory and other processors."""

import multiprocessing
import os
import pickle
import platform
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from bignn import BigNNClassifier
from bignn.search import matrix
from bignn.search.compiling import AMX, FEATURES, HALF_PRODUCTS, VNNI

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 24)).astype(np.float32)
    return X, (X[:, 0] + rng.normal(size=len(X)) > 0).astype(int), rng.normal(size=(1000, 24))


@pytest.fixture(scope="module")
def model(data):
    return BigNNClassifier(9, n_shards=5, n_jobs=2).fit(*data[:2])


def test_threads_may_predict_at_once(model, data):
    fresh = pickle.loads(pickle.dumps(model))  # so that they also race to build the index
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(fresh.predict_proba, np.array_split(data[2], 8)))
    np.testing.assert_array_equal(np.vstack(answers), model.predict_proba(data[2]))


@linux
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_may_predict(model, data):
    expected = model.predict(data[2])
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int((model.predict(data[2]) != expected).any()))
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("n_shards", [1, 5])
@pytest.mark.parametrize("algorithm", ["scan", "tree"])
def test_threads_share_the_search_of_a_few_queries(algorithm, n_shards):
    rng = np.random.default_rng(0)
    X, y = rng.integers(256, size=(100_000, 256), dtype=np.uint8), rng.integers(2, size=100_000)
    model = BigNNClassifier(40, n_shards=n_shards, algorithm=algorithm, n_jobs=3).fit(X, y)
    assert most_threads(model.predict_proba, X[:12]) > 1
    shared = model.predict_proba(X[:12]), model.kneighbors(X[:12])
    model.set_params(n_jobs=1)
    np.testing.assert_equal(shared, (model.predict_proba(X[:12]), model.kneighbors(X[:12])))


@pytest.mark.parametrize("k", [1, 40])
def test_threads_share_the_search_of_added_rows(k):
    rng = np.random.default_rng(0)
    X, y = rng.integers(256, size=(110_000, 256), dtype=np.uint8), rng.integers(2, size=110_000)
    whole = BigNNClassifier(k, algorithm="scan", n_jobs=3).fit(X, y)
    grown = clone(whole).fit(X[:100_000], y[:100_000]).partial_fit(X[100_000:], y[100_000:])
    queries = X[::10_000]
    assert most_threads(grown.kneighbors, queries) > 1
    np.testing.assert_equal(grown.kneighbors(queries), whole.kneighbors(queries))


def most_threads(function, *arguments):
    """The most threads at once during a call, the caller's included."""
    before, counts = threading.active_count(), [1]
    threading.setprofile(
        lambda *_: (counts.append(threading.active_count() - before + 1), sys.setprofile(None))
    )
    try:
        function(*arguments)
    finally:
        threading.setprofile(None)
    return max(counts)


def fit_and_predict(n_jobs, X, y, queries):
    BigNNClassifier(5, n_jobs=n_jobs).fit(X, y).predict(queries)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_n_jobs_is_obeyed(data, n_jobs):
    assert most_threads(fit_and_predict, n_jobs, *data) == n_jobs


@linux
def test_a_limit_of_one_processor_is_obeyed(data):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert most_threads(fit_and_predict, None, *data) == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_the_jobs_of_a_grid_search_share_the_processors(data):
    search = GridSearchCV(
        BigNNClassifier(),
        {"n_neighbors": [3]},
        scoring=lambda model, X, y: most_threads(model.predict, X),
        cv=2,
        n_jobs=2,
        refit=False,
    )
    assert search.fit(data[0][:8000], data[1][:8000]).best_score_ <= max(1, os.cpu_count() // 2)


@linux
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_stops_predict_and_leaves_the_model_usable(model, data, n_jobs):
    model = pickle.loads(pickle.dumps(model)).set_params(n_jobs=n_jobs)
    expected, threads = model.predict(data[2]), set(threading.enumerate())
    endless = np.broadcast_to(np.ones(24, np.uint8), (10**7, 24))
    timer = threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.predict(endless)
    timer.join()
    assert set(threading.enumerate()) <= threads
    np.testing.assert_array_equal(model.predict(data[2]), expected)


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_mapped_file_of_bytes_is_read_in_blocks(tmp_path):
    queries = np.lib.format.open_memmap(tmp_path / "queries.npy", "w+", np.uint8, (2_000_000, 64))
    queries[1::2] = 250  # in eight bits, 250 would be nearer to 0 than to 200
    model = BigNNClassifier(1, n_jobs=2).fit(np.array([[0] * 64, [200] * 64], np.uint8), [False, True])
    model.predict(queries[:2])
    answers, peak = peak_bytes(model.predict, np.load(tmp_path / "queries.npy", mmap_mode="r"))
    assert not answers[::2].any() and answers[1::2].all()
    assert peak < queries.nbytes / 2


@pytest.mark.parametrize("parameters", [{}, {"n_shards": 3}, {"n_shards": 3, "vote": "soft"}])
def test_predict_holds_no_table_of_queries_and_classes(parameters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    model = BigNNClassifier(3, n_jobs=2, **parameters).fit(X, np.arange(len(X)) % 5000)
    model.predict(X[:1000])
    assert peak_bytes(model.predict, X)[1] < len(X) * 5000 * 8 / 4


def test_a_region_of_light_rows_takes_bounded_memory():
    X = np.random.default_rng(0).random((100_000, 2))
    light = X[:, 0] < 0.4
    model = BigNNClassifier(5, n_jobs=1).fit(X, light, np.where(light, 1e-6, 1))
    model.predict(X[:2])
    answers, peak = peak_bytes(model.predict, X[X[:, 0] < 0.05][:300])
    assert not answers.any()  # the heavy rows decide, though some 30,000 light ones are nearer
    assert peak < 500e6


def python(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


@linux
@pytest.mark.skipif(
    not hasattr(numba.config, "CACHE_LOCATOR_CLASSES"), reason="needs a later Numba to set up"
)
def test_with_nowhere_to_cache(tmp_path):
    # Root can write anywhere but under a file.
    (tmp_path / "file").touch()
    script = """
import bignn
from bignn.voting.counting import count_classes
print(bignn.BigNNClassifier(1).fit([[0], [9]], ["a", "b"]).predict([[8]])[0], count_classes.stats.cache_path)
"""
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert python("-c", script, **nowhere).split() == ["b", "None"]


AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+sse4.2"
BUILDS = {
    "bounds checked": {"NUMBA_BOUNDSCHECK": "1"},
    "AVX2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": AVX2},
    "generic": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}


@pytest.mark.parametrize("build", BUILDS)
def test_the_oracle_agrees_with_other_builds(build):
    if build == "AVX2" and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("needs an x86 processor")
    files = [str(Path(__file__).with_name(name)) for name in ("test_search.py", "test_voting.py")]
    built = python(
        "-c", "from bignn.search.compiling import *; print(CHECKED or not AVX512)", **BUILDS[build]
    )
    assert built.strip() == "True"
    python("-m", "pytest", "-qx", "-p", "no:cacheprovider", *files, **BUILDS[build])


@linux
@pytest.mark.skipif(
    AMX or not (VNNI and HALF_PRODUCTS),
    reason="needs AVX-512 VNNI and BF16, and a real unit is tested as it is",
)
def test_the_oracle_agrees_with_an_emulated_matrix_unit():
    tests = Path(__file__).parent
    build = {
        "NUMBA_CPU_FEATURES": ",".join(
            f"+{name}" for name in sorted(FEATURES | {"amx-tile", "amx-int8", "amx-bf16"})
        ),
        "PYTHONPATH": str(tests),
    }
    run = ["-m", "pytest", "-qxs", "-p", "no:cacheprovider", str(tests / "test_search.py"), "-k"]
    python(*run, "wide", "-p", "emulated_amx", **build)
    python(*run, "ruled_out", **build)  # the system refuses the unit here, and any use of it would be fatal


@pytest.mark.skipif(not matrix.allowed(), reason="needs AMX")
def test_the_matrix_unit_can_be_switched_off():
    script = "from bignn.search.matrix import depth_for; print(depth_for(32))"
    assert [python("-c", script, BIGNN_AMX=setting).strip() for setting in "10"] == ["16", "0"]
