"""The local quadratic picture of a likelihood, which scales both the search and the local steps."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from radjax.model.model import TracedModel
from radjax.model.position import Position
from radjax.runtime.arrays import apply


class Quadratic(NamedTuple):
    score: Float[Array, " n"]
    information: Float[Array, "n n"]
    residuals: Float[Array, " residual"]


def local_quadratic(
    model: TracedModel, place: Callable[[Array], Position], at: Float[Array, " n"]
) -> Quadratic:
    """The log-likelihood's gradient and Fisher information by the coordinates that `place` takes."""
    residuals = model.spec.residuals
    if residuals is None:
        gradient = jax.jacfwd(lambda z: model.spec.log_likelihood(model.scene(place(z)), model.data))
        hessian, score = jax.jacfwd(lambda z: (gradient(z),) * 2, has_aux=True)(at)
        # Away from a mode some curvatures have the wrong sign; their size still gives the scale.
        curvatures, axes = jnp.linalg.eigh(jnp.nan_to_num(hessian))
        return Quadratic(score, apply(axes * jnp.abs(curvatures), axes.T), jnp.zeros(0))

    def along(direction: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda z: residuals(model.scene(place(z)), model.data).ravel(), (at,), (direction,))

    values, jacobian = jax.vmap(along, out_axes=(None, 0))(jnp.eye(len(at), dtype=at.dtype))
    information = jnp.einsum("in,jn->ij", jacobian, jacobian, precision="highest")
    return Quadratic(-apply(jacobian, values), information, values)
