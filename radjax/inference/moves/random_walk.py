"""Random steps of every size, which need no gradient.

Each is a Crank-Nicolson step, z' = √(1 - s²) z + s ξ. It leaves the standard normal prior
invariant, is a random walk for small s, and a fresh draw from the prior at s = 1.
"""

import jax.numpy as jnp
from jaxtyping import Array

from radjax.inference.moves.metropolis import Proposal, one_component
from radjax.inference.target import Particle, Target
from radjax.runtime.arrays import pick, spread
from radjax.runtime.random_numbers import Noise


def crank_nicolson(latent: Array, normal: Array, size: Array) -> Array:
    return jnp.sqrt(1 - size**2) * latent + size * normal


@one_component
def nudge_component(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Move one live component."""
    position = particle.position
    slot = pick(noise.uniform[0], position.count)
    component = position.take(slot)
    moved = crank_nicolson(component, noise.normal[: len(component)], target.step_size(noise.uniform[1]))
    return Proposal(
        position.put(slot, moved), jnp.where(position.count > 0, jnp.zeros_like(moved[0]), -jnp.inf)
    )


@one_component
def nudge_shared(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Move one shared parameter."""
    position = particle.position
    chosen = spread(jnp.arange(len(position.shared)), position.count) == pick(
        noise.uniform[0], len(position.shared)
    )
    # Squaring favours long steps: shared parameters are mostly nuisances that the data hold loosely.
    moved = crank_nicolson(position.shared, noise.normal[0], target.step_size(noise.uniform[1] ** 2))
    return Proposal(
        position._replace(shared=jnp.where(chosen, moved, position.shared)), jnp.zeros_like(moved[0])
    )
