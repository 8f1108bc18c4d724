"""The noise of a count that is yet to be taken, or might have been, as a function of its mean.

The likelihoods score the counts that a survey has. Planning and detection limits need the same
noise for counts that it does not have, with the model errors fixed at their posterior means.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import kl_div

from radjax.radiation.likelihoods.robust import DEGREES, densities
from radjax.radiation.physics import Column, Readings
from radjax.radiation.problem import Problem

# Gauss-Hermite quadrature over a standard normal.
NODES, WEIGHTS = (-(3**0.5), 0.0, 3**0.5), (1 / 6, 2 / 3, 1 / 6)


class Noise(NamedTuple):
    """A variance of mean + constant + relative × (mean - background)²."""

    background: Column
    constant: Column
    relative: Column
    has_tails: bool

    def variance(self, mean: Column) -> Column:
        return mean + self.constant + self.relative * (mean - self.background) ** 2 + 1e-6

    def stabilised(self, mean: Column) -> Column:
        """The integral of the root of the Fisher information over the mean: a scale with unit noise."""
        error = np.sqrt(self.relative + 1e-14)
        growth = 2 * error * (np.sqrt(self.variance(mean)) + error * (mean - self.background))
        efficiency = (DEGREES + 1) / (DEGREES + 3) if self.has_tails else 1
        return np.log1p(growth) * (efficiency**0.5 / error)

    def log_ratio(self, truth: Column, rival: Column) -> Column:
        """The log-likelihood of the true mean less a rival's, on average over the noise."""
        if not self.has_tails:
            return kl_div(truth + self.constant, rival + self.constant)
        own, other, total = self.variance(truth), self.variance(rival), 0.0
        for node, weight in zip(NODES, WEIGHTS, strict=True):
            counts = np.maximum(truth + node * np.sqrt(own), 0)
            total += weight * np.log(
                sum(densities(truth, own, counts)) / sum(densities(rival, other, counts))
            )
        return total


def noise_of(
    problem: Problem,
    shared: Mapping[str, Any],
    readings: Readings,
    background: Column,
    roughness: float = 0.0,
) -> Noise:
    """The noise of these readings, over a background in counts that varies by `roughness`."""
    if problem.assumptions.likelihood != "robust":
        return Noise(background, 0.0, 0.0, False)
    of_signal, of_background = (np.mean(shared[f"{part}_error"]) ** 2 for part in ("signal", "background"))
    constant = (of_background + readings.background_doubt + roughness**2) * background**2
    return Noise(background, constant, of_signal + readings.response_doubt, True)
