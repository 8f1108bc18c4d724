"""Reads a survey as it comes from the field, and notes how it was understood."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radjax.errors import InputError
from radjax.radiation import geography, loggers
from radjax.radiation.columns import NAMES
from radjax.radiation.geography import Floats
from radjax.radiation.survey import RULES, Survey
from radjax.radiation.units import Reading, read_reading
from radjax.tables import Source, Table, read_table, times

_UNITS = {"x": "m", "y": "m", "lat": "deg", "lon": "deg", "z": "m", "exposure": "s", "background_rate": "cps"}
_SMOOTH, _ROUGH = 0.4, 2.0  # Limits on `_roughness` that 30 independent readings seldom cross.


def read_survey(
    source: Source | Survey,
    *,
    column: Mapping[str, str] | None = None,
    exposure: float | None = None,
    calibration: float | None = None,
    dose_unit: str | None = None,
    detector: str | None = None,
    positions: bool = True,
) -> Survey:
    """Reads a table or a logger's file. The survey's `notes` say which columns and units were used.

    Args:
        source: A path, a DataFrame, or a Survey, which is returned as it is.
        column: Headers by canonical name, as `{"counts": "TC_cps"}`. An empty header ignores a column.
        exposure: Seconds of each reading, for a file without such a column.
        calibration: Counts per second at 1 µSv/h, needed to read dose rates.
        dose_unit: Unit of a dose rate column that states none, as `"uSv/h"`.
        detector: Which detector to read, where each has columns of its own.
        positions: False for a background file, which needs none; x and y are then zeros.

    Raises:
        InputError: With the file, the place, the value and the remedy.
    """
    if isinstance(source, Survey):
        return source
    _check_options(exposure=exposure, calibration=calibration)
    table = read_table(source, NAMES, column=column or {}, labels=["detector"], formats=loggers.FORMATS)
    logger = loggers.recognise(table, detector)
    table, notes = logger.table, [*table.notes, *logger.notes]
    if detector is not None and not logger.has_channels:
        notes.append("Did not use --detector: the file has no separate columns for several detectors.")

    fix, frame = np.ones(len(table), bool), None
    if not positions:
        used, x, y = [], np.zeros(len(table)), np.zeros(len(table))
    elif geography.is_geographic(table):
        fix = geography.has_fix(table)
        if not fix.all():
            notes.append(f"Left out {np.sum(~fix)} of {len(fix)} rows, which have no GPS fix.")
            table = table.select(fix)
        used, (x, y, frame) = ["lat", "lon"], geography.read_degrees(table, notes)
    else:
        used, (x, y) = ["x", "y"], geography.read_metres(table)

    optional = ["z"] * positions + ["efficiency", "background_rate"]
    extras: dict[str, Any] = {name: _checked(table, name) for name in optional if name in table}
    if positions:
        geography.check_heights(table, extras.get("z"), notes)
    if "detector" in table:
        extras["detector"] = table.text("detector", distinct=True)
        table.require(extras["detector"] != "", "detector", "name the detector or remove the row")

    reading = read_reading(table, calibration, dose_unit, notes)
    clock = _Clock(table, extras.get("detector"), after_gap=np.r_[False, ~fix[:-1]][fix])
    seconds = _exposures(table, reading, clock, logger, exposure, notes)
    counts = _whole_if_close(reading.values * seconds) if reading.is_rate else reading.values
    if clock.fault:
        notes.append(f"Did not use the times: {clock.fault}")

    used += [reading.column, *["exposure"] * ("exposure" in table), *extras]
    used += [clock.column] * (clock.time is not None)
    notes.insert(0, _describe(table, used, {reading.column: reading.unit}))
    return Survey(
        x, y, counts, seconds, time=clock.time, frame=frame, name=table.name, notes=tuple(notes), **extras
    )


def read_positions(source: Source | Survey, frame: geography.Frame | None = None) -> Floats:
    """Rows of x, y and, where there is one, z, in metres, from a table that needs no readings.

    Latitudes and longitudes are placed in `frame`.
    """
    if isinstance(source, Survey):
        return np.column_stack([axis for axis in (source.x, source.y, source.z) if axis is not None])
    table = read_table(source, NAMES, labels=["detector"])
    if geography.is_geographic(table) and frame is not None:
        x, y, own = geography.read_degrees(table, [])
        x, y = frame.to_metres(*own.to_lat_lon(x, y))
    elif geography.is_geographic(table) and "x" not in table:
        raise InputError(f"{table.name} is in degrees, but the survey is in metres; give x and y.")
    else:
        x, y = geography.read_metres(table)
    return np.column_stack([x, y, *([_checked(table, "z")] if "z" in table else [])])


def _check_options(**options: float | None) -> None:
    for flag, value in options.items():
        if value is not None and not (isinstance(value, Real) and 1e-30 < value < 1e30):
            raise InputError(f"--{flag} is {value!r}; give a finite number above 0.")


def _checked(table: Table, column: str) -> Floats:
    values = table.numbers(column, _UNITS.get(column, "1"))
    compare, rule = RULES[column]
    table.require(compare(values, 0), column, f"{rule}, so correct or remove the row")
    return values


def _describe(table: Table, columns: list[str], units: dict[str, str]) -> str:
    parts = []
    for column in columns:
        header, unit = table.header(column), units.get(column) or table.unit(column) or _UNITS.get(column)
        origin = "" if header == column else f" from {header!r}"
        parts.append(column + origin + (f" in {unit}" if unit and unit != column else ""))
    return f"Read {len(table)} rows: {', '.join(parts)}."


class _Clock:
    """A file's timestamps. A fault in them is an error only once exposures have to come from them."""

    def __init__(self, table: Table, detector: NDArray[np.str_] | None, after_gap: NDArray[np.bool_]) -> None:
        self.table, self.detector, self.after_gap = table, detector, after_gap
        self.column = next((name for name in ("time", "date") if name in table), "")
        self.time: Floats | None = None
        self.fault = ""
        if self.column:
            try:
                self.time = times.read_times(table, self.column)
            except InputError as error:
                self.fault = str(error)

    def steps(self) -> tuple[Floats, Floats] | None:
        """For each row, the seconds since the same detector's previous reading, and its usual such step."""
        if self.time is None:
            return None
        # A column of durations is often called time too, so small numbers must rise to pass for a clock.
        may_fall = self.time[0] > 1e8 or not self.table.is_numeric(self.column)
        since, usual = np.empty(len(self.time)), np.empty(len(self.time))
        for rows in _by_detector(self.detector):
            steps = times.steps(self.time[rows], may_fall)
            if steps is None:
                return None
            since[rows], usual[rows] = steps, np.median(steps)
        return since, usual

    def spans(self, is_rate: bool) -> Floats | None:
        """The stretch of time that belongs to each row alone."""
        if (steps := self.steps()) is None:
            return None
        since, usual = steps
        if np.mean(np.abs(since / usual - 1) < 0.25) >= 0.8:
            return usual  # A steady logger: odd steps are the clock's rounding, lost rows or pauses.
        if is_rate:
            return np.minimum(since, usual)  # A rate may not remember all of a long step.
        return np.where(self.after_gap | (since > 5 * usual), usual, since)

    def no_exposure(self) -> InputError:
        name, flag = self.table.name, self.table.flag
        if self.fault:
            return InputError(
                f"{self.fault.removesuffix('.')}. Or give each reading's seconds with --exposure."
            )
        if not self.column:
            return InputError(
                f"{name}: no column of exposure or of timestamps; give each reading's seconds with "
                f"--exposure, or name the column with {flag('exposure')}."
            )
        header, each = self.table.header(self.column), "" if self.detector is None else " for each detector"
        return InputError(
            f"{name}: column {header!r} does not advance like a clock{each}; give each reading's seconds "
            f"with --exposure, or {flag('exposure', header)} if the column holds them."
        )


