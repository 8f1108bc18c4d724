"""Recognises a counter that runs on from row to row, and recovers each row's own counts."""

import numpy as np
from scipy.special import bdtrc

from radjax.radiation.survey.clock import Clock
from radjax.radiation.survey.geography import Floats

# Where counters start again from zero.
_WRAPS = np.sort(np.r_[2.0 ** np.array([8, 12, 15, 16, 20, 24, 31, 32]), 10.0 ** np.arange(3, 11), np.inf])


def undo(
    counts: Floats, exposure: Floats, clock: Clock, points: Floats, notes: list[str]
) -> tuple[Floats, Floats]:
    """Each row's own counts and exposure: as given, unless they are running totals. NaN where unknown."""
    since = clock.steps[0] if clock.steps else np.ones(len(counts))
    running = [
        rows
        for rows in clock.tracks
        if _is_running(counts[rows], since[rows]) and (clock.steps or _is_a_path(points[rows]))
    ]
    if not running:
        return counts, exposure
    # After a lost row or a pause, the difference holds counts from elsewhere.
    spans = clock.spans(is_rate=False)
    is_late = clock.after_gap if spans is None else since > 1.9 * spans
    counts, exposure = counts.copy(), exposure.copy()
    for rows in running:
        counts[rows] = np.where(is_late[rows], np.nan, _differences(counts[rows]))
        if np.mean(np.diff(exposure[rows]) > 0) > 0.8:  # The live time runs on too.
            exposure[rows] = _differences(exposure[rows])
    counts[~(exposure > 0)] = np.nan
    notes.append("The counts are a running total, so took the difference from each row to the next.")
    if unknown := np.isnan(counts).sum():
        notes.append(f"Left out {unknown} rows that follow the total's start, a gap or a break in it.")
    return counts, exposure


def _is_running(values: Floats, since: Floats) -> bool:
    """Whether the values are a running total, and not the readings of a walk towards a source.

    Taking readings for a total would erase the source, so rising is not enough. Either the values start
    from zero and rise steadily with never a fall, or they scatter as only a sum of counts does: far too
    little for independent counts, while their rises scatter like counts.
    """
    rises = np.diff(values)
    up, falls = np.flatnonzero(rises > 0), np.sum(rises < 0)
    if len(up) < 8 or falls > max(1, len(up) / 5):
        return False
    early, late = (np.median(half) for half in np.array_split(rises[up] / since[1:][up], 2))
    restarts = np.flatnonzero(rises[:-1] < 0) + 1
    if len(restarts) > 2 and np.mean(values[restarts] > 2 * rises[restarts] + 1) > 0.5:
        return False  # A counter that wraps or is reset starts again from about zero.
    is_steady = late < 2 * early < 4 * late
    if is_steady and not falls and values[0] < 2 * early * since[0]:
        return True
    bends = rises[1:] - rises[:-1] * since[2:] / since[1:-1]
    # Those of independent counts have six times the Poisson variance, and are within 0.3 sd 24% of the time.
    small = np.sum(np.abs(bends) < 0.3 * np.sqrt(6 * values[1:-1] + 1))
    is_too_smooth = bdtrc(small - 1, len(bends), 0.24) < 1e-4
    signs = np.sign(bends[bends != 0])
    beyond_rounding = (np.abs(bends) - 1).clip(0)
    relative = beyond_rounding**2 / (abs(rises[1:] + rises[:-1]) + 1)
    is_rough = relative.clip(max=1).mean() > 0.02
    return bool(is_too_smooth and is_rough and np.sum(signs[1:] != signs[:-1]) > 0.4 * len(signs))


def _is_a_path(points: Floats) -> bool:
    """Whether each row lies near the one before, as it does not in a table that was sorted by its counts."""
    near, far = (
        np.median(np.linalg.norm(points[lag:] - points[:-lag], axis=1)) for lag in (1, len(points) // 2)
    )
    return bool(near < far / 2)


def _differences(totals: Floats) -> Floats:
    own = np.diff(totals, prepend=0)
    falls = np.flatnonzero(own < 0)
    for row in (0, *falls):
        around = own[max(row - 3, 1) : row + 4]
        around = around[around >= 0]
        most, options = around.max(initial=0), [totals[row]]
        if row:
            options.append(own[row] + _WRAPS[np.searchsorted(_WRAPS, totals[row - 1], "right")])
        # A counter that was reset or that wrapped leaves a count like its neighbours'. Any other is unknown.
        likely = [count for count in options if count <= 1.5 * most + 5 * np.sqrt(most + 1)]
        own[row] = min(likely, key=lambda count: abs(count - most), default=np.nan)
    for row in falls:  # One garbled total, too low or too high, spoils the differences on both its sides.
        if row + 1 < len(totals) and totals[row + 1] >= totals[row - 1]:
            own[row : row + 2] = np.nan
        elif row > 1 and totals[row] >= totals[row - 2]:
            own[row - 1 : row + 1] = np.nan
    return own
