"""Files that invite a misreading, and their siblings: each is read as it was meant, or refused by name."""

import gzip
import io
import json
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from shared_data import DATA, shared

import radjax
from radjax.errors import InputError
from radjax.radiation.survey.reading import read_survey
from radjax.tables import files

FAULTS = DATA / "faults"
# The walk's counts, which several of the files hold in other forms.
WALK = pd.read_csv(FAULTS / "gps_lat_zero.csv")["cps"].tolist()


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="s", **options):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_survey(name, **options)

    return read


def refused(message):
    return pytest.raises(InputError, match=re.escape(message))


def noted(survey, text):
    return any(text in note for note in survey.notes)


def walk(**columns):
    return pd.DataFrame({"time": np.arange(250), "x": 1.2 * np.arange(250), "y": 0.0} | columns)


def zipped(**parts):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name.replace("_", "."), content)
    return data.getvalue()


def test_a_nuclide_window_is_not_the_reading():
    with refused(
        "'Th_cps' or 'U_cps' or 'K_cps' or 'TC_cps'; name it with `column={\"counts\": \"NAME\"}`, as in "
    ):
        read_survey(FAULTS / "potassium_window.csv")
    with refused('`column={"counts": "TC_cps"}`.'):
        read_survey(FAULTS / "potassium_window.csv")
    table = pd.read_csv(FAULTS / "potassium_window.csv")
    for header in "TC_cps", "K_cps":
        survey = read_survey(FAULTS / "potassium_window.csv", column={"counts": header})
        assert survey.counts.tolist() == table[header].tolist()


def test_humidity_is_no_dose_rate():
    table = pd.read_csv(FAULTS / "humidity_as_dose.csv", sep=";")
    assert read_survey(FAULTS / "humidity_as_dose.csv").counts.tolist() == table["CpsL_GM"].tolist()


@pytest.mark.parametrize(
    "header",
    ["K cps", "K (cps)", "k_cpm", "K40_cps", "U (Sv/h)", "RH", "Rh (%)", "Hz", "kHz", "rad/s", "r/min"],
)
def test_headers_that_only_look_like_units(read, header):
    with refused('`column={"counts": "NAME"}`'):
        read(f"x,y,{header}\n0,0,5\n", exposure=1, calibration=1, dose_unit="uSv/h")
    assert read(f"x,y,{header},cpm\n0,0,5,120\n", exposure=1).counts.tolist() == [2]


def test_kcps_is_a_rate_unless_it_stands_among_windows(read):
    assert read("x,y,kcps\n0,0,5\n", exposure=1).counts.tolist() == [5000]
    with refused('`column={"cps": "TCcps"}`'):
        read("x,y,Kcps,Ucps,Thcps,TCcps\n0,0,5,2,1,90\n", exposure=1)


def test_a_count_of_rows_is_not_the_reading(read):
    assert read(walk(count=np.arange(1, 251), cps=WALK)).counts.tolist() == WALK


def test_running_total():
    survey = read_survey(FAULTS / "walk_running_total.csv")
    assert (survey.counts.tolist(), set(survey.exposure)) == (WALK, {1})
    assert noted(survey, "running total")


TOTAL = np.cumsum(WALK)


@pytest.mark.parametrize(
    ("totals", "lost"),
    [
        (TOTAL + 123_456, [0]),
        ((TOTAL + 65_000) % 2**16, [0]),
        (TOTAL % 1000, []),
        (TOTAL - np.where(np.arange(250) >= 120, TOTAL[119], 0), []),
        (np.where(np.arange(250) == 60, 7, TOTAL), [60, 61]),
        (np.where(np.arange(250) == 60, 99_999, TOTAL), [60, 61]),
    ],
    ids=["offset", "16 bits", "three digits", "reset", "too low", "too high"],
)
def test_totals_that_wrap_reset_or_break(read, totals, lost):
    assert read(walk(counts=totals)).counts.tolist() == np.delete(WALK, lost).tolist()


def test_totals_in_other_tables(read):
    table = walk(counts=TOTAL)
    assert read(table.sample(frac=1, random_state=0)).counts.tolist() == WALK
    assert read(table.drop(index=100)).counts.tolist() == WALK[:100] + WALK[102:]
    assert read(table.drop(columns="time"), exposure=1).counts.tolist() == WALK
    assert set(read(table.assign(live=0.9 * np.arange(1, 251))).exposure.round(6)) == {0.9}
    pair = pd.concat([table.assign(det="a"), table.assign(det="b", counts=2 * TOTAL)]).sort_values("time")
    assert read(pair).counts.sum() == 3 * TOTAL[-1]


