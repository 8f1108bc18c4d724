"""Surveys from tables: columns, units, exposure, GPS fixes, and what is refused."""

import re

import numpy as np
import pandas as pd
import pytest
from shared_data import DATA, shared

from radjax.errors import InputError
from radjax.radiation.survey.reading import read_survey


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, **options):
        (tmp_path / "s.csv").write_text(content, encoding="utf-8", newline="")
        return read_survey("s.csv", **options)

    return read


def track(**columns):
    return pd.DataFrame({"x": 0.0, "y": 0.0} | columns)


def test_plain_file():
    survey = read_survey(DATA / "three_sources_16s.csv")
    assert (len(survey), survey.x[1], survey.y[1], survey.counts[1], survey.exposure[1]) == (
        63,
        -25,
        -15,
        97,
        16,
    )
    assert survey.notes == ("Read 63 rows: x in m, y in m, counts, exposure in s.",)
    assert read_survey(survey) is survey


def test_usual_names_and_units(read):
    survey = read(
        "Easting;Northing;Height AGL (cm);Gross counts;Live time [min];Eff (%);BG rate (cpm);Sensor\n"
        "512345,678;5412345,678;150;12;0,5;80;120;A\n"
    )
    assert survey.to_frame().iloc[0].to_dict() == {
        "detector": "A", "x": 512345.678, "y": 5412345.678, "z": 1.5, "counts": 12, "exposure": 30,
        "efficiency": 0.8, "background_rate": 2,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("header", "cell", "options"),
    [
        ("cps", "3", {}),
        ("CPM", "180", {}),
        ("counts/min", "180", {}),
        ("counts (1/s)", "3", {}),
        ("Count rate (kcps)", "0.003", {}),
        ("rate", "180", {"column": {"cpm": "rate"}}),
        ("TC_cps", "3", {"column": {"counts": "TC_cps"}}),
        ("µSv/h", "0.1", {"calibration": 30}),
        ("Dose rate [nGy/h]", "100", {"calibration": 30}),
        ("H*(10) (nSv/h)", "100", {"calibration": 30}),
        ("dose_mR/h", "0.01", {"calibration": 30}),
        ("DoseRate", "10", {"calibration": 30, "dose_unit": "uR/h"}),
    ],
)
def test_rates_become_whole_counts(read, header, cell, options):
    assert read(f"x,y,{header}\n0,0,{cell}\n", exposure=4, **options).counts.tolist() == [12]


def test_counts_and_the_files_own_exposure_win(read):
    survey = read("x,y,dose (uSv/h),cps,counts,exposure\n0,0,1,2,3,4\n", exposure=9)
    assert (survey.counts[0], survey.exposure[0]) == (3, 4)
    assert "Did not use `exposure`: the file gives its own." in survey.notes


