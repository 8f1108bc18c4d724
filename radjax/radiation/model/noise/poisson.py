"""Counting noise and nothing else: equation 2.9 of Yee et al. (2011)."""

from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.special import gammaln, kl_div, pdtr, xlogy

from radjax.model.model import working_residual
from radjax.radiation.model.noise.base import Noise
from radjax.radiation.model.readings import Column, Expectation, Readings
from radjax.runtime.arrays import quick_log, unfused, weighted_sum


@jax.tree_util.register_dataclass
class Poisson(Noise):
    """A count c has the probability exp(-mean) mean^c / c!."""

    @classmethod
    def about(cls, expected: Expectation, readings: Readings, shared: Mapping[str, Any]) -> Self:
        return cls(expected.signal, expected.background, expected.variance)

    def log_prob(self, counts: Column) -> Column:
        return against_perfect_fit(self.mean, counts) + _perfect_fit(counts)

    def cdf(self, counts: Column) -> np.ndarray:
        return np.where(counts < 0, 0, pdtr(np.maximum(counts, 0), self.mean))

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(rng.poisson(self.mean))

    def log_likelihood(self, readings: Readings) -> Array:
        return weighted_sum(readings.weight, against_perfect_fit(self.mean, readings.counts))

    @classmethod
    def offset(cls, readings: Readings) -> float:
        return float(np.sum(readings.weight * _perfect_fit(readings.counts)))

    def residuals(self, readings: Readings) -> Array:
        mean, counts = self.mean + 1e-9, readings.counts
        # Halfway between the expected and the observed curvature, a step neither overshoots nor crawls.
        information = (1 + counts / mean) / (2 * mean)
        return jnp.ravel(readings.weight * working_residual(mean, counts / mean - 1, information))

    def divergence(self, rival: Self) -> np.ndarray:
        return kl_div(self.mean, rival.mean)


def against_perfect_fit(mean: Column, counts: Column) -> Array:
    """c log(mean / c) - (mean - c), which keeps its digits at 10^7 counts."""
    unit = jnp.where(counts > 0, counts, 1)
    ratio = _ratio(mean, unit)
    return counts * quick_log(ratio) - unit * (ratio - (counts > 0))


@unfused
def _ratio(mean: Column, unit: Column) -> Array:
    """Rounded once, since the rounding errors of the two terms that use it must cancel."""
    return jnp.maximum(mean * (1 / unit), 1e-30)


def _perfect_fit(counts: np.ndarray) -> np.ndarray:
    return xlogy(counts, counts) - counts - gammaln(counts + 1)
