"""Surveys with a fault that the model does not know of, and how the defaults fare on them.

A 9 × 9 grid over 80 m is read for 10 s from 1 m up, over a background of 3 to 30 cps. Sources lie
anywhere under it, and have 300 to 3,000 times the background's rate at 1 m.
"""

import numpy as np
from matplotlib.path import Path

import radjax
from radjax.radiation.output.maps import source_region

PLACES = np.add.outer(np.linspace(0, 80, 9), 1j * np.linspace(0, 80, 9)).ravel()
EXPOSURE = 10.0
FAULTS = {
    "gain": "10% gain errors, on signal and background",
    "shield": "A quarter sector shielded by half, round each source and in the background",
    "outliers": "1% of readings 2 to 10 times too high or too low",
    "jitter": "GPS jitter of 1.5 m along each axis",
}


def survey(fault, count, rng):
    """The true places, as complex numbers, and the readings."""
    rate = 3 * 10 ** rng.random()
    truth, strength = rng.uniform(0, 80, (count, 2)).view(complex), 300 * rate * 10 ** rng.random((count, 1))
    places = PLACES + (fault == "jitter") * rng.normal(0, 1.5, (len(PLACES), 2)).view(complex)[:, 0]

    def passed(centres):
        bearing = np.angle((places - centres) * np.exp(2j * np.pi * rng.random(centres.shape)))
        return np.where((fault == "shield") & (np.abs(bearing) < np.pi / 4), 0.5, 1)

    signal = np.sum(passed(truth) * strength / (np.abs(places - truth) ** 2 + 1), axis=0)
    mean = EXPOSURE * (signal + rate * passed(np.array([40 + 40j])))
    if fault == "gain":
        mean *= rng.lognormal(0, 0.1, len(mean))
    if fault == "outliers":
        factors = rng.uniform(2, 10, len(mean)) ** rng.choice([-1, 1], len(mean))
        mean *= np.where(rng.random(len(mean)) < 0.01, factors, 1)
    return truth[:, 0], radjax.Survey(PLACES.real, PLACES.imag, rng.poisson(mean), EXPOSURE, 1.0)


def false_alarm(fault, seed, **settings):
    """Whether a source is reported where there is none."""
    return radjax.locate(survey(fault, 0, np.random.default_rng([seed, 0]))[1], **settings).count > 0


def covered(fault, seed, **settings):
    """For each of one or two sources: whether it lies in the 95% credible region of a reported one."""
    truth, readings = survey(fault, 1 + seed % 2, np.random.default_rng([seed, 1]))
    result = radjax.locate(readings, **settings)
    regions = [rings for slot in range(result.count) for rings in source_region(result, slot)]
    return [
        any(
            sum(Path(ring).contains_point((place.real, place.imag)) for ring in rings) % 2
            for rings in regions
        )
        for place in truth
    ]
