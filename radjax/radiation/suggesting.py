"""Where the search should try one more source."""

import numpy as np

from radjax.radiation.physics import Readings


def suggest_sources(
    rng: np.random.Generator, size: int, residuals: np.ndarray, readings: Readings
) -> dict[str, np.ndarray]:
    """Sources near the readings that the fit leaves too high, about strong enough to explain them."""
    excess = np.nan_to_num(residuals[: len(readings.x)].astype(float)).clip(0, 1e6)
    # Half the guesses follow the excess closely; the rest keep an eye on milder ones.
    appeal = sum(
        weights / weights.sum()
        for weights in (excess**2 + 1e-9 * readings.weight, excess**8 + 1e-9 * readings.weight)
    )
    near = rng.choice(len(excess), size, p=appeal / 2)
    distance, angle = 2 * readings.gap * np.exp(rng.uniform(-3, 1, size)), rng.uniform(0, 2 * np.pi, size)
    counts = readings.counts[near] + 1
    least = np.minimum(np.sqrt(counts) * np.maximum(excess[near], 0.5), counts)
    added = least * (counts / least) ** rng.random(size)
    return {
        "x": readings.x[near] + distance * np.cos(angle),
        "y": readings.y[near] + distance * np.sin(angle),
        "strength": added
        / (readings.exposure * readings.response)[near]
        * (distance**2 + readings.height_squared[near]),
    }
