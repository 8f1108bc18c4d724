"""Small operations on batches, each written in the form that XLA runs fastest.

`python -m benchmarks runtime` measures the gain of each, and `docs/performance.md` lists them.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from radjax.runtime.devices import on_cpu

MOST_CHAINED = 12  # Up to so many rows, a chain of vector selects beats a gather.


def spread(array: Array, batch: Array) -> Array:
    """`array` with one trailing axis of length 1 for each axis of `batch`."""
    return array.reshape(array.shape + (1,) * batch.ndim)


def fusion_barrier(tree: Any) -> Any:
    """`tree`, computed once. On a CPU, XLA would sooner work it out again in each loop that reads it.

    It also cuts a long formula into short loops, of which the processor can overlap several turns.
    """
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
    return jax.lax.optimization_barrier(tree) if is_traced and on_cpu() else tree


def unfused(function: Callable) -> Callable:
    """`function`, with its result behind that barrier, so that the formula itself need not mention it."""
    return wraps(function)(lambda *arguments: fusion_barrier(function(*arguments)))


def weighted_sum(weights: Array, terms: Array) -> Array:
    """With the terms worked out first: a sum that is fused with them takes one particle at a time."""
    return fusion_barrier(weights * terms).sum()


@jax.jit
def to_device(tree: Any) -> Any:
    """For many small arrays this is quicker than `jax.device_put`."""
    return tree


def solve_positive(matrix: Float[Array, "n n"], vector: Float[Array, " n"]) -> Float[Array, " n"]:
    """Gauss-Jordan on a positive definite system. For a batch of small ones it beats LAPACK."""

    def eliminate(j: Array, system: Array) -> Array:
        pivot_row = system[j] / system[j, j]
        return system - (system[:, j] - (jnp.arange(len(system)) == j))[:, None] * pivot_row

    return jax.lax.fori_loop(0, len(vector), eliminate, jnp.column_stack([matrix, vector]))[:, -1]


def total(array: Array) -> Array:
    """The sum over the first axis. XLA runs it twice as fast on a CPU when it is a product."""
    return apply(jnp.ones(len(array), array.dtype), array)


def apply(matrix: Array, array: Array) -> Array:
    """`matrix` times `array` over the array's first axis, never in a GPU's reduced precision."""
    return jax.lax.dot_general(matrix, array, (((matrix.ndim - 1,), (0,)), ((), ())), precision="highest")


def select(condition: Bool[Array, "*batch"], if_true: Any, if_false: Any) -> Any:
    """Choose between two trees, particle by particle."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def loop_up_to[Carry](
    turns: Int[Array, ""], most: int, body: Callable[[Array, Carry], Carry], carry: Carry
) -> Carry:
    """`fori_loop(0, turns, body, carry)`, for a number of turns that is traced and at most `most`.

    A GPU would wait for the host at every turn of a loop whose length it does not know. So it takes all
    `most` turns, and throws away what the surplus ones compute.
    """
    if on_cpu():
        return jax.lax.fori_loop(jnp.int32(0), turns, body, carry)

    def turn(carry: Carry, index: Array) -> tuple[Carry, None]:
        return select(index < turns, body(index, carry), carry), None

    return jax.lax.scan(turn, carry, jnp.arange(most, dtype=jnp.int32))[0]


def map_over(function: Callable, stacked: Any) -> Any:
    """Side by side on a GPU. A CPU takes them in turn, so that none waits for the slowest to end."""
    return jax.lax.map(function, stacked) if on_cpu() else jax.vmap(function)(stacked)


