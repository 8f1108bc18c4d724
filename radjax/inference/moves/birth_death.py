"""Reversible-jump birth and death (Green, 1995), also usable by itself as a BlackJAX algorithm.

    algorithm = birth_death.as_top_level_api(logdensity_fn)  # or a Model
    state = algorithm.init(birth_death.empty(model))
    state, info = algorithm.step(key, state)

A newborn comes from the prior or, with a guide, from where the search found that the residuals
ask for a component.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax.nn import logsumexp
from jaxtyping import Array, PRNGKeyArray

from radjax.inference.guide.leads import log_leads
from radjax.inference.guide.mixture import MAX_MODES, Guide
from radjax.inference.moves import metropolis
from radjax.inference.moves.metropolis import (
    JumpState,
    LogDensity,
    MoveInfo,
    Proposal,
    log_normal,
    one_component,
    with_count_prior,
)
from radjax.inference.moves.metropolis import init as init
from radjax.inference.target import Particle, Target
from radjax.model.densities import as_logdensity_fn
from radjax.model.model import Model
from radjax.model.position import Position
from radjax.runtime.arrays import pick, select
from radjax.runtime.random_numbers import Noise

if TYPE_CHECKING:
    from blackjax.base import SamplingAlgorithm


def propose(noise: Noise, position: Position, guide: Guide | None = None) -> Proposal:
    """Add or remove one component, with even chances. The ratio is for a flat prior on the count."""
    is_birth, victim = noise.uniform[0] < 0.5, pick(noise.uniform[1], position.count)
    newborn = noise.normal[: position.components.shape[1]]
    # The chance of picking the victim cancels against the number of orders that the slots can have.
    log_bias = jnp.zeros_like(noise.accept)
    if guide is not None:
        lead = pick(noise.uniform[2], MAX_MODES)
        guided = guide.lead_centre.T[:, lead] + guide.lead_scale.T[:, lead] * newborn
        newborn = jnp.where(noise.uniform[3] < 0.5, newborn, guided)
        log_bias = _log_birth_over_prior(guide, jnp.where(is_birth, newborn, position.take(victim)))
    proposed = select(is_birth, position.append(newborn), position.remove(victim))
    return Proposal(proposed, jnp.where(is_birth, -log_bias, log_bias))


@one_component
def birth_or_death(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """`propose` as a move of radjax's samplers."""
    return with_count_prior(propose(noise, particle.position, target.guide), particle.position, target)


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
    log_guided = logsumexp(log_leads(guide, component), axis=0) - jnp.log(MAX_MODES)
    return jnp.logaddexp(0, log_guided - log_normal(component)) - jnp.log(2)


def empty(model: Model) -> Position:
    """A position to start from: the fewest components that the prior allows, at its medians."""
    traced = model.traced()
    return traced.spec.position(
        jnp.zeros(len(traced.spec.rows)), jnp.argmax(traced.log_counts > -jnp.inf).astype(jnp.int32)
    )


def build_kernel() -> Callable[[PRNGKeyArray, JumpState, LogDensity], tuple[JumpState, MoveInfo]]:
    """The BlackJAX kernel `state, info = kernel(key, state, logdensity_fn)`, with standard normal births."""
    return partial(metropolis.jump, propose=propose)


def as_top_level_api(logdensity_fn: LogDensity | Model, beta: float = 1.0) -> "SamplingAlgorithm":
    """Birth and death on a log density of a `Position`, or on a model's prior × likelihood^β."""
    return metropolis.as_sampling_algorithm(build_kernel(), as_logdensity_fn(logdensity_fn, beta))
