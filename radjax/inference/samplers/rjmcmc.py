"""Reversible-jump MCMC after simulated annealing: section 3.2 of Yee et al. (2011).

An ensemble cools by rule 3.14, with resampling and a few iterations at each temperature. At β = 1
each member goes on as a Markov chain, and those chains are the draws. As printed, the ensemble
starts from the prior. With a guide it starts from there, and the guide's moves join each iteration.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from radjax.errors import InputError
from radjax.inference.guide.tuning import tuned_target
from radjax.inference.moves.birth_death import balanced_birth_or_death
from radjax.inference.moves.gibbs import gibbs_amount
from radjax.inference.moves.guided import jump, orbit
from radjax.inference.moves.metropolis import Move
from radjax.inference.moves.mixture_steps import step_amount, step_place, step_shared
from radjax.inference.moves.random_walk import nudge_component
from radjax.inference.population import Tally, acceptance_rates, draw_population, sweep
from radjax.inference.samples import (
    Progress,
    Samples,
    nan_warning,
    nothing_possible,
    potential_scale_reduction,
)
from radjax.inference.search.missed_modes import missed_warning, misses_a_mode
from radjax.inference.search.search import Search
from radjax.inference.target import Particle, Target
from radjax.inference.tempering import Schedule, keeps_close
from radjax.model.checks import log_allowed_share
from radjax.model.model import StaticSpec
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import key_words, make_key

MEMBERS, PILOT_SIZE = 50, 1024
MOST_DRAWS = 2**21  # Beyond this the chains are thinned.
MOST_MEMBERS = 2**17  # Each then keeps 16 draws.


class Ensemble(NamedTuple):
    """All that the run needs to go on."""

    key: PRNGKeyArray
    particles: Particle
    schedule: Schedule
    iteration: Int[Array, ""]
    tally: Tally


class Record(NamedTuple):
    """The ensemble after each iteration."""

    flat: Float[Array, "iteration coordinate member"]
    count: Int[Array, "iteration member"]  # type: ignore[assignment]
    log_likelihood: Float[Array, "iteration member"]
    beta: Float[Array, " iteration"]
    mean_log_weight: Float[Array, " iteration"]


def annealing(
    search: Search,
    *,
    guide: bool,
    particles: int | None,
    seed: int,
    progress: Progress | None,
    iterations: int = 1000,
    transitions: int = 10,
    annealing_rate: float = 0.03,
    max_stages: int = 10_000,
) -> Samples:
    """Anneal `particles` members, with `transitions` iterations a stage, then draw `iterations` from each."""
    model, size, moves = search.traced, particles or MEMBERS, iteration_moves(search.spec, guide)
    if size > MOST_MEMBERS:
        raise InputError(
            f"rjmcmc runs {MOST_MEMBERS} chains at most; lower --particles, or use --method smc."
        )
    target = tuned_target(search if guide else None, model, key_words(seed, 0), PILOT_SIZE, moves)
    ensemble = _start(make_key(seed, 1), target, size=size, moves=moves)
    first = np.asarray(ensemble.particles.log_weight, float)
    if not np.isfinite(first).any():
        raise nothing_possible()

    length, stride = int(np.clip(2**20 // size, 1, 50)), math.ceil(size * iterations / MOST_DRAWS)
    betas, means, kept, cooled_at = [0.0], [first[np.isfinite(first)].mean()], [], math.inf
    while (done := int(ensemble.iteration)) < cooled_at + iterations:
        ensemble, record = _iterate(ensemble, target, annealing_rate, transitions, moves=moves, length=length)
        record, schedule = jax.device_get((record, ensemble.schedule))
        schedule.check_stages(max_stages)
        if schedule.beta == 1:
            cooled_at = int(schedule.stages) * transitions
        number = done + np.arange(length)
        ends_stage = (number < cooled_at) & ((number + 1) % transitions == 0)
        betas += record.beta[ends_stage].tolist()
        means += record.mean_log_weight[ends_stage].tolist()
        is_draw = (number >= cooled_at) & (number < cooled_at + iterations) & (number % stride == 0)
        kept.append([array[is_draw] for array in record[:3]])
        if progress is not None:
            progress(float(schedule.beta + np.clip((done + length - cooled_at) / iterations, 0, 1)) / 2)

    flat, counts, log_likelihoods = (
        np.moveaxis(np.concatenate(part), 0, -1) for part in zip(*kept, strict=True)
    )
    # Members that are impossible at the start are lost at the first rise, however small.
    constant = (
        np.log(np.isfinite(first).mean()) + search.model.log_likelihood_offset - log_allowed_share(model)
    )
    one_sided = float(constant + np.diff(betas) @ means[1:])  # Equation 5.6, by the sum 5.7.
    trapezoid = float(constant + np.trapezoid(means, betas))
    tally = np.asarray(ensemble.tally)
    samples = Samples(
        flat.reshape(len(flat), -1),
        counts.ravel(),
        log_likelihoods.ravel(),
        chains=size,
        log_evidence=float(schedule.log_evidence),
        # Members that are all alike let rule 3.14 leap. The weights cannot show that, but the two sums part.
        log_evidence_error=max(schedule.evidence_error(size), abs(one_sided - trapezoid)),
        diagnostics={
            "method": "rjmcmc",
            "particles": size,
            "draws": counts.size,
            "stages": int(schedule.stages),
            "guided": guide,
            "r_hat": max(potential_scale_reduction(counts), potential_scale_reduction(log_likelihoods)),
            "acceptance": acceptance_rates(tally, moves),
            "thermodynamic_log_evidence": {"one_sided": one_sided, "trapezoid": trapezoid},
        },
        warnings=nan_warning(tally[:, 2].sum()),
        traces={"beta": np.array(betas), "mean_log_weight": np.array(means)},
    )
    if search.spec.differentiable and misses_a_mode(search, samples):
        samples.warnings.append(missed_warning(guide))
    return samples


def iteration_moves(spec: StaticSpec, guided: bool) -> tuple[Move, ...]:
    """One iteration, equation 3.11: a birth or death, then the amounts, then the other parameters."""
    jumps = [balanced_birth_or_death] if spec.count_is_free else []
    amounts = [gibbs_amount if gibbs_amount in spec.moves else step_amount] if spec.amount else []
    places = [step_place] * (len(spec.names) - len(amounts))
    others = [*[step_shared] * spec.shared_size, *(move for move in spec.moves if move is not gibbs_amount)]
    if guided:  # The guide's moves shift all components at once, so one turn of the others is enough.
        return (*jumps, *amounts, *places, *others, nudge_component, jump, orbit)
    return (*jumps, *amounts * spec.slots, *places * spec.slots, *others)


@Program
def _start(key: PRNGKeyArray, target: Target, *, size: int, moves: tuple[Move, ...]) -> Ensemble:
    first, rest = jax.random.split(key)
    particles = draw_population(first, target, size)
    tally = jnp.zeros((len(set(moves)), 3)).at[0, 2].set(jnp.sum(~(particles.log_likelihood < jnp.inf)))
    return Ensemble(rest, particles, Schedule.begin(size), jnp.zeros((), jnp.int32), tally)


@Program
def _iterate(
    ensemble: Ensemble, target: Target, rate: float, transitions: int, *, moves: tuple[Move, ...], length: int
) -> tuple[Ensemble, Record]:
    """`length` iterations, cooling before every `transitions` of them for as long as β is below 1."""

    def once(now: Ensemble, _: None) -> tuple[Ensemble, Record]:
        cooling_key, moving_key = jax.random.split(jax.random.fold_in(now.key, now.iteration))
        schedule, particles = jax.lax.cond(
            (now.schedule.beta < 1) & (now.iteration % transitions == 0),
            lambda: now.schedule.advance(
                cooling_key, now.particles, keeps_close(rate), len(now.schedule.ancestor)
            ),
            lambda: (now.schedule, now.particles),
        )
        particles, tally = sweep(moving_key, particles, target._replace(beta=schedule.beta), moves)
        position = particles.position
        return Ensemble(now.key, particles, schedule, now.iteration + 1, now.tally + tally), Record(
            position.flatten(),
            position.count,
            particles.log_likelihood,
            schedule.beta,
            particles.log_weight.mean(),
        )

    return jax.lax.scan(once, ensemble, length=length)
