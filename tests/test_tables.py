"""The table reader: the same numbers however a file is written, or a message that names the cell."""

import io
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from radjax.errors import InputError
from radjax.tables import files, read_table
from radjax.tables.times import read_times
from radjax.tables.units import parse_unit

NAMES = {"x": ["easting"], "counts": ["cts"], "detector": [], "time": []}
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
# Long files go through pandas and short ones cell by cell, and the two must agree.
lengths = pytest.mark.parametrize("repeats", [1, 150], ids=["short", "long"])


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return read_table("t.csv", NAMES, **options)

    return read


def refused(message):
    return pytest.raises(InputError, match=re.escape(message))


@lengths
@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("x,counts\n", "-1.5,66\n2.25,1200\n"),
        ("x,counts\r\n", "-1.5,66\r\n2.25,1200\r\n"),
        ("x,counts\r", "-1.5,66\r 2.25,1200\r\r"),
        ("x;counts\n", "-1,5;66\n2,25;1200\n"),
        ("x\tcounts\n", "-1.5\t66\n2.25\t1200\n"),
        ("x|counts\n", "-1.5|66\n2.25|1200\n"),
        ("  x   counts\n", "-1.5   66 \n 2.25 1200\n"),
        ("# x counts\n", "-1.5e+00 6.6e+01\n2.25e+00 1.2e+03\n"),
        ("CTS , Easting \n", "66 , -1.5\n1200, 2.25\n"),
        ('"x","counts"\n', '"-1,5","66"\n"2,25","1200"\n'),
        ("Survey of x, 3 May\n\nsep=;\nCounts;gross\nx;counts\n", "-1,5;66\n\n;\n2,25;1200\n"),
        ("# x and counts follow\nx,counts\n", "-1.5,66\n# a pause, of 3 min\n2.25,1200\n"),
        ("x,counts\n(cm),-\n", "-150,66\n225,1200\n"),
        ("x,counts\n-,-\n", "-1.5,66\n2.25,1200\n"),
        ("x [mm],counts\n", "-1500,66\n2250,1200\n"),
        ('"x\n(km)",counts\n', "-0.0015,66\n0.00225,1200\n"),
        ("x_cm,counts\n", "-150,66,\n225,1200,\n"),
        ("x,x_error,counts,note\n", '-1.5,9,66\n2.25,n/a,1200,"two\nlines"\n'),
        ("", "x,counts\n-1.5,66\n2.25,1200\n"),
        ("x,counts\n", '-1.5,66\n2.25,"1,200"\n'),
        ("x;counts\n", "-1,5;66\n2,25;1.200\n"),
        ("x;counts\n", "-1,5;66\n2,25;1\xa0200\n"),
        ("x; counts; rate (in cps)\n", "-1.5; 66; 1\n2.25; 1'200.0; 1\n"),
    ],
)
def test_layouts_give_the_same_numbers(read, head, body, repeats):
    table = read(head + body * repeats)
    assert table.numbers("x", "m") == pytest.approx([-1.5, 2.25] * repeats, rel=1e-14)
    assert table.numbers("counts", whole=True).tolist() == [66, 1200] * repeats


def test_typographic_numbers(read):
    assert read("x\n−1.5\n－２．５\n", "utf-8-sig").numbers("x").tolist() == [-1.5, -2.5]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    table = read("x (µm);detector\n1,5;Süd\n2,5;Nord\n", encoding)
    assert table.numbers("x", "m") == pytest.approx([1.5e-6, 2.5e-6])
    assert table.text("detector").tolist() == ["Süd", "Nord"]


