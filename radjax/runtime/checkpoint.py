"""A file from which a killed run resumes.

A run is a deterministic function of its model, settings and seed, so a checkpoint is only a
memo: named trees of arrays, each of which the run would otherwise compute again. It is recognised by
what the user gave, and never by an array computed from that, whose last bits differ between machines.
"""

import itertools
import re
import threading
import time
import zipfile
import zlib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from radjax.errors import InputError
from radjax.runtime.devices import broadcast_decision, is_unanimous
from radjax.runtime.files import checkpoints, remove_leftovers, replacing, require_format
from radjax.runtime.fingerprints import OpaqueError, fingerprint, release

FORMAT_VERSION = 1
DAMAGE = OSError, ValueError, KeyError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error
REST = 30  # Time between writes, in multiples of a write's own: about 3% of the run.
ROUNDING = 1e-4  # The relative difference up to which two machines have computed the same model.


class Checkpoint:
    """The memo of one job. With no path it holds nothing."""

    def __init__(self, path: str | PathLike | None) -> None:
        self.path = None if path is None else Path(path)
        self._arrays: dict[str, np.ndarray] = {}
        self._origin: str | None = None
        self._next_write, self._has_news = 0.0, False
        self._lock = threading.Lock()

    def open(self, inputs: Mapping[str, Any]) -> None:
        """Read the file, if it is there and belongs to the job with these arguments."""
        try:
            self._origin = fingerprint(release(), inputs, file_names=False)
        except OpaqueError as error:
            raise InputError(
                f"a checkpoint could not recognise these inputs again ({error}); give files or arrays."
            ) from error
        if self.path is not None and self.path.exists():
            self._read(self.path)
        self._has_news = not self._arrays
        if not is_unanimous(repr((self._origin, self.path is None, sorted(self._arrays)))):
            raise InputError(
                "the hosts differ in their data, settings or checkpoint; give all of them the same."
            )
        if self.path is not None and not jax.process_index():
            remove_leftovers(self.path)
            checkpoints.add(self)

    def _read(self, path: Path) -> None:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                self._arrays = {name: saved[name] for name in saved.files}
            version, found = int(self._arrays.pop("format")), str(self._arrays.pop("origin"))
        except DAMAGE:
            raise InputError(f"{path}: damaged or not a radjax checkpoint; name another file.") from None
        require_format(path, version, FORMAT_VERSION)
        if self._arrays and found != self._origin:
            raise InputError(
                f"{path}: a checkpoint of other data or settings, or of another release of radjax; "
                "name another file, or delete it."
            )

    def name_of(self, model: Any, *settings: object) -> str:
        """The name for one of the job's runs: that of a saved run if its model is this one but for rounding.

        A job may sample several models, each chosen from the last one's draws. Another machine may
        choose otherwise, and must then not take up these islands.
        """
        if self.path is None:
            return ""
        leaves, structure = jax.tree.flatten(model)
        shapes = [(leaf.shape, str(leaf.dtype)) for leaf in leaves]
        # The structure holds the static settings, such as the kind of crack.
        described = repr((structure, shapes, settings))
        digest = fingerprint(re.sub(r" at 0x\w+", "", described))
        numbers = [_sample_of(leaf) for leaf in leaves]
        for number in itertools.count():
            saved = self.recall(f"{digest}-{number}/model", numbers)
            if saved is None:
                self.keep(f"{digest}-{number}/model", numbers)
            if saved is None or all(map(_is_close, saved, numbers, strict=True)):
                break
        return f"{digest}-{number}"

    def recall(self, name: str, like: Any = None) -> Any:
        """What was kept under `name`, as a list of arrays or with the structure of `like`; or None."""
        stored = (self._arrays.get(f"{name}/{i}") for i in itertools.count())
        found = list(itertools.takewhile(lambda array: array is not None, stored))
        return (
            (found if like is None else jax.tree.unflatten(jax.tree.structure(like), found))
            if found
            else None
        )

    def keep(self, name: str, tree: Any, instead_of: str | None = None) -> None:
        """Hold `tree` for the next write."""
        if self.path is not None:
            with self._lock:
                self._arrays = {
                    key: array for key, array in self._arrays.items() if not key.startswith(f"{instead_of}/")
                }
                self._has_news = True
                self._arrays |= {
                    f"{name}/{i}": np.asarray(leaf) for i, leaf in enumerate(jax.tree.leaves(tree))
                }

    def is_due(self) -> bool:
        return self.path is not None and bool(broadcast_decision(time.monotonic() >= self._next_write))

    def write(self) -> None:
        """Replace the file, from the first host only, if anything has been kept since."""
        with self._lock:
            if self.path is None or jax.process_index() or not self._has_news:
                return
            start, self._next_write = time.monotonic(), np.inf
            with replacing(self.path) as temporary, temporary.open("wb") as file:
                np.savez(
                    file, allow_pickle=False, format=FORMAT_VERSION, origin=str(self._origin), **self._arrays
                )
            self._has_news = False
            self._next_write = time.monotonic() + REST * (time.monotonic() - start)


def _sample_of(array: jax.Array) -> np.ndarray:
    """Some thousands of its numbers, so that large data do not weigh on every write."""
    return np.asarray(array).ravel()[:: array.size // 2**14 + 1] * 1.0


def _is_close(saved: np.ndarray, own: np.ndarray) -> bool:
    typical = np.median(np.abs(own[np.isfinite(own)])) if np.isfinite(own).any() else 0
    return np.allclose(saved, own, ROUNDING, ROUNDING * typical, equal_nan=True)
