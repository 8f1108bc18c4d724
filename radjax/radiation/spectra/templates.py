"""What a nuclide's spectrum may look like: many random detectors, shields and surroundings.

No fixed template fits a real source, so each nuclide has an ensemble of them. A draw follows the photons
through a shield, off the surroundings and into a crystal, as products with matrices on a grid of energies.
The physics is first order. What it misses is the tolerance in `naming`.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from radjax.radiation.spectra.attenuation import COSINES, compton, mass_attenuation, scattered_share
from radjax.radiation.spectra.nuclides import POTASSIUM_URANIUM_THORIUM, Lines, Nuclide
from radjax.radiation.spectra.windows import Windows, overlaps

SETUPS, SMEARINGS = 2048, 128  # So many shields and crystals share so many resolutions and calibrations.
REPEATS = 4  # Each of the first is tried with so many of the second, which is cheap.
DRAWS = SETUPS * REPEATS
KEV = np.geomspace(10, 3200, 224)
SHIELDS = ("concrete", "iron", "lead")
CRYSTAL, CRYSTAL_DENSITY = "sodium iodide", 3.67  # g/cm³. Caesium iodide is much the same, but denser.
IODINE_EDGE_KEV, IODINE_X_RAY_KEV = 33.2, 28.6
SOIL_BQ_PER_KG = (400, 35, 30)  # Of potassium, uranium and thorium in ordinary soil, roughly.


class Setup(NamedTuple):
    """What a spectrum depends on besides its nuclide. Each is a column of `SETUPS`, or of `SMEARINGS`."""

    shield: np.ndarray  # Its number in `SHIELDS`.
    thickness: np.ndarray  # Of the shield, in mean free paths.
    backscatter: np.ndarray  # Photons that come back from near by, for each direct one.
    room_scatter: np.ndarray  # And those that come after many collisions in the ground, walls or air.
    capsule: np.ndarray  # Of the source and the detector, as g/cm² of iron.
    crystal: np.ndarray  # Its mean chord in cm.
    capture: np.ndarray  # A scattered photon's way out of the crystal, as a share of that size.
    resolution: np.ndarray  # The full width at half maximum, relative, at 662 keV.
    gain: np.ndarray  # At 300 keV.
    bend: np.ndarray  # The change of the gain over a factor of e in energy.
    offset: np.ndarray  # keV.
    threshold: np.ndarray  # keV.


# A bare source outdoors, and a crystal of 5 cm.
TYPICAL = Setup(
    *(np.full((1, 1), value) for value in (0, 0.0, 0.1, 0.1, 0.1, 5.0, 0.2, 0.075, 1.0, 0.0, 0.0, 25.0))
)


@cache
def _random_setups() -> Setup:
    rng = np.random.default_rng(0)

    def between(low: float, high: float, size: int = SETUPS) -> np.ndarray:
        return np.exp(rng.uniform(np.log(low), np.log(high), (size, 1)))

    return Setup(
        shield=rng.integers(len(SHIELDS), size=(SETUPS, 1)),
        thickness=between(0.05, 4) * (rng.random((SETUPS, 1)) < 0.5),
        backscatter=between(0.02, 0.6),
        room_scatter=between(0.01, 3),
        capsule=between(0.005, 1),
        crystal=between(0.5, 12),
        capture=between(0.15, 0.7),  # From sodium iodide to bismuth germanate.
        resolution=between(0.04, 0.17, SMEARINGS),
        gain=rng.normal(1, 0.025, (SMEARINGS, 1)),
        bend=rng.normal(0, 0.02, (SMEARINGS, 1)),
        offset=rng.normal(
            2, 4, (SMEARINGS, 1)
        ),  # A scintillator gives more light for each keV at low energy.
        threshold=between(10, 60, SMEARINGS),
    )


@lru_cache(maxsize=128)
def templates(nuclide: Nuclide, windows: Windows) -> np.ndarray:
    """Draw × window: the shares of a source's counts. A row has the same detector for every nuclide."""
    setup = _random_setups()
    if nuclide.lines:
        return _shares(_counted(_on_grid(nuclide.lines), setup, windows))
    # A measured spectrum has its detector in it already, whose gain may drift.
    moved = [
        np.array(nuclide.counts) @ overlaps(gain * np.array(nuclide.windows), windows) for gain in setup.gain
    ]
    return _shares(np.tile(moved, (DRAWS // SMEARINGS, 1)))


@lru_cache(maxsize=16)
def line_templates(windows: Windows) -> np.ndarray:
    """Draw × line × window: as `templates`, for single lines 6% apart, and fewer draws."""
    setup = Setup(*(column[: 2 * SMEARINGS] for column in _random_setups()))
    lines = (_on_grid(((kev, 1.0),)) for kev in np.geomspace(30, 2700, 80))
    return np.stack([_shares(_counted(line, setup, windows)) for line in lines], axis=1)


@lru_cache(maxsize=16)
def crowded_templates(windows: Windows) -> np.ndarray:
    """As `templates`, for nuclides with some ten lines that matter, at any energies up to a highest."""
    lines, rng = line_templates(windows), np.random.default_rng(2)
    shape = len(lines), DRAWS // len(lines), lines.shape[1]
    is_below = np.arange(shape[2]) < rng.integers(shape[2] // 3, shape[2], (*shape[:2], 1))
    return _shares((np.float32(rng.gamma(0.2, size=shape) * is_below) @ lines).reshape(DRAWS, -1))


@lru_cache(maxsize=16)
def ore_templates(windows: Windows) -> np.ndarray:
    """As `templates`, for ores and slags, in which any of potassium, uranium and thorium may dominate."""
    mixtures = np.random.default_rng(1).dirichlet([0.3] * 3, SETUPS)
    photons = np.array([_on_grid(own.lines) for own in POTASSIUM_URANIUM_THORIUM])
    return _shares(_counted(mixtures @ (photons / photons.sum(axis=1)[:, None]), _random_setups(), windows))


def typical_spectrum(nuclide: Nuclide, windows: Windows) -> np.ndarray:
    """The shares of a source's counts in the `TYPICAL` setup."""
    if not nuclide.lines:
        return _shares(np.array([nuclide.counts]) @ overlaps(nuclide.windows, windows))[0]
    return _shares(_counted(_on_grid(nuclide.lines), TYPICAL, windows))[0]


def soil_spectrum(windows: Windows, abundances: np.ndarray) -> np.ndarray:
    """The shares of the background's counts, for rows of potassium, uranium and thorium relative to usual."""
    photons = np.array([_on_grid(own.lines) for own in POTASSIUM_URANIUM_THORIUM])
    # Ground is thick, so photons come from as deep as their mean free path, and most have scattered.
    photons *= np.array(SOIL_BQ_PER_KG)[:, None] / mass_attenuation("concrete", KEV)
    return _shares(
        abundances @ _counted(photons, TYPICAL._replace(room_scatter=np.full((1, 1), 8.0)), windows)
    )


@lru_cache(maxsize=16)
def soil_variations(windows: Windows) -> np.ndarray:
    """Draw × window: factors on the background's shares, as each of its three parts varies by 50%."""
    abundances = np.random.default_rng(3).lognormal(0, 0.5, (2 * SMEARINGS, 3))
    return soil_spectrum(windows, abundances) / (soil_spectrum(windows, np.ones((1, 3))) + 1e-30)


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / (counts.sum(axis=1, keepdims=True) + 1e-30)


def _on_grid(lines: Lines) -> np.ndarray:
    return _spread(*np.transpose(lines)[:, None])[0]


def _spread(kev: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rows of weights at these energies as rows on the grid, each shared between its two neighbours."""
    place = np.interp(np.log(kev.clip(KEV[0])), np.log(KEV), np.arange(len(KEV))).clip(max=len(KEV) - 1.001)
    cells, size = (place.astype(int) + len(KEV) * np.arange(len(kev))[:, None]).ravel(), len(kev) * len(KEV)
    upper = (weights * (place % 1)).ravel()
    rows = np.bincount(cells, np.ravel(weights) - upper, size) + np.bincount(cells + 1, upper, size)
    return rows.reshape(len(kev), len(KEV)).astype(np.float32)


class _Transport(NamedTuple):
    """Matrices from a photon's energy to another energy, each row adding up to 1."""

    scattered: np.ndarray  # After one collision.
    backscattered: np.ndarray
    diffused: np.ndarray  # After any number of them in concrete.
    peak: np.ndarray  # What a crystal keeps of a photon that it absorbs.
    continuum: np.ndarray  # And of one that scatters out of it.
    albedo: dict[str, np.ndarray]  # By material: the chance that a collision leaves a photon.


@cache
def _transport() -> _Transport:
    def by_angle(kev: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _spread(kev, weights / weights.sum(axis=1, keepdims=True))

    after, chance = compton(KEV)
    albedo = {name: scattered_share(name, KEV).astype(np.float32) for name in (*SHIELDS, CRYSTAL)}
    once, same = by_angle(after, chance), np.eye(len(KEV), dtype=np.float32)
    # A quarter of the photons leave the ground after each collision.
    diffused = once @ np.linalg.inv(same - 0.75 * albedo["concrete"][:, None] * once)
    x_ray_escapes = (KEV > IODINE_EDGE_KEV) * 0.25 * (IODINE_EDGE_KEV / KEV) ** 1.5
    peak = _spread(KEV[:, None] - [0, IODINE_X_RAY_KEV], np.column_stack([1 - x_ray_escapes, x_ray_escapes]))
    # Those that scatter more than once fill the gap between the Compton edge and the peak.
    anywhere = by_angle(KEV[:, None] * (COSINES + 1) / 2, np.ones_like(chance))
    continuum = 0.85 * by_angle(KEV[:, None] - after, chance) + 0.15 * anywhere
    back = by_angle(after, chance * (COSINES < -0.2))
    return _Transport(once, back, diffused / diffused.sum(axis=1, keepdims=True), peak, continuum, albedo)


def _counted(emitted: np.ndarray, setup: Setup, windows: Windows) -> np.ndarray:
    """Draw × window: the counts from these photons, to a common factor."""
    ways = _transport()

    def opacity(material: str) -> np.ndarray:
        return mass_attenuation(material, KEV).astype(np.float32)

    rows = setup.shield.ravel()
    shield, albedo = (np.array([*map(of, SHIELDS)])[rows] for of in (opacity, ways.albedo.get))
    # The thickness is for the photons that carry the energy, so no shield hides all but the faintest line.
    energy = emitted * KEV.astype(np.float32) ** 2
    typical = energy.sum(axis=-1, keepdims=True) / np.sum(energy / shield, axis=-1, keepdims=True)
    paths = np.float32(setup.thickness) * shield / typical + np.float32(1e-6)
    collides, photons = -np.expm1(-paths), emitted * np.exp(-paths.clip(max=40))
    inside, escapes = emitted * collides, collides / paths  # A scattered photon starts at a random depth.
    for _ in range(3):
        inside = (inside * albedo) @ ways.scattered
        photons, inside = photons + inside * escapes, inside * (1 - escapes)
    bounces = photons * ways.albedo["concrete"]
    photons = photons + np.float32(setup.backscatter) * (bounces @ ways.backscattered)
    photons = photons + np.float32(setup.room_scatter) * (bounces @ ways.diffused)

    paths = np.float32(setup.crystal * CRYSTAL_DENSITY) * opacity(CRYSTAL)
    hits = photons * np.exp(-np.float32(setup.capsule) * opacity("iron")) * -np.expm1(-paths)
    leaves = np.exp(-(np.float32(setup.capture) * paths).clip(max=40)) @ ways.scattered.T
    lost = hits * ways.albedo[CRYSTAL] * leaves
    deposits = (hits - lost) @ ways.peak + lost @ ways.continuum
    smearing = _smearing(windows, len(setup.gain) > 1)
    grouped = deposits.reshape(-1, len(smearing), len(KEV)).swapaxes(0, 1)
    repeats = [
        grouped @ np.roll(smearing, turn, axis=0) for turn in range(REPEATS if len(rows) == SETUPS else 1)
    ]
    return np.swapaxes(repeats, 1, 2).reshape(-1, len(windows))


@lru_cache(maxsize=4)
def _smearing(windows: Windows, is_random: bool) -> np.ndarray:
    """Smearing × energy × window: the chance that a deposit is counted there."""
    setup = _random_setups() if is_random else TYPICAL
    centre = KEV * (setup.gain + setup.bend * np.log(KEV / 300)) + setup.offset
    sd = setup.resolution * np.sqrt(662 * KEV) / 2.355
    edges, ends = np.unique(windows, return_inverse=True)
    below = ndtr(((edges - centre[..., None]) / sd[..., None]).astype(np.float32))[..., ends.reshape(-1, 2)]
    return (below[..., 1] - below[..., 0]) * np.float32(expit(6 * (KEV / setup.threshold - 1)))[..., None]
