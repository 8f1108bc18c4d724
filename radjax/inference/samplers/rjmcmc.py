"""Reversible-jump MCMC after simulated annealing: section 3.2 of Yee et al. (2011).

An ensemble cools by rule 3.14, with resampling and a few iterations at each temperature. At β = 1
each member goes on as a Markov chain, and those chains are the draws. As printed, the ensemble
starts from the prior. With a guide it starts from there, and the guide's moves join each iteration.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from radjax.errors import InputError
from radjax.inference.guide.tuning import tuned_target
from radjax.inference.moves.birth_death import balanced_birth_or_death
from radjax.inference.moves.gibbs import gibbs_amount
from radjax.inference.moves.guided import jump, orbit
from radjax.inference.moves.metropolis import Move
from radjax.inference.moves.mixture_steps import step_amount, step_place, step_shared
from radjax.inference.moves.random_walk import nudge_component
from radjax.inference.population import Tally, acceptance_rates, apply_moves, draw_population
from radjax.inference.samplers.base import Part, Run, Sampler, Step, require_whole
from radjax.inference.samples import (
    Samples,
    nan_warning,
    nothing_possible,
    pooled,
)
from radjax.inference.search.search import Search
from radjax.inference.target import PARTICLE_STRUCTURE, Particle, Target
from radjax.inference.tempering import Schedule, keeps_close
from radjax.model.checks import log_prior_mass
from radjax.model.model import StaticSpec
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import as_key, key_words

MEMBERS, PILOT_SIZE = 50, 1024
MOST_DRAWS = 2**21  # Beyond this the chains are thinned.
MOST_MEMBERS = 2**17  # Each then keeps 16 draws.


class Ensemble(NamedTuple):
    """All that the run needs to go on."""

    key: UInt32[Array, " word"]
    particles: Particle
    schedule: Schedule
    iteration: Int[Array, ""]
    tally: Tally
    possible_share: Float[
        Array, ""
    ]  # Of the first draws. The rest are lost at the first rise, however small.
    first_log_weight: Float[Array, ""]  # The mean over those that were possible.


class Record(NamedTuple):
    """The ensemble after each iteration."""

    flat: Float[Array, "iteration coordinate member"]
    count: Int[Array, "iteration member"]  # type: ignore[assignment]
    log_likelihood: Float[Array, "iteration member"]
    beta: Float[Array, " iteration"]
    mean_log_weight: Float[Array, " iteration"]


@dataclass(frozen=True)
class ReversibleJump(Sampler):
    """`method="rjmcmc"`, with `particles` members. Each device anneals an ensemble of its own.

    Attributes:
        iterations: Of each member at β = 1.
        transitions: Iterations at each temperature.
        annealing_rate: The ε of rule 3.14; a smaller one cools more slowly.
        max_stages: Give up after so many temperatures.
    """

    iterations: int = 1000
    transitions: int = 10
    annealing_rate: float = 0.03
    max_stages: int = 10_000

    def __post_init__(self) -> None:
        require_whole(
            iterations=self.iterations or 0,
            transitions=self.transitions or 0,
            max_stages=self.max_stages or 0,
        )
        if not (isinstance(self.annealing_rate, Real) and 0 < self.annealing_rate < 1):
            raise InputError(
                f"`annealing_rate` is {self.annealing_rate!r}; give a number between 0 and 1, such as 0.03."
            )

    def sample(self, search: Search, run: Run) -> Samples:
        members, moves, sharding = (
            run.particles or MEMBERS,
            iteration_moves(search.spec, run.guide),
            run.sharding,
        )
        if members > MOST_MEMBERS:
            raise InputError(
                f'rjmcmc runs {MOST_MEMBERS} chains at most; lower `particles`, or use `method="smc"`.'
            )
        size = int(run.saved("size", max(math.ceil(members / sharding.size), min(members, MEMBERS))))
        target, _ = tuned_target(search if run.guide else None, search.traced, run.seed, PILOT_SIZE, moves)
        target = sharding.replicate(target._replace(guide=run.saved("guide", target.guide)))
        length, thinning = (
            int(np.clip(2**20 // size, 1, 50)),
            math.ceil(members * self.iterations / MOST_DRAWS),
        )

        def start(keys: Array) -> Ensemble:
            return sharding.run(_start, keys, target, size=size, moves=moves)

        def step(ensemble: Ensemble) -> Step:
            pace = self.annealing_rate, self.transitions
            ensemble, record = sharding.run(_iterate, ensemble, target, *pace, moves=moves, length=length)
            ends = sharding.gather((ensemble._replace(particles=None), record))  # type: ignore[arg-type]
            return Step(
                ensemble, *map(list, zip(*(self._kept(end, own, thinning) for end, own in ends), strict=True))
            )

        keys = [key_words(*run.seed, 1 + number) for number in range(math.ceil(members / size))]
        structure = Ensemble(0, PARTICLE_STRUCTURE, Schedule(0, 0, 0, 0), 0, 0, 0, 0)  # type: ignore[arg-type]
        parts = run.in_parts(keys, start, step, structure, lambda end: end._replace(particles=None))
        constant = search.model.log_likelihood_offset - log_prior_mass(search.model, search.traced)
        return pooled([_samples(part, constant, moves) for part in parts], "particles", "draws")

    def _kept(self, ensemble: Ensemble, record: Record, thinning: int) -> tuple[float, list]:
        """The share of the run that is done, and the draws and the ends of stages among these iterations."""
        schedule = ensemble.schedule
        if not ensemble.possible_share:
            raise nothing_possible()
        schedule.check_stages(self.max_stages)
        number = int(ensemble.iteration) - np.arange(len(record.beta), 0, -1)
        since_cold = number - (int(schedule.stages) * self.transitions if schedule.beta == 1 else 2**62)
        ends_stage = (since_cold < 0) & ((number + 1) % self.transitions == 0)
        is_draw = (since_cold >= 0) & (since_cold < self.iterations) & (since_cold % thinning == 0)
        done = float(schedule.beta + np.clip((since_cold[-1] + 1) / self.iterations, 0, 1)) / 2
        return done, [array[is_draw] for array in record[:3]] + [array[ends_stage] for array in record[3:]]


def _samples(part: Part, constant: float, moves: tuple[Move, ...]) -> Samples:
    """One ensemble's draws, with the evidence from its weights and by thermodynamic integration."""
    end, schedule, size = part.state, part.state.schedule, len(part.state.schedule.ancestor)
    flat, counts, log_likelihoods, betas, means = (
        np.moveaxis(np.concatenate(arrays), 0, -1) for arrays in zip(*part.records, strict=True)
    )
    betas, means = np.r_[0, betas].astype(float), np.r_[end.first_log_weight, means].astype(float)
    constant += math.log(end.possible_share)
    one_sided = float(constant + np.diff(betas) @ means[1:])  # Equation 5.6, by the sum 5.7.
    trapezoid = float(constant + np.trapezoid(means, betas))
    return Samples(
        flat.reshape(len(flat), -1),
        counts.ravel(),
        log_likelihoods.ravel(),
        chains=size,
        log_evidence=float(schedule.log_evidence),
        # Members that are all alike let rule 3.14 leap. The weights cannot show that, but the two sums part.
        log_evidence_error=max(schedule.evidence_error(size), abs(one_sided - trapezoid)),
        diagnostics={
            "particles": size,
            "draws": counts.size,
            "stages": int(schedule.stages),
            "acceptance": acceptance_rates(end.tally, moves),
            "thermodynamic_log_evidence": {"one_sided": one_sided, "trapezoid": trapezoid},
        },
        warnings=nan_warning(end.tally[:, 2].sum()),
        traces={"beta": betas, "mean_log_weight": means},
    )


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
def _start(key: UInt32[Array, " word"], target: Target, *, size: int, moves: tuple[Move, ...]) -> Ensemble:
    particles = draw_population(jax.random.fold_in(as_key(key), 2**31 - 1), target, size)
    tally = jnp.zeros((len(set(moves)), 3)).at[0, 2].set(jnp.sum(~(particles.log_likelihood < jnp.inf)))
    is_possible = jnp.isfinite(particles.log_weight)
    first = is_possible.mean(), particles.log_weight.mean(where=is_possible)
    return Ensemble(key, particles, Schedule.begin(size), jnp.zeros((), jnp.int32), tally, *first)


@Program
def _iterate(
    ensemble: Ensemble, target: Target, rate: float, transitions: int, *, moves: tuple[Move, ...], length: int
) -> tuple[Ensemble, Record]:
    """`length` iterations, cooling before every `transitions` of them for as long as β is below 1."""

    def once(now: Ensemble, _: None) -> tuple[Ensemble, Record]:
        cooling_key, moving_key = jax.random.split(jax.random.fold_in(as_key(now.key), now.iteration))
        schedule, particles = jax.lax.cond(
            (now.schedule.beta < 1) & (now.iteration % transitions == 0),
            lambda: now.schedule.advance(
                cooling_key, now.particles, keeps_close(rate), len(now.schedule.ancestor)
            )[:2],
            lambda: (now.schedule, now.particles),
        )
        particles, tally = apply_moves(moving_key, particles, target._replace(beta=schedule.beta), moves)
        position = particles.position
        after = now._replace(
            particles=particles, schedule=schedule, iteration=now.iteration + 1, tally=now.tally + tally
        )
        draws = position.flatten(), position.count, particles.log_likelihood
        return after, Record(*draws, schedule.beta, particles.log_weight.mean())

    return jax.lax.scan(once, ensemble, length=length)
