"""Counting noise and nothing else: equation 2.9 of Yee et al. (2011)."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import gammaln, pdtr, xlogy

from radjax.inference.arrays import quick_log, stored
from radjax.inference.model import Scene, working_residual
from radjax.radiation.physics import Readings, expected_counts


def log_likelihood(scene: Scene, readings: Readings) -> Array:
    """The log-likelihood less that of a perfect fit, which keeps its digits at 10^7 counts."""
    signal, background, _ = expected_counts(scene, readings)
    counts = readings.counts
    unit = jnp.where(counts > 0, counts, 1)
    # Both terms must see the same rounded ratio; the maximum also stops XLA fusing it into one of them.
    ratio = stored(jnp.maximum((signal + background) * (1 / unit), 1e-30))
    terms = readings.weight * counts * quick_log(ratio) - readings.weight * unit * (ratio - (counts > 0))
    return stored(terms).sum()


def offset(readings: Readings) -> float:
    """The log-likelihood of a perfect fit."""
    counts = readings.counts
    return float(readings.weight @ (xlogy(counts, counts) - counts - gammaln(counts + 1)))


def residuals(scene: Scene, readings: Readings) -> Array:
    signal, background, _ = expected_counts(scene, readings)
    mean = signal + background + 1e-9
    # Halfway between the expected and the observed curvature, a far-off step neither overshoots nor crawls.
    information = (1 + readings.counts / mean) / (2 * mean)
    return readings.weight * working_residual(mean, readings.counts / mean - 1, information)


def cdf_bounds(scene: Scene, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
    """The chance of a count below each reading's, and of one no higher."""
    signal, background, _ = expected_counts(scene, readings)
    counts, mean = readings.counts, signal + background
    return np.where(counts >= 1, pdtr(np.maximum(counts - 1, 0), mean), 0), pdtr(counts, mean)
