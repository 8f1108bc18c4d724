"""Simulated voltage tables for known cracks."""

import warnings

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from radjax.cracks.electrodes import Electrodes, electrode_angles, real_array
from radjax.cracks.forward.galerkin import GAIN, Kind
from radjax.cracks.forward.protocol import Protocol
from radjax.cracks.geometry import crossing, inside
from radjax.cracks.measurements import ROLES, touches_drive
from radjax.cracks.order import choose_order, host_voltage_change
from radjax.errors import InputError

PAPER_CRACKS = (
    (0.5833, 0.0, 0.95, 0.0),
    (-0.4583, -0.4167, -0.1667, -0.4167),
    (-0.7083, -0.6667, -0.5833, -0.5417),
)
"""Table 2 of Andersen, Brooks and Hansen (2001)."""


def simulate_cracks(
    cracks: ArrayLike,
    *,
    electrodes: Electrodes = 60,
    patterns: int | ArrayLike = 12,
    current: float = 420.0,
    noise_variance: float = 0.25,
    kind: Kind = "insulating",
    radius: float = 1.0,
    seed: int = 0,
) -> pd.DataFrame:
    """A table of `source,sink,plus,minus,current,voltage` for a disk of unit conductivity.

    Every neighbouring pair of undriven electrodes is sensed.

    Args:
        cracks: A row of x1, y1, x2, y2 for each, in the units of `radius`. It may be empty.
        electrodes, kind, radius: As for `radjax.find_cracks`.
        patterns: A list of (source, sink), counting from 1; or a number, for the paper's pattern
            (51 to 9 of 60) turned that many times, evenly, around the disk.
        current: Of each pattern.
        noise_variance: Of the Gaussian noise on each voltage.
        seed: The same seed gives the same noise.

    Example:
        >>> table = radjax.simulate_cracks([(0.2, 0.1, 0.7, 0.4)], electrodes=16)
    """
    if kind not in GAIN:
        raise InputError(f"`kind` is {kind!r}; choose {' or '.join(GAIN)}.")
    for name, value, ok, wanted in (
        ("radius", radius, 0 < radius < np.inf, "a positive number"),
        ("current", current, 0 < abs(current) < np.inf, "a finite number other than 0"),
        ("noise_variance", noise_variance, 0 <= noise_variance < np.inf, "0 or a positive number"),
        ("seed", seed, isinstance(seed, int | np.integer) and seed >= 0, "a whole number, 0 or more"),
    ):
        if not ok:
            raise InputError(f"`{name}` is {value}; give {wanted}.")
    cracks, angles = _in_unit_disk(cracks, radius), electrode_angles(electrodes)
    rows = _rows(_drives(patterns, len(angles)), len(angles))
    protocol = Protocol.from_rows(angles, rows - 1, current)
    order, error = choose_order(cracks, protocol, 1e-7 * abs(current), kind=kind)
    if error > max(np.sqrt(noise_variance), 1e-3 * abs(current)):
        problem = (
            f"The cracks come so close to each other or to the edge that voltages may err by {error:.2g}"
        )
        warnings.warn(f"{problem}; widen the gaps.", stacklevel=2)
    voltage = protocol.crack_free_voltage() + host_voltage_change(cracks, protocol, order=order, kind=kind)
    noise = np.random.default_rng(seed).normal(0, np.sqrt(noise_variance), len(rows))
    return pd.DataFrame(rows, columns=ROLES).assign(current=float(current), voltage=voltage + noise)


def _in_unit_disk(cracks: ArrayLike, radius: float) -> Float[np.ndarray, "crack 4"]:
    given = real_array("cracks", cracks)
    if given.size and given.shape[-1:] != (4,) and given.shape[-2:] != (2, 2):
        raise InputError(f"cracks has shape {given.shape}; give x1, y1, x2, y2 for each crack.")
    scaled = given.reshape(-1, 4) / radius
    for i in np.flatnonzero(~inside(scaled.T)):
        raise InputError(f"crack {i + 1} is not inside the disk of radius {radius:g}; move or shorten it.")
    for i, j in np.argwhere(crossing(scaled.T)):
        raise InputError(f"cracks {i + 1} and {j + 1} cross or touch; move them apart.")
    return scaled


def _drives(patterns: int | ArrayLike, count: int) -> Int[np.ndarray, "pattern 2"]:
    if isinstance(patterns, int | np.integer) and patterns > 0:
        source = np.floor(count * (5 / 6 + np.arange(patterns) / int(patterns)) + 0.5).astype(int)
        return np.column_stack([source, source + round(0.3 * count)]) % count + 1
    drives = np.atleast_2d(real_array("patterns", patterns))
    if drives.shape[1:] != (2,):
        raise InputError("patterns cannot be read; give a positive whole number or pairs of source and sink.")
    for i, (source, sink) in enumerate(drives, start=1):
        if source == sink or not np.isin([source, sink], np.arange(1, count + 1)).all():
            raise InputError(f"pattern {i} is {source:g} to {sink:g}; give two electrodes from 1 to {count}.")
    return drives.astype(int)


def _rows(drives: Int[np.ndarray, "pattern 2"], count: int) -> Int[np.ndarray, "row 4"]:
    plus = np.arange(1, count + 1)
    senses = np.column_stack([plus, np.roll(plus, 1)])
    rows = np.column_stack([np.repeat(drives, count, axis=0), np.tile(senses, (len(drives), 1))])
    if touches_drive(rows).all():
        raise InputError("patterns leave no two neighbouring electrodes undriven; use more electrodes.")
    return rows[~touches_drive(rows)]