@lengths
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("oops,3", "x is 'oops'; write a plain number"),
        (",3", "x is empty"),
        ("nan,3", "x is 'nan'"),
        ("inf,3", "x is 'inf'"),
        ("1e99,3", "x is '1e99'"),
        ("1_000,3", "x is '1_000'"),
        ("10²,3", "x is '10²'"),
        ("#N/A,3", "x is '#N/A'"),
        ("1.5", "counts is empty"),
        ('"1,234",3', "x is '1,234'; that is ambiguous, so write 1234 or 1.2340"),
        ("1.5,1.234", "counts is '1.234'; that is ambiguous"),
        ("1,5,3", "has 3 cells under 2 headers"),
        ('"1.5,3\n2.5,4', "unexpected end of data"),
        ("Total,9", "'Total' starts a summary"),
    ],
)
def test_a_bad_cell_is_named_by_the_editors_row(read, row, message, repeats):
    def read_both():
        table = read("Title\n\nx,counts\n" + "0.5,1\n\n" * repeats + row + "\n")
        table.numbers("x"), table.numbers("counts", whole=True)

    with refused(f"t.csv row {4 + 2 * repeats}: {message}"):
        read_both()


@lengths
@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_a_mark_needs_evidence_from_the_file(read, cell, repeats):
    with refused(f"row 2: x is '{cell}'; that is ambiguous"):
        read("x;counts\n" + f"{cell};1\n2;3\n" * repeats).numbers("x")
    assert read("x;counts\n" + f"{cell};1\n0{cell[1]}5;3\n" * repeats).numbers("x")[0] == 1.234


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv: the file is empty"),
        (" \n\n", "t.csv: the file is empty"),
        ("x,counts\n", "no rows of data"),
        ("1,2\n3,4\n", "none of the first 200 rows is a header"),
        ("counts,other\n1,2\n", "no column of x among 'counts', 'other'"),
        ("x,x\n1,2\n", "columns 1 ('x') and 2 ('x') could both be x"),
        ("x (furlong),counts\n1,2\n", "is in 'furlong', which cannot be converted to m"),
        ("x (cm),counts\nmm,\n1,2\n", "is in 'cm or mm'"),
        ("x counts time\n1 2 3\n1 3\n", "row 3: has 2 cells under 3 headers"),
        (bytes(range(256)), "neither text nor an xlsx workbook"),
        (b"PK\x03\x04 cut short", "not a readable xlsx workbook"),
    ],
)
def test_bad_files(read, content, message):
    with refused(message):
        read(content).numbers("x", "m")


def test_bad_sources(tmp_path):
    for source, message in [
        (tmp_path / "a.csv", "no such file"),
        (tmp_path, "is a folder"),
        ([1], "not a table"),
    ]:
        with refused(message):
            read_table(source, NAMES)


