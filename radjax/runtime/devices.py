"""Where a run happens: on which devices, cores and hosts, and in which precision."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, local
from typing import Any, NamedTuple

import jax
from jax.experimental import multihost_utils

from radjax.errors import InputError, RadjaxError, SamplingError


class Placement(NamedTuple):
    platform: str | None = None
    precision: str | None = None


_placement: ContextVar[Placement | None] = ContextVar("placement", default=None)
_thread = local()


@contextmanager
def placed(platform: str | None = None, precision: str | None = None) -> Iterator[None]:
    """In the block and this thread only, run on these devices and in this precision. None keeps JAX's."""
    if precision not in (None, "float32", "float64"):
        raise InputError(f"`precision` is {precision!r}; use float32 or float64.")
    try:
        first = jax.local_devices(backend=platform)[0]
    except RuntimeError:
        raise InputError(
            f'`device="{platform}"`: JAX finds none here, only {describe_devices()}; '
            "install radjax[cuda] on a machine with a GPU, or leave `device` out."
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


def with_placement[Outcome](function: Callable[..., Outcome]) -> Callable[..., Outcome]:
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


def device_bytes() -> int:
    """The memory that JAX may use on one accelerator."""
    first = next(device for device in devices() if device.process_index == jax.process_index())
    return (first.memory_stats() or {}).get("bytes_limit", 2**34)


def describe_devices() -> str:
    found = devices()
    return f"{len(found)} × {found[0].device_kind}" if len(found) > 1 else found[0].device_kind


def own_cards() -> list[int] | None:
    """This task's card, if Open MPI or Slurm has put several tasks on a node; None leaves the choice to JAX.

    JAX's own detection would also hold a node's only task to one card, and would ask for a card beyond
    those that `CUDA_VISIBLE_DEVICES` leaves to a task.
    """
    given = os.environ
    if "OMPI_COMM_WORLD_LOCAL_RANK" in given:
        rank, is_shared = given["OMPI_COMM_WORLD_LOCAL_RANK"], given.get("OMPI_COMM_WORLD_LOCAL_SIZE") != "1"
    else:
        rank = given.get("SLURM_LOCALID", "")
        is_shared = given.get("SLURM_NTASKS") != given.get("SLURM_STEP_NUM_NODES")
    if not (rank and is_shared) or given.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    visible = given.get("CUDA_VISIBLE_DEVICES")
    return [int(rank) % len(visible.split(",")) if visible else int(rank)]


def broadcast_decision(decision: int) -> int:
    """The first host's decision, so that all hosts go the same way."""
    return int(multihost_utils.broadcast_one_to_all(decision)) if jax.process_count() > 1 else decision


def is_unanimous(text: str) -> bool:
    """Whether every host has this text."""
    if jax.process_count() == 1:
        return True
    return len(set(multihost_utils.process_allgather(zlib.crc32(text.encode()) >> 1).tolist())) == 1


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Turn a full device and a lost host into errors of one line."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "RESOURCE_EXHAUSTED" in str(error):
            raise InputError(f"the {describe_devices()} ran out of memory; use fewer `particles`.") from error
        if jax.process_count() == 1 or isinstance(error, RadjaxError):
            raise
        cause = str(error).partition("\n")[0][:200]
        raise SamplingError(
            f"lost contact with another host ({cause}); start the same command again on all of them."
        ) from error


def in_parallel[Item, Outcome](
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    stop: Event | None = None,
    *,
    on_host: bool = False,
) -> list[Outcome]:
    """`function` of each item: on every core if it runs `on_host` or on a lone CPU device, or else in turn.

    XLA spreads only large operations over a CPU's cores, and a sampler's are small. Whole
    islands on separate threads keep all cores busy. After an error or Ctrl-C no further item
    starts, and `stop` is set for those that are running. Items of an item run in turn, on its thread.
    """
    items = list(items)
    if getattr(_thread, "has_item", False) or (on_host and len(items) == 1):
        return [function(item) for item in items]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = cores if on_host or (on_cpu() and len(devices()) == 1) else 1
    with ThreadPoolExecutor(workers, initializer=setattr, initargs=(_thread, "has_item", True)) as pool:
        try:
            return list(pool.map(with_placement(function), items))
        finally:
            (stop or Event()).set()
