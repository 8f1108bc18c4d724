"""Reads a survey as it comes from the field, and notes how it was understood."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radjax.errors import InputError
from radjax.radiation.spectra import files
from radjax.radiation.spectra.columns import Spectrum, read_spectrum
from radjax.radiation.spectra.windows import label
from radjax.radiation.survey import fixes, geography, loggers, totals
from radjax.radiation.survey.clock import Clock
from radjax.radiation.survey.columns import NAMES, READINGS, is_log
from radjax.radiation.survey.geography import Floats
from radjax.radiation.survey.survey import RULES, Survey
from radjax.radiation.survey.units import Reading, read_reading
from radjax.tables import Source, Table, damage, read_table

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
    energy_calibration: float | Sequence[float] | None = None,
    positions: bool = True,
) -> Survey:
    """Reads a table, a logger's file or a file of spectra. The survey's `notes` say how.

    Args:
        source: A path, a DataFrame, or a Survey, which is returned as it is.
        column: Headers by canonical name, as `{"counts": "TC_cps"}`. An empty header ignores a column.
        exposure: Seconds of each reading, for a file without such a column.
        calibration: Counts per second at 1 µSv/h, needed to read dose rates.
        dose_unit: Unit of a dose rate column that states none, as `"uSv/h"`.
        detector: Which detector to read, where each has columns of its own.
        energy_calibration: For columns that are a spectrum's channels: the keV of one, or the coefficients of
            the energy at a channel's lower edge, the constant first. The first channel is number 0.
        positions: False for a background file, which needs none; x and y are then zeros.

    Raises:
        InputError: With the file, the place, the value and the remedy.

    Example:
        >>> radjax.read_survey("flight.csv", column={"counts": "TC_cps"}, exposure=1).notes
    """
    if isinstance(source, Survey):
        return source
    _check_options(exposure=exposure, calibration=calibration)
    coefficients = _coefficients(energy_calibration)
    sheet = files.as_sheet(os.fspath(source), positions) if files.is_spectrum_file(source) else source  # type: ignore[arg-type]
    table = read_table(
        sheet, NAMES, column=column or {}, labels=["detector"], formats=loggers.FORMATS, is_log=is_log
    )
    logger = loggers.recognise(table, detector)
    is_gross = bool(table.chosen.intersection(READINGS))  # The user has named the one column to use.

    def spectrum_of(rows: Table, notes: list[str]) -> Spectrum | None:
        return None if is_gross else _spectrum(rows, logger, coefficients, notes)

    table, notes = logger.table, [*table.notes, *logger.notes]
    if detector is not None and not logger.has_detectors:
        notes.append("Did not use `detector`: the file has no separate columns for several detectors.")
    may_skip = isinstance(source, str | os.PathLike) and is_log(table, len(table))
    while True:
        so_far = [*notes, *damage.describe(table.damage)]
        try:
            return _survey(
                table,
                logger,
                spectrum_of,
                so_far,
                positions,
                exposure,
                calibration,
                dose_unit or logger.dose_unit,
            )
        except damage.RowError as fault:
            if not may_skip:
                raise
            table = table.without(fault)


def _survey(
    table: Table,
    logger: loggers.Logger,
    spectrum_of: Callable[[Table, list[str]], Spectrum | None],
    notes: list[str],
    positions: bool,
    exposure: float | None,
    calibration: float | None,
    dose_unit: str | None,
) -> Survey:
    """The survey in a table. Exposures are settled before stray fixes go, since their counts were real."""
    in_degrees = positions and geography.is_geographic(table)
    if in_degrees:
        if not (fix := geography.has_fix(table)).all():
            notes.append(f"Left out {np.sum(~fix)} of {len(fix)} rows, which have no GPS fix.")
            table = table.select(fix)
        used, place = ["lat", "lon"], np.array(geography.read_degrees(table))
    elif positions:
        used, place = ["x", "y"], np.array(geography.read_metres(table))
    else:
        used, place = [], np.zeros((2, len(table)))
    points = geography.on_sphere(*place) if in_degrees else place.T

    has_exposure = bool(
        "exposure" in table or "spectrum" in table or exposure or logger.window_s or logger.period_s
    )
    clock = Clock.read(table, _detectors(table), has_exposure, notes)
    if (order := clock.order(points)) is not None:
        notes.append("Put the rows in the order of their times.")
        clock, place, points = clock.select(order), place[:, order], points[order]
        table = clock.table
    left_out = fixes.ruled_out(clock, points, in_degrees, notes) if positions else np.zeros(len(table), bool)
    frame = None
    if in_degrees:
        frame = geography.Frame.around(*place[:, ~left_out])
        notes.append(
            f"x and y are metres east and north of latitude {frame.lat0:.6f}, longitude {frame.lon0:.6f}."
        )

    optional = ["z"] * positions + ["efficiency", "background_rate"]
    extras: dict[str, Any] = {name: _checked(table, name) for name in optional if name in table}
    if positions:
        geography.check_heights(table, extras.get("z"), notes)
    if clock.detector is not None:
        extras["detector"] = clock.detector

    spectrum = spectrum_of(table, notes)
    if spectrum is None or any(name in table for name in READINGS[:-1]):
        reading = read_reading(table, calibration, dose_unit, notes)
        used.append(reading.column)
    else:
        reading = Reading("spectrum", "", spectrum.values.sum(axis=1), spectrum.is_rate)
    if spectrum is None or spectrum.seconds is None:
        seconds = _exposures(table, reading, clock, logger, exposure, notes)
    else:
        seconds = spectrum.seconds
    if reading.is_rate:
        counts = _whole_if_close(reading.values * seconds)
    else:
        counts, seconds = totals.undo(reading.values, seconds, clock, points, notes)
    if clock.fault:
        notes.append(f"Did not use the times: {clock.fault}")

    used += [*["exposure"] * ("exposure" in table), *extras]
    if spectrum is not None:
        by_window = spectrum.values * (seconds[:, None] if spectrum.is_rate else 1)
        for rows in () if reading.is_rate else clock.tracks:
            if not np.array_equal(counts[rows], reading.values[rows]):  # They are running totals.
                by_window[rows] = np.diff(by_window[rows], axis=0, prepend=0).clip(0)
        counts, extras["spectrum"] = np.maximum(counts, by_window.sum(axis=1)), by_window
        ends = spectrum.windows[0][0], spectrum.windows[-1][1]
        notes.append(f"Read spectra in {len(spectrum.windows)} energy windows, over {label(ends)}.")
    if clock.time is not None:
        used, extras["time"] = [*used, clock.column], clock.time
    kept = ~(left_out | np.isnan(counts))
    if not kept.any():
        raise InputError(f"{table.name}: no row has both a position and counts of its own; check the file.")
    notes.insert(0, _describe(table.select(kept), used, {reading.column: reading.unit}))
    x, y = frame.to_metres(*place[:, kept]) if frame else place[:, kept]
    extras = {name: values[kept] for name, values in extras.items()}
    extras["windows"] = () if spectrum is None else spectrum.windows
    return Survey(
        x, y, counts[kept], seconds[kept], frame=frame, name=table.name, notes=tuple(notes), **extras
    )


def _spectrum(
    table: Table, logger: loggers.Logger, coefficients: Sequence[float] | None, notes: list[str]
) -> Spectrum | None:
    """A table that has gross counts too is read without its spectra if those are of no use at all."""
    try:
        return read_spectrum(table, logger.channels, coefficients, logger.channel_kev, notes)
    except InputError as error:
        are_few_rows = isinstance(error, damage.RowError) and damage.are_few(len(error.rows), len(table))
        if coefficients or are_few_rows or not any(name in table for name in READINGS):
            raise
        notes.append(f"Did not use the spectra. {error}")
        return None


def _coefficients(calibration: Any) -> tuple[float, ...] | None:
    if calibration is None:
        return None
    try:
        numbers = np.asarray_chkfinite(calibration, float).ravel().tolist()
    except TypeError, ValueError:
        numbers = []
    if not 1 <= len(numbers) <= 5:
        raise InputError(
            f"`energy_calibration` is {calibration!r}; give the keV of a channel, or up to 5 coefficients."
        )
    return (0.0, *numbers) if len(numbers) == 1 else tuple(numbers)


def _detectors(table: Table) -> NDArray[np.str_] | None:
    if "detector" not in table:
        return None
    labels = table.text("detector", distinct=True)
    table.require(labels != "", "detector", "name the detector or remove the row")
    return labels


def read_positions(source: Source | Survey, frame: geography.Frame | None = None) -> Floats:
    """Rows of x, y and, where there is one, z, in metres, from a table that needs no readings.

    Latitudes and longitudes are placed in `frame`.
    """
    if isinstance(source, Survey):
        return np.column_stack([axis for axis in (source.x, source.y, source.z) if axis is not None])
    table = read_table(source, NAMES, labels=["detector"], formats=loggers.FORMATS)
    if geography.is_geographic(table) and frame is not None:
        x, y = frame.to_metres(*geography.read_degrees(table))
    elif geography.is_geographic(table) and "x" not in table:
        raise InputError(f"{table.name} is in degrees, but the survey is in metres; give x and y.")
    else:
        x, y = geography.read_metres(table)
    return np.column_stack([x, y, *([_checked(table, "z")] if "z" in table else [])])


def _check_options(**options: float | None) -> None:
    for keyword, value in options.items():
        if value is not None and not (isinstance(value, Real) and 1e-30 < value < 1e30):
            raise InputError(f"`{keyword}` is {value!r}; give a finite number above 0.")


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
    return f"Read {len(table)} rows: {', '.join(parts) or 'spectra'}."


def _exposures(
    table: Table,
    reading: Reading,
    clock: Clock,
    logger: loggers.Logger,
    given: float | None,
    notes: list[str],
) -> Floats:
    """Seconds of each reading: from a column, the logger's design, the keyword, or else the clock."""
    if given is not None and ("exposure" in table or logger.window_s):
        notes.append("Did not use `exposure`: the file gives its own.")
    if "exposure" in table:
        seconds = _checked(table, "exposure")
    elif logger.window_s:
        steps = clock.steps
        seconds = np.minimum(logger.window_s, steps[0] if steps else np.full(len(table), np.inf))
    elif given is not None:
        seconds = np.full(len(table), float(given))
        notes.append(f"Took each exposure as {given:g} s, from `exposure`.")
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
        notes.append(f"Took each exposure as {logger.period_s:g} s, as the clock gives none; see `exposure`.")
    else:
        raise clock.no_exposure()
    return _without_overlap(reading.values, seconds, clock, notes) if reading.is_rate else seconds


def _without_overlap(rate: Floats, seconds: Floats, clock: Clock, notes: list[str]) -> Floats:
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
    notes.append("The rates are smoothed, so each counts only for the time since the row before.")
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
