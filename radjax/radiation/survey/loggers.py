"""What is particular to each logger's files.

Safecast's sentences are no table, and become a sheet with plain headers here. The others are tables
already, and need only to have their columns picked.
"""

import re
from collections.abc import Sequence
from functools import reduce
from operator import xor
from typing import Any, NamedTuple

from radjax.errors import InputError
from radjax.radiation.spectra.columns import channel_headers
from radjax.radiation.survey.columns import READINGS
from radjax.radiation.survey.kml import kml_track
from radjax.tables import Table
from radjax.tables.damage import Damage
from radjax.tables.headers import key
from radjax.tables.layout import Row, Sheet, shown


class Logger(NamedTuple):
    """A table with its logger's columns picked, and what the logger's design says about exposure."""

    table: Table
    notes: tuple[str, ...] = ()
    window_s: float | None = None  # Each rate is a raw count over this long.
    period_s: float | None = None  # Rows come this often, should the clock not tell.
    has_detectors: bool = False
    dose_unit: str | None = None  # Of a dose rate whose header states none.
    channels: Sequence[str] = ()  # The headers of a spectrum.
    channel_kev: float | None = None  # About the width of a channel, by design.


_SENTENCE = re.compile(r"(?<![^\r\n])\$(?:B[A-Z]{1,2}RDD|CZR\w\w),")
_BGEIGIE_WINDOW_S = 5.0
_DRONES_G_KEV = 3072.0  # About where its spectra end.


def bgeigie(name: str, text: str) -> Sheet | None:
    """A Safecast bGeigie or CzechRad log. Its counts per minute overlap, so the 5 s counts are taken."""
    if "$" not in text[:10_000] or not _SENTENCE.search(text, 0, 10_000):
        return None
    rows: list[Row] = []
    damaged = []
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
        # Comments start with #, and some models add status sentences of their own.
        if line and not re.match(r"#|\$\w+STS,", line):
            if cells := _sentence(line):
                rows.append((number, cells))
            else:
                damaged.append(number)
    if not rows:
        raise InputError(f"{name} row {damaged[0]}: no sentence matches its checksum; use the unedited log.")
    notes = ["Read as a Safecast bGeigie log: the counts of each 5 s, not the overlapping counts per minute."]
    damage = [Damage(len(damaged), f"row {number}") for number in damaged[:1]]
    headers = ["detector", "time", "counts", "exposure", "lat", "lon", "fix", "satellites", "hdop"]
    if len({cells[0] for _, cells in rows}) == 1:
        headers[0] = "serial number"
    return Sheet(name, headers, lambda: rows, notes=notes, damage=damage)


def _sentence(line: str) -> list[Any] | None:
    body, _, checksum = line[1:].partition("*")
    fields = body.split(",")
    # Some models write a checksum below 16 with one digit.
    is_intact = checksum and checksum.upper().zfill(2) == f"{reduce(xor, body.encode(), 0):02X}"
    if not (_SENTENCE.match(line) and len(fields) >= 13 and is_intact):
        return None
    _, device, time, _, counts, _, _, lat, north, lon, east, _, fix, satellites, hdop = [*fields, "", ""][:15]
    # The Nano ends with its satellites and its HDOP in hundredths. Older models have a decimal HDOP first.
    quality = (
        [satellites, int(hdop[:9]) / 100 if hdop.isdecimal() else hdop] if satellites.isdigit() else ["", ""]
    )
    return [device, time, counts, _BGEIGIE_WINDOW_S, _degrees(lat, north), _degrees(lon, east), fix, *quality]


def _degrees(text: str, hemisphere: str) -> float | str:
    """Degrees from NMEA's dddmm.mmmm. Other text is passed on, for the table to refuse or leave out."""
    # Some models say south or west twice, with a minus sign as well.
    is_negative = hemisphere in ("S", "W")
    parts = re.fullmatch(r"(\d{0,3})([0-5]\d\.\d+|60\.0+)", text.removeprefix("-" * is_negative))
    if not parts or hemisphere not in ("N", "E", "S", "W"):
        return text and f"{text} {hemisphere or '?'}"
    return (int(parts[1] or 0) + float(parts[2]) / 60) * (-1 if is_negative else 1)


