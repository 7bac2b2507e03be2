"""spec, fit --like, vote and combine."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bignn

SIZES = {"north": 40, "south": 70, "west": 90}
FILES = " ".join(f"{name}.votes" for name in SIZES)


@pytest.fixture
def sites(run, fruit):
    """Three sites' models, from tables that each spell things their own way."""
    north, south, west = fruit.train[:40], fruit.train[40:110], fruit.train[110:]
    north.to_csv("north.csv", index=False, header=False)
    south.drop(columns="tag").iloc[:, ::-1].rename(columns=str.title).to_csv("south.csv", index=False)
    west.assign(note=["1 kg", *range(89)]).to_csv("west.csv", index=False, sep=";", decimal=",")
    run("fit train.csv --label kind --id tag -k 6 --scaling 0.05,1,1,1 -o pilot")
    assert "6 at a site of 66.6" in run(f"spec pilot -o spec.json --mean-rows {200 / 3}").out
    assert [
        run(f"fit {name}.csv --like spec.json -o {name} --json").json["n_neighbors"] for name in SIZES
    ] == [4, 6, 8]
    return np.repeat(list(SIZES), list(SIZES.values()))


@pytest.mark.parametrize("flags, rule", [("", "majority"), ("--shares", "soft"), ("--distances 6", "pooled")])
def test_sites_answer_as_shards_do(run, fruit, sites, flags, rule):
    fruit.test.iloc[:, ::-1].to_parquet("test.parquet")
    for name, queries in zip(SIZES, ["test.csv", "test.parquet", "test.csv"], strict=True):
        shown = run(f"vote {name} {queries} -o {name}.votes --name {name} {flags}").out
        assert shown == run(f"info {name}.votes").out
        assert ("shares" in shown, "distances" in shown) == (rule == "soft", rule == "pooled")
    oracle = fruit.oracle(n_neighbors=6, scaling=[0.05, 1, 1, 1], vote=rule, shards=sites)
    assert f"The {rule} vote" in run(f"combine {FILES} -o out.csv").err
    assert pd.read_csv("out.csv").to_dict("list") == {"prediction": oracle.predict(fruit.queries).tolist()}
    if flags:
        assert np.allclose(
            run(f"combine {FILES} --proba").table.iloc[:, 1:], oracle.predict_proba(fruit.queries)
        )
    else:
        assert "--shares" in run(f"combine {FILES} --proba", status=1).err


def test_combine_names_the_files_at_fault(run, sites):
    for name, queries in zip(SIZES, ["test.csv", "test.csv", "train.csv"], strict=True):
        run(f"vote {name} {queries} -o {name}.votes")
    assert "west.votes and north.votes answer different queries" in run(f"combine {FILES}", status=1).err
    assert "same site" in run("combine north.votes south.votes north.votes", status=1).err
    assert "south.votes stands for over half" in run("combine north.votes south.votes").err
    assert (
        "--n-neighbors does not go with --like"
        in run("fit west.csv --like spec.json -k 3 -o x", status=1).err
    )
    assert run("info spec.json --json").json["n_neighbors"] == 6


def test_unlike_sites_are_refused_with_the_way_out(run):
    Path("queries.csv").write_text("x\n100.5\n")
    for name, rows in [("one", "0.5,a\n1.5,a"), ("two", "0.2,a\n1.2,a"), ("three", "99.5,b\n101.5,b")]:
        Path("rows.csv").write_text(f"x,y\n{rows}\n")
        run(f"fit rows.csv --label y -k 1 -o {name}")
        run(f"vote {name} queries.csv -o {name}.votes")
        run(f"vote {name} queries.csv -o {name}.open --distances 1")
    assert "sites differ" in run("combine one.votes two.votes three.votes -o out.csv", status=1).err
    assert not Path("out.csv").exists()
    assert run("combine one.open two.open three.open").out == "prediction\nb\n"


def test_a_spec_from_an_array_reads_tables_by_position(run, fruit):
    bignn.sites.Spec.of(bignn.BigNNClassifier(3).fit([[0, 1], [1, 2], [2, 0]], [0, 1, 1])).save("spec.json")
    fruit.train[["kind", "mass", "width"]].to_csv("site.csv", index=False)
    assert "--label" in run("fit site.csv --like spec.json -o site", status=1).err
    run("fit site.csv --like spec.json --label kind -o site")
    expected = fruit.oracle(n_neighbors=3, scaling=[1, 1, 0, 0]).predict(fruit.queries)
    assert run("predict site test.csv").table.prediction.tolist() == expected.tolist()