def take_rows(array: Float[Array, "row *batch"], rows: Int[Array, "*more"]) -> Array:
    """Each particle's own row of `array`, or the nearest that there is. `rows` broadcasts against one."""
    if len(array) > MOST_CHAINED:
        shape = jnp.broadcast_shapes(rows.shape, array.shape[1:])
        many = array.reshape(len(array), *[1] * (len(shape) + 1 - array.ndim), *array.shape[1:])
        return jnp.take_along_axis(many, jnp.broadcast_to(rows, shape)[None], axis=0, mode="clip")[0]
    first = jnp.broadcast_to(array[0], jnp.broadcast_shapes(rows.shape, array.shape[1:]))
    return reduce(lambda chosen, i: jnp.where(rows >= i, array[i], chosen), range(1, len(array)), first)


def take_last(values: Any, indices: Any) -> Any:
    """`values[..., indices]`, in JAX or NumPy. The indices are the same for every particle.

    Under `vmap`, XLA would transpose the batch to gather its rows, and back again for each use.
    """
    return _take_flat(values, indices) if isinstance(values, jax.Array) else values[..., indices]


@jax.custom_jvp
@jax.custom_batching.custom_vmap
def _take_flat(values: Array, indices: Array) -> Array:
    starts = jnp.arange(0, values.size, values.shape[-1]).reshape(*values.shape[:-1], 1)
    return values.ravel().at[starts + indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


_take_flat.defjvps(lambda tangent, _, values, indices: _take_flat(tangent, indices), None)


@_take_flat.fun.def_vmap  # type: ignore[attr-defined]
def _take_from_batch(size: int, is_batched: list[bool], values: Array, indices: Array) -> tuple[Array, bool]:
    if is_batched[1]:
        return jax.vmap(partial(jnp.take, axis=-1), (0 if is_batched[0] else None, 0))(values, indices), True
    return _take_flat(values, indices), True


def least_row(array: Float[Array, "row *batch"]) -> Int[Array, "*batch"]:
    """`argmin` over the first axis, which XLA's own would take one particle at a time."""
    least, row = array[0], jnp.zeros(array.shape[1:], jnp.int32)
    for i in range(1, len(array)):
        least, row = jnp.minimum(array[i], least), jnp.where(array[i] < least, i, row)
    return row


def join(trees: Sequence, axis: int = -1) -> Any:
    """Trees of one structure as one, with their leaves end to end in NumPy."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *trees)


def pick(uniform: Array, choices: Array | int) -> Int[Array, "*batch"]:
    """One of `0 .. choices - 1` with equal chances, from a uniform number."""
    return jnp.minimum((uniform * choices).astype(jnp.int32), choices - 1)


def log(x: Any) -> Any:
    """The logarithm, in JAX or NumPy as `x` is."""
    return quick_log(x) if isinstance(x, jax.Array) else np.log(x)


def sqrt(x: Any) -> Any:
    """The square root, in JAX or NumPy as `x` is. XLA takes ten times as long over a power of a half."""
    return jnp.sqrt(x) if isinstance(x, jax.Array) else np.sqrt(x)


@jax.custom_jvp
def quick_log(x: Array) -> Array:
    """The logarithm of positive numbers, to two units in the last place. NaN and infinity give NaN.

    With x = 2ᵉ (1 + f), a minimax polynomial gives log(1 + f). Its terms go in pairs (Estrin's scheme),
    because XLA's own logarithm spends most of its time waiting on one long chain of products.
    """
    if x.dtype != jnp.float32:
        return jnp.log(x)
    bits = jax.lax.bitcast_convert_type(x, jnp.int32)
    exponent = (bits - 0x3F3504F3) >> 23  # Those are the bits of √½, the least that 1 + f can be.
    f = jax.lax.bitcast_convert_type(bits - (exponent << 23), jnp.float32) - 1
    square = f * f
    low = (0.3333395 * f - 0.49999992) + square * (0.19962072 * f - 0.25001755)
    high = (0.14917979 * f - 0.16570508) + square * (0.087348274 * f - 0.14307522)
    return (f + 0.69314718 * exponent.astype(x.dtype) + 0 * x) + square * (low + square * square * high)


quick_log.defjvps(lambda tangent, _, x: tangent / x)
