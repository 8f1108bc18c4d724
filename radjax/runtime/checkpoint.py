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
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np

from radjax.errors import InputError
from radjax.files import checkpoints, remove_leftovers, replacing, require_format
from radjax.model.checks import capped
from radjax.model.model import TracedModel
from radjax.model.precision import needs_float64
from radjax.runtime.devices import broadcast_decision, is_unanimous
from radjax.runtime.fingerprints import OpaqueError, fingerprint, release

FORMAT_VERSION = 1
DAMAGE = OSError, ValueError, KeyError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile, zlib.error
REST = 30  # Time between writes, in multiples of a write's own: about 3% of the run.
ROUNDING = 1e-4  # The relative difference up to which two machines have computed the same model.
INCIDENTAL = {"checkpoint", "device", "options", "progress", "review"}  # Arguments that change no answer.


class Checkpoint:
    """The memo of one job. With no path it holds nothing."""

    def __init__(self, path: str | PathLike | None) -> None:
        self.path = None if path is None else Path(path)
        self._arrays: dict[str, np.ndarray] = {}
        self._origin: str | None = None
        self._next_write, self._has_news = 0.0, False
        self._lock = threading.Lock()

    def open(self, origin: str) -> None:
        """Read the file, if it is there and belongs to the job with this digest."""
        self._origin = origin
        if self.path is not None and self.path.exists():
            self._read(self.path)
        self._has_news = not self._arrays
        if not is_unanimous(repr((origin, self.path is None, sorted(self._arrays)))):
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

    def name_of(self, model: TracedModel, *settings: object) -> str:
        """The name for one of the job's runs: that of a saved run if its model is this one but for rounding.

        A job may sample several models, each chosen from the last one's draws. Another machine may
        choose otherwise, and must then not take up these islands.
        """
        if self.path is None:
            return ""
        leaves, spec = jax.tree.leaves(model), model.spec
        shapes = [(leaf.shape, str(leaf.dtype)) for leaf in leaves]
        # The structure holds the data's static settings, such as the kind of crack.
        described = repr((spec.names, spec.shared, jax.tree.structure(model.data), shapes, settings))
        digest = fingerprint(re.sub(r" at 0x\w+", "", described))
        numbers = [_sample_of(leaf) for leaf in leaves]
        for number in itertools.count():
            saved = self.recall(f"{digest}-{number}/model", numbers)
            if saved is None:
                self.keep(f"{digest}-{number}/model", numbers)
            if saved is None or all(map(_is_close, saved, numbers)):
                break
        return f"{digest}-{number}"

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
    typical = np.median(np.abs(np.nan_to_num(own))) if own.size else 0
    return np.allclose(saved, own, ROUNDING, ROUNDING * typical, equal_nan=True)


def as_one_job(options: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`options` with their checkpoint opened, for all the runs of a job with the arguments `given`.

    Several hosts compare their arguments in the same way, with or without a file.
    """
    rest = {name: value for name, value in options.items() if name != "checkpoint"}
    path = options.get("checkpoint")
    if isinstance(path, Checkpoint):
        return options
    if path is not None or jax.process_count() > 1:
        (checkpoint := Checkpoint(path)).open(_origin({**given, **options}))
    return rest if path is None else rest | {"checkpoint": checkpoint}


def _origin(given: Mapping[str, Any]) -> str:
    """The digest of a job's arguments, whether they came from the command or from Python."""
    inputs = {name: _as_floats(given[name]) for name in sorted(given.keys() - INCIDENTAL)}
    inputs = {name: value for name, value in inputs.items() if value is not None}
    try:
        return fingerprint(release(), inputs, file_names=False)
    except OpaqueError as error:
        if "model" not in inputs or isinstance(inputs["model"], tuple):
            raise InputError(
                f"a checkpoint could not recognise these inputs again ({error}); give files or arrays."
            ) from error
    # Whatever a likelihood holds, the program that JAX makes of it shows all that it computes.
    model = capped(given["model"])
    with jax.enable_x64(jax.enable_x64.value or needs_float64(model)):
        code = users_code(model.traced())
    return _origin({**given, "model": (code, model.component, model.shared, model.count, model.data)})


def _as_floats(value: Any) -> Any:
    if isinstance(value, list | tuple) and all(isinstance(part, Real) for part in value):
        return list(map(float, value))
    return float(value) if isinstance(value, Real) else value


def users_code(model: TracedModel) -> str:
    """A user's likelihood as the text of a program, with its constants."""
    position = model.spec.position(np.zeros(len(model.spec.rows)), np.int32(0))
    return jax.jit(lambda model, position: model.log_likelihood(position)).lower(model, position).as_text()
