"""Sources are local, so the sampler can take the quiet stretches of a long survey in large pieces.

Where no run of readings is high by even four sds, nothing could be found, and the counts say little more than
what the background is. Their sum says that as well. Pieces shrink towards each high run, down to single
readings at a sharp peak. The fit check, hot spots and limits use every reading.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from radjax.radiation.model.bands import band_count, counts_in_bands
from radjax.radiation.survey.survey import Survey

# Of a survey that is quiet throughout. One with under twice as many readings stays whole. Pieces that would
# be longer than a peak cannot show its shape anyway, so then fewer serve.
MOST_PIECES, FEWER_PIECES, PEAK_ROWS = 2048, 512, 16
# A run is high beyond so many sds, or beyond the highest that chance gives in the survey. A source needs
# about one more to be found.
LEAST_SDS = 4.0
GRADE = 4  # A piece is so many times shorter than a high run, and than its distance from one.
SURROUNDINGS = 9  # The pieces whose median rate is a reading's background.
JUMP = 20  # Usual steps, or usual intervals, across which no piece reaches.


def in_pieces(survey: Survey, background: np.ndarray | None, is_track: bool) -> Survey:
    """The survey, in its order along the path, with quiet readings added up.

    `background` is each reading's known rate, if there is one.
    """
    size, rows = len(survey) // MOST_PIECES, np.arange(len(survey))
    if size < 2:
        return survey
    size = size if size <= PEAK_ROWS else len(survey) // FEWER_PIECES
    steps = np.hypot(np.diff(survey.x), np.diff(survey.y))
    is_break = (steps > JUMP * np.quantile(steps, 0.75)) | (np.diff(survey.detector_numbers) != 0)
    if is_track:
        intervals = np.diff(np.asarray(survey.time))
        is_break |= intervals > JUMP * np.median(intervals)
    in_bands = [] if band_count(survey) == 1 else list(counts_in_bands(survey))
    runs = np.min(
        [_shortest_high_run(own, survey, background, size) for own in [survey.counts, *in_bands]], 0
    )
    # For each reading, the least of a high run's length plus its distance, among those behind and ahead.
    behind = np.minimum.accumulate(runs - rows) + rows
    ahead = np.minimum.accumulate((runs + rows)[::-1])[::-1] - rows
    longest = ((np.minimum(behind, ahead) - PEAK_ROWS / 2) / GRADE).clip(1)
    lengths = np.exp2(np.floor(np.log2(longest))).clip(max=size).astype(int)
    # The first reading of a stretch stays by itself, since its fix is where the next piece's path begins.
    begins = np.r_[True, is_break]
    firsts = np.flatnonzero(begins | np.roll(begins, 1) | (rows % lengths == 0))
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


def _shortest_high_run(
    counts: np.ndarray, survey: Survey, background: np.ndarray | None, size: int
) -> np.ndarray:
    """The length of the shortest high run, of up to `size` readings, round each reading; infinite if none."""
    from scipy.ndimage import median_filter, uniform_filter1d

    shape = survey.exposure * (1 if background is None or not background.all() else background)
    piece = np.arange(len(survey)) // size
    levels = (np.bincount(piece, counts) + 0.5) / np.bincount(piece, shape)
    expected = shape * median_filter(levels, SURROUNDINGS, mode="mirror")[piece]
    shortest, least = np.full(len(survey), np.inf), max(LEAST_SDS, -ndtri(0.5 / len(survey)))
    for length in 2 ** np.arange(size.bit_length())[::-1]:
        run, mean = (length * uniform_filter1d(column, length).clip(0) for column in (counts, expected))
        shortest[2 * (np.sqrt(run + 0.375) - np.sqrt(mean + 0.375)) > least] = length  # Anscombe's transform.
    return shortest
