"""The Metropolis steps of Yee et al. (2011), section 3.2: one coordinate, by a mixture of normals.

The scales run from 0.001 to 0.1 of the prior's length. Length is measured in prior probability,
which is the paper's rule for a uniform prior and gives any other prior a length too.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from radjax.inference.moves.metropolis import Proposal, one_component
from radjax.inference.target import Particle, Target
from radjax.runtime.arrays import pick, spread
from radjax.runtime.random_numbers import Noise

SHORTEST, LONGEST = 0.001, 0.1


@one_component
def step_place(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Move one parameter of one component, other than its amount."""
    spec = target.model.spec
    return _step_component(noise, particle, np.array([name != spec.amount for name in spec.names]))


@one_component
def step_amount(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Move the amount of one component."""
    spec = target.model.spec
    return _step_component(noise, particle, np.array([name == spec.amount for name in spec.names]))


@one_component
def step_shared(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Move one shared parameter."""
    position = particle.position
    moved, is_inside = _step(noise, position.shared, np.ones(len(position.shared), bool))
    return Proposal(position._replace(shared=moved), jnp.where(is_inside, 0 * noise.accept, -jnp.inf))


def _step_component(noise: Noise, particle: Particle, is_eligible: np.ndarray) -> Proposal:
    position = particle.position
    slot = pick(noise.uniform[0], position.count)
    moved, is_inside = _step(noise, position.take(slot), is_eligible)
    return Proposal(
        position.put(slot, moved), jnp.where(is_inside & (position.count > 0), 0 * noise.accept, -jnp.inf)
    )


def _step(noise: Noise, latent: Array, is_eligible: np.ndarray) -> tuple[Array, Array]:
    """`latent` with one eligible row moved, and whether it stayed inside the prior."""
    rank = jnp.asarray(np.where(is_eligible, is_eligible.cumsum() - 1, -1))
    chosen = spread(rank, noise.accept) == pick(noise.uniform[1], int(is_eligible.sum()))
    scale = SHORTEST * jnp.exp(noise.uniform[2] * np.log(LONGEST / SHORTEST).item())
    # Under the prior this is uniform from -1 to 1, so a symmetric step needs no correction.
    level = jax.lax.erf(jnp.where(chosen, latent, 0).sum(axis=0) / 2**0.5) + 2 * scale * noise.normal[0]
    is_inside = jnp.abs(level) < 1
    return jnp.where(chosen & is_inside, 2**0.5 * jax.lax.erf_inv(level), latent), is_inside
