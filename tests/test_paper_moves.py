"""The moves of Yee et al. (2011) leave their target invariant."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from toy import CHANNELS, NOISE, peaks_model

from radjax.inference.guide.mixture import build_guide
from radjax.inference.moves import metropolis
from radjax.inference.moves.birth_death import balanced_birth_or_death
from radjax.inference.moves.gibbs import gibbs_amount
from radjax.inference.moves.mixture_steps import step_amount, step_place, step_shared
from radjax.inference.target import Target
from radjax.model import quantiles
from radjax.runtime.random_numbers import make_key
from radjax.testing import prior_recovery

pytestmark = pytest.mark.slow

FLAT = {"centre": "uniform(0, 10)", "height": "uniform(0, 3)"}


def gentle_residuals(scene, _):
    """Weak enough that draws from their conditional are often accepted under the prior alone."""
    peaks = scene.components
    return jnp.stack([(jnp.sin(peaks["centre"] / 3) * peaks["height"]) @ scene.live - 1])


MODEL = peaks_model(component=FLAT, residuals=gentle_residuals)


@pytest.mark.parametrize(
    "moves", [[balanced_birth_or_death, step_place, step_amount, step_shared], [gibbs_amount]]
)
def test_the_moves_return_the_prior(moves):
    recovery = prior_recovery(MODEL, moves, sweeps=16)
    assert recovery.passed, recovery
    assert min(recovery.acceptance.values()) > 0.3


@jax.jit
def one_gibbs_step(position, target):
    return metropolis.step(make_key(0), target.evaluate(position), target, [gibbs_amount])


@pytest.mark.parametrize(("height", "beta"), [(0.3, 1.0), (0.6, 0.1), (3.2, 1.0)])
def test_one_gibbs_step_draws_from_the_exact_conditional(height, beta):
    size, shape = 2**14, np.exp(-((CHANNELS - 5) ** 2) / 0.5)
    model = peaks_model(component=FLAT, count="binomial(1, 0.4)", data=height * shape).traced()
    # All latent numbers are zero: one peak at 5, of height 1.5, on a floor of 0.
    position = model.spec.position(jnp.zeros((3, size)), jnp.ones(size, jnp.int32))
    moved, info = jax.device_get(one_gibbs_step(position, Target(model, build_guide(model), beta)))

    sd = NOISE / np.sqrt(beta * shape @ shape)
    normal = stats.norm(height, sd)
    odds = 0.4 / 0.6 * (normal.cdf(3) - normal.cdf(0)) / 3 / normal.pdf(0)
    exact, is_on = odds / (1 + odds), moved.position.count == 1
    heights = quantiles.to_values(np.asarray(model.tables), np.array([1]), moved.position.components[:, 1])[0]
    assert info.is_accepted.mean() > 0.995  # The prior's table bends its density by half a percent.
    is_on, heights = is_on[info.is_accepted], heights[info.is_accepted]
    assert abs(is_on.mean() - exact) <= 4 * np.sqrt(exact * (1 - exact) / size)
    assert (
        stats.kstest(heights[is_on], stats.truncnorm(-height / sd, (3 - height) / sd, height, sd).cdf).pvalue
        > 1e-3
    )
