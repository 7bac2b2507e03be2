"""Vote files and specs come from other people."""

import gzip
import json
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from bignn import BigNNClassifier
from bignn.sites import Council, Spec, Votes, combine, vote

KEPT = Path(__file__).with_name("version-1")
ROWS = pa.table({"size": [1.0, 2.0, 4.0, 8.0, 9.0], "colour": ["red", "red", "blue", "blue", "red"]})
LABELS = ["low", "low", "low", "high", "high"]
QUERIES = pa.table({"size": [0.0, 7.0, 12.0], "colour": ["red", "blue", "red"]})
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    2**40,
    2**70,
    0.5,
    1e308,
    float("nan"),
    "",
    "\ud800",
    [],
    [[]],
    [1, "a"],
    {},
]


def parts(path):
    line, _, arrays = gzip.decompress(path.read_bytes()).partition(b"\n")
    return json.loads(line), arrays


def rewritten(path, record, arrays):
    path.write_bytes(gzip.compress(json.dumps(record).encode() + b"\n" + arrays))
    return path


def spoil(record, rng):
    """Put an odd value at some depth."""
    key = rng.choice(list(record)) if isinstance(record, dict) else rng.randrange(len(record))
    if isinstance(record[key], dict | list) and record[key] and rng.random() < 0.8:
        spoil(record[key], rng)
    elif rng.random() < 0.1:
        del record[key]
    else:
        record[key] = rng.choice(ODD_VALUES)


def test_files_of_version_1_open_and_combine_with_new_ones():
    old, spec = Votes.load(KEPT / "north.votes"), Spec.load(KEPT / "spec.json")
    assert (old.name, old.classes, old.class_counts) == ("north", ["high", "low"], [2, 3])
    assert np.allclose(old.shares, [[0, 1], [2 / 3, 1 / 3], [2 / 3, 1 / 3]])
    assert np.allclose(old.nearest.distances, [[1, 2], [1, 6**0.5], [3, 18**0.5]])
    assert (spec.n_neighbors, spec.mean_rows, spec.scaling) == (3, 5, [1, 1, 1])
    south = spec.fit(pa.table({"size": [11.5, 12.5], "colour": ["red", "red"]}), ["huge", "huge"])
    assert combine([old, vote(south, QUERIES, distances=2)]).tolist() == ["low", "high", "huge"]
    with pytest.raises(ValueError, match="same site"):
        combine([old, vote(spec.fit(ROWS, LABELS), QUERIES)])


def test_a_plain_vote_file_holds_what_the_manual_lists_and_no_more(tmp_path):
    vote(BigNNClassifier(3).fit(ROWS, LABELS), QUERIES).save(tmp_path / "votes")
    record, arrays = parts(tmp_path / "votes")
    assert len(record.pop("rows_digest")) == 16 and len(record.pop("query_digests")) == 2
    assert record == {
        "format": "bignn votes",
        "version": 1,
        "name": None,
        "classes": ["high", "low"],
        "class_counts": [2, 3],
        "n_neighbors": 3,
        "n_queries": 3,
        "shares": False,
        "nearest": None,
    }
    assert np.frombuffer(arrays, "<i4").tolist() == [1, 0, 0]


def test_saving_loses_nothing(tmp_path):
    model = BigNNClassifier(2, class_weight={"low": 2}).fit(ROWS, LABELS, sample_weight=[1, 0.5, 0.5, 3, 1])
    Spec.of(model, mean_rows=7).save(tmp_path / "spec")
    assert Spec.load(tmp_path / "spec") == Spec.of(model, mean_rows=7)
    votes = vote(model, QUERIES, shares=True, distances=3, name="Nørd")
    votes.save(tmp_path / "votes")
    loaded = Votes.load(tmp_path / "votes")
    assert loaded.record() == votes.record()
    np.testing.assert_equal(*([each.winners, each.shares, *each.nearest] for each in (loaded, votes)))


def test_damage_in_transit_is_refused(tmp_path):
    whole, path = (KEPT / "north.votes").read_bytes(), tmp_path / "damaged"
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="damaged cannot be read as a vote file"):
            Votes.load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x01]) + whole[at + 1 :])
        try:
            Votes.load(path)
        except ValueError:
            continue
        assert parts(path) == parts(KEPT / "north.votes")  # some bits of gzip's own change nothing


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"version": 2, "novelty": 1}, "needs a newer bignn"),
        ({"format": "bignn spec"}, "something else"),
        ({"n_queries": 2**39}, "limit is 268,435,456"),
        ({"n_queries": 4}, "cut short"),
        ({"n_queries": 2}, "past its end"),
        ({"classes": ["low", "low"]}, "'classes' makes no sense"),
        ({"class_counts": [0, 0]}, "class counts"),
        ({"name": "x" * 2**24}, "longer than 16,777,216 bytes"),
    ],
)
def test_a_record_that_makes_no_sense_is_refused(tmp_path, change, cause):
    record, arrays = parts(KEPT / "north.votes")
    with pytest.raises(ValueError, match=cause):
        Votes.load(rewritten(tmp_path / "votes", record | change, arrays))


def test_a_vote_file_with_odd_content_is_refused_or_gives_probabilities(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(600):
        record, arrays = parts(KEPT / "north.votes")
        if rng.random() < 0.5:
            spoil(record, rng)
        else:
            at = 4 * rng.randrange(len(arrays) // 4)
            arrays = arrays[:at] + rng.choice([rng.randbytes(4), b"\xff" * 4, bytes(4)]) + arrays[at + 4 :]
        path = rewritten(tmp_path / "votes", record, arrays)
        try:
            councils = [Council([path], rule) for rule in ("auto", "soft", "majority")]
        except ValueError:
            refused += 1
            continue
        for council in councils:
            assert set(council.predict().tolist()) <= set(record["classes"])
            assert np.allclose(council.predict_proba().sum(axis=1), 1)
    assert 300 < refused < 600


def test_an_odd_spec_is_refused_or_fits(tmp_path):
    rng, fitted = random.Random(0), 0
    for _ in range(400):
        record = json.loads((KEPT / "spec.json").read_text())
        spoil(record, rng)
        (tmp_path / "spec").write_text(json.dumps(record))
        with suppress(ValueError):
            assert set(Spec.load(tmp_path / "spec").fit(ROWS, LABELS).predict(QUERIES)) <= {"low", "high"}
            fitted += 1
    assert 0 < fitted < 100
