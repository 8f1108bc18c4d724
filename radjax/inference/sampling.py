"""The keywords that say how any job is sampled, checked once."""

from collections.abc import Mapping
from numbers import Integral, Real
from os import PathLike
from typing import Any

import jax
import numpy as np

from radjax.errors import InputError
from radjax.inference.samplers import PLAIN_OPTIONS, make_sampler
from radjax.inference.samples import Progress
from radjax.model.checks import require_seed
from radjax.model.identity import identity
from radjax.model.model import Model
from radjax.runtime.checkpoint import Checkpoint

MAX_PARTICLES = 2**26
KEYWORDS = PLAIN_OPTIONS | {"method", "guide", "particles", "seed", "device", "precision"}


class Sampling:
    """The keywords of `radjax.infer`, and the checkpoint of the job whose other arguments are `inputs`."""

    def __init__(
        self,
        inputs: Mapping[str, Any],
        /,
        *,
        method: str = "smc",
        guide: bool = True,
        particles: int | None = None,
        seed: int = 0,
        device: str | None = None,
        precision: str | None = None,
        checkpoint: str | PathLike | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> None:
        require_seed(seed)
        if particles is not None and not (
            isinstance(particles, Integral) and 16 <= particles <= MAX_PARTICLES
        ):
            raise InputError(f"`particles` is {particles}; give a whole number from 16 to {MAX_PARTICLES}.")
        options = {name: v.item() if isinstance(v, np.generic) else v for name, v in options.items()}
        self.sampler, self.checkpoint = make_sampler(method, options), Checkpoint(checkpoint)
        self.guide, self.particles, self.seed = guide, particles and int(particles), int(seed)
        self.device, self.precision, self.progress = device, precision, progress or (lambda share: None)
        settings = {"method": method, "guide": guide, "seed": self.seed}
        self.settings = settings | {name: _plain(value) for name, value in options.items()}  # For the result.
        if (
            checkpoint is not None or jax.process_count() > 1
        ):  # Hosts compare their arguments in the same way.
            given = {**inputs, **settings, **options, "particles": particles, "precision": precision}
            self.checkpoint.open({name: _comparable(v) for name, v in sorted(given.items()) if v is not None})


def _comparable(value: Any) -> Any:
    """The same whether it came from the command or from Python."""
    if isinstance(value, Model):
        return identity(value)
    if isinstance(value, list | tuple) and all(isinstance(part, Real) for part in value):
        return list(map(float, value))
    return float(value) if isinstance(value, Real) else value


def _plain(option: Any) -> Any:
    """As a file can hold it: a move by its name, and an array as a list."""
    if callable(option):
        return getattr(option, "__name__", "move")
    return list(map(_plain, option)) if np.ndim(option) else np.asarray(option).item()
