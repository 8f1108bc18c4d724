"""Python's garbage collector, as the command sets it. The library leaves it alone."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    """Importing and tracing make millions of objects and few cycles; seeking those is a fifth of a run."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
