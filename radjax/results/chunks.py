"""Millions of draws or readings on the host: a part at a time, so that no temporary is as large."""

from collections.abc import Callable

import numpy as np

from radjax.runtime.devices import in_parallel

CHUNK = 2**14


def over_chunks[Outcome](function: Callable[[slice], Outcome], size: int) -> list[Outcome]:
    """`function` of each part of `size` draws or readings, on all cores."""
    return in_parallel(
        function, (slice(first, first + CHUNK) for first in range(0, size, CHUNK)), on_host=True
    )


def thinned(draws: np.ndarray, most: int) -> np.ndarray:
    """At most about `most` draws, evenly spread, with the chains on one axis."""
    flat = draws.reshape(-1, *draws.shape[2:])
    return flat[:: max(len(flat) // most, 1)]
