"""Timestamps as seconds, and the steps between them."""

import re

import numpy as np
from numpy.typing import NDArray

from radjax.tables.table import Table
from radjax.tables.units import parse_unit

Floats = NDArray[np.float64]

_DAY_S = 86_400
_FILETIME_TO_UNIX_S = 11_644_473_600  # Windows counts tenths of a microsecond from 1601.
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d")
_CLOCK = re.compile(r"(.*?)(?<![\d:])(\d\d?):([0-5]\d):([0-5]\d(?:[.,]\d+)?) ?([ap]m)?", re.IGNORECASE)
_REMEDY = "write times as 2024-01-31 14:05:09 or in seconds"


def read_times(table: Table, column: str) -> Floats:
    """Seconds from a column of numbers, ISO 8601 dates, or times of day."""
    if table.is_numeric(column):
        return _from_numbers(table, column)
    text = table.strings(column)
    if not _ISO.match(text[0].strip()):
        return _from_clocks(table, column, text)
    import pandas as pd

    moments = pd.to_datetime(np.array(text, object), format="ISO8601", utc=True, cache=False, errors="coerce")
    table.require(~moments.isna(), column, _REMEDY)
    return np.asarray((moments.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def _from_numbers(table: Table, column: str) -> Floats:
    if parse_unit(table.unit(column)):
        return table.numbers(column, "s")
    values = table.numbers(column)
    # Each way to count from an epoch puts the years 1973 to 2100 in a range of its own.
    first = values[0]
    if 1.17e17 < first < 1.6e17:
        return values / 1e7 - _FILETIME_TO_UNIX_S
    return values / next((scale for scale in (1e9, 1e6, 1e3) if first > 1e8 * scale), 1)


def _from_clocks(table: Table, column: str, text: list[str]) -> Floats:
    """Only intervals matter, so a date such as 01/02/2024 need not be read: each new one is the next day."""
    matches = [_CLOCK.fullmatch(cell[:60].strip()) for cell in text]
    table.require(np.array([match is not None for match in matches]), column, _REMEDY)
    days: dict[str, int] = {}
    seconds = []
    for date, hour, minute, second, half in (match.groups() for match in matches if match):
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        day = days.setdefault(date, len(days))
        seconds.append(day * _DAY_S + hours * 3600 + int(minute) * 60 + float(second.replace(",", ".")))
    midnights = np.cumsum(np.diff(seconds, prepend=seconds[0]) < -_DAY_S / 2) if "" in days else 0
    return np.array(seconds) + midnights * _DAY_S


def steps(time: Floats, may_fall: bool = True) -> Floats | None:
    """Seconds from the moment before to each time, in any order; None if they cannot be a clock's."""
    rises = np.diff(time)
    if (rises > 0).all():  # The usual case needs no sorting.
        gaps, moment, repeats = rises, np.arange(len(time)), np.ones(len(time), np.intp)
    elif may_fall or (rises >= 0).all():
        moments, moment, repeats = np.unique(time, return_inverse=True, return_counts=True)
        gaps = np.diff(moments)
    else:
        return None
    usual = np.median(gaps) if len(gaps) else 0
    # Fast loggers repeat a timestamp that counts whole seconds, and share that second among the rows.
    if usual < 1e-3 or (usual > 1 and np.mean(repeats > 1) > 0.5):
        return None
    # Times since 1970 are exact to a microsecond at best, and the rest is noise.
    return (np.round(np.r_[usual, gaps], 5).clip(1e-5) / repeats)[moment]
