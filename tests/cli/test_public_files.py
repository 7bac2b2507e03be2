"""Files as their publishers saved them."""

import pyarrow.parquet as pq
import pytest


@pytest.mark.parametrize(
    "name, flags, n_rows, n_columns_used, classes",
    [
        ("HTRU_2.csv", "--label class", 299, 8, [0, 1]),
        ("default_of_credit_card_clients.csv", "--label last", 298, 23, [0, 1]),
        ("occupancy_datatraining.txt", "--label Occupancy", 299, 5, [0, 1]),
        ("musk_clean1.data", "--label last --group first", 299, 166, ["0.", "1."]),
        ("adult.test", "--label last", 299, 14, ["<=50K.", ">50K."]),
        ("higgs_binary.train", "--label first", 300, 28, [0, 1]),
        ("letter-recognition.data", "--label first", 300, 16, [chr(code) for code in range(65, 91)]),
        ("pendigits.tra", "--label last", 300, 16, list(range(10))),
    ],
)
def test_raw_files(run, data_folder, name, flags, n_rows, n_columns_used, classes):
    path = data_folder / "raw" / name
    facts = run(f"fit {flags} -k 1 -o model --json", path).json
    used = [use for _, use in facts["columns"] if not use.startswith(("the ", "left out"))]
    assert (facts["n_rows"], len(used), facts["classes"]) == (n_rows, n_columns_used, classes)
    report = run("evaluate model --json", path).json
    assert (report["n_rows"], report["n_errors"]) == (n_rows, 0)  # each row is its own neighbour


def test_adult_needs_no_options(run, data_folder):
    adult = pq.read_table(data_folder / "adult.parquet")
    pq.write_table(adult[:32_561], "train.parquet")
    pq.write_table(adult[32_561:], "test.parquet")
    run("fit train.parquet --label label -o model")
    assert run("evaluate model test.parquet --json").json["error"] <= 0.15
    assert not run("evaluate model --json", data_folder / "raw" / "adult.test").json["unknown_classes"]
