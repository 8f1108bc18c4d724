"""The finished cells of a sweep, kept in a file so that an interrupted sweep resumes.

A cell is filed under a digest of all that decides it: the job, the settings and the contents of
the data files. So a longer grid reuses the cells of a shorter one, and changed data reuse none.
"""

import hashlib
import json
import os
import threading
import time
from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.files import replacing, require_format
from radjax.sweeps.figures import Figures

FORMAT_VERSION = 1
PAUSE_S = 2.0  # Between writes; longer once writing would take over a twentieth of the time.


class Journal:
    """Cells by their settings. Without a path it keeps nothing."""

    def __init__(self, path: str | os.PathLike | None, identity: Any) -> None:
        self.path = None if path is None else Path(path)
        self._identity, self._lock = identity, threading.Lock()
        self._digests: dict[int, tuple[Any, str]] = {}
        self._cells: dict[str, Figures] = _read(self.path) if self.path and self.path.exists() else {}
        self.write()  # A place that cannot be written should fail now, not after an hour.

    def recall(self, settings: Mapping[str, Any]) -> Figures | None:
        return self._cells.get(self._key(settings)) if self._cells else None

    def keep(self, settings: Mapping[str, Any], figures: Figures) -> None:
        if self.path is not None:
            with self._lock:
                self._cells[self._key(settings)] = figures
                if time.monotonic() > self._due:
                    self.write()

    def write(self) -> None:
        start = time.monotonic()
        if self.path is not None:
            with replacing(self.path) as temporary:
                temporary.write_text(json.dumps({"radjax_sweep_cells": FORMAT_VERSION, "cells": self._cells}))
        self._due = start + max(PAUSE_S, 20 * (time.monotonic() - start))

    def _key(self, settings: Mapping[str, Any]) -> str:
        parts = [(name, self._digest(settings[name])) for name in sorted(settings)]
        return hashlib.sha256(repr((self._digest(self._identity), parts)).encode()).hexdigest()[:32]

    def _digest(self, value: Any) -> str:
        """Of a value's contents, worked out once however many cells share it."""
        if id(value) not in self._digests:
            self._digests[id(value)] = value, hashlib.sha256(repr(_contents(value)).encode()).hexdigest()
        return self._digests[id(value)][1]


def _contents(value: Any, depth: int = 0) -> Any:
    """What a value holds, in plain types that print alike in every process."""
    inner = partial(_contents, depth=depth + 1)
    if isinstance(value, str | os.PathLike) and os.path.isfile(value):
        return hashlib.sha256(Path(value).read_bytes()).hexdigest()
    if isinstance(value, str | bytes | int | float | os.PathLike | None):
        return value
    if depth > 12:
        return None
    if isinstance(value, Mapping) or hasattr(value, "columns"):
        return [(str(name), inner(part)) for name, part in value.items()]
    if isinstance(value, list | tuple | range):
        return list(map(inner, value))
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        return array.tolist() if array.dtype == object else (array.shape, array.dtype.str, array.tobytes())
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, FunctionType):
        return inner([value.__code__, value.__defaults__, value.__kwdefaults__])
    if isinstance(value, CodeType):
        return inner([value.co_code, value.co_consts, value.co_names])
    if hasattr(value, "log_prob"):
        return type(value).__name__, inner(value.tree_flatten()[0])
    return type(value).__name__, inner(vars(value)) if is_dataclass(value) else None


def _read(path: Path) -> dict[str, Figures]:
    try:
        saved = json.loads(path.read_text())
        version, cells = int(saved["radjax_sweep_cells"]), dict(saved["cells"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path}: damaged, or not a sweep's checkpoint; remove it or name another."
        ) from None
    require_format(path, version, FORMAT_VERSION)
    return cells
