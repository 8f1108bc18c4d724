"""A file from which a killed run resumes.

A run is a deterministic function of its model, settings and seed, so a checkpoint is only a
memo: named trees of arrays, each of which the run would otherwise compute again.
"""

import hashlib
import threading
import time
import zipfile
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from radjax.errors import InputError
from radjax.files import replacing, require_format
from radjax.inference.devices import agreed
from radjax.inference.model import TracedModel

FORMAT_VERSION = 1
REST = 30  # Time between writes, in multiples of a write's own: about 3% of the run.


class Checkpoint:
    """The memo of one job. With no path it holds nothing."""

    def __init__(self, path: str | PathLike | None) -> None:
        self.path = None if path is None else Path(path)
        self._arrays: dict[str, np.ndarray] = {}
        self._origin: str | None = None
        self._next_write = 0.0
        self._lock = threading.Lock()

    def open(self, origin: str) -> None:
        """Read the file, if it is there and this job's. Later calls come from the same job's reruns."""
        if self.path is None or self._origin is not None:
            return
        self._origin = origin
        if not self.path.exists():
            return
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                self._arrays = {name: saved[name] for name in saved.files}
            version, found = int(self._arrays.pop("format")), str(self._arrays.pop("origin"))
        except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile):
            raise InputError(f"{self.path}: damaged or not a radjax checkpoint; name another file.") from None
        require_format(self.path, version, FORMAT_VERSION)
        if found != origin:
            raise InputError(
                f"{self.path}: a checkpoint of other data or settings; name another file, or delete it."
            )

    def recall(self, name: str, like: Any) -> Any:
        """The tree kept under `name`, with the structure of `like`; or None."""
        leaves, structure = jax.tree.flatten(like)
        keys = [f"{name}/{i}" for i in range(len(leaves))]
        return jax.tree.unflatten(structure, map(self._arrays.get, keys)) if keys[0] in self._arrays else None

    def keep(self, name: str, tree: Any, instead_of: str | None = None) -> None:
        """Hold `tree` for the next write."""
        if self.path is not None:
            with self._lock:
                self._arrays = {
                    key: array for key, array in self._arrays.items() if not key.startswith(f"{instead_of}/")
                }
                self._arrays |= {
                    f"{name}/{i}": np.asarray(leaf) for i, leaf in enumerate(jax.tree.leaves(tree))
                }

    def is_due(self) -> bool:
        return self.path is not None and bool(agreed(time.monotonic() >= self._next_write))

    def write(self) -> None:
        """Replace the file, from the first host only."""
        if self.path is None or jax.process_index():
            return
        with self._lock:
            start, self._next_write = time.monotonic(), np.inf
            with replacing(self.path) as temporary, temporary.open("wb") as file:
                np.savez(
                    file, allow_pickle=False, format=FORMAT_VERSION, origin=str(self._origin), **self._arrays
                )
            self._next_write = time.monotonic() + REST * (time.monotonic() - start)


def as_one_job(options: dict[str, Any]) -> dict[str, Any]:
    """`options` for a job that samples several times, so that all of those share the one checkpoint."""
    rest = {name: value for name, value in options.items() if name != "checkpoint"}
    path = options.get("checkpoint")
    if path is None:
        return rest
    return rest | {"checkpoint": path if isinstance(path, Checkpoint) else Checkpoint(path)}


def fingerprint(model: TracedModel, *settings: object) -> str:
    """A digest of a model's data, priors and likelihood, and of these settings."""
    likelihood = model.form.log_likelihood
    name = likelihood.__module__, getattr(likelihood, "__qualname__", None) or repr(likelihood)
    digest = hashlib.sha256(repr((name, model.form.names, model.form.shared, settings)).encode())
    for leaf in jax.tree.leaves(model):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:24]
