"""Algorithm 1 of Yee et al. (2011) at one count: reweight, resample and regularise, stage by stage."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from radjax.inference.guide.mixture import align
from radjax.inference.moves.metropolis import Move
from radjax.inference.population import adapt_step, apply_moves, draw_population, over_blocks
from radjax.inference.target import Particle, Target
from radjax.inference.tempering import Schedule, keeps_effective
from radjax.model import quantiles
from radjax.model.model import TracedModel
from radjax.model.position import Position
from radjax.runtime.arrays import apply, select
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import as_key, draw_noise

EFFECTIVE_SHARE = 0.5  # What each factor γ leaves of the particles.


class Population(NamedTuple):
    """Room for the largest count's particles, so that one program serves every count."""

    particles: Particle
    schedule: Schedule
    smallest_step: Float[Array, ""]
    nans: Float[Array, ""]


@Program
def correct(
    part: tuple[Array, Target, int],
    max_stages: int,
    *,
    block: int,
    room: int,
    moves: tuple[Move, ...],
) -> tuple[Population, Float[Array, "coordinate particle"], Array]:
    """Algorithm 1 for a key, target and number of blocks; also the flat positions and their mean's fit."""
    words, target, blocks = part
    size, (first_key, key) = blocks * block, jax.random.split(as_key(words))
    is_used = jnp.arange(room * block) < size

    def each_block(function: Callable, particles: Particle, total: Array) -> tuple[Particle, Array]:
        return over_blocks(function, particles, total, block, blocks)

    def draw(index: Array | int, _: Any = None) -> tuple[Particle, Array]:
        drawn = draw_population(jax.random.fold_in(first_key, index), target, block)
        return drawn, jnp.sum(~(drawn.log_likelihood < jnp.inf))

    def stage(now: Population) -> Population:
        resampling_key, moving_key = jax.random.split(jax.random.fold_in(key, now.schedule.stages))
        schedule, particles, _ = now.schedule.advance(
            resampling_key, now.particles, keeps_effective(EFFECTIVE_SHARE), size
        )
        tempered = target._replace(beta=schedule.beta, smallest_step=now.smallest_step)
        if moves:
            particles, tally = each_block(
                lambda index, some: apply_moves(jax.random.fold_in(moving_key, index), some, tempered, moves),
                particles,
                jnp.zeros((len(set(moves)), 3)),
            )
            step = jnp.asarray(adapt_step(tempered, tally, moves).smallest_step)
            return Population(particles, schedule, step, now.nans + tally[:, 2].sum())
        particles = particles._replace(position=_relabelled(particles, is_used))
        kernel = _kernel(particles.position, is_used)
        particles, nans = each_block(
            lambda index, some: _jitter(jax.random.fold_in(moving_key, index), some, target, kernel),
            particles,
            now.nans,
        )
        return Population(particles, schedule, now.smallest_step, nans)

    empty = jax.tree.map(
        lambda like: jnp.zeros((*like.shape[:-1], room * block), like.dtype), jax.eval_shape(draw, 0)[0]
    )
    particles, nans = each_block(draw, empty, jnp.zeros(()))
    start = Population(particles, Schedule.begin(room * block), jnp.zeros(()) + target.smallest_step, nans)
    end = jax.lax.while_loop(lambda now: now.schedule.is_running(max_stages), stage, start)
    return (
        end,
        end.particles.position.flatten(),
        _log_likelihood_at_mean(target.model, end.particles, is_used),
    )


def _relabelled(particles: Particle, is_used: Array) -> Position:
    """Each particle's components in the order of the likeliest one's, as a mean or a covariance needs."""
    position = particles.position
    best = jnp.where(is_used, particles.log_likelihood, -jnp.inf).argmax()
    flat = position.flatten()
    _, flat = align(position, flat[:, best], jnp.ones_like(flat[:, best]), position.count[best], flat)
    return position._replace(
        components=flat[: flat.shape[0] - len(position.shared)].reshape(position.components.shape)
    )


def _kernel(position: Position, is_used: Array) -> Float[Array, "coordinate coordinate"]:
    """A square root of the particles' covariance, times the bandwidth of Musso et al. (2001)."""
    flat, size = position.flatten(), is_used.sum()
    offsets = jnp.where(is_used, flat - flat.mean(axis=1, where=is_used, keepdims=True), 0)
    variances, axes = jnp.linalg.eigh(apply(offsets, offsets.T) / size)
    dimension = position.count[0] * position.components.shape[1] + len(position.shared)
    return (
        axes * jnp.sqrt(jnp.maximum(variances, 0)) * (4 / (size * (dimension + 2))) ** (1 / (dimension + 4))
    )


def _jitter(key: PRNGKeyArray, particles: Particle, target: Target, kernel: Array) -> tuple[Particle, Array]:
    """Line 15 of Algorithm 1, and the count of NaNs. Only a jitter into the impossible is undone."""
    position = particles.position
    flat = position.flatten() + apply(kernel, draw_noise(key, len(kernel), position.count.shape).normal)
    moved = target.evaluate(target.model.spec.position(flat, position.count))
    return select(jnp.isfinite(moved.log_likelihood), moved, particles), jnp.sum(
        ~(moved.log_likelihood < jnp.inf)
    )


def _log_likelihood_at_mean(model: TracedModel, particles: Particle, is_used: Array) -> Array:
    """At the estimate 3.5; or, if that is impossible, at the likeliest particle."""
    spec, position = model.spec, _relabelled(particles, is_used)
    mean = quantiles.to_values(model.tables, spec.rows, position.flatten()).mean(axis=1, where=is_used)
    latent, _ = jax.vmap(quantiles.to_latent)(model.tables[spec.rows], mean)
    value = model.log_likelihood(spec.position(jnp.nan_to_num(latent), position.count[0]))
    return jnp.where(
        jnp.isfinite(value), value, particles.log_likelihood.max(where=is_used, initial=-jnp.inf)
    )
