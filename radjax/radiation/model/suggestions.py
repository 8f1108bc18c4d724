"""Where the search should try one more source, or the other side of the track."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from radjax.radiation.model.bands import SPLITS, Bands, shares_of
from radjax.radiation.model.ranges import Range
from radjax.radiation.model.readings import WINDOW, Readings

LEAST_FOR_LINE = 8  # Readings.
STRAIGHT = 0.9  # That allows a line about a quarter as wide as it is long.


def suggest_sources(
    gap: float,
    around: np.ndarray,
    geometry: Mapping[str, Range],
    rng: np.random.Generator,
    size: int,
    residuals: np.ndarray,
    data: tuple[Any, Readings, object],
) -> dict[str, np.ndarray]:
    """Sources near the readings that the fit leaves too high, about strong enough to explain them.

    `gap` is the typical distance to a reading, `around` has each one's nearest others, and `geometry` has the
    priors of elevation, cover and extent. The remaining arguments are those of `Model.suggest`.
    """
    _, readings, _ = data
    rows, bands = readings.counts.size, readings.bands
    signed = residuals[: rows * (1 if bands is None else len(bands.counts))].reshape(-1, rows)
    signed = np.nan_to_num(signed[:, : len(around)].astype(float)).clip(-1e6, 1e6)
    appeals, excess = [_appeal(own, around) for own in signed], signed[0].clip(0)
    near = rng.choice(len(excess), size, p=(appeals[0] + np.mean(appeals, axis=0)) / 2)
    distance, angle = 2 * gap * np.exp(rng.uniform(-3, 1, size)), rng.uniform(0, 2 * np.pi, size)
    counts = readings.counts.sum(WINDOW)[near] + 1
    least = np.minimum(np.sqrt(counts) * np.maximum(excess[near], 0.5), counts)
    added = least * (counts / least) ** rng.random(size)
    # Half of the guesses are bare points, and each of the others is raised, covered or extended.
    chosen, guesses = rng.integers(2 * len(geometry) + 1, size=size), {}
    for number, (name, (low, high, *_)) in enumerate(geometry.items()):
        guesses[name] = np.where(chosen == number, high * rng.uniform(0.1, 0.7, size), (low * high) ** 0.5)
    up_squared = readings.height_squared[near] + sum(
        guesses.get(name, 0) ** 2 for name in ("elevation", "extent")
    )
    if bands is not None:
        guesses |= _spectra_near(np.column_stack([near, around[near, :2]]), bands, rng)
    return guesses | {
        "x": readings.x[near] + distance * np.cos(angle),
        "y": readings.y[near] + distance * np.sin(angle),
        "strength": added
        / (readings.exposure * readings.efficiency.sum(WINDOW))[near]
        * (distance**2 + up_squared)
        * np.exp(guesses.get("cover", 0)),
    }


def _appeal(signed: np.ndarray, around: np.ndarray) -> np.ndarray:
    """The chance of a guess at each reading. Some follow the excess closely; the rest watch milder ones."""
    # Under heavy tails no residual is large, so in a long survey a source stands out only as a group of them.
    excess, together = signed.clip(0), (signed + signed[around].sum(axis=1)).clip(0)
    appeals = [weights + 1e-9 for weights in (excess**2, excess**8, together**16)]
    return np.mean([weights / weights.sum() for weights in appeals], axis=0)


def _spectra_near(rows: np.ndarray, bands: Bands, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """For each group of readings, the spectrum that is left once as much background as fits is taken out."""
    counts = np.array(bands.counts)[:, 0, rows].sum(axis=-1)
    natural = np.array(shares_of(bands.background))[:, 0, rows[:, 0]]
    background = ((counts + np.sqrt(counts) + 1) / natural).min(axis=0) * rng.uniform(0.85, 1, len(rows))
    net = (counts - background * natural).clip(0) + np.sqrt(counts + 1) / 10
    return dict(zip(SPLITS, (net / net.cumsum(axis=0))[1:], strict=False))


def at_peaks(readings: Readings, groups: np.ndarray, quiet_rate: float) -> dict[str, np.ndarray]:
    """For each row of `groups`, a source amid those readings that would give their excess."""
    rates = readings.counts.sum(WINDOW) / readings.exposure
    excess = ((rates - quiet_rate).clip(1e-9) / readings.efficiency.sum(WINDOW))[groups]
    places = (readings.x + 1j * readings.y)[groups]
    centres = np.average(places, axis=1, weights=np.sqrt(excess))
    strengths = excess * (np.abs(places - centres[:, None]) ** 2 + readings.height_squared[groups])
    return {"x": centres.real, "y": centres.imag, "strength": np.median(strengths, axis=1)}


def mirror_images(
    sources: Mapping[str, np.ndarray], data: tuple[object, Readings, object]
) -> dict[str, np.ndarray]:
    """`Model.mirror`: each source reflected in the track; NaN if its nearest readings are no line."""
    _, readings, _ = data
    places, images = (readings.x + 1j * readings.y)[readings.weight > 0], []
    for source in sources["x"] + 1j * sources["y"]:
        distances = np.abs(places - source)
        near = places[distances <= max(3 * distances.min(), np.sort(distances)[:LEAST_FOR_LINE][-1])]
        centre, offsets = near.mean(), near - near.mean()
        # The mean square points along twice the line's angle, and is as large as can be only on a line.
        square = np.mean(offsets**2)
        is_line = abs(square) > STRAIGHT * np.mean(np.abs(offsets) ** 2)
        images.append(centre + np.conj(source - centre) * square / abs(square) if is_line else np.nan)
    return {**sources, "x": np.real(images), "y": np.imag(images)}
