"""Small dense matrices by the hundred, one to each SIMD lane.

LAPACK spends microseconds on a 12 × 12 matrix before it does any arithmetic. With the batch on the last
axis, plain elimination vectorises across matrices instead. `jax.vmap` would move that axis to the front
at the first broadcast, so `across_lanes` holds it in place.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from radjax.runtime.devices import on_cpu


def across_lanes(kernel: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Turns a kernel with a last axis of lanes into a function of one item, whose `vmap` fills the lanes."""

    @jax.custom_batching.custom_vmap
    def stacked(items: Array) -> Array:
        # Fused into the kernel, the transpose would cost it its vector instructions.
        results = lax.optimization_barrier(kernel(jnp.moveaxis(items, 0, -1)))
        return jnp.moveaxis(results, -1, 0)

    @stacked.def_vmap
    def merge(size: int, batched: list[bool], items: Array) -> tuple[Array, bool]:
        results = stacked(items.reshape(-1, *items.shape[2:]))
        return results.reshape(size, -1, *results.shape[1:]), True

    return lambda item: stacked(item[None])[0]


def invert(matrices: Float[Array, "n n lane"], size: Int[Array, ""]) -> Float[Array, "n n lane"]:
    """Inverts symmetric positive definite matrices that equal the identity beyond row and column `size`.

    Gauss-Jordan elimination in place, which such matrices allow without pivoting.
    """

    def factors(k: Array, matrices: Array) -> tuple[Array, Array]:
        index = jnp.arange(len(matrices))[:, None]
        k = jnp.minimum(k, len(matrices) - 1)
        row, here = matrices[k], index == k
        # The column is the row again, with the sign turned in the part already eliminated. Shifting
        # both by the identity lets one rank-one update write the pivot's own row and column too.
        return jnp.where(index < k, -row, row) - here, (row + here) / row[k]

    def eliminate(k: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        # Carrying the next factors makes XLA store them, and so update the matrices in place.
        matrices, column, row = state
        matrices = matrices - column[:, None] * row
        return matrices, *factors(k + 1, matrices)

    # A GPU would wait for the host at every turn of a loop whose length it does not know.
    turns = size if on_cpu() else len(matrices)
    return lax.fori_loop(0, turns, eliminate, (matrices, *factors(jnp.asarray(0), matrices)))[0]
