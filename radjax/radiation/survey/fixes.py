"""Finds the GPS fixes that the rest of their track rules out, by their stated accuracy or by its speed."""

import numpy as np
from numpy.typing import NDArray

from radjax.errors import InputError
from radjax.radiation.survey.clock import Clock, Rows
from radjax.radiation.survey.geography import Floats
from radjax.tables import Table

Mask = NDArray[np.bool_]

_POOR_M = 50  # A stated accuracy up to this is never doubted.
_M_PER_HDOP = 5  # The error of a receiver without corrections, at a dilution of 1.
_SCATTER_M = 25  # Good fixes can differ by this much with no motion at all.
_SPEED_FACTOR = 3  # Over the track's speed nearby.
# On top of that speed, a vehicle that pulls away adds the distance of this acceleration, up to this speed.
_ACCELERATION_M_S2, _ADDED_SPEED_M_S = 3, 40
_UNTIMED_STEP_S = 3600  # Without a clock, only a leap that no vehicle makes in this time is ruled out.
_LONGEST_STRAY = 120  # Rows.


def ruled_out(clock: Clock, points: Floats, is_geographic: bool, notes: list[str]) -> Mask:
    """Which rows have a position that cannot be right. `points` has their coordinates in metres."""
    table, time = clock.table, clock.time if clock.steps else None
    if time is None and not (is_geographic or "accuracy" in table or "hdop" in table):
        return np.zeros(len(table), bool)
    accuracy = _stated_accuracy(table)
    inaccurate, stray = np.zeros((2, len(table)), bool)
    for rows in clock.tracks:
        inaccurate[rows] = _inaccurate(points[rows], accuracy[rows])
        rows = rows[~inaccurate[rows]]
        if time is not None or is_geographic:
            seconds = _UNTIMED_STEP_S * rows.astype(float) if time is None else time[rows]
            stray[rows] = _strays(points[rows], seconds, accuracy[rows])
    for found, reason in (
        (inaccurate, "whose stated GPS accuracy is far worse than that of the fixes around them"),
        (stray, "whose position is out of reach at the track's own speed"),
    ):
        if found.any():
            first = table.place(int(found.argmax()))
            notes.append(f"Left out {found.sum()} of {len(table)} rows, {reason}; the first is {first}.")
    if poor := np.sum((accuracy > _POOR_M) & ~(inaccurate | stray)):
        notes.append(f"Kept {poor} rows whose stated GPS accuracy is worse than {_POOR_M} m.")
    return inaccurate | stray


def _stated_accuracy(table: Table) -> Floats:
    """In metres, and 0 where the file states none."""
    for column, unit, scale in (("accuracy", "m", 1), ("hdop", None, _M_PER_HDOP)):
        if column in table:
            try:
                return np.nan_to_num(table.numbers(column, unit, lenient=True)) * scale
            except InputError:  # A column in an unknown unit says nothing, and the survey can do without it.
                continue
    return np.zeros(len(table))


def _neighbours(is_good: Mask) -> tuple[Rows, Rows]:
    """For each row, the nearest good row before it and after it; -1 where there is none."""
    good = np.r_[np.flatnonzero(is_good), -1]
    following: Rows = np.cumsum(is_good) - is_good
    return good[following - 1], good[following]


def _distance(points: Floats, a: Rows, b: Rows) -> Floats:
    return np.linalg.norm(points[a] - points[b], axis=1)


def _inaccurate(points: Floats, accuracy: Floats) -> Mask:
    """Poor fixes that say less than the good ones on either side do.

    Through a long tunnel the good fixes lie farther apart than the error, and the poor ones are kept.
    """
    poor = accuracy > _POOR_M
    if not poor.any():
        return poor
    before, after = _neighbours(~poor)
    apart = np.where((before < 0) | (after < 0), 0, _distance(points, before, after))
    return poor & (accuracy > apart) & (accuracy > 10 * np.quantile(accuracy, 0.25))


