"""Moves that borrow the guide's knowledge of the modes."""

import jax.numpy as jnp
from jaxtyping import Array

from radjax.inference.guide import mixture as guide
from radjax.inference.moves.metropolis import Proposal, log_normal
from radjax.inference.moves.random_walk import crank_nicolson
from radjax.inference.target import Particle, Target
from radjax.runtime.arrays import apply, loop_up_to, spread, take_rows
from radjax.runtime.random_numbers import Noise

WIDTH = 1.15  # The orbit's normal is a little wider than the Laplace fit, which is seldom too wide.


def jump(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Propose a fresh draw from the guide: the one move that can go from any mode to any other."""
    position, kept = guide.draw(target.guide, target.model.spec, noise)
    return Proposal(position, jnp.where(kept, jnp.zeros_like(noise.accept), -jnp.inf), is_from_guide=True)


def orbit(noise: Noise, particle: Particle, target: Target) -> Proposal:
    """Move all anchors and shared parameters at once, by a Crank-Nicolson step round their mode."""
    position, place, fits = particle.position, particle.match, target.guide.fits
    size = jnp.exp(-2.5 * noise.uniform[0])
    white = crank_nicolson(place.white, WIDTH * noise.normal, size)

    def add_mode(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        used = spread(jnp.diag(fits.colour[index]) > 0, size)
        mine = place.mode == index
        return (
            jnp.where(mine, apply(fits.colour[index], white - place.white), carry[0]),
            jnp.where(mine & used, white, carry[1]),
        )

    unmoved = jnp.zeros_like(white)
    change, white = loop_up_to(target.guide.size, guide.MAX_MODES, add_mode, (unmoved, unmoved))
    by_anchor = target.model.spec.position(change, position.count)
    by_slot = take_rows(by_anchor.components, place.anchor[:, None])
    moved = position._replace(
        components=position.components + jnp.where(place.anchor[:, None] >= 0, by_slot, 0),
        shared=position.shared + by_anchor.shared,
    )
    prior_change = log_normal(moved.flatten()) - log_normal(position.flatten())
    log_ratio = prior_change + log_normal(place.white / WIDTH) - log_normal(white / WIDTH)
    return Proposal(moved, jnp.where(place.mode >= 0, log_ratio, -jnp.inf), keeps_match=True)
