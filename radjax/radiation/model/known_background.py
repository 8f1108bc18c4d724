"""What is known of the background at each reading, from a rate, a column or a background survey."""

from typing import NamedTuple

import numpy as np

from radjax.errors import InputError
from radjax.radiation.survey.survey import Survey

LEAST_COUNTS = 0.5  # No counts at all does not mean no background.


class KnownBackground(NamedTuple):
    """One entry a reading."""

    rate: np.ndarray  # Counts a second.
    variance: np.ndarray  # The relative variance of that rate, where each detector has its own.
    by_detector: bool = False
    notes: tuple[str, ...] = ()
    counts: np.ndarray | None = None  # On how many counts a measured rate rests.


def known_background(survey: Survey, measured: Survey | None, rate: float | None) -> KnownBackground | None:
    """The background that the user gave, or None if it must be inferred."""
    none = np.zeros(len(survey))
    if measured is not None and rate is not None:
        raise InputError("both `background` and `background_rate` are given; keep one.")
    if rate is not None:
        if not 0 <= rate < np.inf:
            raise InputError(f"`background_rate` is {rate}; give counts per second, 0 or more.")
        return KnownBackground(none + rate, none)
    if measured is None:
        rates = survey.background_rate
        return None if rates is None else KnownBackground(rates, none, survey.detector is not None)
    if measured.detector is None or survey.detector is None:
        total = none + max(measured.counts.sum(), LEAST_COUNTS)
        return KnownBackground(total / measured.exposure.sum(), none, counts=total)

    names, rows = np.unique(measured.detector, return_inverse=True)
    counts = np.maximum(np.bincount(rows, measured.counts), LEAST_COUNTS)
    rates = counts / np.bincount(rows, measured.exposure)
    index = np.searchsorted(names, survey.detector).clip(max=len(names) - 1)
    found = names[index] == survey.detector
    if not found.any():
        raise InputError(
            f"{measured.name}: none of its detectors ({', '.join(names[:3])}, ...) is in {survey.name}; "
            "use the same names in both, or remove the detector column to pool all rows."
        )
    # A detector that was never measured is taken as a typical one, as doubtful as the others are diverse.
    typical = np.median(rates)
    variance = np.where(
        found, 1 / np.maximum(counts[index], 1), max(float(np.mean((rates / typical - 1) ** 2)), 0.3**2)
    )
    missing = np.unique(survey.detector[~found])
    notes = (
        (f"{measured.name} lacks {', '.join(missing)}, so the median detector stands in.",)
        if len(missing)
        else ()
    )
    return KnownBackground(
        np.where(found, rates[index], typical),
        variance,
        True,
        notes,
        np.where(found, counts[index], 1 / variance),
    )
