"""Tables as people save them give what a clean one gives."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest

from sslgraph import DataWarning, InputError
from sslgraph.io import delimited
from sslgraph.io.dataset import load_dataset
from sslgraph.io.features import TableFeatures
from sslgraph.io.options import DataOptions, FileOptions
from sslgraph.io.readers import read_table

CLEAN = """id,size,mass,shore,seen,kind
007,1.5,1200.5,Côte d'Opale,2024-01-31,cat
008,-2.25,980,Zürich,2024-02-01,
009,NA,15000,Côte d'Opale,2024-02-13,dog
010,4,2100.25,Zürich,2024-03-05,
011,0.5,700,Zürich,2024-03-06,
"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *BODY = CLEAN.splitlines(keepends=True)
SAME = {
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200,5", "1.200,5").replace("15000", "15.000"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"').replace("15000", '"15,000"'),
    "Excel's declaration": "sep=;\n" + GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Survey, spring\n\nExported today,,,,,\n" + CLEAN,
    "empty rows": HEADER + "\n".join(BODY) + "  \n,,,,,\n",
    "empty cells only": CLEAN + ",,,,,\n",
    "index": "," + HEADER + "".join(f"{number},{row}" for number, row in enumerate(BODY)),
    "row names from R": HEADER + "".join(f'"{number}",{row}' for number, row in enumerate(BODY, 1)),
    "question mark": CLEAN.replace("NA", "?"),
    "accountant's minus": CLEAN.replace("-2.25", "(2.25)"),
    "header case": HEADER.upper() + "".join(BODY),
    "trailing comma": CLEAN.replace("\n", ",\n"),
    "dates": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "01/02/2024"),
    "category case": CLEAN.replace("Zürich", "ZÜRICH ", 1),
}
SAME_WITH_A_WARNING = {
    "totals": (CLEAN + "Total,3.75,19980.75,,,\n", "totals"),
    "empty cells within": (HEADER + ",,,,,\n" + "".join(BODY), "get no row number"),
    "units": (HEADER + ",cm,g,,,\n" + "".join(BODY), "units"),
    "short rows": (CLEAN.replace("2024-03-05,", "2024-03-05"), "too few cells"),
    "word among numbers": (CLEAN.replace("NA", "lost"), "'lost' in row 2"),
}


@pytest.fixture(params=["small", "large"], autouse=True)
def either_parser(request, monkeypatch):
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0 if request.param == "large" else 1 << 30)


