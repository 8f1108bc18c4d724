"""Undoing a ratemeter's averaging, which would trail each peak along the track and hide its noise.

A ratemeter shows z = (1 - α) z_before + α y, from which the raw rate y follows exactly once α is known.
Raw counts have Poisson noise, so α is the value at which the undone counts have that much and no more. A
meter that shows the mean of its last n intervals is read in every nth row.
"""

from dataclasses import replace

import numpy as np

from radjax.radiation.survey.survey import Survey

LEAST_ROWS, MOST_ROWS = 60, 20_000  # From which to estimate the averaging.
LONGEST_WINDOW = 64  # Rows.
# Between successive changes. It is -0.5 for raw counts, and -α / 2 for a ratemeter's.
RAW_CORRELATION = -0.4
RAW_ROUGHNESS = 0.7  # Of raw counts it is 1.
CLIP = 9.0  # Squared sds at which a change is the scene's and not noise.


def without_averaging(survey: Survey, time_constant: float | None) -> Survey:
    """The raw counts of a track that is in time order. A `time_constant` of None is estimated, in seconds."""
    if time_constant == 0:
        return survey
    assert survey.time is not None
    counts, exposure, notes = survey.counts.copy(), survey.exposure.copy(), []
    is_kept, numbers = np.ones(len(survey), bool), survey.detector_numbers
    for rows in np.split(np.arange(len(survey)), np.flatnonzero(np.diff(numbers)) + 1):
        if len(rows) < LEAST_ROWS and time_constant is None:
            continue
        rate, seconds = counts[rows] / exposure[rows], np.diff(survey.time[rows], prepend=-np.inf)
        usual = np.median(seconds[1:]) if len(rows) > 1 else 0
        constant = time_constant
        if constant is None:
            window, newest = _averaging(rate[:MOST_ROWS] * np.median(exposure[rows]))
            if window > 1:
                is_kept[rows] = np.arange(len(rows)) % window == window - 1
                exposure[rows] = np.minimum(exposure[rows], usual) * window
                counts[rows] = rate * exposure[rows]
                notes.append(f"Each rate is a mean over {window} rows, so took one row in {window}.")
            if window > 1 or newest == 1:
                continue
            constant = -usual / np.log1p(-newest)
        kept = np.exp(-np.maximum(seconds, usual / 10) / constant)
        raw = (rate - kept * np.roll(rate, 1)) / (1 - kept) * exposure[rows]
        # After a sharp peak, what is left is smaller than the doubt in the time constant.
        is_kept[rows] = (raw > 0) | (counts[rows] < 30)
        counts[rows] = raw.clip(0)
        notes.append(f"Undid a ratemeter's averaging, with a time constant of {constant:.2g} s.")
    if not notes:
        return survey
    spectrum = (
        None if survey.spectrum is None else survey.spectrum * (counts / survey.counts.clip(1e-9))[:, None]
    )
    raw = replace(survey, counts=counts, exposure=exposure, spectrum=spectrum, notes=(*survey.notes, *notes))
    return raw.select(is_kept)


def _averaging(counts: np.ndarray) -> tuple[int, float]:
    """The rows in a moving mean, and α; each is 1 where there is no such averaging."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d
    from scipy.optimize import brentq

    level = uniform_filter1d(counts, 15).clip(1e-9)
    nearby = maximum_filter1d(level, 5)
    is_quiet = (nearby <= np.quantile(nearby, 0.6)) & (level > 1e-6)

    def changes(newest: float) -> np.ndarray:
        """Second differences of the undone counts in Poisson sds. A smooth scene adds little to them."""
        raw = (counts[1:] - (1 - newest) * counts[:-1]) / newest
        return np.diff(raw, 2) / np.sqrt(6 * level[2:-1])

    def excess_roughness(newest: float) -> float:
        return float(np.mean(np.minimum(changes(newest)[is_quiet[2:-1]] ** 2, CLIP))) - 1

    if is_quiet[2:-1].sum() < LEAST_ROWS / 2 or not excess_roughness(1) < RAW_ROUGHNESS - 1:
        return 1, 1.0
    # A moving mean takes away again, after its window, each change that it once added.
    bends = changes(1) * is_quiet[2:-1]
    bends = bends.clip(*np.quantile(bends, [0.02, 0.98]))
    lags = range(1, min(LONGEST_WINDOW, len(bends) // 4) + 1)
    correlations = np.array([bends[lag:] @ bends[:-lag] for lag in lags]) / (bends @ bends + 1e-300)
    if correlations[2:].min() < -max(0.3, 5 / is_quiet.sum() ** 0.5):
        return int(correlations[2:].argmin()) + 3, 1.0
    steps = (np.diff(counts) / np.sqrt(level[1:]) * is_quiet[1:]).clip(-3, 3)
    if steps[1:] @ steps[:-1] < RAW_CORRELATION * (steps @ steps) or excess_roughness(0.01) < 0:
        return 1, 1.0
    return 1, float(brentq(excess_roughness, 0.01, 1))
