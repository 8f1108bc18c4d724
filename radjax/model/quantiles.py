"""Every prior as a table of quantiles, so that the samplers see only standard normals.

A parameter with distribution function F is held as the latent number z with F(value) = Φ(z).
A draw from any prior is then a normal draw, its precision is the identity, and no step can
leave its support. The tables are data, so changing a prior compiles nothing.

Values are interpolated linearly between knots 1/256 apart in z. That bends a prior's density by
about half a percent within a cell, keeps each cell's mass exact, and cuts its tails at 1e-15.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import ndtr

from radjax.runtime.arrays import fusion_barrier

REACH, KNOTS_PER_UNIT = 8, 256
KNOTS = np.linspace(-REACH, REACH, 2 * REACH * KNOTS_PER_UNIT + 1)
PROBABILITIES = ndtr(KNOTS)


def to_values(tables: Any, rows: np.ndarray, latent: Any) -> Any:
    """The value of `latent[i]` under the prior `tables[rows[i]]`, in JAX or NumPy."""
    scaled = latent.clip(-REACH, REACH - 1e-3) * KNOTS_PER_UNIT
    cell = latent.__array_namespace__().floor(scaled)
    middle = (rows * len(KNOTS) + REACH * KNOTS_PER_UNIT).astype(np.int32)
    index = fusion_barrier(cell.astype(np.int32) + middle.reshape(-1, *[1] * (latent.ndim - 1)))
    low, high = (tables.ravel().take(index + side, mode="clip") for side in (0, 1))
    return low + (scaled - cell) * (high - low)


def to_latent(table: Float[Array, " knot"], value: Array) -> tuple[Array, Array]:
    """The latent number of a value and d value / d latent there. NaN outside the prior's range."""
    cell = jnp.clip(jnp.searchsorted(table, value) - 1, 0, len(KNOTS) - 2)
    low, high = table[cell], table[cell + 1]
    latent = (cell - REACH * KNOTS_PER_UNIT + (value - low) / (high - low)) / KNOTS_PER_UNIT
    return jnp.where((value > low) & (value <= high), latent, jnp.nan), (high - low) * KNOTS_PER_UNIT


def to_start(table: np.ndarray, values: Any) -> np.ndarray:
    """Latent numbers to climb from, on the host: those of `values`, kept off the prior's ends."""
    return np.interp(values, table, KNOTS).clip(-4.5, 4.5)
