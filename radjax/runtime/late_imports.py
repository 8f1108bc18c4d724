"""BlackJAX, imported on first use: a command whose programs are already compiled never needs it."""

from functools import cache
from importlib import import_module
from types import ModuleType

import jax


@cache
def blackjax() -> ModuleType:
    # The first use is usually inside a trace, which must not capture the constants that it makes on import.
    with jax.ensure_compile_time_eval():
        return import_module("blackjax")
