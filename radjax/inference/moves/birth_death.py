"""Reversible-jump birth and death (Green, 1995), also usable by itself as a BlackJAX algorithm.

    algorithm = birth_death.as_top_level_api(model)
    state = algorithm.init(birth_death.empty(model))
    state, info = algorithm.step(key, state)

A newborn comes from the prior or, with a guide, from where the search found that the residuals
ask for a component.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax.nn import logsumexp
from jaxtyping import Array, PRNGKeyArray

from radjax.inference.guide.mixture import MAX_MODES, Guide, prior_guide
from radjax.inference.moves import metropolis
from radjax.inference.moves.metropolis import MoveInfo, Proposal, log_normal, one_component
from radjax.inference.target import Particle, Target
from radjax.model.model import Model
from radjax.model.position import Position
from radjax.runtime.arrays import pick, select, spread
from radjax.runtime.random_numbers import Noise

if TYPE_CHECKING:
    from blackjax.base import SamplingAlgorithm


@one_component
def birth_or_death(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Add or remove one component, with even chances."""
    position, guide = particle.position, target.guide
    is_birth, victim = noise.uniform[0] < 0.5, pick(noise.uniform[1], position.count)
    lead = pick(noise.uniform[2], MAX_MODES)
    normal = noise.normal[: position.components.shape[1]]
    newborn = jnp.where(
        noise.uniform[3] < 0.5, normal, guide.lead_centre.T[:, lead] + guide.lead_scale.T[:, lead] * normal
    )
    proposed = select(is_birth, position.append(newborn), position.remove(victim))
    prior_change = target.model.log_count_prior(proposed.count) - target.model.log_count_prior(position.count)
    # The chance of picking the victim cancels against the number of orders that the slots can have.
    log_bias = _log_birth_over_prior(guide, jnp.where(is_birth, newborn, position.take(victim)))
    return Proposal(proposed, prior_change + jnp.where(is_birth, -log_bias, log_bias))


@one_component
def balanced_birth_or_death(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Add a component from the prior or remove one, with the chances of Yee et al. (2011), equation 3.10.

    Those chances cancel the count's prior, so the likelihood alone decides.
    """
    position, log_prior = particle.position, target.model.log_count_prior
    is_birth = noise.uniform[0] < 0.5
    born = position.append(noise.normal[: position.components.shape[1]])
    proposed = select(is_birth, born, position.remove(pick(noise.uniform[1], position.count)))
    is_tried = jnp.log(noise.uniform[2]) < log_prior(proposed.count) - log_prior(position.count)
    return Proposal(proposed, jnp.where(is_tried, 0 * noise.accept, -jnp.inf))


def _log_birth_over_prior(guide: Guide, component: Array) -> Array:
    centre, scale = spread(guide.lead_centre.T, component[0]), spread(guide.lead_scale.T, component[0])
    log_leads = -jnp.sum(((component[:, None] - centre) / scale) ** 2 / 2 + jnp.log(scale), axis=0)
    return jnp.logaddexp(
        0, logsumexp(log_leads, axis=0) - jnp.log(MAX_MODES) - log_normal(component)
    ) - jnp.log(2)


def empty(model: Model) -> Position:
    """A position to start from: the fewest components that the prior allows, at its medians."""
    traced = model.traced()
    return traced.spec.position(
        jnp.zeros(len(traced.spec.rows)), jnp.argmax(traced.log_counts > -jnp.inf).astype(jnp.int32)
    )


def init(position: Position, target: Target) -> Particle:
    """The state at a position."""
    return target.evaluate(position)


def build_kernel() -> Callable[[PRNGKeyArray, Particle, Target], tuple[Particle, MoveInfo]]:
    """The kernel `state, info = kernel(key, state, target)`."""
    return lambda key, state, target: metropolis.step(key, state, target, [birth_or_death])


def as_top_level_api(model: Model, beta: float = 1.0) -> "SamplingAlgorithm":
    """Birth and death on prior × likelihood^β."""
    traced = model.traced()
    return metropolis.as_sampling_algorithm(Target(traced, prior_guide(traced), beta), birth_or_death)
