"""The posterior after a change of data, from the draws of the one before.

Reweighting the old draws would fail just when new data matter most: one reading beside a source
leaves a handful of them, and none holds a source that only the new data show. So the old draws
only say where to climb. The modes that they reach, and any that a round of edits adds, make a
guide for the new posterior, and weighted draws from it mostly do without tempering.
The answer owes nothing to the old run's error, so a long chain of updates does not wear out.
"""

import math

import jax
import numpy as np

from radjax.inference import smc
from radjax.inference.checkpoint import Checkpoint
from radjax.inference.devices import devices
from radjax.inference.guided_smc import ISLANDS, PILOT, guided_smc, island_size
from radjax.inference.islands import Run
from radjax.inference.noise import as_words, make_key
from radjax.inference.population import default_sweep
from radjax.inference.position import Position
from radjax.inference.samples import Samples, nan_warning, potential_scale_reduction
from radjax.inference.search import NEWS, Search
from radjax.inference.second_look import misses_a_mode
from radjax.inference.target import Target
from radjax.inference.tuning import tuned_target
from radjax.inference.weights import copies

EFFECTIVE_SHARE = 1 / 4  # Of the draws returned: how many independent ones the weights must be worth.
MOST_ROUNDS = 8  # Beyond this many times the draws returned, tempering is the better buy.
FEW_ISLANDS, ROUGH = 4, 0.2  # They do, unless their log evidence has a larger error than this.


def resume_search(search: Search, earlier: Position) -> None:
    """Climb from earlier draws, in NumPy and the new priors' latent coordinates; search on if need be."""
    # Each count that the draws hold gets its turn, however rare it was.
    by_count = [np.flatnonzero(earlier.count == count) for count in np.unique(earlier.count)]
    chosen = [search.rng.choice(by_count[turn % len(by_count)]) for turn in range(search.starts)]
    components = [np.asarray(earlier.components[: earlier.count[draw], :, draw]) for draw in chosen]
    search.start_from(components, np.asarray(earlier.shared)[:, chosen].T)
    if search.modes:
        before = search.total_mass()
        search.edit(search.modes[:1])
        if search.total_mass() < before + NEWS:
            return
    search.run()


def sample_cheaply(search: Search, seed: int) -> Samples:
    """By the first means that suffices: weights alone, a few tempered islands, or a whole run."""
    traced = search.traced
    size, moves = island_size(traced, None), default_sweep(traced.form)
    target = tuned_target(search, traced, make_key(seed, 0, PILOT), size, moves)
    samples = _importance_sample(target, size, moves, seed, search.rng)
    if samples is not None:
        return samples
    run = Run(target, size, moves, smc.GUIDED, (seed, 0), None, Checkpoint(None), "")
    samples = run.combine(run.islands(range(math.lcm(FEW_ISLANDS, len(devices())))), search.rng)
    if samples.log_evidence_error < ROUGH and not misses_a_mode(search, samples):
        return samples
    search.run()
    return guided_smc(search, guide=True, particles=None, seed=seed, progress=None)


def _importance_sample(
    target: Target, size: int, moves: tuple, seed: int, rng: np.random.Generator
) -> Samples | None:
    """Resampled draws from the guide, or None if their weights are too uneven to trust."""
    wanted = ISLANDS * size
    batches: list = []
    for rounds in range(1, MOST_ROUNDS + 1):
        keys = [make_key(seed, 0, number) for number in range(len(batches), rounds * ISLANDS)]
        started = [smc.start(as_words(key), target, size=size, moves=moves) for key in keys]
        batches += jax.device_get(
            [
                (*one.particles.position, one.particles.log_likelihood, one.tally, logs)
                for one, logs in started
            ]
        )
        log_weights = np.concatenate([batch[-1] for batch in batches], dtype=float)
        if not np.isfinite(log_weights).any():
            return None
        weights = np.exp(log_weights - log_weights.max())
        effective = weights.sum() ** 2 / (weights**2).sum()
        if effective >= EFFECTIVE_SHARE * wanted:
            break
        if effective * (MOST_ROUNDS / rounds) ** 1.5 < EFFECTIVE_SHARE * wanted:
            return None
    components, shared, count, log_likelihood, tally, _ = (
        np.concatenate(parts, axis=-1) for parts in zip(*batches, strict=True)
    )
    kept = np.repeat(np.arange(len(weights)), copies(weights, wanted, rng.random()))
    return Samples(
        flat=np.concatenate([components.reshape(-1, len(count)), shared])[:, kept],
        count=count[kept],
        log_likelihood=log_likelihood[kept],
        chains=ISLANDS,
        log_evidence=float(log_weights.max() + np.log(weights.mean())),
        log_evidence_error=math.sqrt(max(1 / effective - 1 / len(weights), 0)),
        diagnostics={
            "method": "importance sampling",
            "particles": len(kept),
            "effective_draws": float(effective),
            "r_hat": potential_scale_reduction(log_likelihood[kept].reshape(ISLANDS, size)),
            "modes": int(target.guide.size),
        },
        warnings=nan_warning(tally.sum()),
    )
