"""The likelihoods in float32 against SciPy in float64."""

import jax
import numpy as np
import pytest
from radjax.radiation.likelihoods import poisson, robust
from radjax.radiation.physics import Readings
from scipy import stats

from radjax import Scene

ERRORS = {"signal_error": 0.1, "background_error": 0.03}


def one_reading(counts, signal, background):
    """A source 1 m from a detector that counts for 1 s."""
    one = np.ones(1)
    readings = Readings(one, 0 * one, 0 * one, counts * one, one, one, one, background * one)
    return Scene({"x": 0 * one, "y": 0 * one, "strength": signal * one}, one > 0, ERRORS), readings


@pytest.mark.parametrize(
    ("counts", "mean"), [(0, 0.01), (0, 50), (1, 1e-3), (7, 9.5), (10**4, 10100), (10**7, 10**7 + 4096)]
)
def test_poisson(counts, mean):
    scene, readings = one_reading(counts, mean, 0)
    value = float(jax.jit(poisson.log_likelihood)(scene, readings)) + poisson.offset(readings)
    assert value == pytest.approx(stats.poisson.logpmf(counts, mean), abs=2e-3)


@pytest.mark.parametrize("counts", [0, 1, 3, 100, 10**4, 10**7])
@pytest.mark.parametrize(("signal", "background"), [(0, 0.01), (1, 2), (90, 9), (1e7, 5)])
def test_robust_is_a_rounded_student_t_with_outliers(counts, signal, background):
    mean = signal + background
    exact = stats.t(4, mean, np.sqrt(mean + (0.1 * signal) ** 2 + (0.03 * background) ** 2))
    below = exact.cdf(counts + 0.5) - (exact.cdf(counts - 0.5) if counts else 0)
    chance = exact.sf(counts - 0.5) - exact.sf(counts + 0.5) if counts > mean else below
    chance = 0.98 * chance + 0.02 * (mean + 1) * (1 / (mean + 1 + counts) - 1 / (mean + 2 + counts))
    value = jax.jit(robust.log_likelihood)(*one_reading(counts, signal, background))
    assert value == pytest.approx(np.log(max(chance, 1e-37)), abs=2e-3)


@pytest.mark.parametrize(("likelihood", "tolerance"), [(poisson, 1e-4), (robust, 0.01)])
@pytest.mark.parametrize("counts", [130, 220, 900])
def test_residuals_carry_the_gradient(likelihood, tolerance, counts):
    scene, readings = one_reading(counts, 90, 9)

    def at(strength):
        return scene._replace(components=scene.components | {"strength": strength[None]})

    exact = jax.jit(jax.grad(lambda q: likelihood.log_likelihood(at(q), jax.device_put(readings))))(90.0)
    implied = jax.jit(
        jax.grad(lambda q: -(likelihood.residuals(at(q), jax.device_put(readings)) ** 2).sum() / 2)
    )(90.0)
    assert float(implied) == pytest.approx(float(exact), rel=tolerance)
