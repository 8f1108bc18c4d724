"""Every prior as a table of quantiles, so that the samplers see only standard normals.

A parameter with distribution function F is held as the latent number z with F(value) = Φ(z).
A draw from any prior is then a normal draw, its precision is the identity, and no step can
leave its support. The tables are data, so changing a prior compiles nothing.

Values are interpolated linearly between knots 1/256 apart in z. That bends a prior's density by
about half a percent within a cell, keeps each cell's mass exact, and cuts its tails at 1e-15.
"""

from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpyro.distributions import Distribution, biject_to
from scipy.special import ndtr, ndtri

from radjax.errors import InputError

REACH, KNOTS_PER_UNIT = 8, 256
KNOTS = np.linspace(-REACH, REACH, 2 * REACH * KNOTS_PER_UNIT + 1)
_PROBABILITIES = ndtr(KNOTS)


def tabulate(prior: Distribution, what: str) -> np.ndarray:
    """The prior's quantiles at the knots, one row for each element of its batch shape."""
    leaves, structure = jax.tree.flatten(prior)
    table = _tabulate(
        structure, tuple((np.shape(leaf), np.asarray(leaf, float).tobytes()) for leaf in leaves)
    )
    if not (
        np.all(np.abs(table) < 1e37) and np.all(np.diff(table[:, ::KNOTS_PER_UNIT]) >= 0) and np.ptp(table)
    ):
        raise InputError(f"{what} is impossible or too extreme for single precision; check its parameters.")
    return table


def to_values(tables: Any, rows: np.ndarray, latent: Any) -> Any:
    """The value of `latent[i]` under the prior `tables[rows[i]]`, in JAX or NumPy."""
    scaled = latent.clip(-REACH, REACH - 1e-3) * KNOTS_PER_UNIT
    cell = latent.__array_namespace__().floor(scaled)
    middle = (rows * len(KNOTS) + REACH * KNOTS_PER_UNIT).astype(np.int32)
    index = cell.astype(np.int32) + middle.reshape(-1, *[1] * (latent.ndim - 1))
    low, high = (tables.ravel().take(index + side, mode="clip") for side in (0, 1))
    return low + (scaled - cell) * (high - low)


def to_latent(table: Float[Array, " knot"], value: Array) -> tuple[Array, Array]:
    """The latent number of a value and d value / d latent there. NaN outside the prior's range."""
    cell = jnp.clip(jnp.searchsorted(table, value) - 1, 0, len(KNOTS) - 2)
    low, high = table[cell], table[cell + 1]
    latent = (cell - REACH * KNOTS_PER_UNIT + (value - low) / (high - low)) / KNOTS_PER_UNIT
    return jnp.where((value > low) & (value <= high), latent, jnp.nan), (high - low) * KNOTS_PER_UNIT


@lru_cache(maxsize=256)
def _tabulate(structure: Any, leaves: tuple) -> np.ndarray:
    prior = jax.tree.unflatten(structure, [np.frombuffer(data).reshape(shape) for shape, data in leaves])
    with jax.enable_x64(True):
        try:
            table = np.asarray(_inverse_cdf(prior, _PROBABILITIES))
        except (NotImplementedError, ImportError):  # NumPyro lacks some, and borrows others.
            table = _by_quadrature(prior)[:, None] if not prior.batch_shape else np.full((1, 1), np.nan)
    return np.ascontiguousarray(table.T)


@jax.jit
def _inverse_cdf(prior: Distribution, probabilities: Array) -> Array:
    base = getattr(prior, "base_dist", prior) if type(prior).__name__ == "ExpandedDistribution" else prior
    quantiles = base.icdf(probabilities.reshape(-1, *[1] * len(prior.batch_shape)))
    return jnp.broadcast_to(quantiles, (len(KNOTS), *prior.batch_shape)).reshape(len(KNOTS), -1)


@jax.jit
def _stretched_density(prior: Distribution, grid: Array) -> tuple[Array, Array]:
    """Values and log density on an axis that covers the whole support, however heavy the tails."""
    transform, free = biject_to(prior.support), jnp.sinh(grid)
    values = transform(free)
    log_density = (
        prior.log_prob(values) + transform.log_abs_det_jacobian(free, values) + jnp.log(jnp.cosh(grid))
    )
    return values, jnp.where(jnp.isfinite(log_density), log_density, -jnp.inf)


def _by_quadrature(prior: Distribution) -> np.ndarray:
    low, high, points = -40.0, 40.0, 2**15
    for _ in range(3):  # Zoom in on where the mass is.
        grid = np.linspace(low, high, points)
        values, log_density = map(np.asarray, _stretched_density(prior, grid))
        low, high = grid[
            np.clip(np.flatnonzero(log_density >= log_density.max() - 45)[[0, -1]] + [-1, 1], 0, points - 1)
        ]
    density = np.exp(log_density)
    cells = (density[1:] + density[:-1]) / 2 * (grid[1] - grid[0])
    if not abs(cells.sum() - 1) < 1e-3:
        return np.full(len(KNOTS), np.nan)
    # Each tail is summed from its own end, where 1 - F would lose every digit.
    below, above = np.cumsum(cells)[:-1] / cells.sum(), np.cumsum(cells[::-1])[::-1][1:] / cells.sum()
    latent = np.where(below < 0.5, 1, -1) * ndtri(np.maximum(np.minimum(below, above), 1e-300))
    return np.interp(KNOTS, latent, values[1:-1])
