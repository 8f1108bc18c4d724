"""`jax.vmap` that keeps the batch on the last axis of every intermediate array.

JAX moves the batch to the front as soon as a batched array meets an unbatched one. A likelihood of
readings × slots then has its few slots innermost, where a CPU's vector instructions cannot be filled.
Here the function is traced for one particle, and each of its operations is batched by itself.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn, Literal
from jaxtyping import Array

from radjax.runtime.arrays import fusion_barrier

# The operations that broadcast their operands. Those of one operand leave the batch where it is.
BROADCASTING = {"add", "sub", "mul", "div", "rem", "pow", "atan2", "max", "min", "clamp", "select_n"}
BROADCASTING |= {"and", "or", "xor", "eq", "ne", "lt", "le", "gt", "ge"}
CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}  # With the parameter that holds their program.
EXTREMES = {"argmin": jnp.min, "argmax": jnp.max}
MOST_UNROLLED = 16  # XLA's own `argmin` over more rows takes one particle at a time, and ten times as long.


class _Value(NamedTuple):
    array: Array
    is_batched: bool


def vmap_last(function: Callable[[Any], Array]) -> Callable[[Any], Array]:
    """The same values as `jax.vmap(function, in_axes=-1, out_axes=-1)`, from one tree to one array.

    It drops custom derivatives, and so is not for use under a gradient.
    """

    def mapped(tree: Any) -> Array:
        leaves = jax.tree.leaves(tree)
        one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[:-1], leaf.dtype), tree)
        program, size = jax.make_jaxpr(function)(one), leaves[0].shape[-1]
        (outcome,) = _evaluate(program, [_Value(leaf, True) for leaf in leaves], size)
        return _spread(outcome, program.out_avals[0].shape, size)

    return mapped


def _evaluate(program: Any, arguments: list[_Value], size: int) -> list[_Value]:
    jaxpr = program.jaxpr
    known = dict(zip(jaxpr.invars, arguments, strict=True))
    known |= {name: _Value(array, False) for name, array in zip(jaxpr.constvars, program.consts, strict=True)}

    def read(atoms: list) -> list[_Value]:
        return [_Value(atom.val, False) if isinstance(atom, Literal) else known[atom] for atom in atoms]

    for step in jaxpr.eqns:
        known.update(zip(step.outvars, _apply(step, read(step.invars), size), strict=True))
    return read(jaxpr.outvars)


def _apply(step: JaxprEqn, operands: list[_Value], size: int) -> list[_Value]:
    like: Any = step.outvars[0].aval if step.outvars else None
    name, arrays = step.primitive.name, [operand.array for operand in operands]

    def bind(*arrays: Array) -> list[Array]:
        outcome = step.primitive.bind(*arrays, **step.primitive.get_bind_params(step.params))
        return outcome if step.primitive.multiple_results else [outcome]

    if not any(operand.is_batched for operand in operands):
        return [_Value(array, False) for array in bind(*arrays)]
    if name in CALLS:
        return _evaluate(step.params[CALLS[name]], operands, size)
    if name in BROADCASTING:
        outcome = bind(*(_spread(operand, like.shape, size) for operand in operands))
    elif name == "broadcast_in_dim":
        kept = (*step.params["broadcast_dimensions"], like.ndim)
        outcome = [jax.lax.broadcast_in_dim(arrays[0], (*like.shape, size), kept)]
    elif name == "concatenate":
        pieces = zip(operands, step.invars, strict=True)
        outcome = bind(*(_spread(operand, own.aval.shape, size) for operand, own in pieces))  # type: ignore[attr-defined]
    elif name in EXTREMES and arrays[0].shape[axis := step.params["axes"][0]] > MOST_UNROLLED:
        outcome = [_first_extreme(EXTREMES[name], arrays[0], axis).astype(like.dtype)]
    elif name == "dot_general" and _is_short_product(step, operands):
        outcome = [(arrays[0] * arrays[1]).sum(axis=-2, dtype=like.dtype)]
    else:
        axes = tuple(-1 if operand.is_batched else None for operand in operands)
        outcome = jax.vmap(bind, in_axes=axes, out_axes=-1)(*arrays)
    return [_Value(array, True) for array in outcome]


def _spread(value: _Value, shape: tuple[int, ...], size: int) -> Array:
    """What grows is worked out first, or else XLA would do that again for each of its copies."""
    array, whole = value.array if value.is_batched else jnp.expand_dims(value.array, -1), (*shape, size)
    grows = value.is_batched and array.shape != whole
    return jnp.broadcast_to(fusion_barrier(array) if grows else array, whole)


def _first_extreme(extreme: Callable, array: Array, axis: int) -> Array:
    array = fusion_barrier(array)
    is_extreme = (array == extreme(array, axis, keepdims=True)) | jnp.isnan(array)
    return jnp.where(is_extreme, jax.lax.broadcasted_iota(jnp.int32, array.shape, axis), 2**31 - 1).min(axis)


def _is_short_product(step: JaxprEqn, operands: list[_Value]) -> bool:
    """Whether this is `matrix @ vector`, both the particle's own. XLA would multiply particle by particle."""
    matrix, vector = (operand.array for operand in operands)
    is_plain = step.params["dimension_numbers"] == (((jnp.ndim(matrix) - 2,), (0,)), ((), ()))
    return all(operand.is_batched for operand in operands) and vector.ndim == 2 and is_plain
