"""What is particular to each logger's files.

RadiaCode's JSON and Safecast's sentences are no tables, and become sheets with plain headers here. The
others are tables already, and need only to have their columns picked.
"""

import json
import re
from functools import reduce
from operator import xor
from typing import Any, NamedTuple

from radjax.errors import InputError
from radjax.radiation.columns import READINGS
from radjax.tables import Table
from radjax.tables.files import check_size
from radjax.tables.headers import key
from radjax.tables.layout import Row, Sheet, as_cell, shown


class Logger(NamedTuple):
    """A table with its logger's columns picked, and what the logger's design says about exposure."""

    table: Table
    notes: tuple[str, ...] = ()
    window_s: float | None = None  # Each rate is a raw count over this long.
    period_s: float | None = None  # Rows come this often, should the clock not tell.
    has_channels: bool = False


def radiacode_json(name: str, text: str) -> Sheet | None:
    """A RadiaCode track as the iOS app exports it: one object with a list of `markers`."""
    if not re.match(r'\s*\{\s*"', text):
        return None
    try:
        markers = json.loads(text).get("markers")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: the JSON is damaged ({error}); export the track again.") from None
    if not isinstance(markers, list) or not all(isinstance(marker, dict) for marker in markers):
        raise InputError(f"{name}: this JSON has no list of markers; give a RadiaCode track or a table.")
    check_size(name, rows=len(markers))
    fields = ["date", "lat", "lon", "countRate", "doseRate"]
    rows = [(n, [as_cell(marker.get(field)) for field in fields]) for n, marker in enumerate(markers, 1)]
    return Sheet(name, fields, lambda: rows, row_word="marker")


_SENTENCE = re.compile(r"(?<![^\r\n])\$(?:B[A-Z]{1,2}RDD|CZR\w\w),")
_BGEIGIE_WINDOW_S = 5.0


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
    if damaged:
        notes.append(f"Left out {len(damaged)} cut or damaged lines, the first at row {damaged[0]}.")
    headers = ["detector", "time", "counts", "exposure", "lat", "lon", "fix"]
    if len({cells[0] for _, cells in rows}) == 1:
        headers[0] = "serial number"
    return Sheet(name, headers, lambda: rows, notes=notes)


def _sentence(line: str) -> list[Any] | None:
    body, _, checksum = line[1:].partition("*")
    fields = body.split(",")
    if (
        not _SENTENCE.match(line)
        or len(fields) < 13
        or checksum.upper() != f"{reduce(xor, body.encode()):02X}"
    ):
        return None
    _, device, time, _, counts, _, _, lat, north, lon, east, _, fix = fields[:13]
    return [device, time, counts, _BGEIGIE_WINDOW_S, _degrees(lat, north), _degrees(lon, east), fix]


def _degrees(text: str, hemisphere: str) -> float | str:
    """Degrees from NMEA's dddmm.mmmm. Other text is passed on, for the table to refuse or leave out."""
    parts = re.fullmatch(r"(\d{0,3})([0-5]\d\.\d+)", text)
    if not parts or hemisphere not in ("N", "E", "S", "W"):
        return text and f"{text} {hemisphere or '?'}"
    return (int(parts[1] or 0) + float(parts[2]) / 60) * (-1 if hemisphere in "SW" else 1)


FORMATS = (radiacode_json, bgeigie)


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

    if {"countrate", "doserate"} <= headers.keys() and headers["countrate"].lower() == "countrate":
        # The table's Timestamp is finer than its Time, and in UTC.
        time = next((headers[name] for name in ("timestamp", "date") if name in headers), None)
        if time and ({"latitude", "accuracy"} <= headers.keys() or headers.get("date") == "date"):
            return Logger(picked(cps=headers["countrate"], time=time), ("Read as a RadiaCode track.",))
    if "cp2s" in headers and picks_reading:
        note = "Read as an AtomFast track: the raw rate of the last 2 s, not the smoothed cps."
        return Logger(picked(cps=headers["cp2s"]), (note,), window_s=2.0)
    if channels := _channels(table.headers):
        columns = _channel(table, channels, detector) if picks_reading else {}
        return Logger(picked(**columns), ("Read as a DRONES-G log.",), period_s=1.0, has_channels=True)
    return Logger(table)


def _channels(headers: list[str]) -> dict[str, dict[str, str]]:
    """DRONES-G's detectors, each with its columns at flight level (DosG is recalculated to the ground)."""
    channels: dict[str, dict[str, str]] = {}
    for header in headers:
        if match := re.match(r"(cps|dos) ?l[_ ]([a-z0-9]+)[_ ]", header, re.IGNORECASE):
            column = "cps" if match[1].lower() == "cps" else "dose_rate"
            channels.setdefault(match[2].upper(), {})[column] = header
    return channels


def _channel(table: Table, channels: dict[str, dict[str, str]], detector: str | None) -> dict[str, str]:
    if detector is None and len(channels) == 1:
        [detector] = channels
    if detector is None or detector.upper() not in channels:
        problem = "holds several detectors" if detector is None else f"has no detector {shown(detector)}"
        raise InputError(
            f"{table.name}: {problem}; choose with --detector {' or --detector '.join(channels)}."
        )
    return channels[detector.upper()]
