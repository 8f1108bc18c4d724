"""Simulated tempering (Marinari and Parisi, 1992; Geyer and Thompson, 1995), with many chains at once.

Each chain wanders over a ladder of targets, q^(1−β) (prior × likelihood)^β, and its draws count
while it is at β = 1. On the hot rungs it forgets which mode it was in. The hottest, q, is the guide
or, without one, the prior, as in Andersen, Brooks and Hansen (2001).

A run has three parts. Annealing lays out the ladder. Some rounds then tune its weights and steps.
Last the ladder is frozen, so the draws come from plain Markov chains.
"""

import math
from collections.abc import Iterator, Sequence
from numbers import Integral

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from radjax.errors import InputError, SamplingError
from radjax.inference.guide.tuning import tuned_target
from radjax.inference.moves.metropolis import Move
from radjax.inference.population import acceptance_rates, default_moves, draw_population
from radjax.inference.samplers.guided_smc import island_size
from radjax.inference.samplers.ladder import adapted_steps, anneal, bridge_sums, bridged, time_shares
from radjax.inference.samplers.tempered_chains import MAX_RUNGS, SEGMENT, Chains, Ladder, Record, join
from radjax.inference.samples import (
    Progress,
    Samples,
    nan_warning,
    nothing_possible,
    potential_scale_reduction,
)
from radjax.inference.search.search import Search
from radjax.inference.target import Particle, Target
from radjax.model.model import StaticSpec
from radjax.runtime.devices import on_cpu
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import key_words, make_key

GROUPS = 8  # Of chains. Each pools its cold draws, as one chain of the result.
ROUNDS, TUNING_SHARE = 3, 0.2
FIRST_DRAWS, MOST_DRAWS, LONGEST_TRACE = 4096, 2**20, 2**14


