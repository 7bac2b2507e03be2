"""Killed writers and full disks leave a whole model, and damage gives a clear error."""

import json
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import zlib
from itertools import count

import numpy as np
import pandas as pd
import pytest

import bignn
from bignn import BigNNClassifier
from bignn.store import ModelError, describe, manifest
from bignn.store.packs import file_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def algorithm():
    return "tree"


@pytest.fixture
def folder(rows, tmp_path, small_packs, algorithm):
    X, y, _ = rows
    frame = pd.DataFrame(X[:1200]).add_prefix("x").assign(y=y[:1200], key=range(1200), w=1 + X[:1200, 0])
    frame[:1150].to_parquet(tmp_path / "old.parquet")
    frame[1150:].assign(y="first").to_parquet(tmp_path / "new.parquet")
    estimator, roles = (
        BigNNClassifier(3, n_shards=3, algorithm=algorithm, n_jobs=1),
        {"id": "key", "weight_column": "w"},
    )
    bignn.fit_files(tmp_path / "old.parquet", "y", tmp_path / "model", estimator, memory=100_000, **roles)
    return tmp_path / "model"


def exit_code(function):
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    process.join(60)
    process.kill()
    return process.exitcode


def changes(folder, rows):
    other, new = BigNNClassifier(2, n_shards=5, n_jobs=1).fit(*rows[:2]), folder.parent / "new.parquet"
    return {
        "save": lambda target: (other._revisions.clear(), other.save(target)),
        "add": lambda target: bignn.add_files(target, new, n_jobs=1),
        "remove": lambda target: bignn.remove_rows(target, [1, 2, 3], n_jobs=1),
        "fit": lambda target: bignn.fit_files(
            new, "y", target, BigNNClassifier(1, n_jobs=1), drop=["key", "w"]
        ),
    }


def state(folder, queries):
    model = bignn.load(folder, n_jobs=1)
    return model.n_samples_fit_, model.predict_proba(queries).tolist()


def assert_tidy(folder):
    assert len(list(folder.iterdir())) == describe(folder)["n_packs"] + 2


@pytest.mark.parametrize("name", ["save", "add", "remove", "fit"])
def test_a_kill_at_each_step(folder, rows, name):
    change, target, queries = changes(folder, rows)[name], folder.parent / "target", rows[2][:5]
    shutil.copytree(folder, target)
    change(target)
    old, new, seen = state(folder, queries), state(target, queries), []

    def change_until(step):
        steps = count()

        def before_a_call(event, arguments):
            acts = event in ("open", "os.rename", "os.remove") and str(arguments[0]).startswith(str(target))
            if acts and next(steps) == step // 2:
                if step % 2:  # just after the call, when a new file is still empty
                    sys.setprofile(lambda *_: os.kill(os.getpid(), signal.SIGKILL))
                else:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(before_a_call)
        change(target)

    for step in count():
        shutil.rmtree(target)
        shutil.copytree(folder, target)
        code = exit_code(lambda step=step: change_until(step))
        seen.append([old, new].index(state(target, queries)))
        if not seen[-1]:
            change(target)
            assert state(target, queries) == new
            assert_tidy(target)
        if code != -signal.SIGKILL:
            break
    assert code == 0 and seen == sorted(seen) and seen.count(0) > 8 and seen.count(1) > 1


@pytest.mark.parametrize("limit", [0, 1000, 2500])
@pytest.mark.parametrize("name", ["save", "add", "remove", "fit"])
def test_no_room_to_write(folder, rows, name, limit):
    change, before = changes(folder, rows)[name], {path: path.read_bytes() for path in folder.iterdir()}
    targets = [folder, folder.parent / "fresh"] if name in ("save", "fit") else [folder]

    def fail():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit // 2 if name == "fit" else limit, -1))
        for target in targets:
            with pytest.raises(ModelError, match="cannot write: File too large"):
                change(target)

    assert exit_code(fail) == 0
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert not (folder.parent / "fresh").exists()


