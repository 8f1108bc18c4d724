"""The forward solver: what cracks do to the voltages of a unit disk of unit conductivity.

`forward.galerkin` derives the system, S c = B j. This module solves it in JAX, for one particle,
and supplies its derivative. Voltages scale as 1 / conductivity and do not depend on the disk's radius.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from radjax.cracks.forward.batched_linalg import across_lanes, invert
from radjax.cracks.forward.galerkin import GAIN, Kind, contract, couplings, interactions, system
from radjax.cracks.forward.protocol import Protocol
from radjax.runtime.arrays import fusion_barrier

Ends = Float[Array, "4 slot"]


@partial(jax.jit, static_argnames=("order", "kind"))
def voltage_change(
    x1: Float[Array, " slot"],
    y1: Float[Array, " slot"],
    x2: Float[Array, " slot"],
    y2: Float[Array, " slot"],
    live: Bool[Array, " slot"],
    protocol: Protocol,
    *,
    order: int = 6,
    kind: Kind = "insulating",
) -> Float[Array, " row"]:
    """What the live cracks add to `protocol.crack_free_voltage()`, row by row.

    Crack i runs from (x1[i], y1[i]) to (x2[i], y2[i]) and has `order` unknowns; see `choose_order`. The
    result means something only for cracks that `geometry.allowed` accepts. It is differentiable in the
    end points, in either mode; the electrodes' positions are data, and have no derivative.
    """
    # A dead slot becomes a crack of zero length, which couples to nothing.
    ends = jnp.where(live, jnp.stack([x1, y1, x2, y2]), 0.0)
    return GAIN[kind] * protocol.current * _response(ends, protocol, order, kind)


def _inverse(ends: Ends, order: int, kind: Kind) -> Float[Array, "term term"]:
    """S⁻¹, which serves every pattern."""

    @across_lanes
    def kernel(ends: Array) -> Array:
        # Trailing slots that are dead throughout the batch need no elimination.
        used = jnp.max(jnp.arange(1, ends.shape[1] + 1) * ends.any(axis=(0, 2)))
        return invert(system(ends, order, kind), used * order)

    return kernel(ends)


@partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def _response(ends: Ends, protocol: Protocol, order: int, kind: Kind) -> Float[Array, " row"]:
    """Bᵀ S⁻¹ B between each row's driving and sensing electrodes."""
    b = fusion_barrier(couplings(ends, protocol.electrodes, order, kind)).reshape(-1, len(protocol.patterns))
    driven = contract("mn,np->mp", _inverse(ends, order, kind), protocol.driven(b))
    return protocol.differences(contract("np,ne->pe", driven, b))


def _slopes(
    ends: Ends, protocol: Protocol, order: int, kind: Kind
) -> tuple[Float[Array, "slot 4 order electrode"], Float[Array, "slot 4 order term"]]:
    """How each crack's own rows of B and of S change with its four coordinates."""
    # Tangents start from `zeros_like` so that, under `shard_map`, they vary over devices as `ends` does.
    slots, directions = ends.shape[1], np.eye(4, dtype=ends.dtype)

    def coupling_slope(direction: Array) -> Array:
        of_ends = partial(couplings, electrodes=protocol.electrodes, order=order, kind=kind)
        return jax.jvp(of_ends, (ends,), (jnp.zeros_like(ends) + direction[:, None],))[1]

    @across_lanes
    def system_slope(ends: Array) -> Array:
        i, k, j = np.indices((slots, 4, slots)).reshape(3, -1)
        of_ends = partial(interactions, others=ends[:, j], same=i == j, order=order, kind=kind)
        direction = jnp.zeros_like(ends[:, i]) + directions[:, k, None]
        blocks = jax.jvp(of_ends, (ends[:, i],), (direction,))[1].reshape(order, order, slots, 4, slots, -1)
        return contract("mnikjl->ikmjnl", blocks).reshape(slots, 4, order, slots * order, -1)

    return jax.vmap(coupling_slope, out_axes=1)(jnp.asarray(directions)), system_slope(ends)


@_response.defjvp
def _response_jvp(
    order: int, kind: Kind, primals: tuple[Ends, Protocol], tangents: tuple[Ends, Protocol]
) -> tuple[Array, Array]:
    """Forms the whole Jacobian at once, so `jacfwd` does not solve again for every coordinate.

    Moving one crack changes its rows of B, and its rows and columns of S. Let C = S⁻¹ B, and let
    F = dB − dS C count the rows only. Since S is symmetric, d(Bᵀ S⁻¹ B) = Cᵀ F + Fᵀ C, and the sums run
    over the terms of that crack alone.
    """
    ends, protocol = primals
    b = couplings(ends, protocol.electrodes, order, kind).reshape(-1, len(protocol.patterns))
    c = contract("mn,ne->me", _inverse(ends, order, kind), b)
    db, ds = _slopes(ends, protocol, order, kind)
    force = db - contract("skmn,ne->skme", ds, c)
    own = jnp.broadcast_to(c.reshape(len(force), 1, order, -1), force.shape)
    driven = contract("ne,ep->np", c, protocol.patterns)
    driven_force = contract("skme,ep->skmp", force, protocol.patterns)
    driven_own = jnp.broadcast_to(driven.reshape(len(force), 1, order, -1), driven_force.shape)
    # Both terms in one product. The barrier makes XLA transpose its small operand, not its large one.
    left = lax.optimization_barrier(jnp.concatenate([driven_own, driven_force], axis=2).swapaxes(2, 3))
    slopes = contract("skpm,skme->skpe", left, jnp.concatenate([force, own], axis=2))
    jacobian = protocol.differences(slopes.reshape(ends.size, *slopes.shape[2:]).transpose(1, 2, 0))
    value = protocol.differences(contract("np,ne->pe", driven, b))
    return value, contract("rk,k->r", jacobian, tangents[0].T.ravel())