def simulated_tempering(
    search: Search,
    *,
    guide: bool,
    particles: int | None,
    seed: int,
    progress: Progress | None,
    iterations: int | None = None,
    chains: int | None = None,
    temperatures: Sequence[float] | None = None,
    moves: Sequence[Move] | None = None,
) -> Samples:
    """Sample the posterior.

    Args:
        particles: About how many cold draws to make, unless `iterations` is given.
        iterations: Summed over the chains, tuning included. Each makes every move once.
        chains: How many; rounded up to a power of two.
        temperatures: The ladder, if it is not to be tuned. It holds 1, and infinity is added.
        moves: Those of one iteration, in place of the engine's and the model's.
    """
    traced, betas = search.traced, _betas(temperatures)
    moves = tuple(moves or default_moves(traced.spec, guide))
    width, length = _effort(traced.spec, guide, iterations or (particles and 4 * particles), chains)
    target = tuned_target(
        search if guide else None, traced, key_words(seed), island_size(traced, None), moves
    )
    walkers, share = _start(target, moves, width, np.random.default_rng([seed, 1]))

    ladder, log_evidences = anneal(walkers, betas, 2 if guide else int(np.clip(length // 64, 2, 16)))
    log_shares = np.log(time_shares(len(ladder.betas), betas is None))
    for _ in range(ROUNDS):
        record = join(list(_segments(walkers, ladder, int(TUNING_SHARE * length / ROUNDS) + 1)), -2)
        log_evidences, _ = bridged(bridge_sums(ladder, record, 1), log_evidences)
        ladder = Ladder(ladder.betas, log_shares - log_evidences, adapted_steps(ladder, record))

    remaining = max(length - walkers.iterations, length // 2)
    harvest = Harvest(
        ladder, width, thinning=math.ceil(remaining * width / 2 / max(MOST_DRAWS, particles or 0))
    )
    for record in _segments(walkers, ladder, remaining):
        harvest.add(record)
        if progress is not None:
            progress(harvest.iterations / remaining)
    return harvest.samples(walkers, log_evidences, share)


class Harvest:
    """What is kept of the frozen run: the cold draws, the bridges' sums, the round trips and one trace."""

    def __init__(self, ladder: Ladder, chains: int, thinning: int) -> None:
        self.ladder, self.thinning, self.cold = ladder, thinning, len(ladder.betas) - 1
        self.sums = np.full((3, len(ladder.betas), GROUPS), -np.inf)
        self.last_end, self.crossings, self.iterations = np.full(chains, -1), 0, 0
        self.draws: list[tuple[np.ndarray, ...]] = []
        self.traces: list[dict[str, np.ndarray]] = []

    def add(self, record: Record) -> None:
        self.sums = np.logaddexp(self.sums, bridge_sums(self.ladder, record, GROUPS))
        for rung in record.rung:
            end = np.where((rung == 0) | (rung == self.cold), rung, self.last_end)
            self.crossings += int(np.sum((end != self.last_end) & (self.last_end >= 0)))
            self.last_end = end
        is_due = (self.iterations + np.arange(len(record.rung))) % self.thinning == 0
        when, chain = np.nonzero((record.rung == self.cold) & is_due[:, None])
        kept = record.flat, record.count, record.log_likelihood
        self.draws.append((chain, *(field[..., when, chain] for field in kept)))
        if self.iterations < LONGEST_TRACE:
            self.traces.append(
                {"beta": self.ladder.betas[record.rung[:, 0]], "count": record.count[:, 0].copy()}
            )
        self.iterations += len(record.rung)

    def samples(self, chains: Chains, first_guess: np.ndarray, share: float) -> Samples:
        """`share` is the part of the hottest rung's distribution that the model permits."""
        chain, flat, count, log_likelihood = join(self.draws)
        if len(chain) < 2 * GROUPS:
            raise SamplingError("the chains hardly came to temperature 1; give more --iterations.")
        # Cutting the draws, chain after chain, into equal parts keeps each chain's own weight.
        order = np.argsort(chain, kind="stable")[: len(chain) // GROUPS * GROUPS]
        count, log_likelihood = count[order], log_likelihood[order]

        log_evidences, holds = bridged(self.sums, first_guess)
        without = [bridged(np.delete(self.sums, group, -1), first_guess)[0][-1] for group in range(GROUPS)]
        variance = (GROUPS - 1) * np.var(without) + (1 - share) / (share * FIRST_DRAWS)
        visits = np.exp(np.logaddexp.reduce(self.sums[0], axis=-1))
        diagnostics = {
            "method": "tempering",
            "particles": len(order),
            "chains": len(chains),
            "iterations": chains.iterations * len(chains),
            "betas": self.ladder.betas.tolist(),
            "time_shares": (visits / visits.sum()).tolist(),
            "smallest_steps": self.ladder.steps.tolist(),
            "round_trips": self.crossings // 2,
            "r_hat": max(potential_scale_reduction(v.reshape(GROUPS, -1)) for v in (count, log_likelihood)),
            "acceptance": acceptance_rates(chains.tally, chains.moves),
        }
        warnings = nan_warning(chains.tally[:, 2].sum())
        if self.crossings < 2 * GROUPS or not holds.all():
            warnings.append(
                f"The chains went round the ladder only {self.crossings // 2} times, so a mode may be missed "
                "and the evidence is rough; give more --iterations, or let the ladder be tuned and guided."
            )
        return Samples(
            flat[:, order],
            count,
            log_likelihood,
            GROUPS,
            float(log_evidences[-1] + math.log(share)),
            # A broken bridge leaves annealing's own estimate, which is good to about a nat.
            math.sqrt(variance + np.sum(~holds)),
            diagnostics,
            warnings,
            join(self.traces),
        )


def _betas(temperatures: Sequence[float] | None) -> np.ndarray | None:
    if temperatures is None:
        return None
    values = np.ravel(temperatures)
    if not (values.dtype.kind in "if" and 0 < len(values) < MAX_RUNGS and values.min() == 1):
        raise InputError(
            f"temperatures are {temperatures}; give up to {MAX_RUNGS - 1}, of which the least is 1."
        )
    return np.union1d(1 / values, [0])


def _effort(spec: StaticSpec, guide: bool, iterations: int | None, chains: int | None) -> tuple[int, int]:
    """How many chains, and how many iterations of each. From the prior a chain has further to go."""
    if chains is not None and not (isinstance(chains, Integral) and 16 <= chains <= 2**20):
        raise InputError(f"chains is {chains}; give a whole number from 16 to {2**20}.")
    length, scale = 128 if guide else 768, 1 if on_cpu() else 16
    iterations = iterations or int(scale * length * np.clip(2**21 / (spec.work + 4096), 64, 256))
    wanted = chains or np.clip(iterations / length, 32, 256 * scale)
    width = 2 ** math.ceil(math.log2(wanted))
    return width, max(iterations // width, 16)


def _start(target: Target, moves: tuple, width: int, rng: np.random.Generator) -> tuple[Chains, float]:
    """Chains at permitted draws from the hottest rung, and what share of all its draws those are."""
    drawn = jax.device_get(_draw(make_key(int(rng.integers(2**62))), target, size=max(FIRST_DRAWS, width)))
    usable = np.flatnonzero(np.isfinite(drawn.log_likelihood))
    if not len(usable):
        raise nothing_possible()
    particles = jax.tree.map(lambda leaf: leaf[..., np.resize(usable, width)], drawn)
    return Chains(particles, target, moves, rng), len(usable) / len(drawn.log_likelihood)


def _segments(chains: Chains, ladder: Ladder, iterations: int) -> Iterator[Record]:
    for done in range(0, iterations, SEGMENT):
        yield chains.advance(ladder, min(SEGMENT, iterations - done))


@Program
def _draw(key: PRNGKeyArray, target: Target, *, size: int) -> Particle:
    return draw_population(key, target, size)
