"""The finished cells of a sweep, kept in a file so that an interrupted sweep resumes.

A cell is filed under a digest of all that decides it: the job, the settings, the contents of the
data files, and radjax itself. So a longer grid reuses the cells of a shorter one, and changed data
reuse none. A cell that depends on something whose contents cannot be seen is never reused.
"""

import json
import os
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from radjax.errors import InputError
from radjax.runtime.files import checkpoints, remove_leftovers, replacing, require_format
from radjax.runtime.fingerprints import digest_or_token, fingerprint, release
from radjax.sweeps.figures import Figures

FORMAT_VERSION = 1
PAUSE_S = 2.0  # Between writes; longer once writing would take over a twentieth of the time.


class Journal:
    """The cells of one sweep, by their number. Without a path it keeps nothing."""

    def __init__(self, path: str | os.PathLike | None, job: Any, cells: Sequence[Mapping[str, Any]]) -> None:
        self.path, self._lock = None if path is None else Path(path), threading.RLock()
        self._cells: dict[str, Figures] = _read(self.path) if self.path and self.path.exists() else {}
        # All keys are made before any cell runs, since running may fill caches in what it is given.
        self._keys = _keys(job, cells) if self.path else []
        if self.path:
            remove_leftovers(self.path)
        self.write()  # A place that cannot be written should fail now, not after an hour.
        checkpoints.add(self)

    def recall(self, cell: int) -> Figures | None:
        return self._cells.get(self._keys[cell]) if self._cells else None

    def keep(self, cell: int, figures: Figures) -> None:
        if self.path is not None:
            with self._lock:
                self._cells[self._keys[cell]] = figures
                if time.monotonic() > self._due:
                    self.write()

    def write(self) -> None:
        start = time.monotonic()
        if self.path is not None:
            with self._lock, replacing(self.path) as temporary:
                temporary.write_text(json.dumps({"radjax_sweep_cells": FORMAT_VERSION, "cells": self._cells}))
        self._due = start + max(PAUSE_S, 20 * (time.monotonic() - start))


def _keys(job: Any, cells: Sequence[Mapping[str, Any]]) -> list[str]:
    """Each cell's digest. A value is digested once, however many cells share it."""
    values = {id(value): value for cell in cells for value in cell.values()}
    digests = {number: digest_or_token(value) for number, value in values.items()}
    common = digest_or_token((job, release(), jax.enable_x64.value))
    return [fingerprint(repr((common, sorted((k, digests[id(v)]) for k, v in c.items())))) for c in cells]


def _read(path: Path) -> dict[str, Figures]:
    try:
        saved = json.loads(path.read_text())
        version, cells = int(saved["radjax_sweep_cells"]), dict(saved["cells"])
    except OSError, ValueError, KeyError, TypeError:
        raise InputError(
            f"{path}: damaged, or not a sweep's checkpoint; remove it or name another."
        ) from None
    require_format(path, version, FORMAT_VERSION)
    return cells
