import pytest


def test_the_demo_matches_scikit_learn_and_nears_the_bayes_risk(run):
    digits, simulation = run("demo --rows 3000 --json").json
    assert digits["bayes_risk"] is None
    assert all(result["error"] < 0.04 and result["queries_per_second"] > 0 for result in digits["results"])
    theirs, ours, *others = simulation["results"]
    assert theirs["error"] == ours["error"]
    assert all(abs(result["error"] - simulation["bayes_risk"]) < 0.1 for result in [ours, *others])


def test_reproduce_prints_its_tables_and_names_its_files(run, tmp_path):
    pytest.importorskip("matplotlib")
    result = run("reproduce bounds -o results --quick")
    assert "Theorem A.1" in result.out and "bounds.png" in result.err
    assert {path.name for path in (tmp_path / "results").iterdir()} == {"bounds.csv", "bounds.png"}
