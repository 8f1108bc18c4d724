"""Where islands run."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def describe_devices() -> str:
    devices = jax.devices()
    return f"{len(devices)} × {devices[0].device_kind}" if len(devices) > 1 else devices[0].device_kind


def in_parallel(function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
    """`function` of each item, on every core.

    XLA spreads only large operations over a CPU's cores, and a sampler's are small. Whole
    islands on separate threads keep all cores busy.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores if jax.default_backend() == "cpu" else 1) as pool:
        return list(pool.map(function, items))
