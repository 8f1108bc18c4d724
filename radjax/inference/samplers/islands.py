"""Independent runs of SMC over the devices, and their pooled answer.

Islands give the evidence an error bar, give ArviZ its chains, and need no communication. Their
size is capped, so a large run is many islands and needs no more working memory than a small one.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from radjax.errors import SamplingError
from radjax.inference import smc
from radjax.inference.diagnostics import convergence
from radjax.inference.population import acceptance_rates
from radjax.inference.samplers.base import Run, Step
from radjax.inference.samples import Samples, nan_warning, nothing_possible
from radjax.inference.target import PARTICLE_STRUCTURE, Target
from radjax.inference.tempering import Schedule, copies
from radjax.runtime.random_numbers import key_words

ISLANDS = 8  # The fewest in a run. Weighted draws are cut into as many chains.
MAX_STAGES = 1000

_STRUCTURE = smc.Island(0, PARTICLE_STRUCTURE, Schedule(0, 0, 0, 0), 0, 0, 0)  # type: ignore[arg-type]


def _without_caches(island: Any) -> smc.Island:
    return island._replace(
        particles=island.particles._replace(match=None), schedule=island.schedule._replace(ancestor=None)
    )


class Evidence(NamedTuple):
    log_mean: float
    error: float
    shares: np.ndarray  # Of each island.


def evidence(islands: list[smc.Island]) -> Evidence:
    logs = np.array([island.schedule.log_evidence for island in islands], float)
    logs[np.isnan(logs)] = -np.inf
    total = np.logaddexp.reduce(logs)
    if total == -np.inf:
        raise nothing_possible()
    return Evidence(float(total - math.log(len(logs))), float(evidence_error(logs)), np.exp(logs - total))


def evidence_error(logs: Any) -> Any:
    """The standard error of the pooled log evidence, from those of the islands in NumPy or JAX."""
    # An island that failed outright adds nothing to the mean, however far below the others it is.
    return logs.clip(min=logs.max() - 10).std(ddof=1) / math.sqrt(len(logs))


@dataclass(frozen=True)
class Islands:
    """Islands of one size, with one target and one set of moves."""

    run: Run
    target: Target
    size: int
    moves: tuple
    pace: smc.Pace

    def sample(self, numbers: range) -> list[smc.Island]:
        """Temper these islands to the end. They come back in NumPy."""
        sharding = self.run.sharding
        target = sharding.replicate(self.target)

        def start(keys: Any) -> smc.Island:
            return sharding.run(smc.start, keys, target, size=self.size, moves=self.moves)[0]

        def step(island: smc.Island) -> Step:
            island = sharding.run(smc.advance, island, target, 1, self.pace, moves=self.moves)
            return Step(island, list(map(_share_done, sharding.gather(_without_caches(island).schedule))))

        keys = [key_words(*self.run.seed, number) for number in numbers]
        parts = self.run.in_parts(keys, start, step, _STRUCTURE, _without_caches, numbers.start)
        return [part.state for part in parts]

    def pool(self, islands: list[smc.Island], rng: np.random.Generator) -> Samples:
        """Pool the islands, each in proportion to its evidence. Empties the list, to free its memory."""
        pooled, chains, total = evidence(islands), len(islands), len(islands) * self.size
        counts = np.stack([island.particles.position.count for island in islands])
        log_likelihoods = np.stack([island.particles.log_likelihood for island in islands])
        tally = np.sum([island.tally for island in islands], axis=0, dtype=float)
        alive = np.isfinite(log_likelihoods).all(axis=1)
        diagnostics = {
            "particles": total,
            "islands": chains,
            "effective_islands": float(1 / (pooled.shares**2).sum()),
            "stages": max(int(island.schedule.stages) for island in islands),
            "sweeps": max(int(island.passes) for island in islands),
            "acceptance": acceptance_rates(tally, self.moves),
        }
        # Pooling mixes the islands, so they are compared as they stand.
        own = (values[alive].ravel() for values in (counts, log_likelihoods))
        diagnostics |= convergence(int(alive.sum()), *own) if alive.sum() > 1 else {"r_hat": 99.0}
        ends = np.cumsum(copies(pooled.shares, total, rng.random()))
        flat = np.empty((len(self.target.model.spec.rows), total), log_likelihoods.dtype)
        count, log_likelihood = np.empty(total, counts.dtype), np.empty(total, flat.dtype)
        for first, end in zip([0, *ends[:-1]], ends, strict=True):
            particles = islands.pop(0).particles
            chosen = ((np.arange(end - first) + rng.random()) * (self.size / max(end - first, 1))).astype(int)
            components, shared, live = particles.position
            flat[:, first:end] = np.concatenate([components.reshape(-1, self.size), shared]).take(
                chosen, axis=1
            )
            count[first:end], log_likelihood[first:end] = live[chosen], particles.log_likelihood[chosen]
        warnings = nan_warning(tally[:, 2].sum())
        return Samples(
            flat, count, log_likelihood, chains, pooled.log_mean, pooled.error, diagnostics, warnings
        )


def _share_done(schedule: Schedule) -> float:
    if schedule.stages >= MAX_STAGES and schedule.beta < 1:
        raise SamplingError(
            f"tempering reached only β = {schedule.beta:.3g} in {MAX_STAGES} stages; check the noise level."
        )
    # An island none of whose draws is possible has ended too, with no evidence.
    return float(schedule.beta) if math.isfinite(schedule.log_evidence) else 1.0
