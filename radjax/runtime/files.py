"""Saved files: written so that a crash leaves the old one or the new one, and read only in a known format."""

import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from radjax.errors import InputError

# What the command must see to when Ctrl-C ends it at once.
checkpoints: WeakSet[Any] = WeakSet()  # Each has a method `write`, which any thread may call.
temporaries: set[Path] = set()


def require_format(path: str | os.PathLike, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path}: format {version} is newer than this radjax reads; upgrade radjax.")


def require_writable(folder: Path) -> None:
    """Refuse, before any work is done, a folder that could be neither written in nor made."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{folder}: cannot be written in; choose another folder.")


def require_no_input(output: Path, *inputs: str | os.PathLike | None) -> None:
    if output.exists() and any(path and os.path.exists(path) and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: the output would replace this input; give another place with `out`.")


def remove_leftovers(path: Path) -> None:
    """Delete the temporary files of earlier writes to `path` that were killed."""
    for leftover in path.parent.glob(f"{_mark(path)}*"):
        leftover.unlink(missing_ok=True)


def _mark(path: Path) -> str:
    return f".radjax-{zlib.crc32(os.fsencode(path.name)):08x}-"


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """A temporary path beside `path`, with the same suffix, that takes its place on success."""
    path = Path(path)
    temporary = path.with_name(f"{_mark(path)}{secrets.token_hex(6)}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporaries.add(temporary)
        try:
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
            temporaries.discard(temporary)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}); choose another place."
        ) from error