@pytest.mark.parametrize("grid", [(8, 8), (30, 30), (12, 1), (60, 1)])
@pytest.mark.parametrize("x", [105, 150, 400, 3000])
def test_rows_that_run_towards_a_source_are_no_total(grid, x):
    for seed, rate in enumerate(np.geomspace(10, 1e7, 13)):
        table = radjax.simulate([(x, 20, rate * x**2)], grid=grid, seed=seed)
        exact = table.assign(counts=np.round(rate * x**2 / ((table.x - x) ** 2 + (table.y - 20) ** 2)))
        for readings in (table, exact, table.assign(time=10 * table.index)):
            assert read_survey(readings).counts.tolist() == readings.counts.tolist()


def test_a_total_of_long_readings_over_uneven_ground(read):
    counts = np.random.default_rng(0).integers(20_000, 30_000, 40)
    assert read(walk()[:40].assign(counts=counts.cumsum())).counts.tolist() == counts.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_counts_that_rise_are_not_always_totals(read, seed):
    rng = np.random.default_rng(seed)
    approach = rng.poisson(1e7 / np.arange(40, 0, -1) ** 2)
    assert read(walk()[:40].assign(counts=approach)).counts.tolist() == approach.tolist()
    x, y = np.indices((9, 9)).reshape(2, -1) * 5
    grid = pd.DataFrame({"x": x, "y": y, "counts": rng.poisson(1000 + 3e4 / (9 + (x - 12) ** 2 + y**2))})
    ranked = grid.sort_values("counts")
    assert read(ranked, exposure=1).counts.tolist() == ranked.counts.tolist()


def test_percent_cells(read):
    assert read_survey(FAULTS / "percent_cells.xlsx").efficiency.tolist() == [0.35] * 5
    for header in "efficiency", "efficiency (%)":
        text = f'x,y,counts,{header}\n0,0,5,35%\n1,0,5,"7,5 %"\n'
        assert read(text, exposure=1).efficiency == pytest.approx([0.35, 0.075])
    with refused("row 2: counts is '35%'"):
        read("x,y,counts\n0,0,35%\n", exposure=1)
    book = openpyxl.Workbook()
    for row in ["x", "y", "counts", "eff (%)"], [0, 0, 5, 0.35], [1, 0, 5, 35], [2, 0, 5, 35]:
        book.active.append(row)
    book.active["D2"].number_format, book.active["D3"].number_format = "0.0%", '0"%"'
    book.save(data := io.BytesIO())
    assert read(data.getvalue(), exposure=1).efficiency == pytest.approx([0.35] * 3)
    book.active["D2"] = "0.35"
    book.save(data := io.BytesIO())
    with refused("row 2: eff (%) is '0.35, as text in a percent format'"):
        read(data.getvalue(), exposure=1)


def test_serial_dates(read):
    survey = read_survey(FAULTS / "serial_dates.xlsx")
    assert (survey.exposure.tolist(), survey.time[0]) == ([120] * 6, 1704110400)
    assert noted(survey, "spreadsheet dates")
    days = np.arange(250) / 86_400
    for time in 45292.5 + days, np.round(45292.5 + days, 5), 0.5 + days:
        assert set(read(walk(time=time, counts=WALK)).exposure) == {1}
    assert set(read(walk(time=45292.5 + np.arange(250) / 10, counts=WALK)).exposure) == {0.1}


def test_unsorted_rows_give_the_same_survey(read):
    document = json.loads((FAULTS / "track_smoothed_unsorted.rctrk").read_text())
    document["markers"].sort(key=lambda marker: marker["date"])
    survey = read_survey(FAULTS / "track_smoothed_unsorted.rctrk")
    pd.testing.assert_frame_equal(survey.to_frame(), read(json.dumps(document)).to_frame())
    assert noted(survey, "smoothed")
    table = pd.read_csv(FAULTS / "walk_smoothed.csv")
    for other in table.sample(frac=1, random_state=0), table[::-1]:
        pd.testing.assert_frame_equal(read(other, exposure=6).to_frame(), read(table, exposure=6).to_frame())


def test_trips_on_two_days_are_not_shuffled_together(read):
    clock = [f"10:{second // 60:02}:{second % 60:02}" for second in range(125)] * 2
    survey = read(walk(time=clock, date=["3.5.2030"] * 125 + ["4.5.2030"] * 125, counts=WALK))
    assert (survey.counts.tolist(), set(survey.exposure)) == (WALK, {1})
    assert read(walk(time=clock, counts=WALK), exposure=1).counts.tolist() == WALK


def test_flawed_geigie_lines():
    survey = read_survey(FAULTS / "geigie_flawed_lines.log")
    assert len(survey) == 78
    assert np.hypot(survey.x, survey.y).max() < 50
    assert noted(survey, "Left out 1 cut or damaged lines, the first at row 22")


