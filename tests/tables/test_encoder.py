import copy
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bignn.tables import Encoder, Roles, Source, TableError, is_frame, learn_encoder
from bignn.tables.summaries import exact_sum

PEOPLE = {
    "age": [20, None, 40, 30],
    "city": ["Oslo", " oslo", None, "Rome"],
    "member": [True, False, None, True],
    "since": [date(1970, 1, 2), date(1970, 1, 3), date(1970, 1, 1), date(1970, 1, 1)],
}
PEOPLE_X = [
    [20, 0, 1, 0, 0, 1, 0, 86400],
    [30, 1, 1, 0, 0, 0, 0, 172800],
    [40, 0, 0, 0, 1, np.float32(2 / 3), 1, 0],
    [30, 0, 0, 1, 0, 1, 0, 0],
]
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]


def stored(encoder):
    return Encoder.from_dict(json.loads(json.dumps(encoder.to_dict(), allow_nan=False)))


def encode_file(encoder, path):
    return np.concatenate([block.X for block in encoder.stream(Source(path).batches())]).tolist()


def column_file(save, cells, name="x"):
    return save(f"{name};size;kind\n" + "".join(f"{cell};0.5;a\n" for cell in cells))


@pytest.mark.parametrize("frame", [*FRAMES, lambda columns: pd.DataFrame(columns).convert_dtypes()])
def test_frames_and_files_share_an_encoder(frame, save):
    text = "age,city,member,since\n20,Oslo,yes,1970-01-02\nNA,OSLO,No,1970-01-03\n40,?,,1970-01-01\n"
    path = save(text + "30,Rome,TRUE,1 Jan 1970\n")
    assert is_frame(frame(PEOPLE))
    encoder = stored(learn_encoder(frame(PEOPLE)))
    assert encoder == learn_encoder(Source(path))
    assert encoder.transform(frame(PEOPLE)).tolist() == encode_file(encoder, path) == PEOPLE_X
    assert encoder.feature_columns.tolist() == [0, 0, 1, 1, 1, 2, 2, 3]


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    "dtypes", [["f8"] * 2, ["f4"] * 2, ["i8"] * 2, ["f4", "i4"], ["u1", "f8"], ["i8", "u8"], ["u1", "i1"]]
)
def test_a_numeric_frame_is_exactly_its_numbers(frame, dtypes):
    rng = np.random.default_rng(0)
    columns = {"id": np.arange(30).astype(dtypes[0])}
    for at, dtype in enumerate(dtypes):
        columns[f"x{at}"] = (rng.random(30) * (100 if dtype[1] == "1" else 2**30)).astype(dtype)
    encoder = learn_encoder(frame(columns))
    for order in (columns, dict(reversed(columns.items()))):
        X = encoder.transform(frame(order))
        assert X.tolist() == np.array(list(columns.values()), np.float64).T.tolist()
        assert X.flags.c_contiguous and X.flags.writeable and X.dtype == encoder.dtype


@pytest.mark.parametrize("frame", FRAMES)
def test_queries_unlike_the_training_rows(frame):
    encoder = learn_encoder(frame({"x": [1.0, 3.0]}))
    assert encoder.dtype == "float32"
    assert encoder.transform(frame({"x": [0.1, 1e200]})).tolist() == [[0.1], [1e200]]
    assert encoder.transform(frame({"x": [np.nan, None, 5.0]})).tolist() == [[2], [2], [5]]
    assert encoder.transform(frame({"x": [1.0]})[:0]).shape == (0, 1)
    with pytest.raises(TableError, match="row 2, column 'x': '-inf' is infinite"):
        encoder.transform(frame({"x": [1.0, -np.inf]}))
    with pytest.raises(TableError, match="row 1, column 'x': 'tall' is not a number"):
        encoder.transform(frame({"x": ["tall"]}))


def test_other_column_types():
    frame = pd.DataFrame(
        {
            "price": [Decimal("1.25"), Decimal("2.5")],
            "wait": pd.to_timedelta([1.5, 60], "s"),
            "at": pd.to_datetime(["1970-01-01 01:00", "1970-01-01 02:00"]).tz_localize("Etc/GMT-1"),
            "code": pd.Categorical([7, 9]),
            "mixed": [1, "2.5"],
        }
    )
    assert learn_encoder(frame).transform(frame).tolist() == [
        [1.25, 1.5, 0, 1, 0, 1],
        [2.5, 60, 3600, 0, 1, 2.5],
    ]
    with pytest.raises(TableError, match=r"column 'x'.*--drop"):
        learn_encoder(pa.table({"x": [{"a": 1}]}))


