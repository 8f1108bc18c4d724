"""A whole run as one pure function: islands of SMC from the prior, pooled and compared on the device.

Nothing here returns to the host, so data sets can be a batch axis. There is no search for modes. Each island
learns its proposals from a pilot of its own, so what one misses shows as a disagreement with the others.
"""

import math
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from radjax.errors import InputError
from radjax.inference import smc
from radjax.inference.diagnostics import CONVERGED
from radjax.inference.guide.leads import fit_leads, tempered_leads
from radjax.inference.guide.mixture import Guide, prior_guide
from radjax.inference.moves.birth_death import birth_or_death
from radjax.inference.moves.lead_step import lead_step
from radjax.inference.moves.metropolis import Move
from radjax.inference.moves.random_walk import nudge_component, nudge_shared
from radjax.inference.moves.split_merge import split_or_merge
from radjax.inference.population import Tally, join_blocks, particles_at_once
from radjax.inference.samplers.islands import ISLANDS, evidence_error
from radjax.inference.sampling import MAX_PARTICLES
from radjax.inference.target import Particle, Target
from radjax.inference.tempering import reweight
from radjax.model.checks import prepare
from radjax.model.model import Model, StaticSpec, TracedModel
from radjax.model.position import Position
from radjax.runtime.arrays import map_over
from radjax.runtime.devices import on_cpu
from radjax.runtime.late_imports import blackjax
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import as_key, draw_noise

# What reweighting must leave of the particles. Many short stages give smaller errors than a few long ones.
EFFECTIVE_SHARE, PILOT_SHARE = 0.85, 0.6
# The largest standard errors with which islands agree: of the log evidence, and of a count's probability.
MOST_EVIDENCE_ERROR, MOST_COUNT_ERROR = 0.3, 0.05
# Births for each particle, and the share of the evidence above which one of them shows a missed mode.
SCANS, MOST_SCANNED = 32, 0.01
PARTICLES, FEWEST_PARTICLES = 1024, 16 * ISLANDS


class Pooled(NamedTuple):
    """Equally weighted latent draws, and what the islands that made them show of their errors."""

    position: Position
    log_likelihood: Float[Array, " particle"]
    log_evidence: Float[Array, ""]
    log_evidence_error: Float[Array, ""]
    count_probabilities: Float[Array, " count"]
    count_errors: Float[Array, " count"]
    r_hat: Float[Array, ""]  # Of the log-likelihood.
    is_finished: Bool[Array, ""]  # No island was still tempering when the stages ran out.
    stages: Int[Array, ""]
    passes: Int[Array, ""]
    tally: Tally
    log_scanned: Float[Array, ""]  # See `_scan`.

    @property
    def has_missed_a_mode(self) -> Bool[Array, ""]:
        return self.log_scanned > math.log(MOST_SCANNED)

    @property
    def is_converged(self) -> Bool[Array, ""]:
        is_exact = (self.log_evidence_error <= MOST_EVIDENCE_ERROR) & (
            self.count_errors.max() <= MOST_COUNT_ERROR
        )
        return self.is_finished & is_exact & (self.r_hat <= CONVERGED) & ~self.has_missed_a_mode


def first_target(model: Model) -> Target:
    """The target at β = 0, which is the prior."""
    traced = prepare(model, wants_gradient=False)
    traced = replace(traced, spec=traced.spec._replace(keeps_particles_last=on_cpu()))
    return Target(traced, prior_guide(traced), 0.0, 0.1)


def island_size(particles: int) -> int:
    """Each island's share of at least this many particles, in whole vectors of 16."""
    if not (isinstance(particles, Integral) and FEWEST_PARTICLES <= particles <= MAX_PARTICLES):
        raise InputError(
            f"`particles` is {particles}; give a whole number from {FEWEST_PARTICLES} to {MAX_PARTICLES}."
        )
    return 16 * math.ceil(particles / FEWEST_PARTICLES)


def moves_of(spec: StaticSpec) -> tuple[Move, ...]:
    """The moves of one pass. None needs a gradient."""
    jumps = [birth_or_death, split_or_merge] if spec.count_is_free else []
    return (*jumps, lead_step, nudge_component, lead_step, *[nudge_shared] * spec.shared_size, *spec.moves)


def temper(words: UInt32[Array, " word"], target: Target, passes: Any, stages: Any, *, size: int) -> Pooled:
    """Run islands of `size` particles for up to `stages` stages, each of up to `passes` passes of moves."""
    pooling_key, scanning_key, key = jax.random.split(as_key(words), 3)
    run = partial(_island, target=target, passes=passes, stages=stages, size=size)
    islands = map_over(run, jax.random.split(key, ISLANDS))
    scans = map_over(
        lambda own: _scan(own[0], own[1], target.model),
        (jax.random.split(scanning_key, ISLANDS), islands.particles),
    )
    return _pool(pooling_key, islands, scans.max())


