"""`jax.jit`, with compiled programs that can outlive the process.

JAX's own cache finds a program by its lowered text, so each new process still spends seconds
tracing and lowering. The command therefore files whole executables, under the shapes and
settings that they were compiled for. Only radjax's own models are filed: a change in a user's
function could not be seen from its name.
"""

import hashlib
import os
import pickle
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

from radjax.errors import InputError
from radjax.files import replacing
from radjax.inference.devices import devices, on_cpu

_folder: Path | None = None


def keep_programs_in(folder: Path) -> None:
    """From now on, file compiled programs in `folder`, and look for them there first."""
    global _folder
    if jax.device_count() > 1:  # Sharded programs are left to JAX's own cache.
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    else:
        # A program that came from that cache has lost the machine code that filing it needs.
        jax.config.update("jax_enable_compilation_cache", False)
        _folder = folder


def jit(function: Callable, **settings: Any) -> Any:
    """`jax.jit` for a whole program, in which `arrays.stored` holds. It cannot be called under another."""
    # On a CPU, XLA may otherwise drop the barriers before it fuses, and it aborts the process on one in a
    # loop small enough to become a single kernel, as a loop over one particle at a time is.
    options = (
        {"xla_disable_hlo_passes": "cse_barrier_expander,small-while-loop-hoisting"} if on_cpu() else None
    )
    return jax.jit(function, compiler_options=options, **settings)


class Program:
    """A jitted function. Its keyword arguments are static, and its positional ones are traced."""

    def __init__(self, function: Callable) -> None:
        self.function = function
        self._jitted: dict[bool, Any] = {}
        self._loaded: dict[Any, Callable] = {}
        self._name = f"{function.__module__}.{function.__name__}"
        self._lock = threading.Lock()
        update_wrapper(self, function)

    @property
    def jitted(self) -> Any:
        if (is_cpu := on_cpu()) not in self._jitted:
            self._jitted[is_cpu] = jit(self.function, static_argnames=_keywords(self.function))
        return self._jitted[is_cpu]

    def __call__(self, *arguments: Any, **static: Any) -> Any:
        if _folder is None:
            return self.jitted(*arguments, **static)
        return self._executable(_folder, arguments, static)(*jax.tree.leaves(arguments))

    def _executable(self, folder: Path, arguments: tuple, static: dict[str, Any]) -> Callable:
        leaves, structure = jax.tree.flatten(arguments)
        types = tuple(jax.typeof(leaf).str_short() for leaf in leaves)
        key = devices()[0].platform, structure, types, tuple(sorted(static.items()))
        with self._lock:
            if key not in self._loaded:
                name = re.sub(r" at 0x\w+", "", repr((self._name, key, _setting())))
                path = folder / f"{hashlib.sha256(name.encode()).hexdigest()}.program"
                self._loaded[key] = _read(path) or _write(path, self._compile(structure, leaves, static))
            return self._loaded[key]

    def _compile(self, structure: Any, leaves: list, static: dict[str, Any]) -> jax.stages.Compiled:
        return jit(lambda *flat: self.function(*structure.unflatten(flat), **static)).lower(*leaves).compile()


def _keywords(function: Callable) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]


@cache
def _setting() -> tuple:
    """All else that a compiled program depends on: the source, JAX, its flags and the hardware."""
    sources = hashlib.sha256()
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        sources.update(path.read_bytes())
    flags = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith(("XLA_", "JAX_")) and "CACHE" not in name
    )
    hardware = [(device.device_kind, device.client.platform_version) for device in jax.devices()]
    return sources.hexdigest(), jax.__version__, flags, hardware, np.show_config("dicts")["SIMD Extensions"]


def _read(path: Path) -> Callable | None:
    with suppress(OSError, EOFError, pickle.UnpicklingError, jax.errors.JaxRuntimeError):
        code, inputs, outputs = pickle.loads(path.read_bytes())
        return serialize_executable.deserialize_and_load(code, inputs, outputs, devices()[0].client)
    return None


def _write(path: Path, compiled: jax.stages.Compiled) -> Callable:
    with suppress(InputError), replacing(path) as temporary:  # A cache that cannot be written is only slower.
        temporary.write_bytes(pickle.dumps(serialize_executable.serialize(compiled)))
    return compiled
