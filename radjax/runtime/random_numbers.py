"""The random numbers of one step, drawn in a single call because each call is slow to compile."""

from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from radjax.runtime.arrays import fusion_barrier, quick_log

# A minimax fit of Φ⁻¹(u) / (2u - 1) as a ratio of polynomials in -log 4u(1 - u), highest power first.
# Its relative error is 1.3e-8 for u from 2^-25 to 1 - 2^-25.
ABOVE = (3.4442328501e-5, 9.1033583245e-4, 1.0978052424e-2, 8.4240958474e-2, 0.43339528195, 1.2533141533)
BELOW = (1.2939952301e-6, 1.7969347522e-4, 1.8748153439e-3, 3.2189675982e-2, 8.4000376478e-2, 1.0)


class Noise(NamedTuple):
    """Independent numbers for each particle, and a key for any others that a move needs."""

    uniform: Float[Array, "4 *batch"]
    normal: Float[Array, "coordinate *batch"]
    accept: Float[Array, "*batch"]
    key: PRNGKeyArray


def draw_noise(key: PRNGKeyArray, normals: int, batch: tuple[int, ...]) -> Noise:
    """Draw from `key`. A move that uses `Noise.key` must first fold a number into it."""
    grid = jax.random.uniform(key, (5 + normals, *batch))
    # Half a step keeps clear of 0, which would accept a hopeless proposal once in 2^23 tries.
    uniform = fusion_barrier(grid + jnp.finfo(grid.dtype).eps / 2)
    return Noise(uniform[:4], fusion_barrier(normal_quantile(uniform[5:])), uniform[4], key)


def normal_quantile(uniform: Array) -> Array:
    """Φ⁻¹ to within float32's rounding, several times faster than XLA's `erf_inv` on a CPU."""
    if uniform.dtype != jnp.float32:
        return 2**0.5 * jax.lax.erf_inv(2 * uniform - 1)
    depth = fusion_barrier(-quick_log(4 * uniform * (1 - uniform)))
    above, below = (reduce(lambda value, term: value * depth + term, terms) for terms in (ABOVE, BELOW))
    return (2 * uniform - 1) * above / below


def make_key(*seeds: int) -> PRNGKeyArray:
    """A key from whole numbers of any size."""
    return as_key(key_words(*seeds))


def key_words(*seeds: int) -> np.ndarray:
    """The same as plain numbers, which can be saved and sent to devices."""
    return np.random.SeedSequence(seeds).generate_state(2)


def as_key(words: Any) -> PRNGKeyArray:
    """Philox is faster than JAX's default generator on a CPU."""
    return jax.random.wrap_key_data(words, impl="philox4x32")
