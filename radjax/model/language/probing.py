"""What only evaluating a likelihood can show: slots that it fails to mask, and parameters that are angles."""

from collections.abc import Mapping
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import Array

from radjax.errors import InputError
from radjax.model import quantiles
from radjax.model.checks import capped
from radjax.model.model import KIND, Model, Scene, TracedModel
from radjax.model.position import Position
from radjax.model.precision import chosen_precision
from radjax.runtime.constants import note_precision
from radjax.runtime.devices import placed

SCENES, SLOTS = 12, 4
PART = 0.382  # Of a range: a shift that is near no simple fraction of it.
UNCHANGED = 1e-3  # A change in the log-likelihood, over that which a real change of the scene makes.


def can_trace(model: Model) -> bool:
    """Whether the likelihood takes its data as traced arrays."""
    note_precision()
    traced = _small(model).traced()
    try:
        _log_likelihoods.eval_shape(
            traced, traced.spec.position(np.zeros((len(traced.spec.rows), 1)), np.ones(1))
        )
    except Exception:  # The same function has already run on the arrays themselves.
        return False
    return True


def probe(model: Model, ranges: Mapping[str, float]) -> dict[str, float]:
    """Refuse a likelihood that treats the slots wrongly, and return those of `ranges` that are periods."""
    if not (model.component or ranges):
        return {}
    with placed(None, chosen_precision(_small(model))):
        note_precision()
        traced = _small(model).traced()
        spec, rng = traced.spec, np.random.default_rng(0)
        tables = np.asarray(traced.tables)
        flat, fresh = (
            quantiles.to_values(tables, spec.rows, z) for z in rng.normal(size=(2, len(spec.rows), SCENES))
        )
        count = np.full(SCENES, spec.slots - 1)
        base, other = spec.position(flat, count), spec.position(fresh, count)
        is_last = (np.arange(spec.slots) == spec.slots - 1)[:, None, None]
        variants = {"same": base, "other": other}
        variants["turned"] = base._replace(components=base.components[np.r_[count[0] - 1 : -1 : -1, -1]])
        for row, name in enumerate(spec.names):
            is_redrawn = is_last & (np.arange(len(spec.names)) == row)[:, None]
            variants[f"dead {name}"] = base._replace(
                components=np.where(is_redrawn, other.components, base.components)
            )
        for name, period in ranges.items():
            shift = period * np.isin(spec.rows, spec.rows_of(name))[:, None]
            variants[f"whole {name}"] = spec.position(flat + shift, count)
            variants[f"part {name}"] = spec.position(flat + PART * shift, count)
        together = jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), *variants.values())
        heights = np.asarray(_log_likelihoods(traced, together), float).reshape(len(variants), SCENES)
        rounding = 64 * np.finfo(tables.dtype).eps
    heights = heights[:, np.isfinite(heights[0])]
    gaps = np.nan_to_num(abs(heights - heights[0]), nan=np.inf)
    changes, floor = dict(zip(variants, gaps, strict=True)), rounding * abs(heights[0])

    def is_unchanged(variant: str, real: str) -> bool:
        limit = UNCHANGED * np.nan_to_num(changes[real], posinf=0).sum() / SCENES + floor
        return bool(np.all(changes[variant] <= limit))

    assert model.view is not None
    for name in [name for name in model.component if name != KIND]:
        if not is_unchanged(f"dead {name}", "same"):
            raise InputError(
                f"the likelihood depends on {name.replace('_base', '')!r} in slots that are not live; mask "
                "them with the `live` that radjax.components gives."
            )
    if model.component and not is_unchanged("turned", "other"):
        raise InputError(
            f"the likelihood depends on the order of slots in {' or '.join(map(repr, model.view.kinds))}; "
            "treat them alike, or sort them with `order_by`."
        )
    return {
        name: period
        for name, period in ranges.items()
        if is_unchanged(f"whole {name}", f"part {name}") and not is_unchanged(f"part {name}", "same")
    }


def _small(model: Model) -> Model:
    """With a few slots, whatever its count prior."""
    slots = SLOTS if model.component else 0
    return capped(replace(model, count=slots, max_count=None))


@jax.jit
def _log_likelihoods(model: TracedModel, values: Position) -> Array:
    def of_one(one: Position) -> Array:
        scene: Scene = model.spec.scene(one, one.live)
        return model.spec.log_likelihood(scene, model.data)

    return jax.vmap(of_one, in_axes=-1)(values)
