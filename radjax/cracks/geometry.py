"""Which layouts of cracks are possible: all inside the unit disk, and no two with a point in common."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from radjax.cracks.forward.galerkin import AnyArray


def inside(ends: Float[AnyArray, "4 slot"]) -> Bool[AnyArray, " slot"]:
    """Whether each crack lies within the unit disk, which is convex, so its tips decide."""
    x1, y1, x2, y2 = ends
    return (x1**2 + y1**2 < 1) & (x2**2 + y2**2 < 1)


def crossing(ends: Float[AnyArray, "4 slot"]) -> Bool[AnyArray, "slot slot"]:
    """Whether crack i crosses or touches crack j, for i < j: each has a tip on both sides of the other."""
    xp = ends.__array_namespace__()
    x1, y1, x2, y2 = ends[:, :, None]
    first, second = ((x2 - x1) * (y.T - y1) - (y2 - y1) * (x.T - x1) for x, y in ((x1, y1), (x2, y2)))
    # Cracks on one line pass that test even when apart, so their bounding boxes must also overlap.
    reaches = (xp.maximum(x1, x2) >= xp.minimum(x1, x2).T) & (xp.maximum(y1, y2) >= xp.minimum(y1, y2).T)
    meets = (first * second <= 0) & reaches
    return meets & meets.T & ~np.tri(ends.shape[1], dtype=bool)


def allowed(
    x1: Float[Array, " slot"],
    y1: Float[Array, " slot"],
    x2: Float[Array, " slot"],
    y2: Float[Array, " slot"],
    live: Bool[Array, " slot"],
) -> Bool[Array, ""]:
    """Whether the live cracks lie inside the unit disk and keep clear of each other."""
    ends = jnp.stack([x1, y1, x2, y2])
    return jnp.all(inside(ends) | ~live) & ~jnp.any(crossing(ends) & live & live[:, None])