def test_a_minus_sign_with_west():
    survey = read_survey(FAULTS / "geigie_signed_west.log")
    assert len(survey) == 250
    assert survey.to_frame().loc[survey.counts.argmax(), ["lat", "lon"]].tolist() == pytest.approx(
        [12.500127, -40.249715], abs=5e-5
    )


@pytest.mark.parametrize("row", [0, 100, 249])
@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize(
    "line",
    [
        b"7,1.5",
        b"7,1.5,0,12,8,2.5,0,14",
        b"7,1.5,0,1x2",
        b"7,1.5.5,0,12",
        b"7,1.5,0,-1",
        b"7x,1.5,0,12",
        b'7,"1.5,0,12',
        b"\0" * 600,
        b"7,1.5,0,1\0\0",
        b"\xff\x81\x8d\xfe~\x02\x9d",
        b"GPS restarted",
    ],
)
def test_one_bad_line_never_costs_a_log(read, line, separator, row):
    lines = walk(cps=WALK).to_csv(index=False).encode().splitlines()
    lines[row + 1] = line
    survey = read(b"\n".join(lines).replace(b",", separator.encode()))
    assert survey.counts.tolist() == np.delete(WALK, row).tolist()
    assert noted(survey, f"Left out 1 cut or damaged lines, the first at row {row + 2}")


def test_a_last_line_that_stops_inside_its_reading(read):
    text = walk(cps=WALK, battery=3.7).to_csv(index=False)
    assert read(text[: text.rindex(",") - 1]).counts.tolist() == WALK[:-1]


def test_a_bad_time_costs_nothing_where_the_exposure_is_known(read):
    survey = read(walk(time=[*range(100), "1o0", *range(101, 250)], counts=WALK, exposure=1))
    assert (survey.counts.tolist(), survey.time.tolist()) == (WALK, list(range(250)))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["OVER"], "row 102: cps is 'OVER'; the meter was overloaded"),
        ([">9999"], "the meter was overloaded"),
        (["1,234"], "row 102: has 5 cells under 4 headers"),
        (["?"] * 40, "row 102: cps is '?'"),
    ],
)
def test_what_is_no_accident_is_never_left_out(read, cells, message):
    table = walk(cps=[*WALK[:100], *cells, *WALK[100 + len(cells) :]])
    with refused(message):
        read(table.to_csv(index=False).replace('"', ""))


def test_headers_and_units_are_not_taken_for_damage(read):
    table = walk(cps=WALK)
    with refused("row 102: a second header differs from the first"):
        read(table[:100].to_csv(index=False) + table[100:][["time", "y", "x", "cps"]].to_csv(index=False))
    assert read(table.to_csv(index=False).replace("cps", "cps\ns,cm,cm")).x[100] == pytest.approx(1.2)


def test_a_typed_table_keeps_its_errors(read):
    with refused("row 3: counts is '12OO'"):
        read(walk(counts=[5, "12OO", *WALK[2:]]).drop(columns="time"), exposure=1)


def test_radiacode_kmz():
    survey = read_survey(FAULTS / "radiacode_track.kmz")
    assert (survey.counts.tolist(), set(survey.exposure)) == (WALK, {1})
    assert survey.to_frame().loc[0, ["lat", "lon"]].tolist() == pytest.approx([12.5, -40.25], abs=1e-9)


def kml(description, size=20):
    marks = (
        f"<Placemark><name>0.1</name><description>{description.format(s=2 * i, n=30 + i % 7)}</description>"
        f"<Point><coordinates>\n 14.{40000 + i},50.1,0 </coordinates></Point></Placemark>\n"
        for i in range(size)
    )
    line = "<Placemark><gx:Track/><LineString><coordinates>1,2 3,4</coordinates></LineString></Placemark>"
    return f'<?xml version="1.0"?>\n<kml xmlns="urn:kml"><Document>{line}{"".join(marks)}</Document></kml>'


RADIACODE = "<![CDATA[<b>Feb 3, 2030 19:44:{s:02}</b></br>9.1 µR/h</br>{n}.5 cps</br>Accuracy: ±4 m</br>]]>"


@pytest.mark.parametrize(
    ("description", "rate", "options"),
    [
        (RADIACODE, 30.5, {}),
        (RADIACODE.replace(".5 cps", ",5 имп/с"), 30.5, {}),
        (RADIACODE.replace(".5 cps", ".5 kcps"), 30_500, {}),
        (RADIACODE.replace("{n}.5", "1\xa00{n}.5"), 1030.5, {}),
        (RADIACODE.replace("{n}.5 cps", ""), 9.1, {"calibration": 100}),
        ("&lt;b&gt;3 Feb 2030 7:44:{s:02} PM&lt;/b&gt;&lt;br&gt;{n} CPM", 0.5, {}),
        ("CPM Value = {n}\n2030-02-03 19:44:{s:02} UTC", 0.5, {}),
        ("CPM Value = {n}\n2030/02/03 19:44:{s:02} +0000", 0.5, {}),
    ],
)
def test_kml_dialects(read, description, rate, options):
    for content in kml(description), zipped(doc_kml=kml(description), icon_png=b"\x89PNG"):
        survey = read(content, **options)
        assert (len(survey), set(survey.exposure)) == (20, {2})
        assert survey.counts[0] == pytest.approx(2 * rate)


