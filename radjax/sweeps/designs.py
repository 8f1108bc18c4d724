"""Which settings each cell of a sweep gets: a full grid, or a Sobol design."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.model import priors
from radjax.model.quantiles import PROBABILITIES

MAX_CELLS = 1_000_000


@dataclass(frozen=True)
class Design:
    """Cells in row-major order, with the dimensions and coordinates that label them."""

    names: tuple[str, ...]
    sizes: dict[str, int]
    coordinates: dict[str, tuple[tuple[str, ...], np.ndarray]]
    cells: list[dict[str, Any]]
    ranks: np.ndarray  # Cell × setting: how far along its values a cell lies, from 0 to 1.


def grid(vary: Mapping[str, Any]) -> Design:
    """Every combination of the settings' values, with one dimension a setting."""
    choices = {name: _choices(name, values) for name, values in vary.items()}
    sizes = {name: len(values) for name, (values, _) in choices.items()}
    _check_size(math.prod(sizes.values()))
    combinations = itertools.product(*(values for values, _ in choices.values()))
    return Design(
        tuple(vary),
        sizes,
        {name: ((name,), labels) for name, (_, labels) in choices.items()},
        [dict(zip(vary, values, strict=True)) for values in combinations],
        np.array(list(itertools.product(*((np.arange(size) + 0.5) / size for size in sizes.values())))),
    )


def sobol_design(vary: Mapping[str, Any], samples: int) -> Design:
    """Saltelli's blocks: two Sobol samples A and B, then for each setting A with that setting from B."""
    from scipy.stats import qmc

    if not (isinstance(samples, Integral) and samples >= 2 and samples & (samples - 1) == 0):
        raise InputError(f"sobol is {samples}; give a power of two, such as 64.")
    _check_size(samples * (len(vary) + 2))
    a, b = np.hsplit(qmc.Sobol(2 * len(vary), seed=0).random(samples), 2)
    ranks = np.vstack([a, b, *(np.where(column, b, a) for column in np.eye(len(vary), dtype=bool))])
    drawn = {name: _drawn(name, vary[name], shares) for name, shares in zip(vary, ranks.T, strict=True)}
    coordinates: dict[str, Any] = {"block": (("block",), np.array(["A", "B", *map(block_of, vary)]))}
    for name, (_, labels) in drawn.items():
        coordinates[name] = ("block", "sample"), labels.reshape(-1, samples)
    rows = zip(*(values for values, _ in drawn.values()), strict=True)
    cells = [dict(zip(vary, row, strict=True)) for row in rows]
    return Design(tuple(vary), {"block": len(vary) + 2, "sample": samples}, coordinates, cells, ranks)


def block_of(name: str) -> str:
    """The block of a Sobol design that differs from block A in this setting alone."""
    return f"A, {name} from B"


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"the sweep has {cells:,} cells; keep it to {MAX_CELLS:,}, as a Sobol design can.")


def _choices(name: str, given: Any) -> tuple[list, np.ndarray]:
    """A setting's values and their labels: the keys of a dictionary, or else the values themselves."""
    if isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        raise InputError(f"the values of {name} are {given!r}; give a list of them.")
    if isinstance(given, Mapping):
        values, labels = list(given.values()), list(given)
    else:
        values = list(itertools.islice(given, MAX_CELLS + 1))
        values = [value.item() if getattr(value, "ndim", 1) == 0 else value for value in values]
        labels = [_label(value, place) for place, value in enumerate(values)]
    if not values:
        raise InputError(f"{name} has no values; give at least one.")
    if not all(isinstance(label, Real) and not isinstance(label, bool) for label in labels):
        labels = list(map(str, labels))
    if len(set(labels)) < len(labels):
        raise InputError(f"{name} has the same value twice; give each once.")
    return values, np.array(labels)


def _label(value: Any, place: int) -> Any:
    if isinstance(value, Real | str | PathLike | None):
        return value
    return str(value) if isinstance(value, tuple | list) and len(str(value)) < 40 else place


def _drawn(name: str, given: Any, shares: np.ndarray) -> tuple[list, np.ndarray]:
    """The values and labels at these quantiles of a (low, high) range, a distribution or a list."""
    if isinstance(given, tuple) and len(given) == 2 and all(isinstance(end, Real) for end in given):
        given = f"uniform({given[0]}, {given[1]})"
    if isinstance(given, str) or hasattr(given, "log_prob"):
        values = np.interp(shares, PROBABILITIES, priors.tabulate(given, f"the range of {name}"))
        return values.tolist(), values
    choices, labels = _choices(name, given)
    picked = (shares * len(choices)).astype(int)
    return [choices[index] for index in picked], labels[picked]