def _by_detector(detector: NDArray[np.str_] | None) -> Sequence[NDArray[np.intp] | slice]:
    if detector is None:
        return [slice(None)]
    order = np.argsort(detector, kind="stable")
    return np.split(order, np.flatnonzero(detector[order[1:]] != detector[order[:-1]]) + 1)


def _exposures(
    table: Table,
    reading: Reading,
    clock: _Clock,
    logger: loggers.Logger,
    flag: float | None,
    notes: list[str],
) -> Floats:
    """Seconds of each reading: from a column, the logger's design, the flag or the clock, in that order."""
    if flag is not None and ("exposure" in table or logger.window_s):
        notes.append("Did not use --exposure: the file gives its own.")
    if "exposure" in table:
        seconds = _checked(table, "exposure")
    elif logger.window_s:
        steps = clock.steps()
        seconds = np.minimum(logger.window_s, steps[0] if steps else np.full(len(table), np.inf))
    elif flag is not None:
        seconds = np.full(len(table), float(flag))
        notes.append(f"Took each exposure as {flag:g} s, from --exposure.")
    elif (spans := clock.spans(reading.is_rate)) is not None:
        seconds = spans
        notes.append(f"Took exposures from the timestamps: usually {np.median(spans):.3g} s.")
        whole_cps = reading.is_rate and (reading.values == np.round(reading.values)).all()
        if whole_cps and spans.max() > 1 and _roughness(reading.values, spans, clock.detector) > _ROUGH:
            seconds = np.minimum(spans, 1)
            notes[-1] = (
                "Took each exposure as 1 s: the rates are whole, and scatter too much for a longer one."
            )
    elif logger.period_s:
        seconds = np.full(len(table), logger.period_s)
        notes.append(f"Took each exposure as {logger.period_s:g} s, as the clock gives none; see --exposure.")
    else:
        raise clock.no_exposure()
    return _without_overlap(reading.values, seconds, clock, notes) if reading.is_rate else seconds


