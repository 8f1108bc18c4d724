"""The likelihoods in float32 against SciPy in float64."""

import jax
import numpy as np
import pytest
from scipy import stats

from radjax.radiation.model.noise import Poisson, Robust
from radjax.radiation.model.readings import Expectation, Readings

ERRORS = {"signal_error": 0.1, "background_error": 0.03}
ONE = np.ones((1, 1))


def one_reading(kind, counts, signal, background):
    """The noise about these expected counts, and a reading of 1 s."""
    readings = Readings(*ONE.repeat(5, axis=0), counts * ONE, ONE, background * ONE)
    return kind.about(Expectation(signal * ONE, background * ONE), readings, ERRORS), readings


@jax.jit
def log_likelihood(noise, readings):
    return noise.log_likelihood(readings)


@pytest.mark.parametrize(
    ("counts", "mean"), [(0, 0.01), (0, 50), (1, 1e-3), (7, 9.5), (10**4, 10100), (10**7, 10**7 + 4096)]
)
def test_poisson(counts, mean):
    noise, readings = one_reading(Poisson, counts, mean, 0)
    value = float(log_likelihood(noise, readings)) + Poisson.offset(readings)
    assert value == pytest.approx(stats.poisson.logpmf(counts, mean), abs=2e-3)


@pytest.mark.parametrize("counts", [0, 1, 3, 100, 10**4, 10**7])
@pytest.mark.parametrize(("signal", "background"), [(0, 0.01), (1, 2), (90, 9), (1e7, 5)])
def test_robust_is_a_rounded_student_t_with_outliers(counts, signal, background):
    mean = signal + background
    exact = stats.t(4, mean, np.sqrt(mean + (0.1 * signal) ** 2 + (0.03 * background) ** 2))
    below = exact.cdf(counts + 0.5) - (exact.cdf(counts - 0.5) if counts else 0)
    chance = exact.sf(counts - 0.5) - exact.sf(counts + 0.5) if counts > mean else below
    chance = 0.98 * chance + 0.02 * (mean + 1) * (1 / (mean + 1 + counts) - 1 / (mean + 2 + counts))
    value = log_likelihood(*one_reading(Robust, counts, signal, background))
    assert value == pytest.approx(np.log(max(chance, 1e-37)), abs=2e-3)


@pytest.mark.parametrize(("kind", "tolerance"), [(Poisson, 1e-4), (Robust, 0.01)])
@pytest.mark.parametrize("counts", [130, 220, 900])
def test_residuals_carry_the_gradient(kind, tolerance, counts):
    def half_square(signal):
        noise, readings = one_reading(kind, counts, signal, 9)
        return -(noise.residuals(jax.device_put(readings)) ** 2).sum() / 2

    exact = jax.jit(jax.grad(lambda signal: log_likelihood(*one_reading(kind, counts, signal, 9))))(90.0)
    assert float(jax.jit(jax.grad(half_square))(90.0)) == pytest.approx(float(exact), rel=tolerance)


@pytest.mark.parametrize("kind", [Poisson, Robust])
@pytest.mark.parametrize(("signal", "background"), [(0, 0.7), (40, 9)])
def test_the_probabilities_the_distribution_function_and_the_draws_agree(kind, signal, background):
    counts, draws = np.arange(120.0), 40_000
    noise, _ = one_reading(kind, 0, signal, background)
    below = noise.cdf(counts).ravel()
    np.testing.assert_allclose(np.exp(noise.log_prob(counts)).cumsum(), below, atol=1e-4)
    sample = noise.with_mean(noise.mean * np.ones(draws)).sample(np.random.default_rng(0))
    # Kolmogorov's bound, which is exceeded once in a thousand times.
    assert np.abs((counts >= sample.T).mean(axis=0) - below).max() < 1.95 / np.sqrt(draws)
