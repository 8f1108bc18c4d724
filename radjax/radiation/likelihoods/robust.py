"""Counting noise, model error and outliers: the default.

A count is a Student-t variable with 4 degrees of freedom, rounded to the nearest whole number
and raised to zero if below it. That is a proper distribution on 0, 1, 2, ... at any mean, and its
distribution function is algebraic. The location is the expected count, and the squared scale is

    mean + (signal_error × signal)² + (background_error × background)².

One reading in fifty is instead an outlier, several times too high or too low: it reaches the count
c with the chance m / (m + c), where m is the mean plus one. Without this, a source just under the
detector would be the cheapest way to explain a lone spike.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from radjax.inference.arrays import quick_log, stored
from radjax.inference.model import Scene, working_residual
from radjax.radiation.physics import Readings, expected_counts

DEGREES, OUTLIERS = 4, 0.02
ROUNDING = 1 / 12  # The variance that rounding adds.


def moments(scene: Scene, readings: Readings) -> tuple[Any, Any]:
    """Each reading's location and squared scale."""
    signal, background, blur = expected_counts(scene, readings)
    signal = stored(signal)
    mean, shared = signal + background, scene.shared
    if readings.ground is not None:
        signal = signal.clip(max=readings.ground.known_signal)
    from_signal = (shared["signal_error"] ** 2 + readings.response_doubt) * signal**2
    from_background = (shared["background_error"] ** 2 + readings.background_doubt) * background**2
    return mean, mean + from_signal + from_background + blur + 1e-6


def log_likelihood(scene: Scene, readings: Readings) -> Array:
    """Sums log(F(b) - F(a)) between the rounding edges, factored so that nothing cancels.

    With s = t / √(4 + t²), F = 1/2 + 3s/4 - s³/4, and a difference of two values of F has the
    factor s_b - s_a. At a count of zero, s_a = -1.
    """
    mean, variance = stored(moments(scene, readings))
    miss, is_zero = readings.counts - mean, readings.counts < 0.5
    low, high, width = miss - 0.5, miss + 0.5, DEGREES * variance
    inverse_low, inverse_high = jax.lax.rsqrt(width + low**2), jax.lax.rsqrt(width + high**2)
    s_low, s_high = jnp.where(is_zero, -1, low * inverse_low), high * inverse_high
    c_low, c_high = jnp.where(is_zero, 0, width * inverse_low**2), width * inverse_high**2  # 1 - s²
    squares_gap = c_high * jnp.where(is_zero, -1, 2 * miss * inverse_low**2)
    gap = jnp.where(s_low * s_high > 0, squares_gap / (s_low + s_high), s_high - s_low)
    ordinary = (1 - OUTLIERS) / 8 * gap * (3 * (c_low + c_high) + gap**2)
    chance = stored(jnp.maximum(ordinary + _as_outlier(mean, readings.counts), 1e-37))
    return stored(readings.weight * quick_log(chance)).sum()


def offset(readings: Readings) -> float:
    return 0.0


def residuals(scene: Scene, readings: Readings) -> Array:
    """Those of the unrounded mixture: first of each location, then of each scale."""
    mean, variance = moments(scene, readings)
    share = jax.lax.stop_gradient(ordinary_share(mean, variance, readings.counts))
    of_ordinary = precision(mean, variance, readings.counts)
    variance, miss = variance + ROUNDING, readings.counts - mean
    # An outlier's curvature is set so that a far one asks for a source as loudly as any other far reading.
    of_mean = working_residual(
        mean,
        of_ordinary * miss + (1 - share) * (1 / (mean + 1) - 2 / (mean + readings.counts + 1.5)),
        0.75 * of_ordinary + (1 - share) * 0.15 / (mean + 1) ** 2,
    )
    of_scale = working_residual(
        variance,
        (of_ordinary * miss**2 - share) / (2 * variance),
        ((share + 1e-3) * DEGREES / (DEGREES + 3) / 2 / variance) / variance,
    )
    return jnp.concatenate([readings.weight * of_mean, readings.weight * of_scale])


def densities(mean: Any, variance: Any, counts: Any) -> tuple[Any, Any]:
    """Those of an unrounded count as an ordinary reading and as an outlier, in JAX or NumPy."""
    width = DEGREES * (variance + ROUNDING)
    inverse = 1 / (width + (counts - mean) ** 2)
    return (1 - OUTLIERS) * 0.75 * (width * inverse) ** 2 * inverse**0.5, _as_outlier(mean, counts) + 1e-37


def ordinary_share(mean: Any, variance: Any, counts: Any) -> Any:
    """The probability that each reading is no outlier."""
    ordinary, outlier = densities(mean, variance, counts)
    return ordinary / (ordinary + outlier)


def precision(mean: Any, variance: Any, counts: Any) -> Any:
    """Each reading's weight in iteratively reweighted least squares."""
    spread = DEGREES * (variance + ROUNDING) + (counts - mean) ** 2
    return ordinary_share(mean, variance, counts) * (DEGREES + 1) / spread


def _as_outlier(mean: Any, counts: Any) -> Any:
    return OUTLIERS * (mean + 1) / ((mean + counts + 1) * (mean + counts + 2))


def cdf_bounds(scene: Scene, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
    """The chance of a count below each reading's, and of one no higher."""
    mean, variance = moments(scene, readings)

    def below(edge: np.ndarray) -> np.ndarray:
        s = (edge - mean) / np.sqrt(DEGREES * variance + (edge - mean) ** 2)
        return (1 - OUTLIERS) * (0.5 + 0.75 * s - 0.25 * s**3) + OUTLIERS * (edge + 0.5) / (mean + edge + 1.5)

    counts = readings.counts
    return np.where(counts < 0.5, 0, below(counts - 0.5)), below(counts + 0.5)
