"""Compiled programs as files.

Loading a program runs code from its file, and XLA checks neither its bytes nor the processor that it was
compiled for. So a file is loaded only if it is whole, was made for this machine, and is the user's alone.
"""

import hashlib
import os
import pickle
import platform
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
from jax.experimental import serialize_executable

from radjax.errors import InputError
from radjax.runtime.devices import devices
from radjax.runtime.files import replacing
from radjax.runtime.fingerprints import fingerprint, release

MOST_BYTES, MOST_IDLE_S = 2**29, 30 * 86400
CACHED = re.compile(r".*(\.program|-cache|-atime)")  # The last two are JAX's.
CPU_INFO = Path("/proc/cpuinfo")
# The lines there that name an x86 or Arm processor and its instructions, and not its speed or number.
CPU_FACTS = re.compile(r"^(?:vendor_id|cpu family|model|stepping|flags|Features|CPU [a-z]).*", re.MULTILINE)


def prepare(folder: Path, *, for_jax: bool) -> bool:
    """Make the folder and prune it. Returns whether programs may be loaded from it."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not _is_private(status := folder.stat()):
            return False
        kept = _prune(folder)
    except OSError:
        return False
    # JAX checks no file that it loads, so each must be private or out of others' reach.
    return not (for_jax and status.st_mode & 0o011) or all(map(_is_private, kept))


def path_of(folder: Path, program: str) -> Path:
    """Where the program with this digest is filed, as compiled here."""
    return folder / f"{fingerprint(program, _setting())}.program"


def read(path: Path) -> Callable | None:
    """The program in this file; None if there is none that can be trusted."""
    with suppress(OSError, jax.errors.JaxRuntimeError), path.open("rb") as file:
        if _is_private(os.fstat(file.fileno())) and _is_private(path.parent.stat()):
            checksum, contents = file.read(32), file.read()
            if checksum == _checksum(path, contents):
                with suppress(OSError):  # The time of last use decides what is pruned.
                    os.utime(path)
                code, inputs, outputs = pickle.loads(contents)
                return serialize_executable.deserialize_and_load(code, inputs, outputs, devices()[0].client)
    return None


def write(path: Path, compiled: jax.stages.Compiled) -> Callable:
    """File a program, and return it."""
    contents = pickle.dumps(serialize_executable.serialize(compiled))
    with suppress(InputError), replacing(path) as temporary:  # A cache that cannot be written is only slower.
        temporary.touch(0o600)
        temporary.write_bytes(_checksum(path, contents) + contents)
    return compiled


def _checksum(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def _is_private(status: os.stat_result) -> bool:
    """Whether only this user may write it. Windows keeps no such bits, and guards the user's folders."""
    return os.name != "posix" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _prune(folder: Path) -> list[os.stat_result]:
    """Delete the programs that are long unused, and the least recently used beyond the size limit."""
    found, kept, total = {}, [], 0
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # Another command may be pruning too.
            if CACHED.fullmatch(path.name):
                found[path] = path.stat()
    for path, status in sorted(found.items(), key=lambda item: -item[1].st_mtime):
        total += status.st_size
        if total > MOST_BYTES or time.time() - status.st_mtime > MOST_IDLE_S:
            with suppress(OSError):
                path.unlink()
                continue
        kept.append(status)
    return kept


@cache
def _setting() -> str:
    """All else that a compiled program depends on: the source, libraries, flags and hardware."""
    flags = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith(("XLA_", "JAX_")) and "CACHE" not in name
    )
    libraries = [platform.python_version(), *map(version, ("jax", "jaxlib", "blackjax", "numpy"))]
    hardware = [(device.device_kind, device.client.platform_version) for device in jax.devices()]
    cpu = sorted(set(CPU_FACTS.findall(CPU_INFO.read_text()))) if CPU_INFO.exists() else platform.uname()
    return repr((release(), libraries, flags, hardware, cpu, np.show_config("dicts")["SIMD Extensions"]))
