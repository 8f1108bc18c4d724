"""Independent runs of SMC over the devices, and their pooled answer.

Islands give the evidence an error bar, give ArviZ its chains, and need no communication. Their
size is capped, so a large run is many islands and needs no more working memory than a small one.
"""

import math
from dataclasses import dataclass, field
from threading import Event
from typing import NamedTuple

import jax
import numpy as np

from radjax.errors import SamplingError
from radjax.inference.guide.mixture import Match
from radjax.inference.population import acceptance_rates
from radjax.inference.samplers import smc
from radjax.inference.samples import (
    Progress,
    Samples,
    nan_warning,
    nothing_possible,
    potential_scale_reduction,
)
from radjax.inference.target import Particle, Target
from radjax.inference.tempering import copies
from radjax.model.position import Position
from radjax.runtime.checkpoint import Checkpoint
from radjax.runtime.devices import in_parallel
from radjax.runtime.random_numbers import key_words
from radjax.runtime.sharding import Sharding

ISLANDS = 8  # The fewest in a run. Weighted draws are cut into as many chains.
MAX_STAGES = 1000

# Trees with the structure of an island while it runs, and after it has shed its caches.
_RUNNING = smc.Island(0, Particle(Position(0, 0, 0), 0, Match(0, 0, 0, 0)), *[0] * 6)  # type: ignore[arg-type]


def _shed(island: smc.Island) -> smc.Island:
    return island._replace(particles=island.particles._replace(match=None))  # type: ignore[arg-type]


class Evidence(NamedTuple):
    log_mean: float
    error: float
    shares: np.ndarray  # Of each island.


def evidence(islands: list[smc.Island]) -> Evidence:
    logs = np.array([island.log_evidence for island in islands], float)
    logs[np.isnan(logs)] = -np.inf
    total = np.logaddexp.reduce(logs)
    if total == -np.inf:
        raise nothing_possible()
    # An island that failed outright adds nothing to the mean, however far below the others it is.
    spread = np.maximum(logs, logs.max() - 10).std(ddof=1)
    return Evidence(
        float(total - math.log(len(logs))),
        float(spread / math.sqrt(len(logs))),
        np.exp(logs - total),
    )


@dataclass(frozen=True)
class Run:
    """Islands of one size, with one target, one set of moves and one seed."""

    target: Target
    size: int
    moves: tuple
    pace: smc.Pace
    seed: tuple[int, ...]
    progress: Progress | None
    checkpoint: Checkpoint
    name: str  # In the checkpoint.
    sharding: Sharding = field(default_factory=Sharding)

    def islands(self, numbers: range) -> list[smc.Island]:
        """Run these islands to the end, a multiple of the devices' number. They come back in NumPy."""
        sharding, checkpoint, stop = self.sharding, self.checkpoint, Event()
        target, betas = sharding.share(self.target), dict.fromkeys(numbers, 0.0)

        def run_wave(wave: range) -> list[smc.Island]:
            finished = [
                checkpoint.recall(f"{self.name}/finished {number}", _shed(_RUNNING)) for number in wave
            ]
            if all(finished):
                return finished
            running = [checkpoint.recall(f"{self.name}/running {number}", _RUNNING) for number in wave]
            if all(running):
                state = sharding.deal(running)
            else:
                keys = sharding.deal([key_words(*self.seed, number) for number in wave])
                state, _ = sharding.run(smc.start, keys, target, size=self.size, moves=self.moves)
            while not stop.is_set():
                state = sharding.run(smc.advance, state, target, 1, self.pace, moves=self.moves)
                for number, status in zip(
                    wave, sharding.collect(state._replace(particles=None)), strict=True
                ):
                    _check(status)
                    # An island none of whose draws is possible has ended too, with no evidence.
                    betas[number] = float(status.beta) if math.isfinite(status.log_evidence) else 1
                if self.progress is not None:
                    self.progress((numbers.start + sum(betas.values())) / numbers.stop)
                if all(betas[number] == 1 for number in wave):
                    finished = sharding.collect(_shed(state))
                    for number, island in zip(wave, finished, strict=True):
                        checkpoint.keep(
                            f"{self.name}/finished {number}", island, f"{self.name}/running {number}"
                        )
                    if checkpoint.is_due():
                        checkpoint.write()
                    break
                # Told to stop, a lone host can still save; several would wait for each other.
                if checkpoint.is_due() or (stop.is_set() and jax.process_count() == 1):
                    for number, island in zip(wave, sharding.collect(state), strict=True):
                        checkpoint.keep(f"{self.name}/running {number}", island)
                    checkpoint.write()
            return finished

        waves = [numbers[first : first + sharding.size] for first in range(0, len(numbers), sharding.size)]
        return [island for wave in in_parallel(run_wave, waves, stop) for island in wave]

    def combine(self, islands: list[smc.Island], rng: np.random.Generator) -> Samples:
        """Pool the islands, each in proportion to its evidence. Empties the list, to free its memory."""
        pooled, chains, total = evidence(islands), len(islands), len(islands) * self.size
        counts = np.stack([island.particles.position.count for island in islands])
        log_likelihoods = np.stack([island.particles.log_likelihood for island in islands])
        tally = np.sum([island.tally for island in islands], axis=0, dtype=float)
        alive = np.isfinite(log_likelihoods).all(axis=1)
        diagnostics = {
            "method": "smc",
            "particles": total,
            "islands": chains,
            "effective_islands": float(1 / (pooled.shares**2).sum()),
            "stages": max(int(island.stages) for island in islands),
            "sweeps": max(int(island.sweeps) for island in islands),
            "r_hat": max(potential_scale_reduction(values[alive]) for values in (counts, log_likelihoods))
            if alive.sum() > 1
            else 99.0,
            "acceptance": acceptance_rates(tally, self.moves),
        }
        ends = np.cumsum(copies(pooled.shares, total, rng.random()))
        flat = np.empty((len(self.target.model.spec.rows), total), log_likelihoods.dtype)
        count, log_likelihood = np.empty(total, counts.dtype), np.empty(total, flat.dtype)
        for first, end in zip([0, *ends[:-1]], ends, strict=True):
            particles = islands.pop(0).particles
            chosen = ((np.arange(end - first) + rng.random()) * (self.size / max(end - first, 1))).astype(int)
            components, shared, live = particles.position
            flat[:, first:end] = np.concatenate([components.reshape(-1, self.size), shared])[:, chosen]
            count[first:end], log_likelihood[first:end] = live[chosen], particles.log_likelihood[chosen]
        warnings = nan_warning(tally[:, 2].sum())
        return Samples(
            flat, count, log_likelihood, chains, pooled.log_mean, pooled.error, diagnostics, warnings
        )


def _check(island: smc.Island) -> None:
    if island.stages >= MAX_STAGES and island.beta < 1:
        raise SamplingError(
            f"tempering reached only β = {island.beta:.3g} in {MAX_STAGES} stages; check the noise level."
        )