def _scan(key: PRNGKeyArray, particles: Particle, model: TracedModel) -> Array:
    """Of many births from the prior, the log of the largest share of the evidence that one stands for.

    A narrow mode that every island missed shows in no disagreement, but a single birth near it weighs a lot.
    """
    position, here = particles.position, particles.log_likelihood
    if not model.spec.count_is_free:
        return jnp.full((), -jnp.inf, here.dtype)
    # A poor draw gains much by any birth that mends it, which is no news. So none counts as below the median.
    odds = model.log_count_prior(position.count + 1) - model.log_count_prior(position.count)
    odds -= jnp.maximum(here, jnp.median(here))

    def births(key: PRNGKeyArray) -> Array:
        born = position.append(draw_noise(key, len(model.spec.names), here.shape).normal)
        gains = model.log_likelihood(born._replace(count=born.count.clip(max=model.spec.slots))) + odds
        return jnp.where(gains < jnp.inf, gains, -jnp.inf).max()

    return jax.lax.map(births, jax.random.split(key, SCANS)).max() - math.log(SCANS * len(here) * ISLANDS)


def _island(key: PRNGKeyArray, target: Target, passes: Any, stages: Any, size: int) -> smc.Island:
    """Temper a pilot, and then the island with the pilot's leads.

    Leads that are fitted to the very particles that they move bias the evidence, so only the pilot has those.
    """
    moves, (key, fitting_key) = moves_of(target.model.spec), jax.random.split(key)

    def fitted(island: smc.Island) -> Guide:
        return fit_leads(
            jax.random.fold_in(fitting_key, island.passes), target.guide, island.particles.position
        )

    def run(guide: Guide, is_pilot: Array) -> tuple[Guide, smc.Island]:
        pace = smc.Pace(jnp.where(is_pilot, PILOT_SHARE, EFFECTIVE_SHARE), passes)  # type: ignore[arg-type]

        def stage(island: smc.Island) -> smc.Island:
            leads = jax.lax.cond(
                is_pilot, fitted, lambda now: tempered_leads(guide, now.schedule.beta), island
            )
            return smc.next_stage(island, target._replace(guide=leads), moves, pace)

        words = jax.random.bits(jax.random.fold_in(key, is_pilot), (2,), jnp.uint32)
        first, _ = smc.start.function(words, target, size=size, moves=moves)
        last = jax.lax.while_loop(lambda island: island.schedule.is_running(stages), stage, first)
        return fitted(last), last

    # As two turns of one loop, the pilot and the island are compiled once.
    _, both = jax.lax.scan(run, target.guide, jnp.array([True, False]))
    return jax.tree.map(lambda array: array[1], both)


@Program
def temper_block(block: tuple[Array, Target], passes: Any, stages: Any, *, size: int) -> Pooled:
    """`temper` for keys and targets that are stacked on a first axis."""
    return map_over(lambda own: temper(own[0], own[1], passes, stages, size=size), block)


def block_length(spec: StaticSpec, size: int, runs: int) -> int:
    """How many of these runs make a block: what a GPU has room for, as a power of two; on a CPU, one."""
    most = 1 if on_cpu() else max(particles_at_once(spec) // (ISLANDS * size), 1)
    return min(2 ** (most.bit_length() - 1), 2 ** (runs - 1).bit_length())


def _pool(key: Array, islands: smc.Island, log_scanned: Array) -> Pooled:
    """Resample all the particles, each island's in proportion to its evidence."""
    schedule, (position, log_likelihood, _) = islands.schedule, islands.particles
    logs = jnp.where(jnp.isnan(schedule.log_evidence), -jnp.inf, schedule.log_evidence)
    size, shares = log_likelihood.shape[1], jax.nn.softmax(logs)
    survivors, log_evidence = reweight(key, logs.repeat(size))

    chosen, chosen_log_likelihood = jax.tree.map(
        lambda array: join_blocks(array).take(survivors, -1, mode="clip"), (position, log_likelihood)
    )
    is_count = position.count[:, None] == jnp.arange(position.components.shape[1] + 1)[:, None]
    frequencies = is_count.mean(axis=-1, dtype=logs.dtype)
    probabilities = jnp.sum(shares[:, None] * frequencies, axis=0)
    # Islands that happen to agree are still no better than independent draws.
    variance = jnp.maximum(frequencies.var(axis=0, ddof=1), probabilities * (1 - probabilities) / size)
    r_hat = blackjax().diagnostics.potential_scale_reduction(log_likelihood - log_likelihood.max())
    return Pooled(
        position=chosen,
        log_likelihood=chosen_log_likelihood,
        log_evidence=log_evidence,
        log_evidence_error=evidence_error(logs),
        count_probabilities=probabilities,
        count_errors=jnp.sqrt(variance * jnp.sum(shares**2)),
        r_hat=jnp.where(jnp.ptp(log_likelihood) == 0, 1, jnp.nan_to_num(r_hat, nan=99).clip(max=99)),
        is_finished=jnp.all((schedule.beta == 1) | (logs == -jnp.inf)),
        stages=schedule.stages.max(),
        passes=islands.passes.max(),
        tally=islands.tally.sum(axis=0),
        log_scanned=log_scanned,
    )
