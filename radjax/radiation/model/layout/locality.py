"""Sources are local, so the sampler can take the quiet stretches of a long survey in large pieces.

Where no run of readings is high by even four sds, nothing could be found, and the counts say little more than
what the background is. Their sum says that as well. The fit check, hot spots and limits use every reading.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from radjax.radiation.model.bands import band_count, counts_in_bands
from radjax.radiation.survey.survey import Survey

MOST_PIECES = 2048  # Of a survey that is quiet throughout. One with under twice as many readings stays whole.
LOUD_SDS = 4.0  # Among so many readings, a source needs over five to be found.
SURROUNDINGS = 9  # The pieces whose median rate is a reading's background.
JUMP = 20  # Usual steps, or usual intervals, across which no piece reaches.


def in_pieces(survey: Survey, background: np.ndarray | None, is_track: bool) -> Survey:
    """The survey, in its order along the path, with quiet readings added up.

    `background` is each reading's known rate, if there is one.
    """
    size, rows = len(survey) // MOST_PIECES, np.arange(len(survey))
    if size < 2:
        return survey
    steps = np.hypot(np.diff(survey.x), np.diff(survey.y))
    is_break = (steps > JUMP * np.quantile(steps, 0.75)) | (np.diff(survey.detector_numbers) != 0)
    if is_track:
        intervals = np.diff(np.asarray(survey.time))
        is_break |= intervals > JUMP * np.median(intervals)
    in_bands = [] if band_count(survey) == 1 else list(counts_in_bands(survey))
    is_whole = np.any(
        [_near_excess(counts, survey, background, size) for counts in [survey.counts, *in_bands]], axis=0
    )
    is_first = np.r_[True, is_break] | is_whole | np.r_[False, is_whole[:-1]] | (rows % size == 0)
    firsts = np.flatnonzero(is_first)
    exposure = np.add.reduceat(survey.exposure, firsts)
    # On a track a row has the fix at its end. Otherwise it has its readings' mean place.
    averaged = ["z", "efficiency", "background_rate", *(() if is_track else ("x", "y"))]
    columns: dict[str, Any] = {
        name: np.add.reduceat(values * survey.exposure, firsts) / exposure
        for name in averaged
        if (values := getattr(survey, name)) is not None
    }
    if survey.spectrum is not None:
        columns["spectrum"] = np.add.reduceat(survey.spectrum, firsts)
    lasts = survey.select(np.r_[firsts[1:], len(survey)] - 1)
    return replace(lasts, counts=np.add.reduceat(survey.counts, firsts), exposure=exposure, **columns)


def _near_excess(counts: np.ndarray, survey: Survey, background: np.ndarray | None, size: int) -> np.ndarray:
    """Whether each reading is within a piece's length of a high run, of up to that length."""
    from scipy.ndimage import maximum_filter1d, median_filter, uniform_filter1d

    shape = survey.exposure * (1 if background is None or not background.all() else background)
    piece = np.arange(len(survey)) // size
    levels = (np.bincount(piece, counts) + 0.5) / np.bincount(piece, shape)
    expected = shape * median_filter(levels, SURROUNDINGS, mode="mirror")[piece]
    is_loud = np.zeros(len(survey), bool)
    for length in 2 ** np.arange(size.bit_length()):
        run, mean = (length * uniform_filter1d(column, length).clip(0) for column in (counts, expected))
        is_loud |= 2 * (np.sqrt(run + 0.375) - np.sqrt(mean + 0.375)) > LOUD_SDS  # Anscombe's transform.
    return maximum_filter1d(is_loud, 2 * size + 1)
