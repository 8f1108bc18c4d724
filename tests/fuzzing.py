"""Damages small files at random. Each reader must give a usable result or one line of InputError."""

import json
import random
from functools import cache, reduce
from operator import xor

import numpy as np
import pandas as pd

import radjax
from radjax.cracks.electrodes import electrode_angles
from radjax.cracks.measurements import read_measurements
from radjax.radiation.survey.geography import Frame
from radjax.radiation.survey.reading import read_positions

PIECES = [
    *',;\t|\n\r "#.-+e09µ()[]{}$*:/%\x00\ufeff−٣²',
    *[
        "",
        "nan",
        "inf",
        "1e400",
        "1e29",
        "-1e29",
        "1e-320",
        "1e-29",
        "9" * 25,
        "1,234",
        "1.234",
        "1 234",
        "0",
        "-1",
    ],
    *["True", "null", "n/a", "total", "12:00:00", "2024-13-45 00:00:00", "0001-01-01T00:00:00", "x" * 300],
    *[
        "x",
        "y",
        "z",
        "lat",
        "lon",
        "counts",
        "cps",
        "time",
        "fix",
        "detector",
        "exposure",
        "voltage",
        "angle_rad",
    ],
    *[" (cm)", " (h)", " (mV)", " (rad)", " (mR/h)", " [%]", "\n\n", "\r\n", "=1+1"],
]
CELLS = [
    None,
    True,
    0,
    -1,
    0.5,
    1e29,
    1e-300,
    10**20,
    pd.Timestamp("2024-01-01"),
    pd.Timedelta("1s"),
    *PIECES[-20:],
]


def _sentence(second):
    body = f"BNRDD,1,2024-01-01T12:00:{second:02}Z,40,3,900,A,3330.{second:02},S,07045.00,W,520,A,7,110"
    return f"${body}*{reduce(xor, body.encode()):02X}\n"


def _rows(header, row, size=6):
    return header + "\n" + "".join(row.format(i=i, j=7 * i % 10) + "\n" for i in range(1, size + 1))


SURVEYS = [
    _rows("detector,x,y,z,counts,exposure,efficiency,background_rate", "D{j},{i}.5,{j},1,3{j},4,0.9,1.5"),
    _rows("x (cm),y (cm),counts,live time (min)", "{i}.25,{j},{j},2", 210),  # Long enough to be read in bulk.
    _rows("Site 4\n\ntime;lat;lon;fix;cpm", "2024-01-01 12:00:0{i};47,{i};9,{j};1;3{j}"),
    _rows("t x y uSv/h", "{i} {i} {j} 0.5{j}", 40),
    _rows(
        "Time\tLatitude\tLongitude\tcps\tAGL\n\tdeg\tdeg\t1/s\tft", "11:59:5{i} PM\t-3.{i}\t179.9{j}\t{j}\t9"
    ),
    _rows(
        "Track: walk\tRC-102\t \tEC\n"
        "Timestamp\tTime\tLatitude\tLongitude\tAccuracy\tDoseRate\tCountRate\tComment",
        "1334858400{i}0000000\t2024-01-01 13:00:0{i}\t50.{i}\t14.{j}\t5\t10\t4.{j}\t ",
    ),
    _rows("unix timestamp;doserate (uSv/h);lat;lng;cps;cp_2s", "170411040{i};0.05;50.{i};14.{j};5.1;{j}"),
    _rows(
        "RECS,Epoch_sec,GPSFix,Lat_deg,Lon_deg,LAlt_m,CpsL_GM_cps,", "{i},160000000{i},1,50.{i},14.{j},3,{j},"
    ),
    "# NEW LOG\n" + "".join(map(_sentence, range(0, 30, 5))),
    json.dumps(
        {"markers": [{"lat": 4, "lon": 9 + t / 1e3, "date": 1e9 + t, "countRate": 7.5} for t in range(5)]}
    ),
    _rows("", '{{"t": {i}, "gps": {{"lat": 4, "lon": 9.00{j}}}, "counts": {i}{j}}}', 9),
    _rows("time,lat,lon,accuracy,total counts", "{i},50.0000{j},14.0{i},4,{i}{j}", 30),
    _rows(
        "<kml>",
        "<Placemark><description>3 May 10:00:0{i} {j}.5 cps ±4 m</description>"
        "<Point><coordinates>14.000{i},50</coordinates></Point></Placemark>",
    ),
]
ELECTRODES = [
    "x,y\n5,1\n4,2\n3,1\n4,0\n4.6,1.8\n",
    _rows("electrode,angle_deg", "{i},{i}5.5", 8),
    _rows("Ring A\nangle_rad;number", "0,{i}5;{i}", 8),
]


