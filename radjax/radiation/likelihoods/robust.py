"""Counting noise, model error and outliers: the default.

A count is a Student-t variable with 4 degrees of freedom, rounded to the nearest whole number
and raised to zero if below it. That is a proper distribution on 0, 1, 2, ... at any mean, and its
distribution function is algebraic. The location is the expected count, and the squared scale is

    mean + (signal_error × signal)² + (background_error × background)².
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from radjax.inference.arrays import long_sum, quick_log
from radjax.inference.model import Scene, working_residual
from radjax.radiation.physics import Readings, expected_counts

DEGREES = 4


def moments(scene: Scene, readings: Readings) -> tuple[Any, Any]:
    """Each reading's location and squared scale."""
    signal, background, blur = expected_counts(scene, readings)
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
    mean, variance = moments(scene, readings)
    miss, is_zero = readings.counts - mean, readings.counts < 0.5
    low, high, width = miss - 0.5, miss + 0.5, DEGREES * variance
    inverse_low, inverse_high = jax.lax.rsqrt(width + low**2), jax.lax.rsqrt(width + high**2)
    s_low, s_high = jnp.where(is_zero, -1, low * inverse_low), high * inverse_high
    c_low, c_high = jnp.where(is_zero, 0, width * inverse_low**2), width * inverse_high**2  # 1 - s²
    squares_gap = c_high * jnp.where(is_zero, -1, 2 * miss * inverse_low**2)
    gap = jnp.where(s_low * s_high > 0, squares_gap / (s_low + s_high), s_high - s_low)
    return long_sum(
        readings.weight * quick_log(jnp.maximum(gap * (3 * (c_low + c_high) + gap**2) / 8, 1e-37))
    )


def offset(readings: Readings) -> float:
    return 0.0


def residuals(scene: Scene, readings: Readings) -> Array:
    """Those of the unrounded Student-t: first of each location, then of each scale."""
    mean, variance = moments(scene, readings)
    variance, miss = variance + 1 / 12, readings.counts - mean
    precision = (DEGREES + 1) / (DEGREES * variance + miss**2)
    of_mean = working_residual(mean, precision * miss, 0.75 * precision)
    of_scale = working_residual(
        variance,
        (precision * miss**2 - 1) / (2 * variance),
        (DEGREES / (DEGREES + 3) / 2 / variance) / variance,
    )
    return jnp.concatenate([readings.weight * of_mean, readings.weight * of_scale])


def mid_probabilities(scene: Scene, readings: Readings) -> np.ndarray:
    """The chance of a count below each reading's, plus half that of an equal one."""
    mean, variance = moments(scene, readings)

    def below(edge: np.ndarray) -> np.ndarray:
        s = (edge - mean) / np.sqrt(DEGREES * variance + (edge - mean) ** 2)
        return 0.5 + 0.75 * s - 0.25 * s**3

    counts = readings.counts
    return (np.where(counts < 0.5, 0, below(counts - 0.5)) + below(counts + 0.5)) / 2
