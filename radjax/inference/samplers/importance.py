"""Where the guide is close to the posterior, its weighted draws are the answer: one stage, and no moves.

A draw costs about a tenth of a sweep, so several times as many draws are both quicker and more exact.
"""

import math

import jax
import numpy as np

from radjax.inference.samplers import smc
from radjax.inference.samplers.islands import ISLANDS
from radjax.inference.samples import Samples, count_variance, nan_warning, potential_scale_reduction
from radjax.inference.target import Target
from radjax.inference.tempering import copies, effective_size
from radjax.runtime.devices import broadcast_decision, in_parallel
from radjax.runtime.random_numbers import key_words

MOST = 4
COUNT_ERROR = 0.004  # Of a count's probability, at a worth of 1.
FIRST_BATCH = 2**29  # Of the batches' numbers, which no island has.


def importance_sample(
    target: Target, size: int, moves: tuple, seed: tuple[int, ...], *, target_ess: float
) -> Samples | None:
    """`ISLANDS` × `size` resampled draws, whose weights are worth that share of independent ones.

    None if that would take more than `MOST` times as many draws: such weights are too uneven to trust.
    """

    def batch(number: int) -> list[np.ndarray]:
        key = key_words(*seed, FIRST_BATCH + number)
        island, log_weights = smc.start(key, target, size=size, moves=moves)
        drawn = island.particles
        return jax.device_get([log_weights, *drawn.position, drawn.log_likelihood, island.tally])

    wanted, needed = ISLANDS * size, math.ceil(target_ess * ISLANDS)
    batches: list[list[np.ndarray]] = []
    while len(batches) < needed:
        batches += in_parallel(batch, range(len(batches), needed + needed % 2))
        log_weights = np.concatenate([one[0] for one in batches], dtype=float)
        if not np.isfinite(log_weights).any():
            return None
        weights = np.exp(log_weights - log_weights.max())
        effective = effective_size(weights)
        needed = broadcast_decision(math.ceil(len(batches) * target_ess * wanted / effective))
        if needed > MOST * ISLANDS:
            return None
        # A count in doubt deserves further draws, as far as they go.
        variance = count_variance(np.concatenate([one[3] for one in batches]), weights)
        for_count = len(batches) * target_ess * variance / COUNT_ERROR**2 / effective
        needed = broadcast_decision(max(needed, min(int(for_count), MOST * ISLANDS)))
    _, components, shared, count, log_likelihood, tally = (
        np.concatenate(parts, axis=-1) for parts in zip(*batches, strict=True)
    )
    # Taken count by count, each count keeps its weighted share to within one draw.
    order, offset = np.argsort(count, kind="stable"), np.random.default_rng(seed).random()
    kept = np.sort(np.repeat(order, copies(weights[order], wanted, offset)))
    return Samples(
        flat=np.concatenate([components.reshape(-1, len(count)), shared])[:, kept],
        count=count[kept],
        log_likelihood=log_likelihood[kept],
        chains=ISLANDS,
        log_evidence=float(log_weights.max() + np.log(weights.mean())),
        log_evidence_error=math.sqrt(max(1 / effective - 1 / len(weights), 0)),
        diagnostics={
            "method": "smc",
            "particles": wanted,
            "effective_draws": float(effective),
            "stages": 1,
            "sweeps": 0,
            "r_hat": potential_scale_reduction(log_likelihood[kept].reshape(ISLANDS, size)),
            "acceptance": {},
        },
        warnings=nan_warning(tally.sum()),
    )
