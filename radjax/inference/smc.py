"""Tempered sequential Monte Carlo on one island, from the guide to the posterior.

A stage raises β as far as the weights allow, resamples, and moves the particles until they
have forgotten their weights. The mean weights multiply to an unbiased estimate of the evidence.
With the prior as the guide this is the classic algorithm (Del Moral, Doucet and Jasra, 2006).
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from radjax.inference.guide.mixture import Match
from radjax.inference.moves.metropolis import Move
from radjax.inference.population import Tally, adapt_step, apply_moves, draw_population
from radjax.inference.target import Particle, Target
from radjax.inference.tempering import Schedule, keeps_effective
from radjax.model.model import TracedModel
from radjax.runtime.arrays import to_device
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import as_key, key_words

MIXED = 0.4  # The correlation with a stage's start below which its moves stop.


class Pace(NamedTuple):
    """How carefully a stage goes."""

    effective_share: float  # What reweighting must leave of the particles.
    most_passes: int
    stride: float = 1.0  # The most of the remaining way that it may go.


# From a guide the particles start near where they belong. From the prior they have to find the way.
GUIDED, UNGUIDED = Pace(1 / 3, 3), Pace(0.6, 16)
# What a poor guide leaves out, such as the ends of a thin curved ridge, opens up only as β nears 1.
# No weight gives warning of it, so the last of the way is taken in ever shorter strides.
CAREFUL = Pace(0.6, 8, stride=0.5)
# That holds too for the many places of a source that the data only hint at, however good the guide.
COUNT_IN_DOUBT = CAREFUL._replace(most_passes=3)


class Island(NamedTuple):
    """All that an independent run needs to go on."""

    key: UInt32[Array, " word"]  # As plain numbers, which can be saved.
    particles: Particle
    schedule: Schedule
    smallest_step: Float[Array, ""]
    passes: Int[Array, ""]  # Of all the moves, so far.
    tally: Tally


@Program
def start(
    key: UInt32[Array, " word"], target: Target, *, size: int, moves: tuple[Move, ...]
) -> tuple[Island, Array]:
    """An island at β = 0, with each particle's log weight."""
    particles = draw_population(as_key(key), target, size)
    nans = jnp.sum(~(particles.log_likelihood < jnp.inf))
    particles = particles._replace(
        log_likelihood=jnp.where(particles.log_likelihood < jnp.inf, particles.log_likelihood, -jnp.inf)
    )
    tally = jnp.zeros((len(set(moves)), 3)).at[0, 2].set(nans)
    step, passes = jnp.zeros(()) + target.smallest_step, jnp.zeros((), jnp.int32)
    return Island(key, particles, Schedule.begin(size), step, passes, tally), particles.log_weight


def blank_island(model: TracedModel, size: int, moves: tuple[Move, ...]) -> Island:
    """Zeros in the shape of a guided island, with which `advance` can compile before `start` has."""
    spec = model.spec
    real: Any = partial(np.zeros, dtype=model.tables.dtype)
    whole: Any = partial(np.zeros, dtype=np.int32)
    match = Match(real(size), whole(size), whole((spec.slots, size)), real((len(spec.rows), size)))
    particles = Particle(spec.position(real((len(spec.rows), size)), whole(size)), real(size), match)
    schedule = Schedule(real(()), real(()), whole(()), whole(size))
    tally = real((len(set(moves)), 3))
    return to_device(Island(key_words(0), particles, schedule, real(()), whole(()), tally))  # type: ignore[arg-type]


@Program
def advance(
    island: Island, target: Target, stages: Array | int, pace: Pace, *, moves: tuple[Move, ...]
) -> Island:
    """Run until β = 1, or for `stages` stages so that the caller can report and save."""
    last, stage = island.schedule.stages + stages, partial(next_stage, target=target, moves=moves, pace=pace)
    return jax.lax.while_loop(lambda now: now.schedule.is_running(last), stage, island)


def next_stage(island: Island, target: Target, moves: tuple[Move, ...], pace: Pace) -> Island:
    """Raise β once, resample, and move the particles."""
    # Blocks of the first draw fold small numbers into the island's key, so stages count down from the top.
    key = jax.random.fold_in(as_key(island.key), 2**31 - 1 - island.schedule.stages)
    rule, most = (
        keeps_effective(pace.effective_share),
        jnp.maximum(pace.stride * (1 - island.schedule.beta), 0.03),
    )
    schedule, particles, copies = island.schedule.advance(
        key, island.particles, rule, len(island.schedule.ancestor), most
    )
    before = _watched(particles)
    # The many copies of one heavy particle need a few passes to part, however well the rest have mixed.
    least_passes = jnp.maximum(copies / 10, pace.most_passes * (1 - pace.stride))

    def move(carry: tuple[Island, Array]) -> tuple[Island, Array]:
        now = carry[0]
        tempered = target._replace(beta=schedule.beta, smallest_step=now.smallest_step)
        particles, tally = apply_moves(jax.random.fold_in(key, now.passes), now.particles, tempered, moves)
        step = adapt_step(tempered, tally, moves).smallest_step
        now = now._replace(
            particles=particles,
            smallest_step=jnp.asarray(step),
            passes=now.passes + 1,
            tally=now.tally + tally,
        )
        return now, jnp.mean(before * _watched(particles), axis=1).max()

    def unmixed(carry: tuple[Island, Array]) -> Array:
        done = carry[0].passes - island.passes
        return ((carry[1] > MIXED) | (done < least_passes)) & (done < pace.most_passes)

    resampled = island._replace(particles=particles, schedule=schedule)
    return jax.lax.while_loop(unmixed, move, (resampled, jnp.ones(())))[0]


def _watched(particles: Particle) -> Float[Array, "2 particle"]:
    """The log weight, on which the evidence rests, and the count; both standardised."""
    log_weight = particles.log_weight
    # Squashed, so that a few particles far in a tail cannot keep all the others moving.
    squashed = 2 * jnp.tanh((log_weight - log_weight.mean()) / (log_weight.std() + 0.1))
    values = jnp.stack([squashed, particles.position.count])
    centred = values - values.mean(axis=1, keepdims=True)
    # The floor lets a count pass that only a few particles in a hundred doubt.
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=1, keepdims=True) + 0.03)
