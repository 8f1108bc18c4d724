"""Timestamps as seconds, and the steps between them."""

import re

import numpy as np
from numpy.typing import NDArray

from radjax.tables.table import Table
from radjax.tables.units import parse_unit

Floats = NDArray[np.float64]

_DAY_S = 86_400
_FILETIME_TO_UNIX_S = 11_644_473_600  # Windows counts tenths of a microsecond from 1601.
_SERIAL_TO_UNIX_DAYS = 25_569  # Spreadsheets count days from the end of 1899.
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d")
_CLOCK = re.compile(r"(.*?)(?<![\d:])(\d\d?):([0-5]\d):([0-5]\d(?:[.,]\d+)?) ?([ap]m)?", re.IGNORECASE)
_REMEDY = "write times as 2024-01-31 14:05:09 or in seconds"


def read_times(table: Table, column: str, notes: list[str] | None = None) -> Floats:
    """Seconds from a column of numbers, ISO 8601 dates, or times of day. Adds any assumption to `notes`."""
    if table.is_numeric(column):
        return _from_numbers(table, column, [] if notes is None else notes)
    text = table.strings(column)
    if 2 * sum(bool(_ISO.match(cell.strip())) for cell in text[:9]) < len(text[:9]):
        return _from_clocks(table, column, text)
    import pandas as pd

    moments = pd.to_datetime(np.array(text, object), format="ISO8601", utc=True, cache=False, errors="coerce")
    table.require(~moments.isna(), column, _REMEDY)
    return np.asarray((moments.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def _from_numbers(table: Table, column: str, notes: list[str]) -> Floats:
    if parse_unit(table.unit(column)):
        return table.numbers(column, "s")
    values = table.numbers(column)
    # Each way to count from an epoch puts the years 1973 to 2100 in a range of its own.
    usual = np.median(values[:9])
    if 1.17e17 < usual < 1.6e17:
        return values / 1e7 - _FILETIME_TO_UNIX_S
    if (epoch := _epoch_of_days(values, usual)) is not None:
        notes.append(f"Took {table.header(column)!r} as spreadsheet dates, which count days.")
        # Up to six decimals of a day tell no more than the second.
        return np.round((values - epoch) * _DAY_S, 0 if (values == values.round(6)).all() else 3)
    return values / next((scale for scale in (1e9, 1e6, 1e3) if usual > 1e8 * scale), 1)


def _epoch_of_days(values: Floats, usual: float) -> float | None:
    """The value at the start of 1970, if these are days. As seconds, they would step too fast for a meter."""
    if 26_000 < usual < 74_000:
        epoch, longest = _SERIAL_TO_UNIX_DAYS, 0.05
    elif usual > 0 and values.max() < 1:  # A time of day.
        epoch, longest = 0, 0.005
    else:
        return None
    gaps = np.diff(np.unique(values[:10_000]))
    return epoch if len(gaps) and np.median(gaps) < longest else None


def _from_clocks(table: Table, column: str, text: list[str]) -> Floats:
    """Only intervals matter, so a date such as 01/02/2024 need not be read: each new one is the next day."""
    matches = [_CLOCK.fullmatch(cell[:60].strip()) for cell in text]
    table.require(np.array([match is not None for match in matches]), column, _REMEDY)
    days: dict[str, int] = {}
    seconds = []
    dates = table.strings("date") if column != "date" and len(table.headers_of("date")) == 1 else []
    dates = dates if all(dates) and len(set(dates)) > 1 else []
    for row, (date, hour, minute, second, half) in enumerate(match.groups() for match in matches if match):
        date = date or (dates[row] if dates else "")
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        day = days.setdefault(date, len(days))
        seconds.append(day * _DAY_S + hours * 3600 + int(minute) * 60 + float(second.replace(",", ".")))
    midnights = np.cumsum(np.diff(seconds, prepend=seconds[0]) < -_DAY_S / 2) if "" in days else 0
    return np.array(seconds) + midnights * _DAY_S


def are_steady(steps: Floats, usual: Floats | np.floating) -> bool:
    """Whether 80% of the steps are within 25% of the usual one."""
    return bool(np.mean(np.abs(steps / usual - 1) < 0.25) >= 0.8)


def steps(time: Floats, may_fall: bool = True) -> Floats | None:
    """Seconds from the moment before to each time, in any order; None if they cannot be a clock's."""
    rises = np.diff(time)
    if (rises > 0).all():  # The usual case needs no sorting.
        gaps, moment, repeats = rises, np.arange(len(time)), np.ones(len(time), np.intp)
    else:
        moments, moment, repeats = np.unique(time, return_inverse=True, return_counts=True)
        gaps = np.diff(moments)
        # Durations repeat, or scatter unevenly. A clock in another order still ticks once for each row.
        ticks = len(gaps) >= max(9, 0.9 * len(time)) and are_steady(gaps, np.median(gaps))
        if not (may_fall or ticks or (rises >= 0).all()):
            return None
    usual = np.median(gaps) if len(gaps) else 0
    # Fast loggers repeat a timestamp that counts whole seconds, and share that second among the rows.
    if usual < 1e-3 or (usual > 1 and np.mean(repeats > 1) > 0.5):
        return None
    # Times since 1970 are exact to a microsecond at best, and the rest is noise.
    return (np.round(np.r_[usual, gaps], 5).clip(1e-5) / repeats)[moment]
