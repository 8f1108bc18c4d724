"""Saved files: written so that a crash leaves the old one or the new one, and read only in a known format."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from radjax.errors import InputError


def require_format(path: str | os.PathLike, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(f"{path}: format {version} is newer than this radjax reads; upgrade radjax.")


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """A temporary path beside `path`, with the same suffix, that takes its place on success."""
    path = Path(path)
    temporary = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}); choose another place."
        ) from error