@pytest.mark.parametrize("frame", FRAMES)
def test_lists_of_numbers(frame):
    table = frame({"v": [[1.0, 0.1], [3.0, 4.0]], "x": [5, 6]})
    encoder = stored(learn_encoder(table))
    assert encoder.feature_names == ["v[0]", "v[1]", "x"]
    assert encoder.transform(table).tolist() == [[1, 0.1, 5], [3, 4, 6]]
    assert encoder.transform(table[1:]).tolist() == [[3, 4, 6]]
    for wrong in ([1.0], None, [1.0, None], [1.0, np.inf]):
        for use in (learn_encoder, encoder.transform):
            with pytest.raises(TableError, match="row 2, column 'v'"):
                use(frame({"v": [[1.0, 2.0], wrong], "x": [5, 6]}))


def test_columns_are_matched_by_name(save):
    encoder = learn_encoder(pa.table({"top speed": [1.5], "mass": [2.5], "kind": ["a"]}), Roles(label="kind"))
    assert encode_file(encoder, save("note, MASS ,Top_Speed\nhi,4,3\n")) == [[3, 4]]
    assert encode_file(encoder, save("3,7\n")) == encode_file(encoder, save("3,7,a\n")) == [[3, 7]]
    with pytest.raises(TableError, match="no column 'mass'"):
        encode_file(encoder, save("top speed,weight\n3,4\n"))
    with pytest.raises(TableError, match="4 where 2 or 3 are expected"):
        encode_file(encoder, save("3,7,1,9\n"))


def test_rare_and_unseen_categories():
    encoder = learn_encoder(pa.table({"x": ["a", "b"] * 1000 + ["rare"]}))
    assert encoder.feature_names == ["x=a", "x=b", "x (other)"]
    queries = pa.table({"x": ["B", "rare", "new", None]})
    assert encoder.transform(queries).tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    "cells",
    [
        [1.5, 2.5, "n.a.", 3.5],
        [1, 2, "#DIV/0!", 1],
        [1, 2, "12 kg", "13 kg", "14 kg"],
        [1, 2, "$3", "$4", "$5"],
        [1, 2, *["-"] * 500, *range(300)],
        [1.5, 2.5, "3,5", "4,5", "5,5"],
        ["2024-01-01", "2024-01-02", "soon"],
    ],
)
def test_a_stray_cell_does_not_make_categories(cells, save, read):
    with pytest.raises(TableError, match=r"table\.csv, row 3, column 'x'.*--missing.*--categorical"):
        read(column_file(save, cells))


def test_the_ways_out_of_a_stray_word(save, read):
    path = column_file(save, [1, 2, "many", 3])
    assert read(path, missing="many").X[:, :2].tolist() == [[1, 0], [2, 0], [2, 1], [3, 0]]
    assert read(path, Roles(label="last", categorical="x")).names[:4] == ["x=1", "x=2", "x=3", "x=many"]
    assert read(path, Roles(label="last", drop="X")).names == ["size"]


def test_a_model_remembers_how_its_table_was_spelled(save, read):
    path = save("x;on;kind\n1.000;01/02/1970;a\n-999;03/02/1970;b\n3.000;01/01/1970;a\n")
    encoder = stored(read(path, missing="-999", thousands=".", date_order="dmy").encoder)
    queries = save("x;on\n5.000;02/01/1970\n-999;02/01/1970\n")
    assert encode_file(encoder, queries) == [[5000, 0, 86400], [2000, 1, 86400]]
    assert encode_file(encoder, save("x,on\n5.25,1970-01-01\n-999.0,1970-01-01\n")) == [
        [5.25, 0, 0],
        [2000, 1, 0],
    ]
    assert encoder.transform(pd.DataFrame({"x": [-999], "on": [date(1970, 1, 1)]})).tolist() == [[2000, 1, 0]]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %H:%M",
    ],
)
def test_date_spellings(spelling, save, read):
    moments = [datetime(2024, 2, 1, 0, 5, tzinfo=UTC), datetime(2024, 3, 25, 17, 45, tzinfo=UTC)]
    seconds = [moment.timestamp() for moment in moments]
    table = read(column_file(save, [*(moment.strftime(spelling) for moment in moments), ""]))
    assert table.X[:, 0].tolist() == [*seconds, np.mean(seconds)]


def test_an_ambiguous_date_is_refused(save, read):
    path = column_file(save, ["01/02/1970", "01/03/1970"])
    with pytest.raises(TableError, match=r"row 1.*--date-order"):
        read(path)
    assert read(path, date_order="mdy").X[:, 0].tolist() == [86400, 172800]
    with pytest.raises(TableError, match=r"row 1.*day first.*row 2.*month first"):
        read(column_file(save, ["31/01/1970", "01/31/1970"]))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", range(500, 530)),
        ("x", np.random.default_rng(0).permutation(30)),
        ("x", [*range(100), *range(100)]),
        ("ID", [9, 4, 70]),
        ("customerId", [9, 4, 70]),
        ("No.", [1, 2, 5]),
        ("Unnamed: 0", [9, 4, 70]),
        ("x", [f"C{number}" for number in range(30)]),
    ],
)
def test_row_numbers_and_names_are_no_features(name, cells, save, read):
    assert read(column_file(save, cells, name)).names == ["size"]