FORMATS = (kml_track, bgeigie)


def recognise(table: Table, detector: str | None) -> Logger:
    """Picks the columns of a known logger's table, except where the user has picked them."""
    headers = {key(header): header for header in table.headers}
    picks_reading = not table.chosen.intersection(READINGS)

    def picked(**columns: str) -> Table:
        free = {name for name in columns if name not in table.chosen}
        taken = {table.header(name) for name in table.chosen}
        free -= {
            name for name in columns if columns[name] in taken or (name in READINGS and not picks_reading)
        }
        return table.choose({name: header for name, header in columns.items() if name in free})

    if headers.get("countrate", "").lower() == "countrate" and (
        "doserate" in headers or table.row_word == "marker"
    ):
        # The table's Timestamp is finer than its Time, and in UTC.
        time = next((headers[name] for name in ("timestamp", "date") if name in headers), None)
        if time and ({"latitude", "accuracy"} <= headers.keys() or headers.get("date") == "date"):
            return Logger(picked(cps=headers["countrate"], time=time), ("Read as a RadiaCode track.",))
    if "cp2s" in headers and picks_reading:
        note = "Read as an AtomFast track: the raw rate of the last 2 s, not the smoothed cps."
        return Logger(picked(cps=headers["cp2s"]), (note,), window_s=2.0)
    if {"d", "t", "lat", "lng"} <= {*table.headers} and not any(name in table for name in READINGS):
        columns = {"dose_rate": "d"} | ({"accuracy": "r"} if "r" in table.headers else {})
        return Logger(picked(**columns), ("Read as an AtomFast track, whose d is µSv/h.",), dose_unit="µSv/h")
    spectra = {stem.upper().strip("_ "): own for stem, own in channel_headers(table.headers).items()}
    if detectors := _drones_g_detectors(table.headers):
        drones_g = Logger(table, ("Read as a DRONES-G log.",), period_s=1.0, has_detectors=True)
        if not picks_reading:
            return drones_g
        if (name := (detector or "".join(spectra)).upper()) in spectra:
            return drones_g._replace(channels=spectra[name], channel_kev=_DRONES_G_KEV / len(spectra[name]))
        return drones_g._replace(table=picked(**_of_detector(table, detectors, detector)))
    if len(spectra) > 1 and picks_reading and not any(name in table for name in READINGS):
        chosen = _of_detector(table, spectra, detector)
        return Logger(table, has_detectors=True, channels=chosen)
    if "thcps" in headers and table.headers_of("cps") == [headers.get("kcps")] and picks_reading:
        return Logger(picked(cps=""))  # Beside the thorium window, Kcps is that of potassium.
    return Logger(table, channels=next(iter(spectra.values())) if len(spectra) == 1 else ())


def _drones_g_detectors(headers: list[str]) -> dict[str, dict[str, str]]:
    """DRONES-G's detectors, each with its columns at flight level (DosG is recalculated to the ground)."""
    detectors: dict[str, dict[str, str]] = {}
    for header in headers:
        if match := re.match(r"(cps|dos) ?l[_ ]([a-z0-9]+)(?:[_ (\[]|$)", header, re.IGNORECASE):
            column = "cps" if match[1].lower() == "cps" else "dose_rate"
            detectors.setdefault(match[2].upper(), {})[column] = header
    return detectors


def _of_detector[Columns](table: Table, detectors: dict[str, Columns], detector: str | None) -> Columns:
    if detector is None and len(detectors) == 1:
        [detector] = detectors
    if detector is None or detector.upper() not in detectors:
        problem = "holds several detectors" if detector is None else f"has no detector {shown(detector)}"
        raise InputError(
            f"{table.name}: {problem}; choose with "
            + " or ".join(f"`detector={c!r}`" for c in detectors)
            + "."
        )
    return detectors[detector.upper()]
