"""The next temperature, resampling and random numbers, where samplers are known to go wrong."""

import jax
import numpy as np
import pytest
from scipy.special import ndtri

from radjax.inference.tempering import keeps_effective, next_step, reweight
from radjax.runtime.arrays import quick_log
from radjax.runtime.random_numbers import draw_noise, make_key, normal_quantile

step = jax.jit(lambda log_weights: next_step(log_weights, 1.0, keeps_effective(0.5)))


@pytest.mark.parametrize("scale", [3, 1e4, 1e12, 1e22])
@pytest.mark.parametrize("dead", [0, 900])
def test_the_step_keeps_half_of_the_living_at_any_scale(scale, dead):
    log_weights = -scale * (50 + np.random.default_rng(0).exponential(2, size=1000))
    log_weights[:dead] = -np.inf
    weights = np.exp(float(step(log_weights)) * (log_weights[dead:] - log_weights.max()))
    assert weights.mean() ** 2 / np.mean(weights**2) == pytest.approx(0.5, abs=0.01)


def test_even_weights_go_all_the_way():
    assert step(np.full(1000, -3e4)) == 1


def test_resampling_is_right_at_two_to_the_24():
    size, resample = 2**24, jax.jit(reweight)
    survivors, log_mean = resample(make_key(0), np.full(size, -7.0, np.float32))
    assert np.array_equal(survivors, np.arange(size))
    assert log_mean == pytest.approx(-7)

    rng = np.random.default_rng(0)
    weights = rng.random(size, np.float32) * (rng.random(size, np.float32) < 0.5)
    with np.errstate(divide="ignore"):
        copies = np.bincount(resample(make_key(1), np.log(weights))[0], minlength=size)
    assert not copies[weights == 0].any()
    assert np.abs(copies - weights / weights.mean(dtype=float)).max() < 1.001


def test_the_accept_test_never_draws_zero():
    # Of 2^26 plain float32 uniforms, eight would be zero.
    smallest = jax.jit(lambda key: draw_noise(key, 0, (2**22,)).accept.min())
    assert 0 < min(smallest(make_key(seed)) for seed in range(16)) < 1e-7


def test_every_uniform_that_can_be_drawn_has_the_right_normal():
    uniform = (np.arange(2**23) + 0.5) / 2**23
    assert np.abs(jax.jit(normal_quantile)(uniform) / ndtri(uniform) - 1).max() < 6e-7


def test_the_quick_logarithm_keeps_single_precision():
    values = np.concatenate([np.geomspace(1e-37, 1e38, 10**6), np.linspace(0.5, 2, 10**6)], dtype=np.float32)
    exact = np.log(values, dtype=float)
    assert np.all(np.abs(jax.jit(quick_log)(values) - exact) <= 4e-7 * np.abs(exact))
    assert np.isnan(jax.jit(quick_log)(np.float32([np.nan, np.inf]))).all()
