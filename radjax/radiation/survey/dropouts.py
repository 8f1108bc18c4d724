"""Zeros that a detector logged while it was not counting."""

from dataclasses import replace

import numpy as np

from radjax.radiation.survey.neighbours import connected_groups, nearest
from radjax.radiation.survey.survey import Survey

NEIGHBOURS = 8  # Nearby places with counts, which say what a reading should have held.
LEAST_COUNTS = 2.0  # Where a reading should hold fewer, zeros are ordinary however many there are.
FALSE_ALARM = 1e-4  # For a whole survey.


def split_dropouts(survey: Survey) -> tuple[Survey, Survey | None]:
    """The survey without the zeros that chance cannot explain, with a note of how many went; and those."""
    is_zero = survey.counts == 0
    if not is_zero.any() or survey.counts.max() < LEAST_COUNTS + 1:
        return survey, None
    dropped = np.flatnonzero(is_zero)[_are_dropouts(survey.select(is_zero), survey.select(~is_zero))]
    if not len(dropped):
        return survey, None
    note = (
        f"Left out {len(dropped)} of {len(survey)} rows of {survey.name} as dropouts: "
        "they hold no counts where the readings around them hold many."
    )
    kept = survey.select(np.delete(np.arange(len(survey)), dropped))
    return replace(kept, notes=(*survey.notes, note)), survey.select(dropped)


def unmeasured_places(survey: Survey, dropouts: Survey | None) -> list[dict[str, float]]:
    """The middle of each group of dropouts that may be an overload, at which some meters read zero.

    A source that overloads a meter along a whole stretch would raise the readings next to it. So a
    long gap among quiet readings is the logger's fault, and is not listed.
    """
    if dropouts is None:
        return []
    from scipy.spatial import KDTree

    counted, zeros = KDTree(np.column_stack([survey.x, survey.y])), dropouts.pooled()
    places = np.column_stack([zeros.x, zeros.y])
    gaps = counted.query(places)[0]
    # Zeros belong together if no reading with counts lies nearer. Those at a measured place are ignored.
    distances, adjacent = nearest(places, NEIGHBOURS)
    adjacent = np.where(distances < 1.5 * gaps[:, None], adjacent, np.arange(len(places))[:, None])
    rates, found = survey.counts / _sensitivity(survey), []
    loud = 2 * np.median(rates)
    for rows in connected_groups(adjacent, gaps > 0):
        offsets = np.hypot(*(places[rows] - places[rows].mean(axis=0)).T)
        gap, beside = counted.query(places[rows].mean(axis=0))
        if 2 * offsets.max() ** 2 <= gap**2 or rates[beside] > loud:
            found.append(zeros.place(rows[offsets.argmin()]) | {"readings": len(rows)})
    return found


def _are_dropouts(zeros: Survey, others: Survey) -> np.ndarray:
    from scipy.spatial import KDTree

    threshold = np.log((len(zeros) + len(others)) / FALSE_ALARM)
    # These rows were picked for holding a count, so that one does not speak for their rate.
    others = replace(others, counts=np.maximum(others.counts - 1, 0)).pooled()
    rates, places = others.counts / _sensitivity(others), np.column_stack([zeros.x, zeros.y])
    gaps, closest = KDTree(np.column_stack([others.x, others.y])).query(places, NEIGHBOURS)
    # The lower quartile, so that a source beside one neighbour does not raise what is expected.
    around = np.quantile(np.append(rates, 0)[closest], 0.25, axis=1) * (len(others) >= NEIGHBOURS)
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
