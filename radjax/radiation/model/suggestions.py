"""Where the search should try one more source."""

import numpy as np

from radjax.radiation.model.readings import WINDOW, Readings


def suggest_sources(
    gap: float, rng: np.random.Generator, size: int, residuals: np.ndarray, data: tuple[object, Readings]
) -> dict[str, np.ndarray]:
    """Sources near the readings that the fit leaves too high, about strong enough to explain them.

    `gap` is the typical distance to a reading, and the other arguments are those of `Model.suggest`.
    """
    _, readings = data
    of_counts = residuals[: readings.counts.size].reshape(readings.counts.shape).astype(float)
    excess = np.nan_to_num(of_counts).sum(WINDOW).clip(0, 1e6)
    # Half the guesses follow the excess closely; the rest keep an eye on milder ones.
    appeal = sum(
        weights / weights.sum()
        for weights in (excess**2 + 1e-9 * readings.weight, excess**8 + 1e-9 * readings.weight)
    )
    near = rng.choice(len(excess), size, p=appeal / 2)
    distance, angle = 2 * gap * np.exp(rng.uniform(-3, 1, size)), rng.uniform(0, 2 * np.pi, size)
    counts = readings.counts.sum(WINDOW)[near] + 1
    least = np.minimum(np.sqrt(counts) * np.maximum(excess[near], 0.5), counts)
    added = least * (counts / least) ** rng.random(size)
    return {
        "x": readings.x[near] + distance * np.cos(angle),
        "y": readings.y[near] + distance * np.sin(angle),
        "strength": added
        / (readings.exposure * readings.efficiency.sum(WINDOW))[near]
        * (distance**2 + readings.height_squared[near]),
    }