def written(tmp_path, content, name="data.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_clean(path, **options):
    data = load_dataset(DataOptions(path=path, **{"label_column": "kind", **options}))
    assert data.y.tolist() == ["cat", None, "dog", None, None]
    assert data.rows.ids.column(0).to_pylist() == ["007", "008", "009", "010", "011"]
    numbers = np.array([[1.5, -2.25, np.nan, 4, 0.5], [1200.5, 980, 15000, 2100.25, 700], [0, 1, 13, 34, 35]]).T
    scaled = np.nan_to_num((numbers - np.nanmean(numbers, axis=0)) / np.nanstd(numbers, axis=0))
    expected = np.column_stack([scaled, np.eye(2)[[0, 1, 0, 1, 1]]])
    np.testing.assert_allclose(TableFeatures().fit_transform(data.features, data.y), expected, atol=1e-5)


@pytest.mark.parametrize("form", SAME)
def test_forms(tmp_path, form):
    assert_clean(written(tmp_path, SAME[form]))


@pytest.mark.parametrize("form", SAME_WITH_A_WARNING)
def test_forms_that_deserve_a_word(tmp_path, form):
    content, message = SAME_WITH_A_WARNING[form]
    with pytest.warns(DataWarning, match=message):
        assert_clean(written(tmp_path, content))


def test_no_header(tmp_path):
    assert_clean(written(tmp_path, "".join(BODY)), label_column="-1", id_column="1")


@pytest.mark.parametrize("first", ["label\ttext", "Class\tSMS", "Values\t", "kind\tbody"])
def test_a_line_of_names_never_becomes_a_row(tmp_path, first):
    path = written(tmp_path, f"{first}\nham\tsee you soon\n\twin a prize\nham\tcall me\n", "a.tsv")
    if first[0] in "lC":
        assert len(read_table(path, FileOptions(), ["1"])) == 3
    else:
        with pytest.raises(InputError, match=r"line 1 may be a (header|title) or a row"):
            read_table(path, FileOptions(), ["1"])


def test_another_encoding_is_named_and_never_guessed(tmp_path):
    path = written(tmp_path, CLEAN.encode("cp1252"))
    with pytest.raises(InputError, match=r"line 2 is not utf-8 text.*`encoding`"):
        assert_clean(path)
    assert_clean(path, encoding="cp1252")


def test_one_column_keeps_empty_texts_and_line_breaks(tmp_path):
    texts = ["one\ntwo", "", "three, four"]
    pd.DataFrame({"text": texts}).to_csv(tmp_path / "a.csv", index=False)
    assert read_table(tmp_path / "a.csv", FileOptions(), ["text"])["text"].to_pylist() == texts


def test_files_that_unpack_past_the_limit(tmp_path, monkeypatch):
    pd.DataFrame({"kind": ["a"] * 50}).to_excel(tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(4_000_000))
    monkeypatch.setattr("sslgraph.io.source.UNPACKED_BYTES", 1 << 20)
    for path in tmp_path / "a.xlsx", written(tmp_path, gzip.compress(b"1,2\n" * 500_000), "a.csv.gz"):
        with pytest.raises(InputError, match="unpacks to over 1 MiB"):
            assert_readable(path)


def test_a_sheet_past_the_limit(tmp_path, monkeypatch):
    pd.DataFrame({"kind": ["a"] * 50}).to_excel(tmp_path / "a.xlsx")
    monkeypatch.setattr("sslgraph.io.workbooks.MAX_CELLS", 101)
    with pytest.raises(InputError, match="spans 51 rows and 2 columns"):
        assert_readable(tmp_path / "a.xlsx")


def test_containers(tmp_path):
    assert_clean(written(tmp_path, gzip.compress(CLEAN.encode()), "data.CSV.gz"))
    assert_clean(written(tmp_path, CLEAN, "data.txt"))
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("data.csv", CLEAN)
    assert_clean(tmp_path / "data.zip")
    frame = pd.read_csv(tmp_path / "data.txt", dtype={"id": str, "shore": "category"}, parse_dates=["seen"])
    frame.to_json(tmp_path / "data.jsonl", orient="records", lines=True, date_format="iso")
    assert_clean(tmp_path / "data.jsonl")
    frame.to_parquet(tmp_path / "data.parquet")
    assert_clean(tmp_path / "data.parquet")
    with pd.ExcelWriter(tmp_path / "data.xlsx") as workbook:
        pd.DataFrame({"notes": ["see the next sheet"]}).to_excel(workbook, sheet_name="Notes", index=False)
        frame.to_excel(workbook, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean(tmp_path / "data.xlsx")


@pytest.mark.parametrize("texts", [['"Hi, he said', "plain", 'the end"'], ['"Hi" there', 'say "no', '"whole"']])
def test_stray_quotes_in_a_tsv_alter_no_row(tmp_path, texts):
    path = written(tmp_path, "".join(f"ham\t{text}\n" for text in texts), "texts.tsv")
    assert read_table(path, FileOptions())["column_2"].to_pylist() == texts


def test_one_column_of_texts_with_commas(tmp_path):
    path = written(tmp_path, "Text\nyes, now\nno, later\n")
    assert read_table(path, FileOptions(), ["text"])["Text"].to_pylist() == ["yes, now", "no, later"]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_quoted_cells(tmp_path, delimiter):
    texts = ['one, "two"', "three\nfour", "five\tsix"]
    pd.DataFrame({"n": [1, 2, 3], "text": texts}).to_csv(tmp_path / "data.csv", sep=delimiter, index=False)
    assert read_table(tmp_path / "data.csv", FileOptions())["text"].to_pylist() == texts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows below the header"),
        (CLEAN.replace("980", "9,80,1"), "line 3 has 8 cells"),
        (CLEAN.replace("Zürich", '"Zü,rich', 1), "line 3 has a quote"),
        ("a;kind\n1,234;x\n12;\n7;y\n", "`decimal`"),
        ("a,kind\n01/02/2024,x\n03/04/2024,\n05/04/2024,y\n", "`day_first`"),
        (CLEAN.replace("kind", "kinds"), "Did you mean 'kinds'"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "data.csv"),
    ],
)
def test_unclear_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        assert_readable(written(tmp_path, content))


def assert_readable(path):
    TableFeatures().fit(load_dataset(DataOptions(path=path, label_column="kind")).features)
