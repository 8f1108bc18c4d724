"""Simulated tempering (Marinari and Parisi, 1992; Geyer and Thompson, 1995), with many chains at once.

Each chain wanders over a ladder of targets, q^(1−β) (prior × likelihood)^β, and its draws count
while it is at β = 1. On the hot rungs it forgets which mode it was in. The hottest, q, is the guide
or, without one, the prior, as in Andersen, Brooks and Hansen (2001).

A run has three parts. Annealing lays out the ladder. Some rounds then tune its weights and steps.
Last the ladder is frozen, so the draws come from plain Markov chains.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from radjax.errors import InputError, SamplingError
from radjax.inference.guide.tuning import tuned_target
from radjax.inference.moves.metropolis import Move
from radjax.inference.population import acceptance_rates, default_moves, draw_population
from radjax.inference.samplers.base import Part, Run, Sampler, Step, require_whole
from radjax.inference.samplers.guided_smc import island_size
from radjax.inference.samplers.ladder import adapted_steps, anneal, bridge_sums, bridged, time_shares
from radjax.inference.samplers.tempered_chains import (
    GROUPS,
    MAX_RUNGS,
    SEGMENT,
    Block,
    Chains,
    Ladder,
    Record,
    iterate,
    join,
)
from radjax.inference.samples import (
    Samples,
    nan_warning,
    nothing_possible,
)
from radjax.inference.search.search import Search
from radjax.inference.target import Particle, Target
from radjax.model.model import StaticSpec
from radjax.runtime.devices import on_cpu
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import make_key

ROUNDS, TUNING_SHARE = 3, 0.2
FIRST_DRAWS, MOST_DRAWS, LONGEST_TRACE = 4096, 2**20, 2**14


@dataclass(frozen=True)
class SimulatedTempering(Sampler):
    """`method="tempering"`. It makes about `particles` cold draws, unless `iterations` is given.

    Attributes:
        iterations: Summed over the chains, tuning included. Each makes every move once.
        chains: How many; rounded up to a power of two.
        temperatures: The ladder, if it is not to be tuned. It holds 1, and infinity is added.
        moves: Those of one iteration, in place of the engine's and the model's.
    """

    iterations: int | None = None
    chains: int | None = None
    temperatures: Sequence[float] | None = None
    moves: Sequence[Move] | None = None

    def __post_init__(self) -> None:
        require_whole(iterations=self.iterations)
        if self.chains is not None and not (isinstance(self.chains, Integral) and 16 <= self.chains <= 2**20):
            raise InputError(f"`chains` is {self.chains}; give a whole number from 16 to {2**20}.")

    def sample(self, search: Search, run: Run) -> Samples:
        model, betas = search.traced, _betas(self.temperatures)
        moves = tuple(self.moves or default_moves(model.spec, run.guide))
        iterations = self.iterations or (run.particles and 4 * run.particles)
        width, length = map(int, run.saved("effort", _effort(model.spec, run.guide, iterations, self.chains)))
        target, _ = tuned_target(
            search if run.guide else None, model, run.seed, island_size(model, None), moves
        )
        chains, share = _start(target._replace(guide=run.saved("guide", target.guide)), moves, width, run)

        ladder, log_evidences = anneal(chains, betas, 2 if run.guide else int(np.clip(length // 64, 2, 16)))
        log_shares, tuning = (
            np.log(time_shares(len(ladder.betas), betas is None)),
            int(TUNING_SHARE * length / ROUNDS) + 1,
        )
        for _ in range(ROUNDS):
            records = [
                chains.advance(ladder, min(SEGMENT, tuning - done)) for done in range(0, tuning, SEGMENT)
            ]
            record = join(records, -2)
            log_evidences, _ = bridged(bridge_sums(ladder, record, 1), log_evidences)
            ladder = Ladder(ladder.betas, log_shares - log_evidences, adapted_steps(ladder, record))
        ladder, log_evidences = run.saved("ladder", (ladder, log_evidences))
        parts = _run_frozen(run, chains, ladder, max(length - chains.iterations, length // 2))
        return _samples(parts, chains, ladder, log_evidences, share)


def _run_frozen(run: Run, chains: Chains, ladder: Ladder, iterations: int) -> list[Part]:
    """Each block's cold draws, the sums for the bridges, its rungs, and its first chain's counts."""
    sharding, thinning = (
        run.sharding,
        math.ceil(iterations * len(chains) / 2 / max(MOST_DRAWS, run.particles or 0)),
    )
    common = sharding.replicate((chains.target, ladder.padded()))

    def kept(record: Record, done: int) -> list[np.ndarray]:
        is_due = (done + np.arange(len(record.rung))) % thinning == 0
        when, chain = np.nonzero((record.rung == len(ladder.betas) - 1) & is_due[:, None])
        draws = (field[..., when, chain] for field in (record.flat, record.count, record.log_likelihood))
        sums = bridge_sums(ladder, record, GROUPS)[..., None]
        return [chain, *draws, sums, record.rung.T.astype(np.int8), record.count[:, 0].copy()]

    def step(block: Block) -> Step:
        done = int(sharding.gather(block.iterations)[0])
        length = min(SEGMENT, iterations - done)
        block, record = sharding.run(iterate, block, *common, length, moves=chains.moves)
        records = [kept(record.first(length), done) for record in sharding.gather(record)]
        return Step(block, [(done + length) / iterations] * sharding.size, records)

    blocks = chains.blocks()
    return run.in_parts(blocks, lambda block: block, step, blocks[0], lambda block: block.tally)


def _samples(
    parts: list[Part], chains: Chains, ladder: Ladder, first_guess: np.ndarray, share: float
) -> Samples:
    """`share` is the part of the hottest rung's distribution that the model permits."""
    blocks = [join(part.records) for part in parts]
    rungs, tally = (
        np.concatenate([block[5] for block in blocks]),
        np.sum([part.state for part in parts], axis=0),
    )
    width = len(rungs) // len(blocks)
    chain, flat, count, log_likelihood, sums = join(
        [[b[0] + i * width, *b[1:5]] for i, b in enumerate(blocks)]
    )
    if len(chain) < 2 * GROUPS:
        raise SamplingError("the chains hardly came to temperature 1; give more `iterations`.")
    # Cutting the draws, chain after chain, into equal parts keeps each chain's own weight.
    order = np.argsort(chain, kind="stable")[: len(chain) // GROUPS * GROUPS]
    count, log_likelihood, sums = count[order], log_likelihood[order], np.logaddexp.reduce(sums, axis=-1)

    log_evidences, holds = bridged(sums, first_guess)
    without = [bridged(np.delete(sums, group, -1), first_guess)[0][-1] for group in range(GROUPS)]
    variance = (GROUPS - 1) * np.var(without) + (1 - share) / (share * FIRST_DRAWS)
    visits = np.exp(np.logaddexp.reduce(sums[0], axis=-1))
    crossings = sum(np.count_nonzero(np.diff(own[(own == 0) | (own == len(visits) - 1)])) for own in rungs)
    diagnostics = {
        "particles": len(order),
        "chains": len(chains),
        "iterations": chains.iterations * len(chains) + rungs.size,
        "betas": ladder.betas.tolist(),
        "time_shares": (visits / visits.sum()).tolist(),
        "smallest_steps": ladder.steps.tolist(),
        "round_trips": int(crossings) // 2,
        "acceptance": acceptance_rates(tally, chains.moves),
    }
    warnings = nan_warning(tally[:, 2].sum())
    if crossings < 2 * GROUPS or not holds.all():
        warnings.append(
            f"The chains went round the ladder only {crossings // 2} times, so a mode may be missed "
            "and the evidence is rough; give more `iterations`, or let the ladder be tuned and guided."
        )
    traces = {"beta": ladder.betas[rungs[0, :LONGEST_TRACE]], "count": blocks[0][6][:LONGEST_TRACE]}
    # A broken bridge leaves annealing's own estimate, which is good to about a nat.
    evidence = float(log_evidences[-1] + math.log(share)), math.sqrt(variance + np.sum(~holds))
    return Samples(flat[:, order], count, log_likelihood, GROUPS, *evidence, diagnostics, warnings, traces)


def _betas(temperatures: Sequence[float] | None) -> np.ndarray | None:
    if temperatures is None:
        return None
    values = np.ravel(temperatures)
    if not (values.dtype.kind in "if" and 0 < len(values) < MAX_RUNGS and values.min() == 1):
        raise InputError(
            f"`temperatures` are {temperatures}; give up to {MAX_RUNGS - 1}, of which the least is 1."
        )
    return np.union1d(1 / values, [0])


def _effort(spec: StaticSpec, guide: bool, iterations: int | None, chains: int | None) -> tuple[int, int]:
    """How many chains, and how many iterations of each. From the prior a chain has further to go."""
    length, scale = 128 if guide else 768, 1 if on_cpu() else 16
    iterations = iterations or int(scale * length * np.clip(2**21 / (spec.work + 4096), 64, 256))
    wanted = chains or np.clip(iterations / length, 32, 256 * scale)
    width = 2 ** math.ceil(math.log2(wanted))
    return width, max(iterations // width, 16)


def _start(target: Target, moves: tuple, width: int, run: Run) -> tuple[Chains, float]:
    """Chains at permitted draws from the hottest rung, and what share of all its draws those are."""
    rng = np.random.default_rng([*run.seed, 1])
    drawn = jax.device_get(_draw(make_key(int(rng.integers(2**62))), target, size=max(FIRST_DRAWS, width)))
    usable = np.flatnonzero(np.isfinite(drawn.log_likelihood))
    if not len(usable):
        raise nothing_possible()
    particles = jax.tree.map(lambda leaf: leaf[..., np.resize(usable, width)], drawn)
    return Chains(particles, target, moves, run.sharding, rng), len(usable) / len(drawn.log_likelihood)


@Program
def _draw(key: PRNGKeyArray, target: Target, *, size: int) -> Particle:
    return draw_population(key, target, size)
