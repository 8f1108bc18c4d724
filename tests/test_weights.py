"""The next temperature and resampling, where samplers are known to go wrong."""

import jax
import numpy as np
import pytest

from radjax.inference.noise import draw_noise, make_key
from radjax.inference.weights import keeps_effective, next_step, reweight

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
