"""Each logger's format: small files written here, and real ones checked against their own text."""

import csv
import json
from datetime import UTC, datetime
from functools import reduce

import numpy as np
import pytest
from shared_data import shared

from radjax.errors import InputError
from radjax.radiation.survey.reading import read_survey


@pytest.fixture
def read(tmp_path):
    def read(*lines, **options):
        (tmp_path / "track").write_text("\r\n".join(lines), encoding="utf-8", newline="")
        return read_survey(tmp_path / "track", **options)

    return read


def check(survey, lat, lon, time, rate):
    lat, lon, time, rate = (np.array(values, float) for values in (lat, lon, time, rate))
    np.testing.assert_allclose(survey.frame.to_lat_lon(survey.x, survey.y), [lat, lon], rtol=0, atol=1e-9)
    np.testing.assert_allclose(survey.time, time, rtol=0, atol=1e-5)
    np.testing.assert_allclose(survey.counts / survey.exposure, rate, rtol=1e-9)


RADIACODE = (
    "Track: walk\tRC-102-000001\t \tEC",
    "Timestamp\tTime\tLatitude\tLongitude\tAccuracy\tDoseRate\tCountRate\tComment",
    "133485840000000000\t2024-01-01 13:00:00\t50.1\t14.4\t5\t10\t4.25\t ",
    "133485840020000000\t2024-01-01 13:00:02\t50.2\t14.5\t900\t20\t4.5\tgate, shed",
)


def test_radiacode_table(read):
    survey = read(*RADIACODE)
    check(survey, [50.1, 50.2], [14.4, 14.5], [1704110400, 1704110402], [4.25, 4.5])
    assert survey.exposure.tolist() == [2, 2]
    assert "Kept 1 rows whose stated GPS accuracy is worse than 50 m." in survey.notes


def test_radiacodes_dose_unit_is_never_guessed(read):
    options = {"column": {"dose_rate": "DoseRate"}, "calibration": 40}
    with pytest.raises(InputError, match="`dose_unit`"):
        read(*RADIACODE, **options)
    assert read(*RADIACODE, dose_unit="µR/h", **options).counts.tolist() == [8, 16]


def test_radiacode_json(read):
    markers = [{"lat": -33.9, "lon": 18.4, "date": 1704110400 + t, "countRate": 7.5} for t in (0, 5, 10, 300)]
    survey = read(json.dumps({"markers": markers}))
    check(survey, [-33.9] * 4, [18.4] * 4, [marker["date"] for marker in markers], [7.5] * 4)
    assert survey.exposure.tolist() == [5] * 4
    markers[1]["countRate"] = None
    with pytest.raises(InputError, match="marker 2: countRate is empty"):
        read(json.dumps({"markers": markers}))
    with pytest.raises(InputError, match="JSON is damaged"):
        read(json.dumps({"markers": markers})[:-5])
    with pytest.raises(InputError, match="no list of markers"):
        read('{"type": "FeatureCollection"}')


def test_atomfast_uses_raw_counts_once(read):
    survey = read(
        "unix timestamp;doserate (uSv/h);lat;lng;wgs84_alt (m.);cps;cp_2s",
        *(
            f"{1704110400 + t};0.05;50.1;14.4;210;5.1;{rate}"
            for t, rate in [(0, 5.5), (4, 3), (6, 4), (7, 6)]
        ),
    )
    assert (survey.counts.tolist(), survey.exposure.tolist()) == ([11, 6, 8, 6], [2, 2, 2, 1])
    assert survey.z is None


def sentence(second, counts, fix="A"):
    body = f"BNRDD,0001,2024-01-01T12:00:{second:02}Z,40,{counts},900,A,3330.00,S,07045.00,W,520,{fix},7,110"
    return f"${body}*{reduce(lambda a, b: a ^ b, body.encode()):02X}"