@cache
def voltages():
    tables = (radjax.simulate_cracks([], electrodes=8, patterns=count) for count in (2, 60))
    return [table.round(2).to_csv(index=False) for table in tables]


def damage(text, rng, path):
    """Writes `text` with a few random edits, in any encoding or as a workbook, and returns the path."""
    for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 6])):
        start = rng.randint(0, min(len(text), rng.choice([80, 400, 10**6])))
        end, lines = start + rng.choice([0, 0, 1, 1, 3, 12]), text.splitlines(keepends=True) or [""]
        text = rng.choice(
            [
                *[text[:start] + rng.choice(PIECES) + text[end:]] * 6,
                text.replace(text[start : end + 1] or ",", rng.choice(PIECES[:40])),
                text[:start],
                "".join(rng.sample(lines, len(lines))),
                "".join([*lines[:3], *[rng.choice(lines)] * rng.choice([1, 40]), *lines[3:]]),
            ]
        )
    data = text.encode(rng.choice(["utf-8"] * 6 + ["utf-8-sig", "utf-16", "cp1252"]), "replace")
    if rng.random() < 0.03:
        data = _workbook(text[:600], rng, path)
    if data and rng.random() < 0.05:
        at = rng.randrange(len(data))
        data = data[:at] + rng.randbytes(2) + data[at + 2 :]
    path.write_bytes(data)
    return path


def _workbook(text, rng, path):
    import openpyxl

    book = openpyxl.Workbook()
    for line in text.replace("\x00", "").splitlines():
        book.active.append([rng.choice(CELLS) if rng.random() < 0.02 else cell for cell in line.split(",")])
    book.save(path)
    return path.read_bytes()


def survey(rng, folder):
    options = rng.choice([{}, {}, {"exposure": 2}, {"positions": False}, {"column": {"z": ""}}])
    read = radjax.read_survey(damage(rng.choice(SURVEYS), rng, folder / "file"), calibration=30, **options)
    assert all(len(note.splitlines()) == 1 for note in read.notes)
    return read.x, read.y, read.counts, read.pooled().exposure


def positions(rng, folder):
    return [read_positions(damage(rng.choice(SURVEYS), rng, folder / "file"), Frame(47, 9))]


def measurements(rng, folder):
    text = rng.choice(voltages())
    reference = damage(text, rng, folder / "reference") if rng.random() < 0.3 else None
    read = read_measurements(damage(text, rng, folder / "file"), reference=reference)
    return read.voltage, read.protocol.crack_free_voltage(), 0 if reference is None else read.reference


def electrodes(rng, folder):
    return [electrode_angles(damage(rng.choice(ELECTRODES), rng, folder / "file"))]


READERS = (survey, positions, measurements, electrodes)


def is_read(reader, seed, folder):
    """Whether this seed's file is read. Raises unless the numbers are finite or the refusal is one line."""
    try:
        arrays = reader(random.Random(seed), folder)
    except radjax.InputError as error:
        message = str(error)
    else:
        assert all(np.isfinite(array).all() for array in arrays)
        return True
    assert len(message.splitlines()) == 1, message
    assert str(folder) in message, message
    return False
