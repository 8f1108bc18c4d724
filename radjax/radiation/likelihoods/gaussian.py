"""An uncertain background and model error: section 2.2.2 of Yee et al. (2011).

Each reading first becomes an estimate of the sources' count rate, with the background
marginalised (2.17 to 2.28). That estimate is normal about the model's rate, with its own variance
plus, for model error, the estimate itself (2.15, 2.16).

The estimates are all positive and share one background error, which a distant source would
absorb. So one normal offset, common to all readings, is marginalised too; and unlike 2.31, the
same density serves every count, zero included.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import ndtr

from radjax.errors import InputError
from radjax.inference.arrays import apply
from radjax.inference.model import Scene
from radjax.radiation.background import known_background
from radjax.radiation.physics import Column, Readings, expected_counts
from radjax.radiation.survey import Survey

NODES, DEPTH = 48, 40.0  # Of the quadrature, on each side of the mode; and how many nats down it reaches.


class Estimates(NamedTuple):
    """One entry a reading, in counts a second."""

    rate: Column
    variance: Column
    offset_sd: Column


def prepare(readings: Readings, survey: Survey, measured: Survey | None) -> Readings:
    """The readings with their estimates."""
    background = None if measured is None else known_background(survey, measured, None)
    if background is None or background.counts is None:
        raise InputError(
            "the gaussian likelihood needs a background measurement; give --background FILE with counts "
            "and exposure taken without the sources, or use --likelihood robust."
        )
    duration = background.counts / background.rate
    rate, sd = signal_rate_moments(survey.counts, survey.exposure, background.counts, duration)
    # The variance of the background's estimate, plus that of one reading of the background.
    offset_sd = np.sqrt(background.rate / duration + background.rate / survey.exposure)
    rows = np.arange(len(readings.x))
    return readings._replace(
        own=Estimates(*(column.take(rows, mode="clip") for column in (rate, sd**2 + rate, offset_sd)))
    )


def signal_rate_moments(
    counts: Column, exposure: Column, background_counts: Column, background_exposure: Column
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd of the sources' count rate at a reading: equations 2.26 to 2.28.

    Given the background's share u of the total rate in 2.22, the total is a gamma variable. What
    remains is one integral over log u, whose density is log-concave. Unlike the sum 2.25, it
    costs the same for any count, and holds for zero and for counts that are not whole.
    """
    shape, ratio = np.add(counts, background_counts, dtype=float), np.divide(background_exposure, exposure)
    mode = np.log(background_counts / np.maximum(counts * ratio, background_counts))

    def log_density(log_share: np.ndarray) -> np.ndarray:
        return background_counts * (log_share - mode) - shape * (
            np.log1p(ratio * np.exp(log_share)) - np.log1p(ratio * np.exp(mode))
        )

    sums = np.zeros((3, *np.shape(mode)))
    for side in (-1, 1):
        reach = np.full(np.shape(mode), 256.0)
        for factor in 2.0 ** -(2.0 ** np.arange(4, -3, -1)):  # Bisect its logarithm.
            reach = np.where(log_density(mode + side * reach * factor) < -DEPTH, reach * factor, reach)
        length = np.minimum(mode + side * reach, 0) - mode
        for node, weight in zip(*np.polynomial.legendre.leggauss(NODES), strict=True):
            log_share = mode + length * (node + 1) / 2
            mass = weight * np.abs(length) * np.exp(log_density(log_share))
            scale = -np.expm1(log_share) / (exposure * (1 + ratio * np.exp(log_share)))
            sums += mass, mass * scale, mass * scale**2
    mean = shape * sums[1] / sums[0]
    return mean, np.sqrt(shape * (shape + 1) * sums[2] / sums[0] - mean**2)


def log_likelihood(scene: Scene, readings: Readings) -> Array:
    """The log-likelihood less that of a perfect fit."""
    misses, shift, precision = _standardised(scene, readings)
    value = -(apply(misses, misses) + shift[0] ** 2) / 2
    if readings.position_variance is None:
        return value
    return value + _log_normaliser(precision, readings) - _log_normaliser(1 / readings.own.variance, readings)


def offset(readings: Readings) -> float:
    """The log-likelihood of a perfect fit."""
    return float(_log_normaliser(1 / readings.own.variance, readings))


def residuals(scene: Scene, readings: Readings) -> Array:
    """Each reading's, then the offset's. They are linear in the strengths, but for dead time and blur."""
    return jnp.concatenate(_standardised(scene, readings)[:2])


def cdf_bounds(scene: Scene, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
    """The chance of an estimate below each reading's, twice: estimates have no ties."""
    below = ndtr(_standardised(scene, readings)[0])
    return below, below


def _standardised(scene: Scene, readings: Readings) -> tuple[Any, Any, Any]:
    """The misses at the likeliest offset and that offset, both in sd; and each reading's precision."""
    signal, background, blur = expected_counts(scene, readings)
    own, per_second = readings.own, 1 / readings.exposure
    # Dead time also takes counts from the background that the estimate has subtracted.
    lost = 0.0 if readings.dead_time is None else readings.background - background * per_second
    miss, precision = own.rate - signal * per_second + lost, 1 / (own.variance + blur * per_second**2)
    pull = readings.weight * precision * own.offset_sd
    shift = (pull * miss).sum(-1, keepdims=True) / (1 + (pull * own.offset_sd).sum(-1, keepdims=True))
    return readings.weight * precision**0.5 * (miss - shift * own.offset_sd), shift, precision


def _log_normaliser(precision: Any, readings: Readings) -> Any:
    xp, weight = precision.__array_namespace__(), readings.weight
    of_offset = xp.log1p((weight * precision * readings.own.offset_sd**2).sum())
    return ((weight * xp.log(precision / (2 * np.pi))).sum() - of_offset) / 2
