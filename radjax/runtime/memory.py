"""Refusing a run that cannot fit, before it starts."""

import os
from pathlib import Path

import jax

from radjax.errors import InputError

COPIES = 5  # Of each coordinate, at the peak: islands, pooled draws, values, and summaries' working space.
BASE_BYTES = 700 * 2**20  # Python, JAX and the compiled programs.
# Where a control group keeps its limit, in versions 2 and 1.
LIMITS = {"": "/sys/fs/cgroup{}/memory.max", "memory": "/sys/fs/cgroup/memory{}/memory.limit_in_bytes"}


def require_room(coordinates: int, particles: int) -> None:
    """Raise, with the number that would fit, if this many particles would not."""
    each = (COPIES * coordinates + 16) * (8 if jax.enable_x64.value else 4)
    room = available_bytes()
    if BASE_BYTES + particles * each > room:
        fitting = 2 ** (max((room - BASE_BYTES) // each, 1024).bit_length() - 1)
        raise InputError(
            f"{particles:,} particles need about {(BASE_BYTES + particles * each) / 2**30:.1f} GB, "
            f"and this machine has {room / 2**30:.1f} GB; use `particles={fitting}` or fewer."
        )


def available_bytes() -> int:
    """The machine's memory, or the limit of a container or a batch job if that is less."""
    if not hasattr(os, "sysconf"):
        return 2**62
    limits, own = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")], Path("/proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controller, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents) if controller in LIMITS else ():
            path = Path(LIMITS[controller].format(folder))
            if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
                limits.append(int(text))
    return min(limits)