def test_limits(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_ROWS", 5)
    assert len(read("x\n" + "1\n" * 5)) == 5
    with refused("limit of 5 rows"):
        read("x\n" + "1\n" * 6)
    with open("huge.csv", "wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with refused("limit of 500 MB"):
        read_table("huge.csv", NAMES)


def test_chosen_columns(read):
    content = "A,x,cts\n1,2,3\n"
    table = read(content, column={"x": "a", "counts": ""})
    assert (table.numbers("x").tolist(), table.header("x"), "counts" in table) == ([1], "A", False)
    with refused("`column={\"x\": \"B\"}` names none of 'A', 'x', 'cts'"):
        read(content, column={"x": "B"})
    with refused("`column` names w, which is no known column"):
        read(content, column={"w": "A"})


@lengths
@pytest.mark.parametrize("labels", [(), ["detector"]])
def test_text_select_and_require(read, repeats, labels):
    table = read("detector,x\n" + "01,1\n2 ,-2\n" * repeats, labels=labels)
    assert table.text("detector").tolist() == ["01", "2"] * repeats
    table = table.select(np.arange(len(table)) > 0)
    with refused("t.csv row 3: x is '-2'; make it positive."):
        table.require(table.numbers("x") > 0, "x", "make it positive")


def test_workbook(read):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the survey"])
    sheet = book.create_sheet("Data")
    for row in [
        ["Title"],
        [],
        [None, "X", "Counts", "Detector"],
        [None, 1.234, 5, 7],
        [None, "2,5", "oops", "B"],
    ]:
        sheet.append(row)
    book.save(data := io.BytesIO())
    table = read(data.getvalue())
    assert table.numbers("x").tolist() == [1.234, 2.5]
    assert table.text("detector").tolist() == ["7", "B"]
    assert table.notes == ["Read only the worksheet 'Data', of 2."]
    with refused("row 5: Counts is 'oops'"):
        table.numbers("counts")


def test_dataframe():
    frame = pd.DataFrame({"X": [1.234, 2], "cts": pd.array([1, None], "Int64"), "detector": ["a", "b"]})
    table = read_table(frame.set_index("detector"), NAMES)
    assert table.numbers("x").tolist() == [1.234, 2]
    assert table.text("detector").tolist() == ["a", "b"]
    assert read_table(frame.assign(detector=["a", None]), NAMES).text("detector").tolist() == ["a", ""]
    with refused("DataFrame row 1: cts is empty"):
        read_table(frame, NAMES).numbers("counts")


@pytest.mark.parametrize(
    ("text", "base", "factor"),
    [
        ("mR/h", "R/h", 1e-3),
        ("USV/H", "Sv/h", 1e-6),
        ("µSv·h⁻¹", "Sv/h", 1e-6),
        ("мкЗв/ч", "Sv/h", 1e-6),
        ("nGy/s", "Gy/h", 3.6e-6),
        ("mrem/hr", "Sv/h", 1e-5),
        ("counts per minute", "cps", 1 / 60),
        ("1/s", "cps", 1),
        ("ms", "s", 1e-3),
        ("ft", "m", 0.3048),
        ("mA", "A", 1e-3),
    ],
)
def test_units(text, base, factor):
    assert parse_unit(text) == (base, pytest.approx(factor))


@pytest.mark.parametrize("text", ["", "uSv", "m/s", "Bq", "m ASL"])
def test_not_units(text):
    assert parse_unit(text) is None


@pytest.mark.parametrize(
    ("first", "second", "start"),
    [
        ("1704110400", "1704110402", 1704110400),
        ("1704110400000", "1704110402000", 1704110400),
        ("133485840000000000", "133485840020000000", 1704110400),
        ("2024-01-01T12:00:00Z", "2024-01-01 13:00:02+01:00", 1704110400),
        ("23:59:59", "00:00:01", 86399),
        ("01/02/2024 11:59:59 PM", "02/02/2024 12:00:01 AM", 86399),
    ],
)
def test_times(read, first, second, start):
    assert read_times(read(f"x,time\n0,{first}\n0,{second}\n"), "time") == pytest.approx(
        [start, start + 2], abs=1e-5
    )


def test_a_short_file_loads_no_heavy_library(read):
    read("x,y,counts,exposure\n0,0,1,1\n")
    code = (
        "import sys; from radjax.radiation.survey.reading import read_survey; read_survey('t.csv');"
        "print({'jax', 'pandas', 'pyproj', 'openpyxl'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@seeded
@given(
    st.lists(st.floats(-1e7, 1e7), min_size=1, max_size=5),
    st.sampled_from([".2f", ".3f", ".6e", ".15g"]),
    st.sampled_from([",.", ";.", ";,", "\t,", " ."]),
    st.sampled_from([1, 210]),
)
def test_written_numbers_come_back_or_are_called_ambiguous(read, values, style, marks, repeats):
    cells = [format(value, style) for value in values] * repeats
    table = read(f"x{marks[0]}cts\n" + "".join(f"{c.replace('.', marks[1])}{marks[0]}1\n" for c in cells))
    if marks[0] != "," and all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", c) for c in cells if "." in c):
        if any("." in cell for cell in cells):
            with refused("ambiguous"):
                table.numbers("x")
    else:
        assert table.numbers("x") == pytest.approx([float(cell) for cell in cells], rel=1e-12)