def _reach(seconds: Floats, speed: Floats | float) -> Floats:
    """How far a fix can lie from one that was taken so long before, at about this speed."""
    added = np.minimum(_ACCELERATION_M_S2 * seconds / 2, _ADDED_SPEED_M_S)
    return _SCATTER_M + (_SPEED_FACTOR * speed + added) * seconds


def _strays(points: Floats, time: Floats, accuracy: Floats) -> Mask:
    """Short pieces of a track that cannot be reached from the longer pieces before and after them.

    The track is cut where it leaps or pauses. A leap alone proves nothing, since two trips may be joined.
    """
    steps, seconds = np.linalg.norm(np.diff(points, axis=0), axis=1), np.diff(time)
    if len(points) < 5 or steps.max() <= _reach(seconds.min().clip(0), 0):
        return np.zeros(len(points), bool)
    tick, speed = _pace(steps, time)
    is_pause = (seconds < 0) | (seconds > 10 * tick)
    first = np.flatnonzero(np.r_[True, is_pause | (steps > _reach(np.maximum(seconds, tick), speed[:-1]))])
    sizes = np.diff(first, append=len(points))
    last, middle, trip = first + sizes - 1, first + sizes // 2, np.cumsum(np.r_[False, is_pause])
    # Taken some rows inside each piece, where the leaps at its ends count for little.
    opening, closing = speed[np.minimum(first + 10, middle)], speed[np.maximum(last - 10, middle)]

    def elapsed(a: Rows, b: Rows) -> Floats:
        return np.maximum(time[b] - time[a], tick)

    def cut_off(is_trusted: Mask) -> Mask:
        before, after = _neighbours(is_trusted)
        start, end = last[before], first[after]
        has_start = (before >= 0) & (trip[start] == trip[first])
        has_end = (after >= 0) & (trip[end] == trip[last])
        direct = has_start * has_end * _distance(points, start, end) / elapsed(start, end)
        pace = np.max([has_start * closing[before], has_end * opening[after], direct], axis=0)
        a, b = np.where(has_start, start, last), np.where(has_start, first, end)
        is_joined = ~(has_start | has_end)
        for exists, i, j in (has_start, start, first), (has_end, last, end):
            reach = _reach(elapsed(i, j), pace) + 2 * (accuracy[i] + accuracy[j])
            # A piece that holds together for several rows speaks for itself, and takes a greater leap.
            is_joined |= exists & (_distance(points, i, j) <= reach * np.where(sizes > 3, 2, 1))
        # The outer line of a raster may be short: it lies beside the others, after a leap back across them.
        area = points[np.repeat(is_trusted, sizes)]
        outside = np.linalg.norm(points[first] - points[first].clip(area.min(0), area.max(0)), axis=1)
        is_line = (sizes > 3) & (_distance(points, first, last) > pace * elapsed(first, last) / 2)
        is_line &= (has_start != has_end) & (outside < _distance(points, a, b) / 3)
        return ~(is_trusted | is_joined | is_line)

    # The longest pieces judge the others, and those that pass then judge the shorter ones beside them.
    stray, longest = np.zeros(len(first), bool), min(sizes.max() / 3, _LONGEST_STRAY)
    for size in (longest, 10, 2) if len(first) > 1 else ():
        stray |= cut_off(~stray & (sizes > min(size, longest)))
    return np.repeat(stray, sizes)


def _pace(steps: Floats, time: Floats) -> tuple[float, Floats]:
    """The usual seconds between two fixes, and the track's usual speed around each row."""
    from scipy.ndimage import percentile_filter

    moved, seconds = np.flatnonzero(steps), np.diff(time)
    tick = float(np.median(np.abs(seconds))) or 1.0
    if len(moved) <= 10:
        return tick, np.full(len(time), np.median(steps / np.maximum(seconds, tick)))
    # A receiver may repeat its fix for several rows, so only the rows that move count.
    tick = max(tick, float(np.median(np.diff(time[moved]))))
    speeds = percentile_filter((steps / np.maximum(seconds, tick))[moved], 65, min(21, len(moved)))
    return tick, np.interp(np.arange(len(time)), moved, speeds)