def test_bgeigie(read):
    damaged = sentence(10, 3).replace("3330", "3930")
    survey = read(
        "# NEW LOG", sentence(0, 2), sentence(5, 9, "V"), damaged, sentence(15, 4), sentence(20, 1)[:40]
    )
    check(survey, [-33.5] * 2, [-70.75] * 2, [1704110400, 1704110415], [0.4, 0.8])
    assert (survey.counts.tolist(), survey.z, survey.detector) == ([2, 4], None, None)
    assert "Left out 2 cut or damaged lines, the first at row 4." in survey.notes
    assert "Left out 1 of 3 rows, which have no GPS fix." in survey.notes
    with pytest.raises(InputError, match="row 1: no sentence matches its checksum"):
        read(damaged)


def test_drones_g_asks_which_detector(read):
    lines = (
        "RECS,Epoch_sec,GPSFix,Lat_deg,Lon_deg,GAlt_m,LAlt_m,CpsL_GM_cps,DosL_GM_uGy/h,DosL_NAI2_uGy/h,",
        "1,1600000000,0,50.1,14.4,300,3.0,9,0.1,0.09,",
        "2,1600000000,1,50.1,14.4,300,4.5,2,0.1,0.05,",
    )
    for detector in (None, "CsI"):
        with pytest.raises(InputError, match="`detector='GM'` or `detector='NAI2'`"):
            read(*lines, detector=detector)
    tube = read(*lines, detector="gm")
    assert (tube.counts.tolist(), tube.exposure.tolist(), tube.z.tolist()) == ([2], [1], [4.5])
    assert read(*lines, detector="NAI2", calibration=2000).counts.tolist() == [100]
    assert read(*lines, column={"counts": "CpsL_GM_cps"}).counts.tolist() == [2]


def columns(name, separator, skip):
    lines = shared(f"loggers/{name}").read_text(encoding="utf-8").splitlines()[skip:]
    return list(zip(*csv.reader(lines, delimiter=separator), strict=True))


def test_real_atomfast():
    time, _, lat, lon, _, _, _, rate, *_ = columns("atomfast.csv", ";", 1)
    check(read_survey(shared("loggers/atomfast.csv")), lat, lon, time, rate)


def test_real_bgeigie():
    _, _, time, _, counts, _, _, lat, _, lon, *_ = columns("bgeigie.log", ",", 3)
    lat, lon = (np.array(text, float) for text in (lat, lon))
    lat, lon = (value // 100 + value % 100 / 60 for value in (lat, lon))
    time = [datetime.fromisoformat(text).timestamp() for text in time]
    check(read_survey(shared("loggers/bgeigie.log")), lat, lon, time, np.array(counts, float) / 5)


def test_real_drones_g():
    text, path = columns("drones_g.csv", ",", 1), shared("loggers/drones_g.csv")
    check(read_survey(path, detector="GM"), text[3], text[4], text[1], text[12])
    crystal = read_survey(path, detector="NAI2", calibration=3000)
    check(crystal, text[3], text[4], text[1], 3000 * np.array(text[14], float))
    assert crystal.z.tolist() == [float(cell) for cell in text[8]]


def test_real_radiacode_table():
    ticks, clock, lat, lon, _, _, rate, _ = columns("radiacode_table.rctrk", "\t", 2)
    start = datetime.fromisoformat(clock[0]).replace(tzinfo=UTC).timestamp()
    time = [start + (int(tick) - int(ticks[0])) / 1e7 for tick in ticks]
    survey = read_survey(shared("loggers/radiacode_table.rctrk"))
    check(survey, lat, lon, time, rate)
    assert (survey.exposure[1:] <= np.diff(time) + 1e-4).all()
    assert "smoothed" in survey.notes[-1]


def test_real_radiacode_json():
    path = shared("loggers/radiacode_json.rctrk")
    markers = json.loads(path.read_text())["markers"]
    check(
        read_survey(path),
        *([marker[key] for marker in markers] for key in ("lat", "lon", "date", "countRate")),
    )
