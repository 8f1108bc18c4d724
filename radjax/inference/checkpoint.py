"""A file from which a killed run resumes.

A run is a deterministic function of its model, settings and seed, so a checkpoint is only a
memo: named trees of arrays, each of which the run would otherwise compute again.
"""

import hashlib
import re
import threading
import time
import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from radjax.errors import InputError
from radjax.files import remove_leftovers, replacing, require_format
from radjax.inference.devices import agreed, is_unanimous
from radjax.inference.model import TracedModel

FORMAT_VERSION = 1
DAMAGE = OSError, ValueError, KeyError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error
REST = 30  # Time between writes, in multiples of a write's own: about 3% of the run.


class Checkpoint:
    """The memo of one job. With no path it holds nothing."""

    def __init__(self, path: str | PathLike | None) -> None:
        self.path = None if path is None else Path(path)
        self._arrays: dict[str, np.ndarray] = {}
        self._origin: str | None = None
        self._next_write, self._has_news = 0.0, False
        self._lock = threading.Lock()

    def open(self, origin: str) -> None:
        """Read the file, if it is there and this job's. Later calls come from the same job's reruns."""
        if self._origin is not None:
            return
        self._origin = origin
        if self.path is not None and self.path.exists():
            self._read(self.path)
        if not is_unanimous(repr((origin, self.path is None, sorted(self._arrays)))):
            raise InputError(
                "the hosts differ in their data, settings or checkpoint; give all of them the same."
            )
        if self.path is not None and not jax.process_index():
            remove_leftovers(self.path)

    def _read(self, path: Path) -> None:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                self._arrays = {name: saved[name] for name in saved.files}
            version, found = int(self._arrays.pop("format")), str(self._arrays.pop("origin"))
        except DAMAGE:
            raise InputError(f"{path}: damaged or not a radjax checkpoint; name another file.") from None
        require_format(path, version, FORMAT_VERSION)
        if found != self._origin:
            raise InputError(
                f"{path}: a checkpoint of other data or settings; name another file, or delete it."
            )

    def recall(self, name: str, like: Any) -> Any:
        """The tree kept under `name`, with the structure of `like`; or None."""
        leaves, structure = jax.tree.flatten(like)
        keys = [f"{name}/{i}" for i in range(len(leaves))]
        found = list(map(self._arrays.get, keys))
        return None if any(array is None for array in found) else jax.tree.unflatten(structure, found)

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
        return self.path is not None and bool(agreed(time.monotonic() >= self._next_write))

    def write(self) -> None:
        """Replace the file, from the first host only, if anything has been kept since."""
        if self.path is None or jax.process_index() or not self._has_news:
            return
        with self._lock:
            start, self._next_write = time.monotonic(), np.inf
            with replacing(self.path) as temporary, temporary.open("wb") as file:
                np.savez(
                    file, allow_pickle=False, format=FORMAT_VERSION, origin=str(self._origin), **self._arrays
                )
            self._has_news = False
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
    # The structure holds the data's static settings, such as the kind of crack.
    described = repr((name, model.form.names, model.form.shared, jax.tree.structure(model.data), settings))
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", described).encode())
    for leaf in jax.tree.leaves(model):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:24]


def users_code(model: TracedModel) -> str:
    """A user's likelihood as a program, since editing it, or a constant in it, leaves its name alone."""
    if model.form.log_likelihood.__module__.startswith("radjax."):
        return ""
    position = model.form.position(np.zeros(len(model.form.rows)), np.int32(0))
    return jax.jit(lambda model, position: model.log_likelihood(position)).lower(model, position).as_text()
