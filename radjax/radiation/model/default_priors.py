"""Every prior that the user may leave open, each with its reason. `docs/models.md` lists them."""

import math
from typing import Any

import numpy as np

from radjax.radiation.model.bands import EDGES, SPLITS, band_count, band_energies
from radjax.radiation.model.ranges import Range, Scales
from radjax.radiation.survey.survey import Survey

BACKGROUND_DRIFT = 1 / 0.7  # The factor by which a background may have changed since it was measured.
# Efficiency is background to this power: probably 1, with tails heavy enough for the data to say 0.
EFFICIENCY_LINK = "laplace(1, 0.2)"
# Per metre: that of Cs-137. From 120 keV to 1.3 MeV, NIST's tables are within a factor of two of it.
ATTENUATION = f"lognormal({math.log(0.0093)!r}, 0.4)"
CARRIED_AT = 1.0  # Metres: the height of a detector in a hand, a rucksack or a car.
LONGEST_DEAD_TIME = 5e-4  # Seconds. Geiger tubes have 5e-5 to 3e-4, and scintillators 1e-6 to 1e-5.


def lognormal(median: float, sd: float) -> str:
    return f"lognormal({math.log(median)!r}, {sd})"


def strength(scales: Scales, background: np.ndarray | float, efficiency: np.ndarray) -> Range:
    """From a source that adds one sd to its nearest reading, to one that gives the highest from afar."""
    survey = scales.survey
    squared = min(scales.spacing) ** 2 + (0 if survey.z is None else np.median(survey.z) ** 2)
    counts = background * survey.exposure
    noise = np.sqrt(counts + 1 + (0.02 * counts) ** 2) / survey.exposure
    low = float(np.median(noise / efficiency) * squared)
    high = float(np.max(survey.counts / survey.exposure / efficiency) * (squared + scales.size**2))
    return Range(low, max(high, 1e4 * low))


def background_level(name: str, scales: Scales, is_uneven: bool) -> Range:
    """An inferred rate goes up to twice the mean, and so far down that sources may give every count."""
    if name == "background_scale":
        return Range(1 / BACKGROUND_DRIFT, BACKGROUND_DRIFT)
    survey = scales.survey
    high = float(2 * (survey.counts.sum() + 3) / survey.exposure.sum())
    low = min(scales.quiet_rate, high) / 100
    if not is_uneven:
        return Range(low, high)
    # Uneven ground can make up for any level, and one far above most readings would only serve to take the
    # errors of a source's signal for the ground's. One more count allows for readings that hold very few.
    quiet, median = np.quantile((survey.counts + 1) / survey.exposure, [0.25, 0.5]).tolist()
    return Range(low, max(2 * quiet, 1.2 * median), may_widen=False)


def height(scales: Scales, is_track: bool) -> Range | str:
    """What the file does not state: the whole height, or how far sources are off the ground."""
    z, gap = scales.survey.z, scales.spacing.gap
    if is_track and z is None:
        return lognormal(CARRIED_AT, 0.7)
    unstated = gap if z is None else max(float(np.median(z)), gap) / 4
    return Range(unstated / 100, unstated, may_widen=False)


def source_geometry(scales: Scales) -> dict[str, Any]:
    """Each range spans so many decades that about two sources in three have none to speak of."""
    z = 0.0 if scales.survey.z is None else float(np.median(scales.survey.z))
    # A roof or a yard; more where the survey is coarse, and less on a bench.
    largest = min(max(10, 3 * math.hypot(scales.spacing.gap, z)), scales.size / 2)
    size = Range(largest / 3000, largest, may_widen=False)
    # Five mean free paths are 40 cm of soil for Cs-137, and leave 4% of the rate straight above.
    return {"elevation": size, "cover": Range(1e-7, 5, may_widen=False), "extent": size}


def spectra(survey: Survey, is_measured: bool, is_robust: bool) -> dict[str, Any]:
    """A source may have any spectrum, and often has next to nothing in the upper bands."""
    names = SPLITS[: band_count(survey) - 1]
    is_upper = [kev > EDGES[1] for kev in band_energies(survey)[1:]] if names else []
    priors = {
        name: "beta(0.5, 1.5)" if upper else "uniform(0, 1)"
        for name, upper in zip(names, is_upper, strict=True)
    }
    if is_robust or not is_measured:
        # A drift of the gain moves a few percent of a band. Quiet readings may still hold much of a source.
        priors |= {f"background_{name}": lognormal(1, 0.05 if is_measured else 0.7) for name in names}
    if is_robust and names:
        # Of a band's odds, from reading to reading: as detectors differ, and as soils do in K, U and Th.
        priors |= {"spectrum_error": lognormal(0.1, 0.8), "background_spectrum_error": lognormal(0.03, 1.0)}
    return priors


def ground(scales: Scales, is_known_to_vary: bool) -> dict[str, Any]:
    """Natural ground varies by a few percent to a factor of two, over a few readings to a whole site."""
    variation = lognormal(0.2, 0.5) if is_known_to_vary else lognormal(0.1, 1.2)
    return {"background_variation": variation, "background_length": lognormal(100 * max(scales.spacing), 2.0)}


def motion(survey: Survey) -> dict[str, Any]:
    """A logger stamps the start or the end of a count, and its receiver may lag by a second or two."""
    return {
        "clock_offset": f"laplace(0, {1 + float(np.median(survey.exposure)) / 2!r})",
        "position_drift": lognormal(1.5, 0.8),  # A consumer receiver under open sky.
        "position_error": lognormal(0.2, 1.0),
        "lasting_drift_x": "normal(0, 1)",
        "lasting_drift_y": "normal(0, 1)",
        "shadow_ahead": "normal(0, 3)",
        "shadow_left": "normal(0, 3)",
    }


def dead_time(survey: Survey, is_track: bool) -> dict[str, Any]:
    """None where even the longest would lose under a third. No detector counts more than once in it."""
    highest = float(np.max(survey.counts / survey.exposure))
    if not is_track and highest * LONGEST_DEAD_TIME < 0.5:
        return {}
    longest = min(1.2 / (highest + 1), LONGEST_DEAD_TIME)
    return {"dead_time": Range(longest / 3000, longest, may_widen=False)}


def further_detectors(scales: Scales, infers_efficiency: bool, infers_background: bool) -> dict[str, Any]:
    """Over the same ground, a detector that counts a tenth of the first's is about a tenth as efficient."""
    numbers = scales.survey.detector_numbers
    priors: dict[str, Any] = {}
    rates = [scales.of_rows(numbers == number).quiet_rate for number in range(numbers.max() + 1)]
    for number, rate in enumerate(rates[1:], 2):
        priors |= {f"efficiency_{number}": lognormal(rate / rates[0], 0.7)} if infers_efficiency else {}
        priors |= {f"background_rate_{number}": lognormal(rate, 1.5)} if infers_background else {}
    return priors
