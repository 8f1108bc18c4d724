"""NumPy constants in a user's function, when it is traced in both precisions.

JAX 0.12 converts a NumPy array once, and reuses the outcome for as long as any trace holds it, whatever the
precision is by then. A float32 trace would so get a float64 constant and fail, and a float64 one would get
a rounded constant. Traces in one precision must therefore be gone before the other is used.
"""

import gc
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

_was_float64: bool | None = None


def note_precision() -> None:
    """Call before tracing a user's function. After a change of precision, it drops all earlier traces."""
    global _was_float64
    before, _was_float64 = _was_float64, jax.enable_x64.value
    if before not in (None, _was_float64):
        jax.clear_caches()
        gc.collect()


def copies_of(find_constants: Callable[[], Iterable[Any]]) -> list[Any]:
    """Copies of the constants of a trace in float64, leaving no trace that holds the originals."""
    with jax.enable_x64(True):
        found = list(find_constants())
    held = [weakref.ref(value) for value in found if isinstance(value, np.ndarray)]
    found = [np.array(value) if isinstance(value, np.ndarray) else value for value in found]
    for release in (gc.collect, jax.clear_caches, gc.collect):  # A jitted helper keeps its own trace.
        if any(reference() is not None for reference in held):
            release()
    return found
