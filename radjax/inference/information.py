"""The local quadratic picture of a likelihood, which scales both the search and the local steps."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from radjax.model.model import TracedModel
from radjax.model.position import Position
from radjax.runtime.arrays import apply
from radjax.runtime.devices import on_cpu

DIRECTIONS = 8  # Each block of so many derivatives works out the residuals again.


class Quadratic(NamedTuple):
    score: Float[Array, " n"]
    information: Float[Array, "n n"]
    residuals: Float[Array, " residual"]


def local_quadratic(
    model: TracedModel, place: Callable[[Array], Position], at: Float[Array, " n"], used: Array | None = None
) -> Quadratic:
    """The log-likelihood's gradient and Fisher information by the coordinates that `place` takes.

    Those that are not `used` may be left at zero.
    """
    residuals = model.spec.residuals
    if residuals is None:
        gradient = jax.jacfwd(lambda z: model.spec.log_likelihood(model.scene(place(z)), model.data))
        hessian, score = jax.jacfwd(lambda z: (gradient(z),) * 2, has_aux=True)(at)
        # Away from a mode some curvatures have the wrong sign; their size still gives the scale.
        curvatures, axes = jnp.linalg.eigh(jnp.nan_to_num(hessian))
        return Quadratic(score, apply(axes * jnp.abs(curvatures), axes.T), jnp.zeros(0))

    @partial(jax.vmap, out_axes=(None, 0))
    def along(direction: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda z: residuals(model.scene(place(z)), model.data).ravel(), (at,), (direction,))

    axes = jnp.eye(len(at), dtype=at.dtype)
    is_worth_skipping = used is not None and model.spec.is_costly and on_cpu()
    values, jacobian = _in_blocks(along, axes, used) if is_worth_skipping else along(axes)
    information = jnp.einsum("in,jn->ij", jacobian, jacobian, precision="highest")
    return Quadratic(-apply(jacobian, values), information, values)


def _in_blocks(along: Callable, axes: Array, used: Any) -> tuple[Array, Array]:
    """`along` a few of the used axes at a time, which also keeps its arrays in a CPU's cache."""
    order = jnp.argsort(~used)

    def fill(block: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        rows = order.take(block * DIRECTIONS + jnp.arange(DIRECTIONS), mode="clip")
        values, slopes = along(axes[rows])
        return values, so_far[1].at[rows].set(slopes)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(along, axes))
    blocks = jnp.maximum(-(-used.sum() // DIRECTIONS), 1)  # The residuals are wanted even if no axis is.
    return jax.lax.fori_loop(0, blocks, fill, blank)
