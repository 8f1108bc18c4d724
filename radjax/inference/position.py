"""Where a particle is: a fixed number of slots, of which the first `count` are live.

Every array may carry trailing batch axes. With the particles last, each operation is a plain
loop over contiguous numbers, and the same code moves one particle or a million.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Position(NamedTuple):
    """Latent coordinates, standard normal under the prior. The order of live slots means nothing."""

    components: Float[Array, "slot parameter *batch"]
    shared: Float[Array, "shared *batch"]
    count: Int[Array, "*batch"]  # type: ignore[assignment]

    @property
    def slots(self) -> Int[Array, "slot *one"]:
        return spread(jnp.arange(len(self.components), dtype=jnp.int32), self.count)

    @property
    def live(self) -> Bool[Array, "slot *batch"]:
        return self.slots < self.count

    def flatten(self) -> Float[Array, "coordinate *batch"]:
        """All coordinates on one axis: slot after slot, then the shared ones."""
        slots, parameters, *batch = self.components.shape
        return jnp.concatenate([self.components.reshape(slots * parameters, *batch), self.shared])

    def take(self, slot: Int[Array, "*batch"]) -> Float[Array, "parameter *batch"]:
        return jnp.take_along_axis(self.components, slot[None, None], axis=0, mode="clip")[0]

    def put(self, slot: Int[Array, "*batch"], component: Float[Array, "parameter *batch"]) -> Self:
        return self._replace(components=jnp.where((self.slots == slot)[:, None], component, self.components))

    def append(self, component: Float[Array, "parameter *batch"]) -> Self:
        return self.put(self.count, component)._replace(count=self.count + 1)

    def remove(self, slot: Int[Array, "*batch"]) -> Self:
        return self.put(slot, self.take(self.count - 1))._replace(count=self.count - 1)


def spread(array: Array, batch: Array) -> Array:
    """`array` with one trailing axis of length 1 for each axis of `batch`."""
    return array.reshape(array.shape + (1,) * batch.ndim)


def total(array: Array) -> Array:
    """The sum over the first axis. XLA runs it twice as fast on a CPU when it is a product."""
    return apply(jnp.ones(len(array), array.dtype), array)


def apply(matrix: Array, array: Array) -> Array:
    """`matrix` times `array` over the array's first axis, never in a GPU's reduced precision."""
    return jax.lax.dot_general(matrix, array, (((matrix.ndim - 1,), (0,)), ((), ())), precision="highest")


def select(condition: Bool[Array, "*batch"], if_true: Any, if_false: Any) -> Any:
    """Choose between two trees, particle by particle."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def pick(uniform: Array, choices: Array | int) -> Int[Array, "*batch"]:
    """One of `0 .. choices - 1` with equal chances, from a uniform number."""
    return jnp.minimum((uniform * choices).astype(jnp.int32), choices - 1)
