"""A table reads the same however it was saved, or is refused with an option that reads it."""

import bz2
import csv
import gzip
import io
import lzma
import re

import numpy as np
import pyarrow as pa
import pytest

from bignn.tables import Roles, Source, TableError, delimited

CLEAN = "width,mass,kind\n1.5,1200.25,a\n-2.5,30,b\n0.25,4100,a\n7,8.5,b\n"
X = [[1.5, 1200.25], [-2.5, 30], [0.25, 4100], [7, 8.5]]
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def quoted(text):
    return re.sub(r"[^,\n]+", r'"\g<0>"', text)


FORMS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "bom and quotes": "\ufeff" + quoted(CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": HEADER + "\r\n" + BODY.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": "  " + CLEAN.replace(",", "   "),
    "numpy header": "# " + CLEAN.replace(",", " "),
    "padded": CLEAN.replace(",", " , "),
    "space before quotes": quoted(CLEAN).replace(",", ", "),
    "spaces before quotes": quoted(CLEAN).replace(",", ",   "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Measurements, spring 2024\n\n" + CLEAN,
    "padded title": "Measurements,,\nRows,4,\n,,\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("a\n", "a\n\n,,\n  \n") + ",,\n\n",
    "decimal commas": EUROPEAN,
    "quoted decimal commas": quoted(CLEAN).replace(".", ","),
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"').replace("4100", '"4,100"'),
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("4100", "4.100"),
    "thousands spaces": EUROPEAN.replace("1200", "1\xa0200").replace("4100", "4\u202f100"),
    "brackets": CLEAN.replace("-2.5", "(2.5)"),
    "trailing minus": CLEAN.replace("-2.5", "2.5-"),
    "minus sign": CLEAN.replace("-", "−"),
    "exponents": CLEAN.replace("4100", "4.1E+03"),
    "pandas index": ",width,mass,kind\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
    "r row names": HEADER + "\n" + "".join(f'"{n + 1}",{row}\n' for n, row in enumerate(BODY.split())),
}


@pytest.mark.parametrize("form", FORMS)
def test_usual_forms(form, save, read):
    table = read(save(FORMS[form]))
    assert (table.names, table.X.tolist(), table.y) == (["width", "mass"], X, list("abab"))


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16", {"encoding": "utf-16-le"}),
        (("Maße\n" + CLEAN).encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (CLEAN + "Total,5338.75,\n", "row 5.*totals.*--footer-rows 1", {"footer_rows": 1}),
        (CLEAN + "exported today\n", "row 5.*1 fields where 3.*--footer-rows", {"footer_rows": 1}),
        (f"{HEADER}\ncm,kg,text\n{BODY}", "line 2.*--data-line 3", {"header_line": 1, "data_line": 3}),
        (f"{HEADER}\ncm,kg,text\n{BODY}", "line 2.*--data-line 3", {"data_line": 3}),
        (f"{HEADER}\ncm,,\n{BODY}", "line 2.*--data-line 3", {"header_line": 1, "data_line": 3}),
        (CLEAN.replace("4100", '"4,100"'), "row 3, column 'mass'.*--thousands", {"thousands": ","}),
        (CLEAN.replace(",", ":"), "--delimiter", {"delimiter": ":"}),
    ],
)
def test_a_refusal_names_the_option_that_reads_the_file(text, cause, options, save, read):
    path = save(text)
    with pytest.raises(TableError, match=cause):
        read(path)
    table = read(path, **options)
    assert (table.names, table.X.tolist(), table.y) == (["width", "mass"], X, list("abab"))


@pytest.mark.parametrize("above", ["", "\n", "A title\n", "A title,,\n"])
def test_no_header(above, save, read):
    table = read(save(above + BODY))
    assert (table.names, table.X.tolist()) == (["column1", "column2"], X)


@pytest.mark.parametrize("first", ["?,?,a", ",,a", ",3,a"])
def test_a_first_row_with_gaps_is_not_taken_for_a_title_or_a_header(first, save, read):
    assert read(save(f"{first}\n{BODY}")).y == list("aabab")


@pytest.mark.parametrize("names", ["No,NO,kind", "0,1,label", "2023,2024,class", "10m,wind speed,kind"])
def test_names_that_look_like_values(names, save):
    assert Source(save(f"{names}\n{BODY}")).parts[0].head().table.column_names == names.split(",")


