"""Solves on the host, in float64 and without compiling, and so finds the order that given cracks need."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from radjax.cracks.forward.galerkin import GAIN, Kind, couplings, system
from radjax.cracks.forward.protocol import Protocol

# Few rungs, because each order that the sampler uses is a new compilation.
ORDERS = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)


class Order(NamedTuple):
    """The number of terms for each crack, and the error that it leaves, in the units of the voltages."""

    order: int
    error: float


def host_voltage_change(
    cracks: ArrayLike, protocol: Protocol, *, order: int, kind: Kind = "insulating"
) -> Float[np.ndarray, " row"]:
    """`solver.voltage_change` in NumPy, for rows of x1, y1, x2, y2."""
    ends = np.asarray(cracks, dtype=float).reshape(-1, 4).T
    protocol = Protocol(*(np.asarray(field) for field in protocol))
    if not ends.size:
        return np.zeros(len(protocol.current))
    b = couplings(ends, protocol.electrodes, order, kind).reshape(-1, len(protocol.patterns))
    driven = np.linalg.solve(system(ends[..., None], order, kind)[..., 0], b @ protocol.patterns)
    return GAIN[kind] * protocol.current * protocol.differences(driven.T @ b)


def choose_order(
    cracks: ArrayLike, protocol: Protocol, tolerance: float, *, kind: Kind = "insulating", highest: int = 64
) -> Order:
    """The lowest order, up to `highest`, whose error for these cracks is within `tolerance`.

    The error is the root of the sum of squares over all rows. If it is a tenth of the noise's standard
    deviation, no estimate moves by more than about a tenth of its own, however many rows there are.
    Cracks that nearly touch converge unevenly, so each order is compared with the next two. If none is
    good enough the highest is returned, and its `error` shows by how much it misses.
    """
    change = cache(lambda order: host_voltage_change(cracks, protocol, order=order, kind=kind))
    for order, *finer in zip(ORDERS, ORDERS[1:], ORDERS[2:], strict=False):
        error = max(float(np.linalg.norm(change(order) - change(other))) for other in finer)
        if error <= tolerance or finer[0] > highest:
            break
    return Order(order, error)
