"""A survey as arrays, in the form that the radiation model takes in JAX and in NumPy alike."""

from collections.abc import Mapping
from itertools import count
from typing import Any, NamedTuple

from radjax.radiation.model.bands import Bands
from radjax.radiation.model.layout.predecessors import Predecessors
from radjax.radiation.model.layout.track import Track

Column = Any
"""A JAX or NumPy array whose last axis runs over the readings."""

WINDOW = -2  # An axis of length 1 in counts and in whatever predicts them, for the one gross window.


class Readings(NamedTuple):
    """Readings in the model's coordinates, padded with rows of zero weight.

    `counts`, `efficiency` and `background` are gross, and have the shape 1 × reading.
    The other fields have one entry for each reading.
    """

    x: Column
    y: Column
    height_squared: Column  # Of the detector above the sources, in m².
    exposure: Column  # Seconds.
    weight: Column  # 1 for a reading and 0 for padding.
    counts: Column
    efficiency: Column  # Counts a second from a source of unit strength 1 m away.
    background: Column  # Counts a second; 1 where the rate is inferred.
    # The relative variances of the last two, beyond the model error that all readings share.
    efficiency_variance: Column = 0.0
    background_variance: Column = 0.0
    log_relative_background: Column | None = None  # Where a detector's background tells of its efficiency.
    estimates: Any = None  # Of the sources' count rate, under the Gaussian likelihood.
    detector: Column | None = None  # From 0, where further detectors have parameters of their own.
    track: Track | None = None
    predecessors: Predecessors | None = None  # Where readings have errors in common.
    bands: Bands | None = None  # Where they have spectra.
    log_odd_spectrum: Column = None  # See `radjax.radiation.model.noise.spectral`.


class Arriving(NamedTuple):
    """The sources' photons at each reading, averaged over the sources by their rates there."""

    shares: list[Column]  # Of each band, before the air has acted.
    distance: Column


class Expectation(NamedTuple):
    """The expected counts by origin, each as window × reading after any axes of draws."""

    signal: Column
    background: Column
    variance: Column = 0.0  # What doubt of the detector's position adds: the sum of the slopes' squares.
    # The change in the counts for one sd of that doubt: along x, along y, whichever way the fix is off,
    # and last, where the carrier casts a shadow, in the heading.
    slopes: list[Column] | None = None
    spectrum: Arriving | None = None


def by_detector(name: str, first: Any, readings: Readings, shared: Mapping[str, Any]) -> Column:
    """For each reading, `first` if the first detector took it, and else `name_2`, `name_3`, and so on."""
    values = first
    for number in count(2):
        if readings.detector is None or f"{name}_{number}" not in shared:
            break
        values = values + (readings.detector == number - 1) * (shared[f"{name}_{number}"] - first)
    return values


def padded_size(rows: int, is_slow_to_compile: bool) -> int:
    """The next of a few sizes, so that surveys of similar size share one compiled program."""
    grain = max(2 ** ((rows - 1).bit_length() - (2 if is_slow_to_compile else 3)), 32)
    return -(-rows // grain) * grain