@pytest.mark.parametrize("text", ["0,1\n0.5,1.5\n2.5,0.5\n", "400,410,label\n1.5,2.5,a\n3.5,0.5,b\n"])
def test_a_first_row_that_could_be_either_is_refused(text, save):
    with pytest.raises(TableError, match="--header-line 1, or --header-line 0"):
        Source(save(text)).parts[0].head()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN + "1,2\n3,4,a\n", "row 5.*2 fields where 3"),
        (CLEAN + "1,2,a,4\n3,4,a\n", "row 5.*4 fields where 3"),
        (CLEAN + "1,2,a,4,5,6\n3,4,a\n", "line 6.*too many fields"),
        (CLEAN + '1,2,"a\n3,4,a\n', "line 6.*quote"),
        (CLEAN.replace("mass", "width"), "two columns are named 'width'"),
        (b"PK\x03\x04rest", "workbook"),
        ("1," * 20_000 + "1\n", "20,000 columns"),
        ("a" * 2**22, "a line is longer"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_broken_files(text, cause, save, read):
    with pytest.raises(TableError, match=rf"table\.csv.*{cause}"):
        read(save(text))


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize(
    ("ending", "compress"),
    [("GZ", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zst", zstd)],
)
def test_compressed(ending, compress, save, read):
    packed = compress(CLEAN.encode())
    assert read(save(packed, f"t.csv.{ending}")).X.tolist() == X
    with pytest.raises(TableError, match=r"cut\.csv.*cannot be read"):
        read(save(packed[:-12], f"cut.csv.{ending}"))


def test_names_are_never_patterns_or_sql(save, read):
    save("other,columns\n1,2\n", "a.csv")
    table = read(save(CLEAN.replace("width", "x'); DROP TABLE t; --"), "[a]'.csv"))
    assert (table.names[0], table.X.tolist()) == ("x'); DROP TABLE t; --", X)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_awkward_cells_survive_the_edges_of_blocks(delimiter, save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 300)
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("ab,;\t\"\n é'\\#"), rng.integers(8))) for _ in range(300)]
    rows = [[str(number), f"x{text}", f"{text}x"] for number, text in enumerate(texts)]
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows([["n", "one", "two"], *rows])
    batches = list(Source(save(written.getvalue())).batches())
    assert len(batches) > 10
    assert [list(row.values()) for batch in batches for row in batch.table.to_pylist()] == rows
    assert [batch.start for batch in batches] == np.cumsum([0, *map(len, batches[:-1])]).tolist()


@pytest.mark.parametrize(
    ("name", "label", "n_rows", "n_used", "first", "first_label"),
    [
        ("HTRU_2.csv", "last", 299, 8, 140.5625, 0),
        ("adult.test", "last", 299, 14, 25, "<=50K."),
        ("default_of_credit_card_clients.csv", "default payment next month", 298, 23, 230000, 0),
        ("higgs_binary.train", "first", 300, 28, 0.869, 1),
        ("letter-recognition.data", "first", 300, 16, 2, "T"),
        ("musk_clean1.data", "last", 299, 167, 42, "1."),
        ("occupancy_datatraining.txt", "occupancy", 299, 5, 23.18, 1),
        ("pendigits.tra", "last", 300, 16, 47, 8),
    ],
)
def test_published_files(name, label, n_rows, n_used, first, first_label, data_folder, read):
    table = read(data_folder / "raw" / name, Roles(label=label))
    number = next(column.name for column in table.encoder.used if column.kind != "category")
    assert (len(table.X), len(table.encoder.used)) == (n_rows, n_used)
    assert (table.X[0, table.names.index(number)], table.y[0]) == (first, first_label)


@pytest.mark.parametrize("footer", [1, 7, 40])
def test_footer_rows_across_blocks(footer, save, read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 100)
    table = read(save(HEADER + "\n" + BODY * 12), footer_rows=footer)
    assert table.X.tolist() == (X * 12)[:-footer]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("size (cm)\n3\n", {"size (cm)": ["3"]}),
        ("Report,,\nNo,age,city\n1,30,Oslo\n", {"No": ["1"], "age": ["30"], "city": ["Oslo"]}),
        ("30,Oslo\n", {"column1": ["30"], "column2": ["Oslo"]}),
    ],
)
def test_a_file_of_one_row(text, columns, save):
    assert [batch.table.to_pydict() for batch in Source(save(text)).batches()] == [columns]
