"""The truncated Bernoulli-Gaussian Gibbs step of Yee et al. (2011), section 3.2.

Let the residuals be linear in a component's amount, and that amount's prior uniform. Given all
else, a slot is then either switched off, or on with a truncated normal amount, and both the odds
and the normal are known. A slot that is off has no other parameters, so it borrows them from
the prior.

The draw goes through the shared accept test, which it passes where the step is exact. Under a
guide or a constraint, that test keeps the target invariant.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array

from radjax.inference.moves.metropolis import Proposal, one_component
from radjax.inference.target import Particle, Target
from radjax.model import quantiles
from radjax.model.model import Scene, TracedModel, over_batch
from radjax.model.position import Position
from radjax.runtime.arrays import apply, pick, select
from radjax.runtime.random_numbers import Noise

# Single precision cannot cut a normal finer than this, nor further out than that; both in sd.
NARROWEST, FARTHEST = 0.01, 10.0
LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)


class Conditional(NamedTuple):
    """The tempered likelihood as a function of one amount: a normal, up to a factor."""

    mean: Array
    sd: Array


@one_component
def gibbs_amount(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Redraw whether one slot is on, and its amount."""
    model, position = target.model, particle.position
    spec = model.spec
    column = spec.names.index(str(spec.amount))
    table = model.tables[column]
    low, high = table[0], table[-1]

    chosen = pick(noise.uniform[0], spec.slots)
    was_on = chosen < position.count
    slot, others = jnp.minimum(chosen, position.count), position.count - was_on
    component = jnp.where(was_on, position.take(slot), noise.normal[: len(spec.names)])
    with_it = position.put(slot, component)._replace(count=others + 1)
    # The guide already has the posterior's width, so with one the likelihood counts in full.
    power = jnp.where(target.guide.size > 0, 1.0, target.beta)
    mean, sd = _conditional(model, with_it, slot, power, low, high)
    score, log_mass = _truncated_normal(noise.uniform[1], (low - mean) / sd, (high - mean) / sd)

    # The likelihoods of off and, averaged over the prior, of on; both relative to the normal's peak.
    log_off = -((mean / sd) ** 2) / 2
    log_on = log_mass + jnp.log(sd / (high - low)) + LOG_ROOT_TWO_PI
    log_prior_odds = model.log_count_prior(others + 1) - model.log_count_prior(others)
    log_prior_odds += jnp.log((others + 1) / (spec.slots - others))
    is_on = noise.uniform[2] < jax.nn.sigmoid(log_prior_odds + log_on - log_off)

    before = quantiles.to_values(table, np.zeros(1, int), component[column][None])[0]
    amounts = jnp.stack([before, mean + sd * score])
    latent, slope = quantiles.to_latent(table, amounts)
    log_prior_over_flat = jnp.log((high - low) / slope) - latent**2 / 2 - LOG_ROOT_TWO_PI
    log_prior_over_proposal = jnp.where(
        jnp.stack([was_on, is_on]), log_prior_over_flat + ((amounts - mean) / sd) ** 2 / 2, -log_off
    )
    switched_on = with_it.put(slot, component.at[column].set(jnp.nan_to_num(latent[1])))
    return Proposal(
        select(is_on, switched_on, with_it.remove(slot)),
        jnp.where(was_on | is_on, log_prior_over_proposal[1] - log_prior_over_proposal[0], -jnp.inf),
    )


def _conditional(
    model: TracedModel, position: Position, slot: Array, power: Array, low: Array, high: Array
) -> Conditional:
    """From the residuals at an amount of zero, so it cannot depend on the amount that it replaces."""
    name, residuals = str(model.spec.amount), model.spec.residuals
    assert residuals is not None

    def slope_and_curvature(scene: Scene, is_mine: Array) -> tuple[Array, Array]:
        def at(amounts: Array) -> Array:
            return residuals(
                scene._replace(components=scene.components | {name: amounts}), model.data
            ).ravel()

        amounts = scene.components[name]
        values, change = jax.jvp(at, (jnp.where(is_mine, 0, amounts),), (is_mine.astype(amounts.dtype),))
        return -apply(change, values), apply(change, change)

    slope, curvature = over_batch(slope_and_curvature, position)(
        model.scene(position), position.slots == slot
    )
    sd = jnp.minimum(jax.lax.rsqrt(power * curvature), (high - low) / NARROWEST)
    return Conditional(jnp.clip(power * slope * sd**2, low - FARTHEST * sd, high + FARTHEST * sd), sd)


def _truncated_normal(uniform: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """A standard normal between two bounds, and the log of its mass there."""
    # Mirrored into the lower tail, where the distribution function keeps its digits.
    sign = jnp.where(low + high > 0, -1, 1)
    one, other = ndtr(sign * jnp.stack([low, high]))
    return sign * ndtri(one + uniform * (other - one)), jnp.log(jnp.abs(other - one))