def test_damage_to_each_file(folder):
    files = [path for path in folder.iterdir() if path.stat().st_size]
    assert len(files) > 3
    for path in files:
        whole = path.read_bytes()
        flips = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), 397)]
        for damaged in [b"", whole[:-2], whole + b"\0", bytes(len(whole)), *flips, None]:
            path.unlink()
            if damaged is not None:
                path.write_bytes(damaged)
            with pytest.raises(ModelError, match=path.name):
                bignn.load(folder, n_jobs=1)
        path.write_bytes(whole)
    assert describe(folder, verify_packs=True)["n_rows"] == 1150


def test_a_large_model_is_checked_as_it_is_used(folder, rows, monkeypatch):
    monkeypatch.setattr("bignn.estimators.saving._CHECKED_AT_ONCE", 0)
    path = next(folder.glob("*.pack"))
    path.write_bytes(b"\1" + path.read_bytes()[1:])
    model = bignn.load(folder)
    uses = model.predict_proba, lambda _: model.save(folder.parent / "copy"), lambda _: describe(folder, True)
    for use in uses:
        with pytest.raises(ModelError, match=f"{path.name} is damaged: its checksum"):
            use(rows[2])


def test_a_newer_or_huge_manifest(folder):
    path = folder / "manifest.json"
    path.write_text(path.read_text().replace('"version": 1', '"version": 2', 1))
    for use in (bignn.load, BigNNClassifier(1).fit([[0]], [0]).save):
        with pytest.raises(ModelError, match="Upgrade bignn"):
            use(folder)
    os.truncate(path, manifest.MOST_BYTES + 1)
    with pytest.raises(ModelError, match="past the limit"):
        bignn.load(folder)
    path.write_text("[" * 100_000)
    with pytest.raises(ModelError, match="is damaged"):
        bignn.load(folder)


def seal(folder, body):
    """Write a manifest with a right checksum, so that the later checks are reached."""
    rest = json.dumps({key: body[key] for key in body if key not in ("format", "version", "crc32")})[1:]
    first = f'{{"format": "bignn model", "version": 1, "crc32": {zlib.crc32(rest.encode())},\n'
    (folder / "manifest.json").write_text(first + rest)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


ODD = [
    None,
    True,
    -1,
    0,
    1,
    2,
    31,
    2**31,
    2**62,
    10**30,
    0.5,
    1e308,
    "",
    "tree",
    "scan",
    "<f8",
    "../x",
    [],
    [1],
    {},
]


@pytest.mark.parametrize("algorithm", ["tree", "scan"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("BIGNN_FUZZ", 1))))
def test_nonsense_under_right_checksums_never_crashes(folder, rows, seed):
    bignn.add_files(folder, folder.parent / "new.parquet")
    rng, text, refused = random.Random(seed), (folder / "manifest.json").read_text(), 0
    for _ in range(150):
        body = json.loads(text)
        entry = rng.choice(body["packs"])
        path, file = folder / entry["file"], file_of(entry)
        whole = path.read_bytes()
        if rng.random() < 0.5:
            holder, key = rng.choice([*places(body), *places(entry), *places(body["rule"])])
            holder[key] = rng.choice(ODD)
        else:
            data, arrays = bytearray(whole), zip(file.arrays.values(), file.offsets(), strict=False)
            (dtype, shape), offset = rng.choice([array for array in arrays if array[0][1][0]])
            values = np.ndarray(shape, dtype, data, offset).reshape(-1)
            at = rng.randrange(len(values))
            with np.errstate(all="ignore"):
                values[at] = np.array(
                    rng.choice([-1, 0, 3, 2**31 - 1, np.nan, 1e200, values[at] + 1])
                ).astype(dtype)
            path.unlink()
            path.write_bytes(data)
            entry["crc32"] = zlib.crc32(data)
        seal(folder, body)
        try:
            model = bignn.load(folder, n_jobs=1)
        except ModelError:
            refused += 1
        else:
            assert np.isfinite(model.predict_proba(rows[2])).all()
            assert len(model.explain(rows[2])) >= len(model.predict(rows[2]))
        path.unlink()
        path.write_bytes(whole)
    assert 50 < refused < 150