def _without_overlap(rate: Floats, seconds: Floats, clock: _Clock, notes: list[str]) -> Floats:
    """Credits a smoothed rate with no more than its own stretch of time, so that no count is used twice.

    Smoothing moves counts between neighbouring rows but keeps their sum, so any run of rows then has the
    Poisson scatter of the time that it really covers.
    """
    if not _roughness(rate, seconds, clock.detector) < _SMOOTH:
        return seconds
    spans = clock.spans(is_rate=True)
    if spans is None:
        notes.append(
            "The rates are smoothed: exposure must be the time between rows, not the averaging time."
        )
        return seconds
    notes.append(
        "The rates are smoothed, so each counts only for the time since the row before; "
        "a peak may trail its source along the track."
    )
    return np.minimum(seconds, spans)


def _roughness(rate: Floats, exposure: Floats, detector: NDArray[np.str_] | None) -> float:
    """The scatter between successive rates, over what counting alone would give; NaN on too few counts.

    Independent readings give 1 or more, since real changes only add to it. Smoothed ones give far less.
    """
    if detector is not None:
        order = np.argsort(detector, kind="stable")
        rate, exposure = rate[order], exposure[order]
    # Every so many pairs of a long track tell as much as all of them.
    before = np.arange(0, len(rate) - 1, len(rate) // 5000 + 1)
    rate, exposure = rate[[before, before + 1]], exposure[[before, before + 1]]
    variance = rate.mean(0) * (1 / exposure).sum(0)
    scatter = (rate[1] - rate[0])[variance > 0] ** 2 / variance[variance > 0]
    # Clipped, so that the steep flanks of a source do not outweigh the rest of the track.
    return float(np.mean(np.minimum(scatter, 9))) if len(scatter) >= 30 else np.nan


def _whole_if_close(counts: Floats) -> Floats:
    """Undoes the rounding of a printed rate, when every row shows that whole counts lie behind it."""
    whole = np.round(counts)
    return whole if (np.abs(counts - whole) <= np.minimum(0.05, 0.01 * counts)).all() else counts
