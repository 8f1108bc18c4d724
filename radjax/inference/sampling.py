"""The keywords that say how any job is sampled, checked once."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from typing import Any

import jax
import numpy as np

from radjax.errors import InputError
from radjax.inference.samplers import PLAIN_OPTIONS, make_sampler
from radjax.inference.samplers.base import Sampler
from radjax.inference.samples import Progress
from radjax.model.checks import require_seed
from radjax.model.identity import identity
from radjax.model.model import Model
from radjax.runtime.checkpoint import Checkpoint

MAX_PARTICLES = 2**26
KEYWORDS = PLAIN_OPTIONS | {"method", "guide", "particles", "seed", "device", "precision"}


@dataclass(frozen=True)
class Sampling:
    """See `radjax.infer`. `settings` are those that a result records."""

    sampler: Sampler
    guide: bool
    particles: int | None
    seed: int
    device: str | None
    precision: str | None
    checkpoint: Checkpoint
    progress: Progress
    settings: dict[str, Any]


def sampling_for(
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
) -> Sampling:
    """Check the keywords, and open the checkpoint of the job whose other arguments are `inputs`."""
    require_seed(seed)
    if particles is not None and not (isinstance(particles, Integral) and 16 <= particles <= MAX_PARTICLES):
        raise InputError(f"`particles` is {particles}; give a whole number from 16 to {MAX_PARTICLES}.")
    options = {
        name: value.item() if isinstance(value, np.generic) else value for name, value in options.items()
    }
    sampler, memo = make_sampler(method, options), Checkpoint(checkpoint)
    settings = {"method": method, "guide": guide, "seed": int(seed)}
    if checkpoint is not None or jax.process_count() > 1:  # Hosts compare their arguments in the same way.
        given = {**inputs, **settings, **options, "particles": particles, "precision": precision}
        memo.open({name: _comparable(value) for name, value in sorted(given.items()) if value is not None})
    settings |= {name: _plain(value) for name, value in options.items()}
    return Sampling(
        sampler,
        guide,
        particles and int(particles),
        int(seed),
        device,
        precision,
        memo,
        progress or (lambda share: None),
        settings,
    )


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
