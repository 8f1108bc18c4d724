"""The random numbers of one step, drawn in a single call because each call is slow to compile."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from radjax.inference.arrays import stored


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
    uniform = stored(grid + jnp.finfo(grid.dtype).eps / 2)
    return Noise(uniform[:4], stored(2**0.5 * jax.lax.erf_inv(2 * uniform[5:] - 1)), uniform[4], key)


def make_key(*seeds: int) -> PRNGKeyArray:
    """A key from whole numbers of any size."""
    return as_key(key_words(*seeds))


def key_words(*seeds: int) -> np.ndarray:
    """The same as plain numbers, which can be saved and dealt to devices."""
    return np.random.SeedSequence(seeds).generate_state(2)


def as_key(words: Any) -> PRNGKeyArray:
    """Philox is twice as fast as the default on a CPU, but not every supported JAX can shard it."""
    return jax.random.wrap_key_data(words, impl="philox4x32" if jax.device_count() == 1 else "threefry2x32")
