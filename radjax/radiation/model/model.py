"""The radiation model: what a set of sources makes each detector count, and how the counts scatter.

It is written with operators alone, so it runs on JAX arrays in the sampler and on NumPy arrays in the
simulator, the fit check, detection limits and plans.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from radjax.model.model import FIRST_CAP, Scene
from radjax.radiation.model.background import Background
from radjax.radiation.model.bands import SPLITS, shares_of, splits_in
from radjax.radiation.model.instrument import Instrument
from radjax.radiation.model.layout.visibility import Visibility
from radjax.radiation.model.noise.base import Noise
from radjax.radiation.model.noise.spectral import BandCounts
from radjax.radiation.model.readings import WINDOW, Arriving, Column, Expectation, Readings
from radjax.radiation.model.response import Ray, Response
from radjax.runtime.arrays import fusion_barrier
from radjax.runtime.devices import on_cpu
from radjax.runtime.programs import Program

MOST_UNROLLED = 9  # Slots.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RadiationModel:
    """Four parts, each with its own parameters. As a JAX tree, it compiles nothing for new numbers."""

    response: Response
    instrument: Instrument
    background: Background
    noise: type[Noise] = field(metadata={"static": True})
    fixed: dict[str, Any] = field(default_factory=dict)  # Parameters whose values the user gave.

    def expected(self, scene: Scene, readings: Readings) -> Expectation:
        """Each reading's expected counts. For many draws, give each value the shape draw × 1 × 1."""
        shared, instrument = self.fixed | scene.shared, self.instrument
        x, y = instrument.place(readings, shared)
        up_squared = instrument.height_squared(readings.height_squared, shared)
        has_bands = readings.bands is not None and SPLITS[0] in scene.components
        sources = scene.components | {"strength": fusion_barrier(scene.components["strength"] * scene.live)}

        def seen(slot: Any) -> tuple[Column, list[Column] | None, list[Column]]:
            source = shared | {name: values[slot] for name, values in sources.items()}
            ray = Ray(x - source["x"], y - source["y"], up_squared)
            rate, slopes = instrument.sees(partial(self.response.rate, source), ray, readings, shared)
            marks = [ray.distance, *shares_of(splits_in(source))] if has_bands else []
            return rate, slopes, [rate * mark for mark in marks]

        is_costly = (
            readings.track is not None or "extent" in sources or len(sources["strength"]) > MOST_UNROLLED
        )
        rate, slopes, marks = _sum_over_slots(
            seen, scene.live, len(sources["strength"]), is_costly or has_bands
        )
        expected = instrument.record(rate, slopes, self.background.counts(readings, shared), readings, shared)
        if not marks:
            return expected
        inverse = 1 / (rate + 1e-12)
        distance, *shares = (mark * inverse for mark in marks)
        return expected._replace(spectrum=Arriving([share + 1e-9 for share in shares], distance))

    def predict(self, scene: Scene, readings: Readings) -> Noise:
        """The distribution of each reading's gross counts."""
        return self.noise.about(self.expected(scene, readings), readings, self.fixed | scene.shared)

    def factors(self, scene: Scene, readings: Readings) -> list[Noise | BandCounts]:
        """That distribution and, where there are bands, that of each reading's spectrum given its counts."""
        expected, shared = self.expected(scene, readings), self.fixed | scene.shared
        gross = self.noise.about(expected, readings, shared)
        return [gross] if readings.bands is None else [gross, BandCounts.about(expected, readings, shared)]

    def jacobian(self, scene: Scene, readings: Readings) -> Scene:
        """The derivative of each reading's expected gross counts by each parameter of one NumPy scene.

        A source's parameter gives an array of reading × source, and a shared one an array over readings.
        """
        count = len(scene.live)
        slots = np.arange(-(-count // FIRST_CAP) * FIRST_CAP)  # Similar counts share a compiled program.
        sources = {name: values.take(slots, mode="clip") for name, values in scene.components.items()}
        padded = Scene(sources, scene.live.take(slots, mode="clip") & (slots < count), scene.shared)
        with jax.enable_x64(True):
            by_source, by_shared = jax.device_get(_jacobian(self, jax.tree.map(np.asarray, padded), readings))
        return Scene({name: by_source[name][:, :count] for name in scene.components}, scene.live, by_shared)


def _sum_over_slots(seen: Callable, live: Any, slots: int, is_costly: bool) -> tuple[Column, Any, list]:
    """Cheap sources are unrolled, and fuse into one loop. Costly ones would take too long to compile."""
    add = partial(jax.tree.map, operator.add)
    if not slots:
        return 0.0, None, []
    if not (is_costly and isinstance(live, jax.Array)):
        return reduce(add, map(seen, range(slots)))
    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(seen, 0))
    # A CPU stops after the last slot that is live in any particle. A GPU would wait for the host to say so.
    used = jnp.max(live * jnp.arange(1, slots + 1)) if on_cpu() else slots
    return jax.lax.fori_loop(0, used, lambda slot, total: add(total, seen(slot)), nothing)


@Program
def _jacobian(model: RadiationModel, scene: Scene, readings: Readings) -> tuple[dict, dict]:
    def gross_counts(sources: dict, shared: dict) -> Column:
        expected = model.expected(Scene(sources, scene.live, shared), readings)
        return (expected.signal + expected.background).sum(WINDOW)

    if not (len(scene.live) or scene.shared):
        return {name: jnp.zeros((len(readings.x), 0)) for name in scene.components}, {}
    return jax.jacfwd(gross_counts, (0, 1))(scene.components, scene.shared)


Data = tuple[RadiationModel, Readings, Visibility | None]


def log_likelihood(scene: Scene, data: Data) -> jax.Array:
    """`Model.log_likelihood` for a survey."""
    model, readings, _ = data
    return reduce(operator.add, (own.log_likelihood(readings) for own in model.factors(scene, readings)))


def residuals(scene: Scene, data: Data) -> jax.Array:
    """`Model.residuals` for a survey. It begins with each reading's excess: gross, and then band by band."""
    model, readings, _ = data
    gross, *of_bands = (own.residuals(readings) for own in model.factors(fusion_barrier(scene), readings))
    return jnp.concatenate([gross[: readings.counts.size], *of_bands, gross[readings.counts.size :]])
