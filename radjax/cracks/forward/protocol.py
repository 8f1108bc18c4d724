"""Which electrodes drive and which sense, in the form that the solver reads."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from radjax.cracks.forward.galerkin import AnyArray


class Protocol(NamedTuple):
    """The rows of a voltage table without their voltages. A pytree: pass it to jitted code as data."""

    electrodes: Float[AnyArray, "2 electrode"]
    """x and y, on the unit circle, of the electrodes that some row uses."""
    patterns: Float[AnyArray, "electrode pattern"]
    """Each distinct way to drive a unit current: +1 at the source and −1 at the sink."""
    drives: Int[AnyArray, "2 pattern"]
    """The same, as the numbers of its source and its sink."""
    plus: Int[AnyArray, " row"]
    minus: Int[AnyArray, " row"]
    """Where each row finds its two potentials in the flattened (pattern, electrode) array."""
    current: Float[AnyArray, " row"]

    @classmethod
    def from_rows(cls, angles: ArrayLike, rows: ArrayLike, current: ArrayLike = 1.0) -> "Protocol":
        """From angles in radians and rows of source, sink, plus and minus that count from 0."""
        used, rows = np.unique(rows, return_inverse=True)
        angles, rows = np.asarray(angles, dtype=float)[used], rows.reshape(-1, 4)
        drives, pattern = np.unique(rows[:, :2], axis=0, return_inverse=True)
        source, sink = np.eye(len(angles))[drives.T]
        plus, minus = (pattern.ravel() * len(angles) + rows[:, 2:].T).astype(np.int32)
        electrodes = np.stack([np.cos(angles), np.sin(angles)])
        return cls(
            electrodes,
            (source - sink).T,
            drives.T.astype(np.int32),
            plus,
            minus,
            np.full(len(rows), current, float),
        )

    def driven(self, couplings: Float[AnyArray, "*term electrode"]) -> Float[AnyArray, "*term pattern"]:
        """`couplings @ patterns`, which has only two terms."""
        source, sink = (couplings.take(which, axis=-1, mode="clip") for which in self.drives)
        return source - sink

    def differences(
        self, potentials: Float[AnyArray, "pattern electrode *more"]
    ) -> Float[AnyArray, " row *more"]:
        """U(plus) − U(minus) for each row."""
        flat = potentials.reshape(-1, *potentials.shape[2:])
        return flat[self.plus] - flat[self.minus]

    def crack_free_voltage(self) -> Float[np.ndarray, " row"]:
        """Each row's voltage on a sound disk of unit conductivity, in float64 on the host.

        A unit current gives the potential log(|z − sink| / |z − source|) / π. That is infinite at a
        driven electrode, so a row that touches one is NaN.
        """
        x, y = np.asarray(self.electrodes, dtype=float)
        patterns = np.asarray(self.patterns).T
        distance = np.hypot(x - x[:, None], y - y[:, None]) + np.eye(len(x))
        potentials = np.where(patterns == 0, patterns @ -np.log(distance) / np.pi, np.nan)
        return np.asarray(self.current) * self.differences(potentials)
