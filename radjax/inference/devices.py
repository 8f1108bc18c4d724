"""Where a run happens: which devices, in which precision, and one island on each at a time."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Event, local
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from radjax.errors import InputError
from radjax.inference.programs import Program, jit

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Placement(NamedTuple):
    platform: str | None = None
    precision: str | None = None


_placement: ContextVar[Placement | None] = ContextVar("placement", default=None)
_thread = local()


@contextmanager
def placed(platform: str | None = None, precision: str | None = None) -> Iterator[None]:
    """In the block and this thread only, run on these devices and in this precision. None keeps JAX's."""
    if precision not in (None, "float32", "float64"):
        raise InputError(f"--precision is {precision!r}; use float32 or float64.")
    try:
        first = jax.local_devices(backend=platform)[0]
    except RuntimeError:
        raise InputError(
            f"--device {platform}: JAX finds none here, only {describe_devices()}; "
            "install radjax[cuda] on a machine with a GPU, or leave --device out."
        ) from None
    token = _placement.set(Placement(platform, precision))
    try:
        with (
            jax.default_device(first if platform else jax.default_device.value),
            jax.enable_x64(precision == "float64" if precision else jax.enable_x64.value),
        ):
            yield
    finally:
        _placement.reset(token)


def carried(function: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """`function`, placed as the caller is now, for another thread to call."""
    platform = (_placement.get() or Placement()).platform
    precision = "float64" if jax.enable_x64.value else "float32"

    def placed_function(*arguments: Any, **keywords: Any) -> Outcome:
        with placed(platform, precision):
            return function(*arguments, **keywords)

    return placed_function


def devices() -> list[jax.Device]:
    """The devices of the current placement, on all hosts."""
    return jax.devices((_placement.get() or Placement()).platform)


def on_cpu() -> bool:
    return devices()[0].platform == "cpu"


def describe_devices() -> str:
    found = devices()
    return f"{len(found)} × {found[0].device_kind}" if len(found) > 1 else found[0].device_kind


def agreed(decision: int) -> int:
    """The first host's decision, so that all hosts go the same way."""
    return int(multihost_utils.broadcast_one_to_all(decision)) if jax.process_count() > 1 else decision


def in_parallel(
    function: Callable[[Item], Outcome], items: Iterable[Item], stop: Event | None = None
) -> list[Outcome]:
    """`function` of each item: on every core of a lone CPU device, and otherwise in turn.

    XLA spreads only large operations over a CPU's cores, and a sampler's are small. Whole
    islands on separate threads keep all cores busy. After an error or Ctrl-C no further item
    starts, and `stop` is set for those that are running. Items of an item run in turn, on its thread.
    """
    if getattr(_thread, "has_item", False):
        return [function(item) for item in items]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = cores if on_cpu() and len(devices()) == 1 else 1
    with ThreadPoolExecutor(workers, initializer=setattr, initargs=(_thread, "has_item", True)) as pool:
        try:
            return list(pool.map(carried(function), items))
        finally:
            (stop or Event()).set()


class Team:
    """All the devices, running one program side by side, each on a tree of its own."""

    def __init__(self) -> None:
        self.mesh = Mesh(np.array(devices()), ("island",))
        self.size = self.mesh.size

    def deal(self, trees: list) -> Any:
        """Give each device its tree. Every host must pass them all."""
        if self.size == 1:
            return trees[0]
        return jax.tree.map(lambda *leaves: self._put(np.stack(leaves), PartitionSpec("island")), *trees)

    def share(self, tree: Any) -> Any:
        """Give every device the same tree."""
        return (
            tree
            if self.size == 1
            else jax.tree.map(lambda leaf: self._put(np.asarray(leaf), PartitionSpec()), tree)
        )

    def run(self, program: Program, own: Any, *common: Any, **static: Any) -> Any:
        """`program(own, *common)` on each device, for a dealt tree and shared ones."""
        if self.size == 1:
            return program(own, *common, **static)
        return _side_by_side(program, self.mesh, tuple(static.items()))(own, common)

    def collect(self, dealt: Any) -> list:
        """Each device's tree in NumPy, on every host."""
        if self.size == 1:
            return [jax.device_get(dealt)]
        whole = (
            multihost_utils.process_allgather(dealt, tiled=True)
            if jax.process_count() > 1
            else jax.device_get(dealt)
        )
        return [jax.tree.map(lambda leaf, i=i: leaf[i], whole) for i in range(self.size)]

    def _put(self, array: np.ndarray, spec: PartitionSpec) -> jax.Array:
        return jax.make_array_from_callback(array.shape, NamedSharding(self.mesh, spec), array.__getitem__)


@cache
def _side_by_side(program: Program, mesh: Mesh, static: tuple) -> Callable:
    def on_one_device(own: Any, common: tuple) -> Any:
        outcome = program.function(jax.tree.map(lambda leaf: leaf[0], own), *common, **dict(static))
        return jax.tree.map(lambda leaf: leaf[None], outcome)

    # Islands never communicate, so each device may take its own number of turns round a loop.
    dealt = PartitionSpec("island")
    return jit(
        jax.shard_map(
            on_one_device, mesh=mesh, in_specs=(dealt, PartitionSpec()), out_specs=dealt, check_vma=False
        )
    )
