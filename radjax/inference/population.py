"""A population of particles: drawing it from the guide, and moving it until it has mixed."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from radjax.inference.guide import mixture as guide
from radjax.inference.moves import metropolis
from radjax.inference.moves.birth_death import birth_or_death
from radjax.inference.moves.guided import jump, orbit
from radjax.inference.moves.langevin import langevin
from radjax.inference.moves.metropolis import Move
from radjax.inference.moves.random_walk import nudge_component, nudge_shared
from radjax.inference.moves.split_merge import split_or_merge
from radjax.inference.target import Particle, Target
from radjax.model.model import StaticSpec
from radjax.runtime.devices import device_bytes, on_cpu
from radjax.runtime.random_numbers import draw_noise

MOST_FOR_LANGEVIN = 5  # Parameters of a component. With more, its derivatives cost more than all other moves.
MOST_SLOTS_FOR_LANGEVIN = 16  # It moves one component, for the cost of about ten orbits that move them all.

Tally = Float[Array, "move 3"]
"""How often each move was proposed, was accepted, and met a NaN likelihood."""


def default_moves(spec: StaticSpec, guided: bool = True) -> tuple[Move, ...]:
    """The moves of one pass, in order."""
    shared = [nudge_shared] * min(spec.shared_size, 2)
    jumps = [birth_or_death, split_or_merge, birth_or_death] if spec.count_is_free else []
    steps = [langevin] if spec.differentiable else [nudge_component] * 3
    is_large = len(spec.names) > MOST_FOR_LANGEVIN or spec.slots > MOST_SLOTS_FOR_LANGEVIN
    if guided and spec.differentiable and is_large:
        steps = [orbit] * (1 + spec.slots // 8)
    local = [nudge_component, *steps, nudge_component]
    if not guided:
        return (*jumps, *local, *shared, *spec.moves, *local, *shared)
    return (jump, orbit, *jumps, orbit, *local, *shared, *spec.moves, orbit)


def particles_at_once(spec: StaticSpec) -> int:
    """The most that are evaluated at once: within a CPU's cache, or enough to fill a GPU."""
    room = 2**19 if on_cpu() else device_bytes() // 128
    # Where the likelihood is expensive, filling the vector lanes matters more than the nearest cache.
    return max(room // spec.work, min(8 * room // spec.work, 128 if spec.work <= 2**14 else 16), 1)


def block_size(spec: StaticSpec, particles: int) -> int:
    """The largest block within that limit into which these particles divide."""
    most = particles_at_once(spec)
    return next(size for size in range(min(most, particles), 0, -1) if particles % size == 0)


def draw_population(key: PRNGKeyArray, target: Target, size: int) -> Particle:
    """Draws from the guide. One that the guide throws away has no likelihood."""
    spec = target.model.spec
    block = block_size(spec, size)

    def draw_block(index: Array) -> Particle:
        noise = draw_noise(jax.random.fold_in(key, index), len(spec.rows), (block,))
        position, kept = guide.draw(target.guide, spec, noise)
        particle = target.evaluate(position)
        return particle._replace(log_likelihood=jnp.where(kept, particle.log_likelihood, -jnp.inf))

    return jax.tree.map(join_blocks, jax.lax.map(draw_block, jnp.arange(size // block)))


def apply_moves(
    key: PRNGKeyArray, particles: Particle, target: Target, moves: Sequence[Move]
) -> tuple[Particle, Tally]:
    """Apply `moves` in turn to every particle, by blocks. The tally has a row for each distinct move."""
    distinct = list(dict.fromkeys(moves))
    order = jnp.asarray([distinct.index(move) for move in moves])
    size, none = len(particles.log_likelihood), jnp.zeros((len(distinct), 3))

    def move_block(index: Array, block: Particle) -> tuple[Particle, Tally]:
        def one_step(turn: Array, carry: tuple[Particle, Tally]) -> tuple[Particle, Tally]:
            step_key = jax.random.fold_in(key, index * len(moves) + turn)
            moved, info = metropolis.step(step_key, carry[0], target, distinct, order[turn])
            return moved, carry[1].at[order[turn]].add(jnp.stack(info).sum(axis=1, dtype=none.dtype))

        return jax.lax.fori_loop(0, len(moves), one_step, (block, none))

    width = block_size(target.model.spec, size)
    return over_blocks(move_block, particles, none, width, size // width)


def over_blocks(
    function: Callable, particles: Particle, total: Array, width: int, blocks: Array | int
) -> tuple[Particle, Array]:
    """Replace the first blocks by `block, gain = function(index, block)`, and add the gains to `total`."""

    def visit(index: Array | int, state: tuple[Particle, Array]) -> tuple[Particle, Array]:
        first = index * width
        block = jax.tree.map(lambda all_: jax.lax.dynamic_slice_in_dim(all_, first, width, -1), state[0])
        block, gain = function(index, block)
        replace = partial(jax.lax.dynamic_update_slice_in_dim, start_index=first, axis=-1)
        return jax.tree.map(replace, state[0], block), state[1] + gain

    if width == len(particles.log_likelihood):
        return visit(0, (particles, total))
    return jax.lax.fori_loop(0, blocks, visit, (particles, total))


def adapt_step(target: Target, tally: Tally, moves: Sequence[Move]) -> Target:
    """Steer the smallest step so that a third of the random steps are accepted."""
    proposed, accepted, _ = tally[list(dict.fromkeys(moves)).index(nudge_component)]
    rate = (accepted + 1) / (proposed + 3)
    return target._replace(
        smallest_step=jnp.clip(target.smallest_step * jnp.exp(4 * (rate - 1 / 3)), 1e-7, 0.2)
    )


def acceptance_rates(tally: np.ndarray, moves: Sequence[Callable]) -> dict[str, float]:
    names = [getattr(move, "__name__", "move") for move in dict.fromkeys(moves)]
    return {name: float(row[1] / row[0]) for name, row in zip(names, tally, strict=True) if row[0]}


def join_blocks(blocks: Array) -> Array:
    """Blocks on a first axis as one population, end to end on the last."""
    return jnp.moveaxis(blocks, 0, -2).reshape(*blocks.shape[1:-1], len(blocks) * blocks.shape[-1])
