"""Zeros that a detector logged while it was not counting."""

from dataclasses import replace

import numpy as np

from radjax.radiation.survey import Survey

WITNESSES = 8  # Nearby places with counts, which say what a reading should have held.
LEAST_COUNTS = 2.0  # Where a reading should hold fewer, zeros are ordinary however many there are.
FALSE_ALARM = 1e-4  # For a whole survey.


def without_dropouts(survey: Survey) -> Survey:
    """The survey without the zeros that chance cannot explain, and with a note of how many went."""
    is_zero = survey.counts == 0
    if not is_zero.any() or survey.counts.max() < LEAST_COUNTS + 1:
        return survey
    dropped = np.flatnonzero(is_zero)[_are_dropouts(survey.select(is_zero), survey.select(~is_zero))]
    if not len(dropped):
        return survey
    note = (
        f"Left out {len(dropped)} of {len(survey)} rows of {survey.name} as dropouts: "
        "they hold no counts where the readings around them hold many."
    )
    return replace(survey.select(np.delete(np.arange(len(survey)), dropped)), notes=(*survey.notes, note))


def _are_dropouts(zeros: Survey, others: Survey) -> np.ndarray:
    from scipy.spatial import KDTree

    threshold = np.log((len(zeros) + len(others)) / FALSE_ALARM)
    # These rows were picked for holding a count, so that one does not speak for their rate.
    others = replace(others, counts=np.maximum(others.counts - 1, 0)).pooled()
    rates, places = others.counts / _sensitivity(others), np.column_stack([zeros.x, zeros.y])
    gaps, nearest = KDTree(np.column_stack([others.x, others.y])).query(places, WITNESSES)
    # The lower quartile, so that a source beside one witness does not raise what is expected.
    around = np.quantile(np.append(rates, 0)[nearest], 0.25, axis=1) * (len(others) >= WITNESSES)
    here = dict(zip(_stations(others), rates, strict=True))
    rate = np.array([here.get(*pair) for pair in zip(_stations(zeros), around, strict=True)])
    expected = rate * _sensitivity(zeros)

    # A run of zeros can be impossible although each is not: add up those with no counts among them.
    is_dropout, tree = expected > threshold, KDTree(places)
    for row in np.flatnonzero(~is_dropout & (expected >= LEAST_COUNTS) & (gaps[:, 0] > 0)):
        run = np.array(tree.query_ball_point(places[row], gaps[row, 0] * 0.999))
        is_dropout[run] |= expected[run].sum(where=expected[run] >= LEAST_COUNTS) > threshold
    return is_dropout


def _sensitivity(survey: Survey) -> np.ndarray:
    return survey.exposure * (1 if survey.efficiency is None else survey.efficiency)


def _stations(survey: Survey) -> list[tuple]:
    columns = (survey.x, survey.y, survey.z, survey.detector)
    return list(zip(*(column.tolist() for column in columns if column is not None), strict=True))