def test_damaged_kml(read, monkeypatch):
    text = kml(RADIACODE)
    for damaged in text[:-60], text.replace("14.40005", "14.4<0005"), text.replace("14.40005", "14.4.0005"):
        assert len(read(damaged)) == 19
    with refused("this KML has no points with a count rate"):
        read(kml("A gate"))
    with refused("the KML is damaged"):
        read(kml("&undefined;"))
    monkeypatch.setattr(files, "MAX_BYTES", 10**6)
    with refused("limit of 1 MB"):
        read(zipped(doc_kml=text + " " * 10**6))


def test_atomfast_json():
    survey = read_survey(FAULTS / "list_of_points.json", calibration=100)
    assert (survey.counts.tolist(), survey.time[0]) == (WALK[100:160], 1900000100)
    with refused("`calibration`"):
        read_survey(FAULTS / "list_of_points.json")


def test_json_forms(read):
    records = [{"time": i, "lat": 50, "lon": 14 + i / 1e5, "cps": n} for i, n in enumerate(WALK)]
    lines = list(map(json.dumps, records))
    nested = [{"t": r["time"], "gps": {"lat": 50, "lon": r["lon"]}, "cps": r["cps"]} for r in records]
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [r["lon"], 50]},
            "properties": {"time": r["time"], "cps": r["cps"]},
        }
        for r in records
    ]
    for document in records, nested, {"meter": ["a"], "data": records}, {"features": features}:
        assert read(json.dumps(document, indent=1)).counts.tolist() == WALK
    for text in "\n".join(lines), f"// A walk\n{json.dumps(records)}":
        assert read(text).counts.tolist() == WALK
    for row in 0, 9, 249:
        for bad in lines[row][:20], lines[row][20:], lines[row].replace('"cps"', '"cps": "x", "n"'):
            survey = read("\n".join([*lines[:row], bad, *lines[row + 1 :]]))
            assert survey.counts.tolist() == np.delete(WALK, row).tolist()
            assert noted(survey, "Left out 1 cut or damaged lines")
    for document in records, {"title": "walk", "markers": records}:
        assert read(json.dumps(document)[:-20]).counts.tolist() == WALK[:-1]


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("s", (FAULTS / "tagged.ers").read_bytes(), "an ERS"),
        ("s.ers", "V 1.0\nISW a\n", "an ERS"),
        ("s", '<?xml version="1.0"?>\n<gpx version="1.1">', "a GPX track"),
        ("s.csv", b"%PDF-1.7\n%\xe2\xe3\nx y", "a PDF document"),
        ("s", b"\0\0\x27\x0a" + b"\0\1" * 50, "an ESRI shapefile"),
        ("s.zip", zipped(a_shp=""), "an ESRI shapefile"),
        ("s.zip", zipped(a_csv=""), "a zip archive"),
        ("s.xlsx", b"\xd0\xcf\x11\xe0" + bytes(range(256)), "an Excel file in a binary format"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_other_formats_are_refused_by_name(read, name, content, what):
    with refused(f"{name}: is {what}"):
        read(content, name)


def test_content_counts_for_more_than_the_suffix(read):
    assert len(read("x,y,counts\n0,0,1\n", "s.xls", exposure=1)) == 1


def test_the_real_drone_export_gives_its_spectra_or_the_detector_named(read):
    head = b"".join(gzip.decompress(shared("airborne/drone_raw.csv.gz").read_bytes()).splitlines(True)[:50])
    with refused("`detector='GM'` or `detector='NAI2'`"):
        read(head, detector="NAI3")
    assert read(head).spectrum.shape == (49, 31)
    assert len(read(head, detector="GM")) == 49


def test_the_search_among_thirty_sources_starts_at_each():
    from radjax.radiation.model.assumptions import Assumptions
    from radjax.radiation.posing import pose
    from radjax.radiation.solving import _first_guess

    problem = pose(read_survey(FAULTS / "thirty_sources.csv"), None, Assumptions())
    start = _first_guess(problem)
    places = np.column_stack(problem.axes.to_user(start["x"], start["y"]))
    truth = np.array(json.loads((FAULTS / "thirty_sources.json").read_text()))[:, :2]
    assert len(places) == 30
    assert (
        np.linalg.norm(truth[:, None] - places, axis=-1).min(axis=1).max() < 9.7 / 2
    )  # Half the grid's step.
