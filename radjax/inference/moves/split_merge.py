"""Split one component in two, or merge two into one (Richardson and Green, 1997).

The pair keeps the parent's amount and its centroid, so distant measurements hardly notice.
That is how a close pair and a single component, each of which fits well, turn into each other.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from radjax.inference.moves.metropolis import Proposal, log_normal, one_component
from radjax.inference.target import Particle, Target
from radjax.model import quantiles
from radjax.runtime.arrays import pick, select, spread
from radjax.runtime.random_numbers import Noise


@one_component
def split_or_merge(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Split a random component or merge a random pair, with even chances."""
    position, model = particle.position, target.model
    names, count = model.spec.names, position.count
    is_split, size = noise.uniform[0] < 0.5, target.step_size(noise.uniform[1])
    first = pick(noise.uniform[2], count)
    second = (first + 1 + pick(noise.uniform[3], count - 1)) % jnp.maximum(count, 1)
    one, other = position.take(first), position.take(second)

    share, log_jacobian = jnp.full_like(size, 0.5), jnp.zeros_like(size)
    is_amount = spread(jnp.array([name == model.spec.amount for name in names]), count)
    amounts = jnp.zeros((3, *count.shape))
    if model.spec.amount is not None:
        row = names.index(model.spec.amount)
        share, amounts, log_jacobian = _share_out(
            model.tables[row], one[row], other[row], noise.uniform[3], is_split
        )

    offset = jnp.where(is_amount, 0, jnp.where(is_split, size * noise.normal[: len(names)], other - one))
    centroid = jnp.where(is_split, one, one + (1 - share) * offset)
    family = centroid, centroid - (1 - share) * offset, centroid + share * offset
    parent, left, right = (
        jnp.where(is_amount, amount, member) for amount, member in zip(amounts, family, strict=True)
    )

    proposed = select(
        is_split, position.put(first, left).append(right), position.put(first, parent).remove(second)
    )
    log_forward = log_normal(offset / size) - (len(names) - is_amount.sum()) * jnp.log(size)
    if model.spec.amount is not None:
        log_forward += (
            jnp.log(2 * jnp.pi) / 2
        )  # The share is uniform, and has no normal's constant to cancel.
    log_split = log_normal(left) + log_normal(right) - log_normal(parent) - log_forward + log_jacobian
    count_change = model.log_count_prior(proposed.count) - model.log_count_prior(count)
    possible = count >= jnp.where(is_split, 1, 2)
    return Proposal(
        proposed, jnp.where(possible, count_change + jnp.where(is_split, log_split, -log_split), -jnp.inf)
    )


def _share_out(
    table: Array, one: Array, other: Array, uniform: Array, is_split: Array
) -> tuple[Array, Array, Array]:
    """The left child's share, the latent amounts of parent and children, and the split's Jacobian."""
    a, b = quantiles.to_values(table, np.zeros(2, int), jnp.stack([one, other]))
    whole, share = jnp.where(is_split, a, a + b), jnp.where(is_split, uniform, a / (a + b))
    latent, slope = quantiles.to_latent(table, jnp.stack([whole, share * whole, (1 - share) * whole]))
    log_jacobian = jnp.log(jnp.abs(whole) / slope[1] * (slope[0] / slope[2]))
    return share, latent, jnp.where((share > 0) & (share < 1), log_jacobian, jnp.nan)
