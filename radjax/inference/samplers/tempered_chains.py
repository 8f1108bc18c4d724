"""Many chains of simulated tempering, each at a temperature of its own."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from radjax.inference.moves import metropolis
from radjax.inference.moves.metropolis import Move
from radjax.inference.moves.random_walk import nudge_component
from radjax.inference.population import Tally
from radjax.inference.target import Particle, Target
from radjax.runtime.devices import in_parallel, on_cpu
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import make_key

MAX_RUNGS, SEGMENT = 128, 32
BLOCKS = 2  # At least; each can have a core.
LARGEST_BLOCK = 128


class Ladder(NamedTuple):
    """The rungs, hottest first. With `log_weights` of minus their log evidence, each gets equal time."""

    betas: Float[np.ndarray, " rung"]
    log_weights: Float[np.ndarray, " rung"]
    steps: Float[np.ndarray, " rung"]  # `Target.smallest_step` on each.


class Record(NamedTuple):
    """Each chain after each iteration; the last two axes are iteration and chain."""

    rung: Any
    flat: Any
    count: Any  # type: ignore[assignment]
    log_likelihood: Any
    log_weight: Any
    nudges: Any  # How many random steps of a component were proposed, and accepted.


@dataclass
class Chains:
    """The chains' state on the host, and the means to advance it."""

    particles: Particle
    target: Target
    moves: tuple[Move, ...]
    rng: np.random.Generator
    tally: Any = 0
    iterations: int = 0  # Of each chain so far.

    def __len__(self) -> int:
        return len(self.particles.log_likelihood)

    def key(self) -> PRNGKeyArray:
        return make_key(int(self.rng.integers(2**62)))

    def advance(self, ladder: Ladder, iterations: int) -> Record:
        """Run every chain for up to `SEGMENT` iterations."""
        spare = (0, MAX_RUNGS - len(ladder.betas))
        padded = Ladder(
            np.pad(ladder.betas, spare),
            np.pad(ladder.log_weights - ladder.log_weights.min(), spare, constant_values=-np.inf),
            np.pad(ladder.steps, spare),
        )
        width = block_width(len(self))

        def run(job: tuple[int, PRNGKeyArray]) -> tuple:
            block = jax.tree.map(lambda leaf: leaf[..., job[0] : job[0] + width], self.particles)
            return jax.device_get(_iterate(job[1], block, self.target, padded, iterations, moves=self.moves))

        blocks = in_parallel(run, [(start, self.key()) for start in range(0, len(self), width)])
        self.particles, record = join([block[:2] for block in blocks])
        self.tally, self.iterations = (
            self.tally + sum(block[2] for block in blocks),
            self.iterations + iterations,
        )
        return Record(*(field[..., :iterations, :] for field in record))


def block_width(chains: int) -> int:
    """How many chains move together: all of them on an accelerator."""
    return min(chains // BLOCKS, LARGEST_BLOCK) if on_cpu() else chains


def join(trees: list, axis: int = -1) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *trees)


@Program
def _iterate(
    key: PRNGKeyArray, particles: Particle, target: Target, ladder: Ladder, iterations: int, *, moves: tuple
) -> tuple[Particle, Record, Tally]:
    """In an iteration each chain draws its rung, and then makes every move once at that temperature."""
    distinct = list(dict.fromkeys(moves))
    order = jnp.asarray([distinct.index(move) for move in moves])
    is_nudge = jnp.asarray([move is nudge_component for move in moves])
    no_nudges = jnp.zeros((2, len(particles.log_likelihood)), jnp.int32)

    def note(rung: Array, now: Particle, nudges: Array) -> Record:
        position = now.position
        return Record(rung, position.flatten(), position.count, now.log_likelihood, now.log_weight, nudges)

    def iterate(index: Array, state: tuple[Particle, Record, Tally]) -> tuple[Particle, Record, Tally]:
        now, record, tally = state
        own = jax.random.fold_in(key, index)
        rung = _draw_rung(jax.random.fold_in(own, len(moves)), ladder, now.log_weight)
        tempered = target._replace(beta=ladder.betas[rung], smallest_step=ladder.steps[rung])

        def move(turn: Array, carry: tuple[Particle, Array, Tally]) -> tuple[Particle, Array, Tally]:
            moved, info = metropolis.step(
                jax.random.fold_in(own, turn), carry[0], tempered, distinct, order[turn]
            )
            outcomes = jnp.stack(info)
            counted = carry[2].at[order[turn]].add(outcomes.sum(axis=1, dtype=tally.dtype))
            return moved, carry[1] + (outcomes[:2] & is_nudge[turn]), counted

        now, nudges, tally = jax.lax.fori_loop(0, len(moves), move, (now, no_nudges, tally))
        record = jax.tree.map(
            lambda all_, new: all_.at[..., index, :].set(new), record, note(rung, now, nudges)
        )
        return now, record, tally

    blank = jax.tree.map(
        lambda leaf: jnp.zeros((*leaf.shape[:-1], SEGMENT, leaf.shape[-1]), leaf.dtype),
        note(no_nudges[0], particles, no_nudges),
    )
    return jax.lax.fori_loop(0, iterations, iterate, (particles, blank, jnp.zeros((len(distinct), 3))))


def _draw_rung(key: PRNGKeyArray, ladder: Ladder, log_weight: Array) -> Array:
    """A Gibbs step over all rungs, which crosses a ladder faster than steps to a neighbour."""
    log_odds = ladder.betas[:, None] * log_weight + ladder.log_weights[:, None]
    edges = jnp.cumsum(jnp.exp(log_odds - log_odds.max(axis=0)), axis=0)
    mark = jax.random.uniform(key, log_weight.shape, minval=1e-7) * edges[-1]
    last = jnp.sum(ladder.log_weights > -jnp.inf) - 1
    return jnp.minimum(jnp.sum(edges < mark, axis=0), last).astype(jnp.int32)
