"""The radiation model: what a set of sources makes each detector count, and how the counts scatter.

It is written with operators alone, so it runs on JAX arrays in the sampler and on NumPy arrays in the
simulator, the fit check, detection limits and plans.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from radjax.model.model import FIRST_CAP, Scene
from radjax.radiation.model.background import Background
from radjax.radiation.model.instrument import Instrument
from radjax.radiation.model.noise.base import Noise
from radjax.radiation.model.readings import WINDOW, Column, Expectation, Readings
from radjax.radiation.model.response import Ray, Response
from radjax.runtime.arrays import fusion_barrier
from radjax.runtime.programs import Program


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RadiationModel:
    """Four parts, each with its own parameters. As a JAX tree, it compiles nothing for new numbers."""

    response: Response
    instrument: Instrument
    background: Background
    noise: type[Noise] = field(metadata={"static": True})

    def expected(self, scene: Scene, readings: Readings) -> Expectation:
        """Each reading's expected counts. For many draws, give each value the shape draw × 1 × 1."""
        shared, up_squared = scene.shared, self.instrument.height_squared(readings, scene.shared)
        sources = scene.components | {"strength": fusion_barrier(scene.components["strength"] * scene.live)}
        rate = slope_east = slope_north = 0.0
        # Unrolled over the slots, all of this fuses into one loop over the readings.
        for slot in range(len(sources["strength"])):
            source = shared | {name: values[slot] for name, values in sources.items()}
            ray = Ray(readings.x - source["x"], readings.y - source["y"], up_squared)
            rate = rate + self.response.rate(source, ray)
            if self.instrument.position_variance is not None:
                east, north = self._gradient(source, ray)
                slope_east, slope_north = slope_east + east, slope_north + north
        background = self.background.counts(readings, shared)
        recorded = self.instrument.record(rate, slope_east**2 + slope_north**2, background, readings, shared)
        return self.background.with_field(recorded, readings)

    def predict(self, scene: Scene, readings: Readings) -> Noise:
        """The distribution of each reading's counts."""
        return self.noise.about(self.expected(scene, readings), readings, scene.shared)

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

    def without_field(self) -> "RadiationModel":
        """The same model over a background that does not vary."""
        return replace(self, background=replace(self.background, predictor=None))

    def _gradient(self, source: Mapping[str, Any], ray: Ray) -> list[Column]:
        """How one source's rate changes as the detector moves east and north."""
        xp = ray.east.__array_namespace__()
        place = jnp.asarray(ray.east), jnp.asarray(ray.north)
        _, change = jax.linearize(
            lambda east, north: self.response.rate(source, Ray(east, north, ray.up_squared)), *place
        )
        one = jnp.ones_like(place[0])
        # Within the position's own error, the slope no longer says how much the rate can change.
        damping = ray.distance_squared / (ray.distance_squared + self.instrument.position_variance)
        return [damping * xp.asarray(change(*step)) for step in ((one, 0 * one), (0 * one, one))]


@Program
def _jacobian(model: RadiationModel, scene: Scene, readings: Readings) -> tuple[dict, dict]:
    def gross_counts(sources: dict, shared: dict) -> Column:
        expected = model.expected(Scene(sources, scene.live, shared), readings)
        return (expected.signal + expected.background).sum(WINDOW)

    if not (len(scene.live) or scene.shared):
        return {name: jnp.zeros((len(readings.x), 0)) for name in scene.components}, {}
    return jax.jacfwd(gross_counts, (0, 1))(scene.components, scene.shared)


def log_likelihood(scene: Scene, data: tuple[RadiationModel, Readings]) -> jax.Array:
    """`Model.log_likelihood` for a survey."""
    model, readings = data
    return model.predict(scene, readings).log_likelihood(readings)


def residuals(scene: Scene, data: tuple[RadiationModel, Readings]) -> jax.Array:
    """`Model.residuals` for a survey. Those of the counts come first, window by window."""
    model, readings = data
    return model.predict(scene, readings).residuals(readings)
