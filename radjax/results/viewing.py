"""Draws as the user knows them: the sites of a NumPyro function by kind, and angles on the circle."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radjax.inference.samples import Samples
from radjax.model import quantiles
from radjax.model.model import KIND, LOG_WEIGHT, Model, Scene, TracedModel, View
from radjax.model.position import Position
from radjax.results.relabel import relabel

BLOCK = 2048  # Draws at a time.
MOST_NUMBERS = 2**26  # In the draws of one shared array that is derived.
CUT_DRAWS = 4096


class Viewed(NamedTuple):
    """Draws by name, draws last, and the fields of a `Posterior` that say how to read them."""

    draws: dict[str, np.ndarray]
    parameters: list[str]
    kinds: dict[str, dict[str, list]]
    log_weight: Any = 0.0  # See `View.values`.
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ByName:
    """A function of a scene and the data: every quantity by name, NaN in an empty slot, and `LOG_WEIGHT`."""

    values: Callable[[Scene, Any], dict[str, Any]]  # See `View`.
    kinds: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, model: Model) -> "ByName":
        if model.view is None:
            return cls(_plain_values, (tuple(model.component),))
        return cls(model.view.values, tuple(model.view.kinds.values()))

    def __call__(self, scene: Scene, data: Any) -> dict[str, Any]:
        found = self.values(scene, data)
        kinds = found.pop(KIND)
        for number, names in enumerate(self.kinds):
            found |= {name: jnp.where(kinds == number, found[name], jnp.nan) for name in names}
        return found


def _plain_values(scene: Scene, data: Any) -> dict[str, Any]:
    return scene.components | scene.shared | {KIND: scene.live - 1, LOG_WEIGHT: 0.0}


def values_of(traced: TracedModel, flat: np.ndarray, counts: np.ndarray) -> Position:
    """Latent draws, coordinate × draw, as a position that holds values."""
    values = quantiles.to_values(np.asarray(traced.tables), traced.spec.rows, flat)
    return traced.spec.position(values.astype(flat.dtype), counts)


def over_draws(
    function: Callable, traced: TracedModel, values: Position, *keys: Any, only: Any = None
) -> Any:
    """`function(scene, data, *keys)` of each draw, in NumPy, draws last. `only` picks from a dictionary."""
    size, parts = len(values.count), []
    for first in range(0, size, BLOCK):
        rows = np.arange(first, first + min(BLOCK, size)) % size
        block = jax.tree.map(lambda array, rows=rows: array[..., rows], (values, *keys))
        parts.append(jax.device_get(_mapped(function, only, traced, *block)))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces, axis=-1)[..., :size], *parts)


@partial(jax.jit, static_argnums=(0, 1))
def _mapped(function: Callable, only: Any, traced: TracedModel, *block: Any) -> Any:
    def of_one(values: Position, *keys: Any) -> Any:
        outcome = function(traced.spec.scene(values, values.live), traced.data, *keys)
        return outcome if only is None else {name: outcome[name] for name in only}

    return jax.vmap(of_one, in_axes=-1, out_axes=-1)(*block)


def viewed(model: Model, traced: TracedModel, samples: Samples, count: int) -> Viewed:
    """The draws of a model with a `View`. The reported components come first, kind after kind."""
    view, flat, size = model.view, samples.flat, len(samples.count)
    assert view is not None
    latent, values = traced.spec.position(flat, samples.count), values_of(traced, flat, samples.count)
    shapes = _mapped.eval_shape(view.values, None, traced, jax.tree.map(lambda array: array[..., :1], values))
    large = [name for name in view.shared if name in view.derived and shapes[name].size * size > MOST_NUMBERS]
    found = over_draws(view.values, traced, values, only=tuple(name for name in shapes if name not in large))
    members = {kind: found[KIND] == number for number, kind in enumerate(view.kinds)}
    counts = np.array([is_member.sum(axis=0) for is_member in members.values()]).reshape(-1, size)
    typical = latent.count == count
    reported = Counter(map(tuple, counts[:, typical].T.tolist())).most_common(1)[0][0]
    reference = int(
        np.where(np.equal(counts.T, reported).all(axis=1), samples.log_likelihood, -np.inf).argmax()
    )

    draws, kinds = {}, {}
    spare = np.maximum(counts.max(axis=1), 1) - reported
    for number, (kind, names) in enumerate(view.kinds.items()):
        own = reported[number]
        slots = np.argsort(~members[kind], axis=0, kind="stable")[: own + spare[number]]
        marks = _marks(model, traced, latent, found, kind, members[kind])
        places = relabel(np.take_along_axis(marks, slots[:, None], axis=0), counts[number], own, reference)
        slots = np.take_along_axis(slots, places, axis=0)
        ordered = {name: np.take_along_axis(found[name], slots, axis=0).astype(flat.dtype) for name in names}
        for array in ordered.values():
            array[places < 0] = np.nan
        order = listing(ordered, own, *view.orders.get(kind, (names[0], 1)))
        columns = np.r_[
            sum(reported[:number]) + np.arange(own), count + spare[:number].sum() + np.arange(spare[number])
        ]
        for name, array in ordered.items():
            draws[name] = np.full((count + spare.sum(), size), np.nan, flat.dtype)
            draws[name][columns] = array[order]
        kinds[kind] = {"parameters": list(names), "slots": columns.tolist()}
    shared = {name: found[name] for name in view.shared if name not in large}
    warnings = tuple(
        f"The draws of {name} are too many to keep; make it smaller, or use fewer particles."
        for name in large
    )
    return Viewed(draws | shared, list(draws), kinds, found[LOG_WEIGHT], warnings)


def listing(draws: Mapping[str, np.ndarray], reported: int, name: str, sign: int) -> np.ndarray:
    """The order of the slots that lists the reported components by the mean of one parameter."""
    means = np.nanmean(draws[name][:reported], axis=1, dtype=float)
    return np.r_[np.argsort(sign * means), reported : len(draws[name])]


def _marks(
    model: Model, traced: TracedModel, latent: Position, found: dict, kind: str, is_member: np.ndarray
) -> np.ndarray:
    """What tells one kind's components apart, as slot × mark × draw, each of about unit spread."""
    view: View = model.view  # type: ignore[assignment]
    names, marks = traced.spec.names, list[Any]()
    for name in [name for name in view.kinds[kind] if name not in view.derived] or view.kinds[kind]:
        if name in model.periodic:
            marks += on_circle(found[name], model.periodic[name])
        elif name in names:
            marks.append(latent.components[:, names.index(name)])
        else:
            some = found[name][is_member].astype(float)
            low, middle, high = np.quantile(some, [0.16, 0.5, 0.84]) if some.size else (0, 0, 0)
            marks.append(np.arcsinh((found[name] - middle) / ((high - low) / 2 or 1), dtype=np.float32))
    return np.nan_to_num(np.stack(marks, axis=1))


def on_circle(values: Any, period: float) -> list[np.ndarray]:
    """An angle as two coordinates, which have no seam."""
    return [np.cos(2 * math.pi / period * values), np.sin(2 * math.pi / period * values)]


def unwrap(draws: np.ndarray, period: float) -> None:
    """Add or take off whole periods, in place, so that each row of draws has the least variance.

    A row's mean stays among the values as they were, so within the prior's range.
    """
    for index in np.ndindex(draws.shape[:-1]):
        row = draws[index]
        if not len(present := row[~np.isnan(row)]):
            continue
        some = np.sort(present[:: max(len(present) // CUT_DRAWS, 1)]).astype(float)
        # The first k values go up by a period, for every k.
        lifted, size = np.arange(len(some)), len(some)
        sums = np.cumsum(some - some.mean()) - (some - some.mean())
        cut = int(np.argmin(2 * sums + period * lifted * (1 - lifted / size)))
        edge = (some[cut - 1] - period * (cut == 0) + some[cut]) / 2
        is_high = some.mean() + period * cut / size > (some[0] + period + some[-1]) / 2
        row -= period * (np.floor((row - edge) / period) + is_high)