@pytest.mark.parametrize("cycle", [range(24), range(60), range(1, 53), range(1, 366)])
def test_a_clock_or_calendar_is_no_row_number(cycle, save, read):
    assert read(column_file(save, [*cycle] * 3)).names == ["x", "size"]
    assert read(column_file(save, [*range(70), *range(90)])).names == ["size"]


def test_numbers_that_stay_features(save, read):
    assert read(column_file(save, sorted([1, 2, 3] * 10))).names == ["x", "size"]
    assert read(column_file(save, range(30)), Roles(label="last", keep="x")).names == ["x", "size"]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["007", "12", " 007"], ["007", "12", "007"]),
        (["10", "-9"], [10, -9]),
        (["1.", "0."], ["1.", "0."]),
        (["NA", "EU"], ["NA", "EU"]),
        (["a", "A"], ["a", "A"]),
        (["caf\xe9", "cafe\u0301"], ["caf\xe9", "caf\xe9"]),
    ],
)
def test_labels_come_back_as_written(cells, labels, save, read):
    table = read(column_file(save, cells), Roles(label="x"))
    assert table.y == labels
    assert stored(table.encoder).classes.tolist() == sorted(set(labels))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["a", "", "b"], "row 2.*gap"),
        ([0, "NA", 1], "row 2.*gap"),
        (["stay", "Stay"], "differ only in spelling"),
        (np.arange(30) / 4, "--task regression"),
        (range(100_001), "over 100,000"),
    ],
)
def test_labels_that_are_refused(cells, cause, save, read):
    with pytest.raises(TableError, match=cause):
        read(column_file(save, cells), Roles(label="x"))


def test_later_labels_find_their_class_or_stay_new():
    encoder = learn_encoder(pa.table({"x": [1, 2], "y": ["<=50K", ">50K"]}), Roles(label="y"))
    later = encoder.encode(pa.table({"x": [1, 2], "y": [">50k.", "none"]}), ["label"])
    assert later.y.tolist() == [">50K", "none"]


def test_roles(save, read):
    text = "key, who, site, w, x, price\n007, ann, 2, 1, 0.5, 1.25\n008, bob, 1, 2.5, 1.5, 3\n"
    roles = Roles(label="price", id="key", group="who", shard="site", weight="w", task="regression")
    rows = read(save(text), roles).first
    assert (rows.X.tolist(), rows.y.tolist(), rows.ids.to_pylist()) == (
        [[0.5], [1.5]],
        [1.25, 3],
        ["007", "008"],
    )
    assert (rows.groups.tolist(), rows.shards.tolist(), rows.weights.tolist()) == (
        ["ann", "bob"],
        [2, 1],
        [1, 2.5],
    )
    with pytest.raises(TableError, match="row 2, column 'w': '-2' cannot be a weight"):
        read(save(text.replace("2.5", "-2")), roles)
    with pytest.raises(TableError, match="no other role"):
        read(save(text), Roles(label="price", drop="last"))


def test_names_are_described_without_control_characters():
    assert learn_encoder(pa.table({"\x1b[2Jx": [1]})).describe() == [("'\\x1b[2Jx'", "number")]


def test_a_damaged_encoder_is_refused():
    intact = learn_encoder(pa.table(PEOPLE | {"y": list("abab")}), Roles(label="y")).to_dict()
    for holder in (lambda d: d, lambda d: d["columns"][1], lambda d: d["labels"], lambda d: d["spelling"]):
        for key in holder(intact):
            damaged = copy.deepcopy(intact)
            holder(damaged)[key] = [[3]]
            with pytest.raises(TableError, match="damaged"):
                Encoder.from_dict(damaged)
            del holder(damaged)[key]
            with pytest.raises(TableError, match="damaged"):
                Encoder.from_dict(damaged)


@pytest.mark.parametrize("orders", [0, 8, 290])
def test_sums_are_exact(orders):
    rng = np.random.default_rng(orders)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-orders, orders + 1, 500)
    assert exact_sum(values, abs(values).max()) == sum(map(Fraction, values.tolist()))


def test_adult(data_folder, read):
    table = read(data_folder / "adult.parquet")
    kinds = [column.kind for column in table.encoder.used]
    assert (kinds.count("number"), kinds.count("category"), table.X.shape) == (6, 8, (48842, 93))
    assert table.X[:, table.names.index("workclass (missing)")].sum() == 2799
    assert (table.X[:, [name.startswith("native_country") for name in table.names]].sum(axis=1) == 1).all()
    assert table.y.count(">50K") == 11687
