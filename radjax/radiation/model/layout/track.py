"""The path of a detector that counts as it moves."""

from typing import Any, NamedTuple

import numpy as np

from radjax.radiation.survey.survey import Survey

LEAST_ROWS = 30  # Of one detector.
# Seconds between the rows of a logger. With longer ones, only fixes from a satellite suggest motion.
LONGEST_INTERVAL, LONGEST_INTERVAL_WITH_GPS = 6.0, 60.0
# Of the survey's diagonal. Rows that jump further follow no path, but may if no time is left between counts.
LONGEST_STEP, LONGEST_STEP_WHILE_COUNTING = 0.05, 0.15
WALKING = 1.0  # Metres a second.
PAUSE = 10  # Usual intervals without a row, after which the path between two fixes is not known.
STENCIL_S = 2.5  # Velocity and acceleration come from the places so long before and after.
GPS_MEMORY_S = 120.0  # The time in which the error of a consumer receiver's fix loses 63% of its correlation.
STANDING = 0.3  # The speed, in m/s, below which a receiver's own scatter hides the heading.


class Track(NamedTuple):
    """For each reading, in the model's coordinates. A vector is a pair of arrays, along x and along y."""

    velocity: tuple[Any, Any]
    acceleration: tuple[Any, Any]
    heading: tuple[Any, Any]  # Of length 1 in motion, and 0 at rest.
    heading_error: tuple[Any, Any]  # The cosine and the sine of its sd.
    seconds: Any  # For which the detector moved while it counted.
    memory: Any  # The correlation of the fix's drift with that of the reading before.


def is_track(survey: Survey) -> bool:
    """Whether the rows are the log of a moving detector, and not counts taken standing at each place."""
    if survey.time is None or len(survey) < LEAST_ROWS:
        return False
    ordered = in_time_order(survey)
    assert ordered.time is not None
    is_same = np.diff(ordered.detector_numbers) == 0
    steps = np.hypot(np.diff(ordered.x), np.diff(ordered.y))
    has_moved = is_same & (steps > 0)
    if has_moved.sum() < LEAST_ROWS * (ordered.detector_numbers.max() + 1) - 1:
        return False
    interval, step = np.median(np.diff(ordered.time)[has_moved]), np.median(steps[has_moved])
    never_stops = interval < 1.2 * np.median(survey.exposure)
    longest = LONGEST_STEP_WHILE_COUNTING if never_stops else LONGEST_STEP
    if not (interval > 0 and step < longest * np.hypot(np.ptp(survey.x), np.ptp(survey.y))):
        return False
    # Nobody stands and counts in so short a time, or gets so far with the detector counting all the while.
    is_brisk = step > WALKING * interval and never_stops
    return bool(
        is_brisk or interval <= (LONGEST_INTERVAL if survey.frame is None else LONGEST_INTERVAL_WITH_GPS)
    )


def in_time_order(survey: Survey) -> Survey:
    """Detector by detector. Rows of one moment are sorted too, so that the file's order does not matter."""
    return survey.select(
        np.lexsort([survey.counts, survey.y, survey.x, np.asarray(survey.time), survey.detector_numbers])
    )


def follow(
    survey: Survey, x: np.ndarray, y: np.ndarray, clock_offset: float
) -> tuple[np.ndarray, np.ndarray, Track]:
    """Where the detector was halfway through each count, which ends at its fix; and how it moved there.

    `survey` is in time order, and `x` and `y` are its fixes in the model's coordinates.
    """
    intervals, is_same = np.diff(np.asarray(survey.time)), np.diff(survey.detector_numbers) == 0
    usual = np.median(intervals[is_same & (intervals > 0)])
    is_joined = is_same & (intervals <= np.maximum(PAUSE * usual, 1.5 * survey.exposure[1:]))
    # On this clock each stretch between pauses follows the last, so one interpolation serves them all.
    clock = np.r_[0, np.cumsum(np.where(is_joined, intervals, 1))]
    firsts, stretch = np.flatnonzero(np.r_[True, ~is_joined]), np.r_[0, np.cumsum(~is_joined)]
    begin, end = clock[firsts][stretch], clock[np.r_[firsts[1:], len(clock)] - 1][stretch]
    middle = np.clip(clock - clock_offset - survey.exposure / 2, begin, end)
    before, after = np.maximum(middle - STENCIL_S, begin), np.minimum(middle + STENCIL_S, end)
    behind, here, ahead = (np.interp(moment, clock, x + 1j * y) for moment in (before, middle, after))
    velocity = (ahead - behind) / np.maximum(after - before, 1e-9)
    is_inside = after - before > 1.99 * STENCIL_S
    acceleration = is_inside * (ahead - 2 * here + behind) / STENCIL_S**2
    heading = velocity / np.hypot(np.abs(velocity), STANDING)
    # A fix's scatter leaves the heading in doubt, and so does a turn, whose moment is not known.
    turn = np.abs(np.angle((ahead - here) * np.conj(here - behind)))
    heading_error = (np.hypot(STANDING / np.hypot(np.abs(velocity), STANDING), turn) / 2).clip(max=1)
    memory = np.r_[0, is_joined * np.exp(-np.abs(intervals) / GPS_MEMORY_S)]
    seconds = np.minimum(survey.exposure, clock - begin)
    pairs: Any = [
        (own.real, own.imag) for own in (velocity, acceleration, heading, np.exp(1j * heading_error))
    ]
    return here.real, here.imag, Track._make([*pairs, seconds, memory])
