"""Where a particle is: a fixed number of slots, of which the first `count` are live.

Every array may carry trailing batch axes. With the particles last, each operation is a plain
loop over contiguous numbers, and the same code moves one particle or a million.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from radjax.runtime.arrays import spread, take_rows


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
        return take_rows(self.components, slot)

    def put(self, slot: Int[Array, "*batch"], component: Float[Array, "parameter *batch"]) -> Self:
        return self._replace(components=jnp.where((self.slots == slot)[:, None], component, self.components))

    def append(self, component: Float[Array, "parameter *batch"]) -> Self:
        return self.put(self.count, component)._replace(count=self.count + 1)

    def remove(self, slot: Int[Array, "*batch"]) -> Self:
        return self.put(slot, self.take(self.count - 1))._replace(count=self.count - 1)
