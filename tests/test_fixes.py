"""GPS fixes that a track rules out are left out, and no others."""

import numpy as np
import pandas as pd
import pytest
from shared_data import DATA, shared

from radjax.radiation.survey.reading import read_survey

ROWS = np.arange(300)


def track(speed=1.2, step=1, **columns):
    """An eastward track with 2 m of GPS noise, whose exposure says which row a reading came from."""
    east, north = np.random.default_rng(0).normal(0, 2, (2, len(ROWS)))
    east += np.cumsum(np.broadcast_to(speed * step, ROWS.shape))
    table = {"time": 1.9e9 + step * ROWS, "lat": 50 + north / 111e3, "lon": 14 + east / 71.7e3}
    return pd.DataFrame(table | {"counts": 5, "exposure": ROWS + 1} | columns)


def left_out(table):
    return sorted(set(table.exposure - 1) - set(read_survey(table).exposure - 1))


@pytest.mark.parametrize(("name", "row"), [("gps_lat_zero.csv", 40), ("gps_first_fix_3km.csv", 0)])
def test_the_walk_less_one_row(name, row):
    survey = read_survey(DATA / "faults" / name)
    assert survey.time.tolist() == np.delete(np.arange(250), row).tolist()
    assert np.hypot(survey.x, survey.y).max() < 35
    assert survey.notes[1].startswith("Left out 1 of 250 rows")


@pytest.mark.parametrize(
    "rows", [[0], [299], [150], [0, 1, 2, 3, 4], [3, 40, 41, 200, 298], list(range(100, 130)), [1], [0, 299]]
)
@pytest.mark.parametrize(("speed", "metres"), [(0, 100), (1.2, 3000), (1.2, 200), (25, 5000), (70, 1e6)])
def test_stray_fixes(rows, speed, metres):
    table = track(speed)
    table.loc[rows, "lat"] += metres / 111e3
    assert left_out(table) == rows
    assert left_out(table.sample(frac=1, random_state=0)) == rows


def test_a_first_fix_that_settles_and_one_after_a_pause():
    table = track(time=1.9e9 + ROWS + 3600 * (ROWS >= 150))
    table.loc[[0, 1, 2, 150], "lat"] += [0.03, 0.01, 0.002, 0.01]
    assert left_out(table) == [0, 1, 2, 150]


def test_strays_in_metres_and_among_several_detectors():
    table = pd.DataFrame({"time": ROWS // 2, "x": ROWS / 2, "y": 500.0 * (ROWS % 2), "det": ROWS % 2})
    table = table.assign(counts=5, exposure=ROWS + 1)
    assert left_out(table) == left_out(table.drop(columns="det")) == []
    table.loc[77, "y"] = 0
    assert left_out(table) == [77]


def test_without_a_clock_only_absurd_places_go():
    table = track().drop(columns="time")
    table.loc[[10, 20, 30, 299], "lat"] = 0, -50, 50.03, 50.2
    assert left_out(table) == [10, 20]


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [("accuracy", 4, 300), ("HDOP", 0.9, 50), ("sats", 8, 0), ("Satellites", 8, 2)],
)
@pytest.mark.parametrize("rows", [[0], [7, 8, 200], list(range(60))])
def test_stated_quality(column, good, bad, rows):
    assert left_out(track(**{column: np.where(np.isin(ROWS, rows), bad, good)})) == rows
    assert left_out(track(**{column: bad})) == []


def raster(spacing, size):
    line, along = np.divmod(ROWS[:size], 50)
    table = {"time": ROWS[:size], "x": spacing * along, "y": 5 * spacing * line}
    return pd.DataFrame(table).assign(counts=5, exposure=ROWS[:size] + 1)


GOOD = {
    "erratic": track(np.random.default_rng(1).normal(0, 25, 300)),
    "jet": track(200),
    "walk, then a short drive": track(np.where(ROWS < 294, 1.2, np.minimum(3 * (ROWS - 293), 25))),
    "short drive between walks": track(np.where(abs(ROWS - 150) < 3, 20, 1.0), step=10),
    "parked, with a trip out and back": track(np.select([ROWS == 150, ROWS == 151], [15, -15]), step=60),
    "a few rows elsewhere, later": track(time=ROWS + 600 * (ROWS > 296), lat=50 + 0.03 * (ROWS > 296)),
    "two trips joined": track(lat=50 + 0.3 * (ROWS > 150)),
    "a fix every ten rows": track(lat=50, lon=14 + ROWS // 10 * 300 / 71.7e3),
    "across the equator": track(lat=(ROWS - 150) * 1e-5),
    "across the date line": track(lon=(359.99 + ROWS * 1e-4) % 360 - 180),
    "raster with a short last line": raster(2, 256),
    "flown raster": raster(40, 260),
}


@pytest.mark.parametrize("name", GOOD)
def test_good_tracks_keep_every_row(name):
    assert left_out(GOOD[name]) == []


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("airborne/drone.csv", 1558),
        ("airborne/helicopter.csv", 5370),
        ("irss/c_02_run01_per_second.csv", 2511),
    ],
)
def test_real_files_keep_every_row(name, rows):
    assert len(read_survey(shared(name))) == rows
    assert len(read_survey(pd.read_csv(shared(name)).assign(time=np.arange(rows)))) == rows
