"""Importance sampling: where the guide is close to the posterior, its weighted draws are the answer.

A draw costs about a tenth of a pass of moves, so several times as many draws are both quicker and more exact.
"""

import math

import numpy as np

from radjax.inference import smc
from radjax.inference.diagnostics import pareto_k
from radjax.inference.samplers.base import Run
from radjax.inference.samplers.islands import ISLANDS
from radjax.inference.samples import Samples, count_variance, nan_warning, pooled
from radjax.inference.target import Target
from radjax.inference.tempering import copies, effective_size
from radjax.runtime.devices import broadcast_decision
from radjax.runtime.random_numbers import key_words

TARGET_ESS = 0.75  # The effective sample size to reach, as a share of the draws that are returned.
MOST_BATCHES = 24 * ISLANDS  # They take about a third of the time of tempering.
MOST_FOR_COUNT = 4 * ISLANDS
HEAVIEST_TAIL = 0.7  # Pareto k.
COUNT_ERROR = 0.004  # Of a count's probability.
FIRST_BATCH = 2**29  # Of the batches' numbers, which no island has.


def importance_sample(run: Run, target: Target, size: int, moves: tuple) -> Samples | None:
    """Resampled draws, or None if the weights are too uneven.

    They are made in groups of `ISLANDS` × `size`, so that a large run holds the weighted draws of one only.
    """
    groups, wanted = [], math.ceil((run.particles or 1) / (ISLANDS * size))
    for number in range(wanted):
        saved = run.checkpoint.recall(f"{run.name}/group {number}")
        group = saved or _group(run, target, size, moves, number)
        if group is None:
            return None
        flat, count, log_likelihood, figures = run.saved(f"group {number}", group)
        log_evidence, error, effective, shape, nans = figures.tolist()
        diagnostics = {"particles": len(count), "islands": ISLANDS, "effective_draws": effective}
        diagnostics |= {"pareto_k": shape, "stages": 1, "sweeps": 0, "acceptance": {}}
        draws = flat, count, log_likelihood
        groups.append(
            Samples(
                *draws, ISLANDS, log_evidence, error, diagnostics, nan_warning(nans), are_independent=True
            )
        )
        if saved is None:
            run.progress(len(groups) / wanted)
    return pooled(groups, "particles", "islands", "effective_draws")


def _group(run: Run, target: Target, size: int, moves: tuple, number: int) -> list[np.ndarray] | None:
    """The draws' coordinates, counts and log-likelihoods, and an array of five figures about them."""
    batches: list[tuple] = []
    needed, workers = math.ceil(TARGET_ESS * ISLANDS), max(run.sharding.size, 2)
    while len(batches) < needed:
        batch_numbers = range(len(batches), math.ceil(needed / workers) * workers)
        keys = [key_words(*run.seed, FIRST_BATCH + batch, number) for batch in batch_numbers]
        batches += run.sharding.map(smc.start, keys, target, keep=_without_caches, size=size, moves=moves)
        log_weights, count = (np.concatenate([batch[part] for batch in batches]) for part in (0, 1))
        if not np.isfinite(log_weights).any():
            return None
        weights = np.exp(log_weights.astype(float) - log_weights.max())
        effective = effective_size(weights)
        needed = broadcast_decision(math.ceil(len(batches) * TARGET_ESS * ISLANDS * size / effective))
        if needed > MOST_BATCHES:
            return None
        # A count in doubt deserves further draws, as far as they go.
        for_count = len(batches) * TARGET_ESS * count_variance(count, weights) / COUNT_ERROR**2 / effective
        needed = broadcast_decision(max(needed, min(int(for_count), MOST_FOR_COUNT)))
    if broadcast_decision((shape := pareto_k(weights)) > HEAVIEST_TAIL):
        return None
    components, shared, log_likelihood, tally = (
        np.concatenate(parts, axis=-1) for parts in list(zip(*batches, strict=True))[2:]
    )
    # Taken count by count, each count keeps its weighted share to within one draw.
    order, offset = np.argsort(count, kind="stable"), np.random.default_rng([*run.seed, number]).random()
    kept = np.sort(np.repeat(order, copies(weights[order], ISLANDS * size, offset)))
    error = math.sqrt(max(1 / effective - 1 / len(weights), 0))
    figures = np.array([log_weights.max() + np.log(weights.mean()), error, effective, shape, tally.sum()])
    flat = np.concatenate([components.reshape(-1, len(count)), shared])
    return [flat[:, kept], count[kept], log_likelihood[kept], figures]


def _without_caches(started: tuple) -> tuple:
    island, log_weights = started
    (components, shared, count), log_likelihood, _ = island.particles
    return log_weights, count, components, shared, log_likelihood, island.tally