def test_a_background_needs_no_positions(read):
    survey = read("detector,counts,exposure\nA,5,10\nB,6,10\nA,7,10\n", positions=False).pooled()
    assert (survey.counts.tolist(), survey.x.tolist()) == ([12, 6], [0, 0])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,counts,exposure\n0,1,1", {}, "s.csv: no column of y among"),
        ("lat,counts,exposure\n0,1,1", {}, "s.csv: no column of lon among"),
        ("x,y,TC_cps\n0,0,1", {}, 'name it with `column={"counts": "NAME"}`'),
        ("x,y,counts\n0,0,1", {}, "give each reading's seconds with `exposure`"),
        ("x,y,counts,exposure\n0,0,1,1\n0,0,-2,1", {}, "s.csv row 3: counts is '-2'; a reading cannot be"),
        ("x,y,counts,exposure\n0,0,1,0", {}, "s.csv row 2: exposure is '0'; an exposure must be above 0"),
        ("x,y,counts,exposure,detector\n0,0,1,1,", {}, "row 2: detector is empty"),
        ("x,y,counts,det\n0,0,1,D1\n0,0,1,d1", {}, "row 3: det is 'd1'; an earlier row has 'D1'"),
        ("x,y,counts,time\n0,0,1,16\n1,0,1,16", {}, '`column={"exposure": "time"}`'),
        ("x,y,counts,time\n0,0,1,15.8\n1,0,1,16.1\n2,0,1,15.9", {}, '`column={"exposure": "time"}`'),
        ("x,y,counts,time\n0,0,1,12:00:00\n1,0,1,noon", {}, "row 3: time is 'noon'"),
        ("x,y,dose\n0,0,1", {"calibration": 3}, "'dose' states no unit; give it with `dose_unit`"),
        ("x,y,dose (uSv)\n0,0,1", {"calibration": 3}, "is in 'uSv', which is no unit of"),
        ("x,y,uSv/h\n0,0,1", {}, "with `calibration`"),
        ("x,y,uSv/h\n0,0,1", {"dose_unit": "uR/h"}, "is in uSv/h; leave out `dose_unit`"),
        ("x,y,dose\n0,0,1", {"dose_unit": "cps"}, "`dose_unit` is 'cps'"),
        ("x,y,rate\n0,0,1", {}, 'give `column={"cps": "rate"}` or `column={"cpm": "rate"}`'),
        ("x,y,counts\n0,0,1", {"exposure": float("nan")}, "`exposure` is nan"),
        ("x,y,cts,gross counts\n0,0,1,2", {}, 'choose one, as in `column={"counts": "cts"}`'),
        ("lat,lon,counts\n4738.5,951.3,1", {}, "row 2: lat is '4738.5'; give decimal degrees"),
        ("lat,lon,counts\n0,0,1\n,,2", {}, "none of its 2 rows has a GPS fix"),
        ("X,Y,counts\n16.801,48.8,1\n16.802,48.8,1", {}, '`column={"lon": "X"}` `column={"lat": "Y"}`'),
        ("x,y,z,counts\n0,0,812,1", {}, "row 2: z is '812'; that looks like height above sea level"),
        ("x,y,z (m ASL),counts\n0,0,12,1", {}, "is in 'm ASL'"),
    ],
)
def test_refusals(read, content, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(content, **options)


@pytest.mark.parametrize("repeats", [1, 60])
def test_rows_without_a_fix_are_left_out_and_counted(read, repeats):
    rows = "47,9,1,400,1\n,,1,400,2\n0,0,1,400,\n47,9,0,400,4\n47.001,9,2,400,5\n"
    survey = read("lat,lon,GPS fix,Altitude,counts\n" + rows * repeats, exposure=1)
    assert survey.counts.tolist() == [1, 5] * repeats
    assert survey.y[:2] == pytest.approx([-55.585, 55.585], abs=1e-3)
    assert f"Left out {3 * repeats} of {5 * repeats} rows, which have no GPS fix." in survey.notes
    assert survey.z is None
    assert '`column={"z": "Altitude"}`' in survey.notes[-2]


@pytest.mark.parametrize(
    ("time", "exposure"),
    [
        ([0, 5, 10, 16, 21, 26, 31, 36, 41, 46, 600], [5] * 11),
        ([0, 2, 6, 7, 9, 500], [2, 2, 4, 1, 2, 2]),
        ([0, 0, 1, 1, 2, 2], [0.5] * 6),
        ([1.7e9 + 4, 1.7e9, 1.7e9 + 2], [2] * 3),
    ],
    ids=["steady", "uneven", "coarse clock", "shuffled"],
)
def test_exposure_from_timestamps(time, exposure):
    assert read_survey(track(time=time, counts=1)).exposure.tolist() == exposure


def test_each_detector_has_its_own_clock():
    survey = read_survey(track(time=[0, 0, 2, 3, 4, 6], detector=list("ababab"), counts=1))
    assert survey.exposure.tolist() == [2, 3] * 3


def test_a_faulty_clock_only_matters_for_exposure(read):
    survey = read("x,y,counts,exposure,time\n0,0,1,2,morning")
    assert survey.time is None
    assert survey.notes[-1].startswith("Did not use the times: s.csv row 2")


@pytest.mark.parametrize("options", [{}, {"exposure": 20}], ids=["timestamps", "window as exposure"])
def test_smoothed_rates_carry_no_more_information_than_their_counts(options):
    rate, window, blocks, block = 30, 20, 200, 200
    raw = np.random.default_rng(0).poisson(rate, blocks * block + window - 1)
    smoothed = np.convolve(raw, np.ones(window) / window, "valid")
    survey = read_survey(track(time=np.arange(len(smoothed)), cps=smoothed), **options)
    counts, seconds = (values.reshape(blocks, block).sum(1) for values in (survey.counts, survey.exposure))
    # Taken as independent 20 s readings, these would scatter by 4.4 standard deviations.
    assert np.std((counts - rate * seconds) / np.sqrt(rate * seconds)) == pytest.approx(1, abs=4 / 20)
    assert "smoothed" in survey.notes[-1]


@pytest.mark.parametrize("counted_s", [1, 10])
def test_raw_rates_logged_every_ten_seconds(counted_s):
    counts = np.random.default_rng(0).poisson(30 * counted_s, 200)
    survey = read_survey(track(time=10 * np.arange(200), cps=counts / counted_s))
    assert survey.counts.tolist() == counts.tolist()
    assert set(survey.exposure) == {counted_s}
    assert not any("smoothed" in note for note in survey.notes)


def test_real_seconds_pool_to_the_summed_run():
    pooled = read_survey(shared("irss/c_02_run01_per_second.csv")).pooled()
    summed = read_survey(shared("irss/cs137/c_02_run01.csv")).pooled()
    assert pooled.counts.tolist() == summed.counts.tolist()
    assert pooled.exposure == pytest.approx(summed.exposure, abs=0.07)  # 120 roundings to a millisecond
