"""Moves that change the shared parameters or every component, and so cost the whole likelihood."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from radjax.inference.chains.library import REFERENCE, draw, normals_needed
from radjax.inference.chains.local_moves import nudge, walk
from radjax.inference.chains.state import Chains, Edit, Proposals
from radjax.inference.guide.mixture import match
from radjax.inference.moves.metropolis import Move, log_normal
from radjax.inference.target import Particle, Target
from radjax.model import quantiles
from radjax.model.model import TracedModel
from radjax.model.position import Position
from radjax.runtime.arrays import fusion_barrier, pick, total
from radjax.runtime.random_numbers import Noise, draw_noise, normal_quantile


def stay(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """Work out afresh all that is cached."""
    position = chains.position
    return Edit(position, jnp.full_like(noise.accept, jnp.inf), learned.log_reference(model, position))


def restart(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """Propose an independent draw from the reference. At the hottest rung it is always accepted."""
    size, batch = len(model.spec.names), noise.accept.shape
    edges = jnp.cumsum(jnp.exp(learned.log_counts))
    count = jnp.sum(edges[:, None] < noise.uniform[0] * edges[-1], axis=0, dtype=jnp.int32)

    def component(slot: Array) -> Array:
        own = draw_noise(jax.random.fold_in(noise.key, slot), normals_needed(size), batch)
        return draw(learned.components, REFERENCE, own.uniform[0], own.normal)

    shared = chains.position.shared
    if len(shared):
        own = draw_noise(jax.random.fold_in(noise.key, 2**20), normals_needed(len(shared)), batch)
        shared = draw(learned.shared, REFERENCE, own.uniform[0], own.normal)
    position = Position(jax.lax.map(component, jnp.arange(model.spec.slots)), shared, count)
    log_reference = learned.log_reference(model, position)
    return Edit(position, chains.log_reference - log_reference, log_reference)


def zigzag(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """Step one parameter up and down in turn along a run of components that follow each other in it.

    Where the data hold the midpoints between neighbours, as in a Voronoi partition, no site can move alone.
    The step is in prior probability, so it is symmetric, and it is refused if it changes the order.
    """
    position, size = chains.position, len(model.spec.names)
    is_chosen = jnp.arange(size)[:, None] == pick(noise.uniform[0], size)
    level = fusion_barrier(jax.lax.erf(jnp.sum(position.components * is_chosen, axis=1) / 2**0.5))

    def ranks(level: Array) -> Array:
        level = jnp.where(position.live, level, 9.0)
        return total(fusion_barrier((level[:, None] < level).astype(level.dtype)))

    # The ends of the run are drawn beyond those of the row too, so that runs often reach them.
    ends, rank = (1.5 * noise.uniform[1:3] - 0.25) * position.count, ranks(level)
    is_moved = position.live & (rank >= ends.min(axis=0) - 1) & (rank < ends.max(axis=0))
    step = noise.normal[0] * jnp.exp(1.5 - 3 * noise.uniform[3]) / position.count.clip(min=1)
    moved = fusion_barrier(level + is_moved * (1 - 2 * (rank % 2)) * step)
    is_kept = jnp.all(~is_moved | (jnp.abs(moved) < 1), axis=0) & jnp.all(ranks(moved) == rank, axis=0)
    latent = fusion_barrier(normal_quantile((1 + moved) / 2))
    is_changed = (is_moved & is_kept)[:, None] & is_chosen
    proposed = position._replace(components=jnp.where(is_changed, latent[:, None], position.components))
    return Edit(proposed, jnp.where(is_kept, 0 * step, -jnp.inf), learned.log_reference(model, proposed))


def walk_shared(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """A random step of all shared parameters, shaped like their posterior."""
    shared = chains.position.shared
    own = draw_noise(jax.random.fold_in(noise.key, 0), len(shared), noise.accept.shape)
    new, log_ratio, change = walk(own, learned.shared, shared)
    return Edit(chains.position._replace(shared=new), log_ratio, chains.log_reference + change)


def nudge_shared(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """A step of any size in one shared parameter."""
    old = chains.position.shared
    new = nudge(
        noise, model.spec, len(model.spec.names) + np.arange(len(old)), old, learned.smallest_shared_steps
    )
    change = learned.log_shared_ratio(new) - learned.log_shared_ratio(old)
    return Edit(chains.position._replace(shared=new), jnp.zeros_like(new[0]), chains.log_reference + change)


def follow_shared(noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
    """Step a shared parameter while the components follow, so that the likelihood stays as it is.

    In a hierarchy written as `scale * draw` or `centre + draw`, the data pin that product or sum, and
    neither part can move alone. This is the centred half of interweaving (Yu and Meng, 2011).
    """
    position, has_followers = chains.position, jnp.any(learned.symmetries != 0, axis=(0, 2))
    # One shared parameter serves all chains. Its choice does not depend on where any of them is.
    row = jnp.sum(jnp.cumsum(has_followers) <= pick(noise.uniform[0, 0], has_followers.sum()))
    old, size = position.shared[row], jnp.exp(-3 * noise.uniform[1])
    new = old + size * noise.normal[0]
    proposed, log_jacobian = followed(model, position, row, new, learned.symmetries[:, row])
    log_prior = [
        log_normal(own.shared) - jnp.sum(own.live[:, None] * own.components**2, (0, 1)) / 2
        for own in (position, proposed)
    ]
    return Edit(proposed, log_prior[1] - log_prior[0] + log_jacobian, learned.log_reference(model, proposed))


def followed(
    model: TracedModel, position: Position, row: Array, new: Array, rules: Array
) -> tuple[Position, Array]:
    """With a shared coordinate at `new`, and each parameter following by its rule; and the log Jacobian."""
    size, first = len(model.spec.names), np.zeros(1, int)
    before, after = quantiles.to_values(
        model.tables[size + row], first, jnp.stack([position.shared[row], new])[None]
    )[0]

    def follow(table: Array, latent: Array, rule: Array) -> tuple[Array, Array]:
        factor, value = (after / before) ** rule[0], quantiles.to_values(table, first, latent[None])[0]
        (_, moved), slopes = quantiles.to_latent(
            table, jnp.stack([value, value * factor + rule[1] * (after - before)])
        )
        follows = jnp.any(rule != 0) & position.live
        log_jacobian = jnp.log(jnp.abs(factor) * slopes[0] / slopes[1]) + 0 * moved
        return jnp.where(follows, jnp.nan_to_num(moved), latent), jnp.where(follows, log_jacobian, 0).sum(
            axis=0
        )

    components, log_jacobians = jax.vmap(follow, (0, 1, 0), (1, 0))(
        model.tables[:size], position.components, rules
    )
    return Position(components, position.shared.at[row].set(new), position.count), log_jacobians.sum(axis=0)


@dataclass(frozen=True)
class OwnMove:
    """One of `Model.moves`, which sees the posterior as its target and the prior as its guide."""

    move: Move

    @property
    def __name__(self) -> str:
        return getattr(self.move, "__name__", "move")

    def __call__(self, noise: Noise, chains: Chains, learned: Proposals, model: TracedModel) -> Edit:
        position, guide = chains.position, learned.guide
        own = draw_noise(jax.random.fold_in(noise.key, 0), len(model.spec.rows), noise.accept.shape)
        particle = Particle(position, chains.log_likelihood, match(guide, model.spec, position))
        proposal = self.move(own, particle, Target(model, guide, 1.0, learned.smallest_steps.min()))
        return Edit(proposal.position, proposal.log_ratio, learned.log_reference(model, proposal.position))
