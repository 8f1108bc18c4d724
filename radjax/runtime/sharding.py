"""One program on every device of every host at once, through `shard_map`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from radjax.runtime.devices import devices, in_parallel
from radjax.runtime.programs import Program, jit


class Sharding:
    """All the devices, running one program side by side, each on a tree of its own."""

    def __init__(self) -> None:
        self.mesh = Mesh(np.array(devices()), ("island",))
        self.size = self.mesh.size

    def scatter(self, trees: list) -> Any:
        """Give each device its tree. Every host must pass them all."""
        if self.size == 1:
            return trees[0]
        return jax.tree.map(lambda *leaves: self._put(np.stack(leaves), PartitionSpec("island")), *trees)

    def replicate(self, tree: Any) -> Any:
        """Give every device the same tree."""
        return (
            tree
            if self.size == 1
            else jax.tree.map(lambda leaf: self._put(np.asarray(leaf), PartitionSpec()), tree)
        )

    def run(self, program: Program, own: Any, *common: Any, **static: Any) -> Any:
        """`program(own, *common)` on each device, for a scattered tree and replicated ones."""
        if self.size == 1:
            return program(own, *common, **static)
        return _side_by_side(program, self.mesh, tuple(static.items()))(own, common)

    def gather(self, scattered: Any) -> list:
        """Each device's tree in NumPy, on every host."""
        if self.size == 1:
            return [jax.device_get(scattered)]
        whole = (
            multihost_utils.process_allgather(scattered, tiled=True)
            if jax.process_count() > 1
            else jax.device_get(scattered)
        )
        return [jax.tree.map(lambda leaf, i=i: leaf[i], whole) for i in range(self.size)]

    def waves(self, items: list) -> list[list]:
        """The items in groups of one for each device. The last is repeated to fill its group."""
        padded = items + items[-1:] * (-len(items) % self.size)
        return [padded[first : first + self.size] for first in range(0, len(padded), self.size)]

    def map(
        self, program: Program, items: list, *common: Any, keep: Callable = lambda all_: all_, **static: Any
    ) -> list:
        """`keep(program(item, *common))` of each item, in NumPy, using all devices or cores."""
        common = self.replicate(common)

        def run_wave(wave: list) -> list:
            return self.gather(keep(self.run(program, self.scatter(wave), *common, **static)))

        return [outcome for wave in in_parallel(run_wave, self.waves(items)) for outcome in wave][
            : len(items)
        ]

    def _put(self, array: np.ndarray, spec: PartitionSpec) -> jax.Array:
        return jax.make_array_from_callback(array.shape, NamedSharding(self.mesh, spec), array.__getitem__)


@cache
def _side_by_side(program: Program, mesh: Mesh, static: tuple) -> Callable:
    def on_one_device(own: Any, common: tuple) -> Any:
        outcome = program.function(jax.tree.map(lambda leaf: leaf[0], own), *common, **dict(static))
        return jax.tree.map(lambda leaf: leaf[None], outcome)

    # Islands never communicate, so each device may take its own number of turns round a loop.
    scattered = PartitionSpec("island")
    mapped = jax.shard_map(
        on_one_device, mesh=mesh, in_specs=(scattered, PartitionSpec()), out_specs=scattered, check_vma=False
    )
    return jit(mapped)
